import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from monolift.commands.shared import Calib, Focal, Fov, Json, Model, Server, open_detector
from monolift.core.errors import InputError


def detect(
    images: Annotated[list[Path], Argument(metavar="IMAGE...", help="Images, or folders of them.")],
    calib: Calib = None,
    focal: Focal = None,
    fov: Fov = None,
    server: Server = None,
    model: Model = None,
    min_score: Annotated[
        float | None, Option(min=0, max=1, help="By default the model's own.")
    ] = None,
    as_json: Json = False,
    draw: Annotated[
        Path | None, Option(metavar="DIR", help="Write a picture of each result.")
    ] = None,
) -> None:
    """Print the 3D boxes in images."""
    from rich.console import Console

    from monolift.client import drawing
    from monolift.client.sources import CameraSource, find_images
    from monolift.client.tables import scene_table
    from monolift.core.detecting import in_order

    cameras, console, has_failed = CameraSource(calib, focal, fov), Console(), False
    paths = [
        path for given in images for path in (find_images(given) if given.is_dir() else [given])
    ]
    pictures = drawing.picture_paths(paths, draw) if draw else []
    with open_detector(server, model) as detector:
        results = in_order(lambda path: cameras.detect(detector, path, min_score), paths)
        for index, (path, result) in enumerate(zip(paths, results, strict=True)):
            if isinstance(result, InputError):
                print(f"Error: {result}", file=sys.stderr)
                has_failed = True
                continue
            calibration, scene = result
            if as_json:
                line = {"image": str(path), "model": scene.model, "objects": scene.to_records()}
                print(json.dumps(line), flush=True)
            else:
                print(f"{path}: {len(scene)} found")
                if len(scene):
                    console.print(scene_table(scene))
            if pictures:
                drawing.save(drawing.draw(path, calibration.camera, scene), pictures[index])
    raise Exit(int(has_failed))
