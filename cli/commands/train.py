from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from monolift.commands.shared import class_names, load_network
from monolift.core.errors import InputError


def train(
    data: Annotated[
        list[Path],
        Argument(metavar="DATA...", help="KITTI or nuScenes boxes, masks in a known format."),
    ],
    out: Annotated[Path, Option(help="The run's folder. The same command resumes a killed run.")],
    minutes: Annotated[float | None, Option(help="A budget of training time.")] = None,
    epochs: Annotated[float | None, Option(help="A budget of crops per frame.")] = None,
    split: Annotated[
        str | None,
        Option(help="Of the sets with 3D boxes, if any: a name, or a file.", show_default="train"),
    ] = None,
    holdout: Annotated[
        str | None, Option(help="A split of the first set of 3D boxes, to score and not train on.")
    ] = None,
    classes: Annotated[
        str | None, Option(help="Of 3D boxes, comma-separated. Taxi=car also names its mask.")
    ] = None,
    start: Annotated[
        str | None, Option("--from", help="Go on from a checkpoint, an ONNX model or 'default'.")
    ] = None,
    backbone: Annotated[
        str | None, Option(help="Any timm feature extractor.", show_default="resnet34.tv_in1k")
    ] = None,
    semantic_head: Annotated[
        str | None, Option(help="seamless, deeplabv3 or psp.", show_default="seamless")
    ] = None,
    inplace_abn: Annotated[
        bool, Option("--inplace-abn", help="Save memory in the pyramid and the heads.")
    ] = False,
    pretrained: Annotated[bool, Option(help="Start the backbone from timm's weights.")] = True,
    recipe: Annotated[Path | None, Option(help="A JSON file that changes the recipe.")] = None,
    licence: Annotated[str | None, Option(help="The licence to record in the model.")] = None,
    save_seconds: Annotated[float, Option(min=0, help="Time between checkpoints.")] = 120,
) -> None:
    """Train a model. Run it under torchrun to use several GPUs."""
    from monolift.client.metrics.kitti.files import moderate_scores
    from monolift.core.description import Description
    from monolift.model import trainer
    from monolift.model.job import Job
    from monolift.model.recipe import Recipe
    from monolift.model.sources import open_sources

    given: dict[str, Any] = {
        "backbone": backbone,
        "semantic_head": semantic_head,
        "inplace_abn": inplace_abn,
    }
    given = {name: value for name, value in given.items() if value}
    if start and given:
        option = next(iter(given)).replace("_", "-")
        raise InputError(f"--from keeps that model's architecture. Drop it, or drop --{option}.")
    job = Job(
        out=out,
        **open_sources(data, split, holdout)._asdict(),
        minutes=minutes,
        epochs=epochs,
        start=load_network(start) if start else None,
        classes=class_names(classes),
        architecture=Description((), (), **given),
        pretrained=pretrained,
        licence=licence,
        recipe=Recipe.read(recipe) if recipe else Recipe(),
    )
    result = trainer.train(job, moderate_scores, save_seconds)
    print(f"Wrote {result}. Turn it into a model to serve with `monolift export`.")
