import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from monolift.commands.shared import (
    JOB_OPTIONS,
    SOME_FAILED,
    Calib,
    Device,
    Focal,
    Fov,
    Model,
    Pitch,
    Roll,
    Server,
    TlsCa,
    TlsCert,
    TlsKey,
    open_detector,
)
from monolift.core.errors import InputError

if TYPE_CHECKING:
    from monolift.client.batch.schema import Scored

# Even a doubtful person is blurred.
_WEAKEST = 0.01


def make_map(
    source: Annotated[
        str,
        Argument(metavar="INPUT", help="A drive, geotagged photos, a manifest or score's output."),
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the map.")],
    people: Annotated[bool, Option("--people", help="Map pedestrians too.")] = False,
    min_score: Annotated[
        float, Option(min=0, max=1, help="Of a box, to count as a sighting.")
    ] = 0.1,
    camera_height: Annotated[
        float | None, Option(min=0.1, max=10, metavar="M", help="Above the road.")
    ] = None,
    blur: Annotated[bool, Option(help="Hide faces and plates in the page's pictures.")] = True,
    tiles: Annotated[
        str | None, Option(metavar="URL", help="Let the page offer these {z}/{x}/{y} tiles.")
    ] = None,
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
) -> None:
    """Turn a sequence with positions into objects, road edges, a point cloud and a page."""
    from monolift.client.batch import dataset
    from monolift.client.batch.inputs import open_input
    from monolift.client.batch.job import Work
    from monolift.client.batch.storage import location
    from monolift.client.mapping.mapper import PAGE, Mapper
    from monolift.client.pages.map_page import tile_origin, write_map_page
    from monolift.client.sources import CameraSource
    from monolift.commands.progress import showing

    if tiles:
        tile_origin(tiles)
    cameras, root, seen, failed = (
        CameraSource(calib, focal, fov, pitch, roll),
        location(source),
        0,
        0,
    )
    mapper = Mapper(
        str(root), out, lambda line: print(line, file=sys.stderr), min_score, people, camera_height
    )

    def counted(frames: Iterator["Scored | InputError"]) -> Iterator["Scored"]:
        nonlocal seen, failed
        for frame in frames:
            seen, failed = seen + 1, failed + isinstance(frame, InputError)
            if isinstance(frame, InputError):
                print(f"Error: {frame}", file=sys.stderr)
            else:
                yield frame

    with ExitStack() as stack:
        if dataset.is_data_set(root):
            if cameras != CameraSource() or server or model:
                raise InputError(f"{source} is scored already. Drop the camera and model options.")
            record = dataset.read_record(root)
            if failed := dataset.count_frames(root / dataset.ERRORS_NAME):
                print(f"Error: {failed} frames failed. See {source}/_errors.", file=sys.stderr)
            trusts_boxes = record["masks"] or record["min_score"] <= 5 * _WEAKEST
            count: Callable[[], int] = partial(dataset.count_frames, root)
            frames: Iterator[Scored | InputError] = dataset.read_scored(root)
        else:
            given, tls, trusts_boxes = open_input(source), (tls_ca, tls_cert, tls_key), True
            detector = stack.enter_context(open_detector(server, model, tls, device, **JOB_OPTIONS))
            work, count = Work(cameras, min(min_score, _WEAKEST), masks=True), given.count
            frames = work.for_map(detector, given.shots())
        stack.enter_context(showing(count, lambda: seen, lambda: seen))
        found = mapper.write(counted(frames))
    if unseen := write_map_page(out / PAGE, found, tiles, blur, trusts_boxes):
        print(f"{unseen} have no picture: their images are gone, or too many.", file=sys.stderr)
    objects, tracks, edges, _ = map(len, found.layers.values())
    print(
        f"Mapped {objects} objects, {tracks} tracks and {edges} road edges from "
        f"{len(found.route.frames)} of {seen} frames. Open {out / PAGE}."
    )
    raise Exit(SOME_FAILED if failed else 0)
