from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from monolift.commands.shared import (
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

# A job waits behind live traffic, and through a server's restart.
_PATIENCE_SECONDS = 120


class Format(str, Enum):
    KITTI = "kitti"
    PANOPTIC = "panoptic"
    NUSCENES = "nuscenes"


def score(
    source: Annotated[Path, Argument(metavar="INPUT", help="A data set, a folder or an image.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the results.")],
    kind: Annotated[
        Format, Option("--format", help="DIR/<frame>.txt, COCO's files or a submission.")
    ],
    split: Annotated[str | None, Option(help="A part of the data set, or a file.")] = None,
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
) -> None:
    """Write a result file for each image."""
    from monolift.client.scoring import score_to_kitti, score_to_nuscenes, score_to_panoptic
    from monolift.client.sources import CameraSource, find_images
    from monolift.core.nuscenes.frames import read_frames

    cameras = CameraSource(calib, focal, fov, pitch, roll)
    if kind is Format.NUSCENES:
        if cameras != CameraSource():
            raise InputError("nuScenes' tables give every camera. Drop the camera options.")
        frames = read_frames(source, split or "val", with_boxes=False)
    images = [x.image for x in frames] if kind is Format.NUSCENES else find_images(source, split)
    with open_detector(
        server,
        model,
        (tls_ca, tls_cert, tls_key),
        device,
        timeout=_PATIENCE_SECONDS,
        priority="batch",
    ) as detector:
        if kind is Format.KITTI:
            results = score_to_kitti(detector, images, cameras, out, min_score)
        elif kind is Format.NUSCENES:
            results = score_to_nuscenes(detector, frames, out, min_score)
        else:
            results = score_to_panoptic(detector, images, cameras, out)
        report_results(results, len(images), "Scored", out)
