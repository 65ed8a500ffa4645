from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from monolift.commands.shared import load_network, report_results
from monolift.core.errors import InputError


def label(
    source: Annotated[Path, Argument(metavar="INPUT", help="A folder of images, or a data set.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for COCO panoptic files.")],
    model: Annotated[str, Option(help="A checkpoint, an ONNX model or 'default'.")] = "default",
    split: Annotated[str | None, Option(help="Of a data set.", show_default="train")] = None,
    limit: Annotated[int | None, Option(min=1, help="Label this many, evenly spread.")] = None,
    scale: Annotated[
        list[float] | None,
        Option(help="Enlarge the input. Repeat it to average.", show_default="1"),
    ] = None,
    flip: Annotated[bool, Option("--flip", help="Average with the mirror image too.")] = False,
) -> None:
    """Write model-labelled masks to train on. A data set's own boxes and masks guide them."""
    from monolift.client.scoring import ResultFolder
    from monolift.core.masks.coco import Entry
    from monolift.model.hardware import training_hardware
    from monolift.model.sources import training_images
    from monolift.model.teacher import Teacher
    from monolift.serving.fusion import fuse

    examples, scales = training_images(source, split, limit), scale or [1.0]
    settings: dict[str, object] = {"split": split, "limit": limit, "scales": scales, "flip": flip}
    folder = ResultFolder(out, "panoptic", [example.image for example in examples], settings)
    with training_hardware() as hardware:
        teacher = Teacher(load_network(model), hardware, fuse, scales, flip)

        def results() -> Iterator[tuple[str, Entry] | InputError]:
            for example in examples:
                try:
                    yield teacher.description.name, Entry.of(example.image, teacher.label(example))
                except InputError as error:
                    yield error

        report_results(folder.write_panoptic(results()), len(examples), "Model-labelled", out)
