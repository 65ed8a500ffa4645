from pathlib import Path
from typing import Annotated

from typer import Option

from monolift.commands.engines import Precision, built_here
from monolift.commands.shared import load_network, with_progress
from monolift.core.errors import InputError


def export(
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the files.")],
    model: Annotated[str, Option(help="A checkpoint, an ONNX model or 'default'.")] = "default",
    data: Annotated[
        Path | None, Option(help="A data set or folder whose train frames calibrate int8.")
    ] = None,
    split: Annotated[
        str | None, Option(help="The frames to calibrate on.", show_default="train")
    ] = None,
    calibration_size: Annotated[int, Option(min=1, max=2000, help="How many of them.")] = 128,
    measure: Annotated[str | None, Option(help="A split whose AP each file will carry.")] = None,
    tensorrt: Annotated[bool, Option(help="Write TensorRT's FP16 and INT8 graphs too.")] = True,
    engines: Annotated[
        Precision | None, Option(help="Instead: build an ONNX model's engines for this GPU.")
    ] = None,
) -> None:
    """Write ONNX models and check them against PyTorch, or build TensorRT engines."""
    if engines:
        built = built_here(None if model == "default" else Path(model), engines, out)
        print(f"{out} holds the engines of {built.description.name} for {built.runtime}.")
        return
    from monolift.client.metrics.kitti.files import moderate_scores
    from monolift.core.frames import labelled_frames
    from monolift.core.running import Runs
    from monolift.export.exporter import export_network
    from monolift.model.sources import training_images
    from monolift.serving.pipeline import Pipeline
    from monolift.serving.runtime import Runtime

    if data is None and (split or measure):
        raise InputError("--split and --measure name frames of a data set. Give it with --data.")
    frames = training_images(data, split) if data else []
    scored = labelled_frames(data, measure) if data and measure else []

    def scores_of(runtime: Runs) -> dict[str, float]:
        detector = Pipeline(runtime)
        scenes = (detector.detect(frame.image, frame.calibration().camera, 0) for frame in scored)
        scores = moderate_scores(
            scored,
            list(with_progress(scenes, len(scored), "Measuring")),
            runtime.description.solid_classes,
        )
        print(", ".join(f"{name} {ap:.2f}" for name, ap in scores.items()))
        frames = f"{Path(measure or '').stem}, {len(scored)} frames, moderate"
        return {f"{name} ({frames})": ap for name, ap in scores.items()}

    network = load_network(model)
    files = export_network(
        network, out, Runtime, frames, calibration_size, scores_of if scored else None, tensorrt
    )
    for path, agreement in files:
        print(f"Wrote {path}. Against PyTorch: {agreement}.")
    if data is None:
        print("For int8, which is several times faster, give --data.")
