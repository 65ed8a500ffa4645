from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from monolift.commands.shared import class_names, load_network


def train(
    data: Annotated[Path, Argument(help="A folder in KITTI's layout.")],
    out: Annotated[Path, Option(help="The run's folder. The same command resumes a killed run.")],
    minutes: Annotated[float | None, Option(help="A budget of training time.")] = None,
    epochs: Annotated[float | None, Option(help="A budget of crops per frame.")] = None,
    split: Annotated[
        str | None, Option(help="A name under ImageSets/, or a file.", show_default="train")
    ] = None,
    holdout: Annotated[
        str | None, Option(help="A split to score during the run, and never to train on.")
    ] = None,
    classes: Annotated[str | None, Option(help="Comma-separated, as the labels name them.")] = None,
    start: Annotated[
        str | None, Option("--from", help="Go on from a checkpoint, an ONNX model or 'default'.")
    ] = None,
    backbone: Annotated[str, Option(help="One of timm's ResNets.")] = "resnet34.tv_in1k",
    pretrained: Annotated[bool, Option(help="Start the backbone from ImageNet.")] = True,
    recipe: Annotated[Path | None, Option(help="A JSON file that changes the recipe.")] = None,
    licence: Annotated[str | None, Option(help="The licence to record in the model.")] = None,
    save_seconds: Annotated[float, Option(min=0, help="Time between checkpoints.")] = 120,
) -> None:
    """Train a detector. Run it under torchrun to use several GPUs."""
    from monolift.client.metrics.kitti_files import moderate_scores
    from monolift.core.kitti.folder import list_frames, training_frames
    from monolift.model import trainer
    from monolift.model.job import Job
    from monolift.model.recipe import Recipe

    held_out = list_frames(data, holdout) if holdout else []
    excluded = set(held_out)
    frames = [frame for frame in training_frames(data, split) if frame not in excluded]
    job = Job(
        out=out,
        frames=frames,
        holdout=held_out,
        minutes=minutes,
        epochs=epochs,
        start=load_network(start) if start else None,
        classes=class_names(classes),
        backbone=backbone,
        pretrained=pretrained,
        source=f"{data.resolve().name} ({len(frames)} frames)",
        licence=licence,
        recipe=Recipe.read(recipe) if recipe else Recipe(),
    )
    result = trainer.train(job, moderate_scores, save_seconds)
    print(f"Wrote {result}. Turn it into a model to serve with `monolift export`.")
