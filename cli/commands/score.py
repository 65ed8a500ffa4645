import sys
import time
from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from monolift.commands.shared import Calib, Focal, Fov, Model, Server, open_detector, with_progress
from monolift.core.errors import InputError


class Format(str, Enum):
    KITTI = "kitti"


def score(
    source: Annotated[Path, Argument(metavar="INPUT", help="A KITTI root, a folder or an image.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the results.")],
    _format: Annotated[Format, Option("--format", help="kitti writes DIR/<frame>.txt.")],
    split: Annotated[str | None, Option(help="A name under ImageSets/, or a file.")] = None,
    calib: Calib = None,
    focal: Focal = None,
    fov: Fov = None,
    server: Server = None,
    model: Model = None,
    min_score: Annotated[
        float, Option(min=0, max=1, help="Low, as AP needs the weak boxes.")
    ] = 0.01,
) -> None:
    """Write a result file for each image."""
    from monolift.client.scoring import score_to_kitti
    from monolift.client.sources import CameraSource, find_images

    images, cameras, failed = find_images(source, split), CameraSource(calib, focal, fov), 0
    with open_detector(server, model) as detector:
        started = time.perf_counter()
        results = score_to_kitti(detector, images, cameras, out, min_score)
        for result in with_progress(results, len(images), "Scoring"):
            if isinstance(result, InputError):
                print(f"Error: {result}", file=sys.stderr)
                failed += 1
    done, seconds = len(images) - failed, time.perf_counter() - started
    print(f"Scored {done} of {len(images)} frames into {out}, {done / seconds:.1f} a second.")
    raise Exit(int(failed > 0))
