import json
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from monolift.commands.shared import (
    Calib,
    Device,
    Focal,
    Fov,
    Json,
    Model,
    Server,
    TlsCa,
    TlsCert,
    TlsKey,
    open_detector,
)
from monolift.core.errors import InputError

_IMAGES = 32


class Priority(str, Enum):
    LIVE = "live"
    BATCH = "batch"


def bench(
    source: Annotated[
        Path | None, Argument(metavar="[INPUT]", help="Images to send. By default generated ones.")
    ] = None,
    server: Server = None,
    concurrency: Annotated[
        int | None, Option(min=1, max=1024, help="Requests under way at once.", show_default="1")
    ] = None,
    rate: Annotated[
        float | None,
        Option(min=0.01, max=10_000, help="Instead: requests a second, answered or not."),
    ] = None,
    seconds: Annotated[float, Option(min=0.1, help="How long to send for.")] = 10,
    masks: Annotated[bool, Option("--masks", help="Ask for masks too.")] = False,
    priority: Priority = Priority.LIVE,
    timeout: Annotated[float, Option(help="Each request's deadline, in seconds.")] = 30,
    calib: Calib = None,
    focal: Focal = None,
    fov: Fov = None,
    model: Model = None,
    device: Device = "cpu",
    tls_ca: TlsCa = None,
    tls_cert: TlsCert = None,
    tls_key: TlsKey = None,
    as_json: Json = False,
) -> None:
    """Measure throughput and latency. Nothing is retried, so that refusals show."""
    from monolift.client.load import drive
    from monolift.client.sources import CameraSource, find_images
    from monolift.core import images
    from monolift.core.detecting import Request
    from monolift.core.generated.street import STREET_CAMERA, generated_jpeg

    if concurrency and rate:
        raise InputError("Give only one of --concurrency and --rate.")
    if source is None:
        frames = [(generated_jpeg(seed), STREET_CAMERA) for seed in range(8)]
    else:
        cameras = CameraSource(calib, focal, fov)
        frames = [
            (images.encoded(x), cameras.require(x).camera) for x in find_images(source)[:_IMAGES]
        ]
    requests = [Request(image, camera, masks=masks) for image, camera in frames]
    options: dict[str, Any] = {"timeout": timeout, "priority": priority.value, "retry": False}
    with open_detector(server, model, (tls_ca, tls_cert, tls_key), device, **options) as detector:
        requests[0].checked(detector.answer(requests[0]))  # Warms the connection or the model.
        result = drive(detector, requests, seconds, concurrency or 1, rate)
    if as_json:
        print(json.dumps(result))
    else:
        print(", ".join(f"{count} {name}" for name, count in result.items() if type(count) is int))
        latency = (
            f"{key[:3]} {x:.1f} ms" for key, x in result.items() if key.endswith("_ms") and x
        )
        print(", ".join([f"{result['per_second']:.1f} answers a second", *latency]))
    raise Exit(int(result["failed"] > 0 or not result["answered"]))
