import signal
import sys
import time
from contextlib import ExitStack, closing
from enum import Enum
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
    report_results,
)
from monolift.core.errors import InputError

if TYPE_CHECKING:
    from monolift.client.batch.job import Work
    from monolift.client.batch.on_ray import Opener
    from monolift.client.sources import CameraSource

_ERRORS_SHOWN = 20


class Format(str, Enum):
    PARQUET = "parquet"
    KITTI = "kitti"
    PANOPTIC = "panoptic"
    NUSCENES = "nuscenes"


def score(
    source: Annotated[
        str, Argument(metavar="INPUT", help="A folder, glob, data set, video or manifest.")
    ],
    out: Annotated[str, Option(metavar="DIR", help="The folder or URL for the results.")],
    kind: Annotated[
        Format, Option("--format", help="A Parquet data set, or a benchmark's own files.")
    ] = Format.PARQUET,
    split: Annotated[str | None, Option(help="A part of the data set, or a file.")] = None,
    masks: Annotated[bool, Option("--masks", help="Store each frame's panoptic map too.")] = False,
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
        float, Option(min=0, max=1, help="Of boxes. Low, as AP needs the weak ones.")
    ] = 0.01,
    in_flight: Annotated[
        int | None, Option(min=1, max=1024, help="Frames under way at once.", show_default="4")
    ] = None,
    ray: Annotated[
        str | None, Option(metavar="[ADDRESS]", help="Run on Ray: here, or on that cluster.")
    ] = None,
    metrics: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Serve the job's metrics to Prometheus.")
    ] = None,
) -> None:
    """Score many images. Run it again to go on after a stop."""
    from monolift.client.sources import CameraSource
    from monolift.client.telemetry import serve_metrics

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    cameras = CameraSource(calib, focal, fov, pitch, roll)
    tls = (tls_ca, tls_cert, tls_key)
    opener = partial(open_detector, server, model, tls, device, in_flight=in_flight, **JOB_OPTIONS)
    if metrics:
        serve_metrics(metrics)
    if kind is Format.PARQUET:
        from monolift.client.batch.job import Work

        work = Work(cameras, min_score, masks)
        _to_parquet(source, split, out, work, opener, ray, int(device == "cuda"))
    elif ray or masks or "://" in source + out:
        raise InputError("Only Parquet has --ray, --masks and URLs. Drop them, or drop --format.")
    else:
        _to_files(kind, Path(source), split, Path(out), cameras, min_score, opener)


def _to_parquet(
    source: str,
    split: str | None,
    out: str,
    work: "Work",
    opener: "Opener",
    ray: str | None,
    gpus: int,
) -> None:
    from monolift.client.batch.dataset import ERRORS_NAME
    from monolift.client.batch.inputs import open_input
    from monolift.client.batch.job import Scorer, Tally, run_job
    from monolift.client.batch.on_ray import on_ray
    from monolift.client.batch.storage import location
    from monolift.commands.progress import showing

    given, folder, tally = open_input(source, split), location(out), Tally()
    with ExitStack() as stack:
        detector = stack.enter_context(opener())
        name = detector.model_name()
        scorer: Scorer = partial(work.rows, detector)
        if ray:
            scorer = stack.enter_context(on_ray(ray, work, partial(opener, cores=1), gpus))
        started = time.perf_counter()
        stack.enter_context(showing(given.count, lambda: tally.seen, lambda: tally.scored))
        for row in stack.enter_context(closing(run_job(given, folder, work, name, scorer, tally))):
            if "cause" in row and tally.failed <= _ERRORS_SHOWN:
                print(f"Error: {row['cause']}", file=sys.stderr)
        rate = tally.scored / (time.perf_counter() - started)
    notes = {
        f"Scored {tally.scored} frames into {out}, {rate:.1f} a second.": True,
        f"{tally.earlier} were there already.": tally.earlier,
        f"{tally.repeated} were listed again, and skipped.": tally.repeated,
        f"{tally.failed} failed: see {folder / ERRORS_NAME}.": tally.failed,
        f"{tally.outages} of those met an outage: run it again.": tally.outages,
    }
    print(" ".join(note for note, is_due in notes.items() if is_due))
    raise Exit(1 if tally.outages else SOME_FAILED if tally.failed else 0)


def _to_files(
    kind: Format,
    source: Path,
    split: str | None,
    out: Path,
    cameras: "CameraSource",
    min_score: float,
    opener: "Opener",
) -> None:
    from monolift.client.scoring import score_to_kitti, score_to_nuscenes, score_to_panoptic
    from monolift.client.sources import CameraSource, find_images

    if kind is Format.NUSCENES:
        from monolift.core.nuscenes.frames import read_frames

        if cameras != CameraSource():
            raise InputError("nuScenes' tables give every camera. Drop the camera options.")
        frames = read_frames(source, split or "val", with_boxes=False)
    images = [x.image for x in frames] if kind is Format.NUSCENES else find_images(source, split)
    with opener() as detector:
        if kind is Format.KITTI:
            results = score_to_kitti(detector, images, cameras, out, min_score)
        elif kind is Format.NUSCENES:
            results = score_to_nuscenes(detector, frames, out, min_score)
        else:
            results = score_to_panoptic(detector, images, cameras, out)
        report_results(results, len(images), "Scored", out)
