import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from monolift.commands.shared import (
    Calib,
    Device,
    Focal,
    Fov,
    Json,
    Model,
    Pitch,
    Roll,
    Server,
    TlsCa,
    TlsCert,
    TlsKey,
    open_detector,
)
from monolift.core.errors import InputError, NoMasksError

if TYPE_CHECKING:
    from monolift.core.kitti.calibration import Calibration
    from monolift.core.scene import Scene


def detect(
    images: Annotated[list[Path], Argument(metavar="IMAGE...", help="Images, or folders of them.")],
    calib: Calib = None,
    focal: Focal = None,
    fov: Fov = None,
    pitch: Pitch = None,
    roll: Roll = None,
    server: Server = None,
    tls_ca: TlsCa = None,
    tls_cert: TlsCert = None,
    tls_key: TlsKey = None,
    model: Model = None,
    device: Device = "cpu",
    min_score: Annotated[
        float | None, Option(min=0, max=1, help="By default the model's own.")
    ] = None,
    masks: Annotated[
        bool | None, Option(help="Segment too, which needs no camera.", show_default="with --draw")
    ] = None,
    as_json: Json = False,
    draw: Annotated[
        Path | None, Option(metavar="DIR", help="Write a picture of each result.")
    ] = None,
) -> None:
    """Print the objects in images."""
    from rich.console import Console

    from monolift.client import drawing
    from monolift.client.sources import HOW_TO_GIVE, CameraSource, find_images
    from monolift.client.tables import scene_table
    from monolift.core.detecting import in_order

    cameras, console, has_failed = CameraSource(calib, focal, fov, pitch, roll), Console(), False
    paths = [
        path for given in images for path in (find_images(given) if given.is_dir() else [given])
    ]
    pictures = drawing.picture_paths(paths, draw) if draw else []
    with open_detector(server, model, (tls_ca, tls_cert, tls_key), device) as detector:

        def found_in(path: Path) -> tuple["Calibration | None", "Scene"]:
            if masks is None and draw:
                with suppress(NoMasksError):
                    return cameras.detect(detector, path, min_score, masks=True)
            return cameras.detect(detector, path, min_score, bool(masks))

        def work(index: int) -> tuple["Calibration | None", "Scene"]:
            calibration, scene = found_in(paths[index])
            if pictures:
                camera = calibration.camera if calibration else None
                drawing.save(drawing.draw(paths[index], camera, scene), pictures[index])
            return calibration, scene

        results = in_order(work, range(len(paths)), detector.in_flight)
        for path, result in zip(paths, results, strict=True):
            if isinstance(result, InputError):
                print(f"Error: {result}", file=sys.stderr)
                has_failed = True
                continue
            calibration, scene = result
            if calibration is None:
                print(f"{path} has no camera, so no 3D boxes. {HOW_TO_GIVE}", file=sys.stderr)
            if as_json:
                line = {"image": str(path), "model": scene.model, "objects": scene.to_records()}
                if scene.panoptic is not None:
                    line["segments"] = scene.panoptic.to_records()
                print(json.dumps(line), flush=True)
            else:
                print(f"{path}: {len(scene)} found")
                if len(scene):
                    console.print(scene_table(scene))
    raise Exit(int(has_failed))
