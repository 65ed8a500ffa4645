"""Options and wiring that several commands share."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from typer import Exit, Option

from monolift.core.errors import InputError

if TYPE_CHECKING:
    from monolift.core.detecting import Detecting
    from monolift.model.network import Network

Item = TypeVar("Item")

# The exit status of a command that ran to its end, but not without fault.
SOME_FAILED = 3
# A job waits behind live traffic, and through a server's restart.
JOB_OPTIONS: dict[str, Any] = {"timeout": 120, "priority": "batch"}

Server = Annotated[
    str | None, Option(metavar="HOST:PORT", help="Call this server, or several with commas.")
]
TlsCa = Annotated[
    Path | None, Option(envvar="MONOLIFT_TLS_CA", help="Who signed the server's certificate.")
]
TlsCert = Annotated[
    Path | None, Option(envvar="MONOLIFT_TLS_CERT", help="Your certificate, for mutual TLS.")
]
TlsKey = Annotated[Path | None, Option(envvar="MONOLIFT_TLS_KEY", help="Its private key.")]
Model = Annotated[Path | None, Option(help="An ONNX model to use instead of the shipped one.")]
Device = Annotated[str, Option(metavar="cpu|cuda", help="Where it runs, without --server.")]
Calib = Annotated[Path | None, Option(help="A KITTI, OpenCV, ROS or JSON calibration.")]
Focal = Annotated[float | None, Option(metavar="PX", help="The focal length in pixels.")]
Fov = Annotated[float | None, Option(metavar="DEG", help="The horizontal field of view.")]
Pitch = Annotated[float | None, Option(metavar="DEG", help="How far the camera looks down.")]
Roll = Annotated[float | None, Option(metavar="DEG", help="How far it is turned clockwise.")]
Json = Annotated[bool, Option("--json", help="Print only JSON on stdout.")]


@contextmanager
def open_detector(
    server: str | None,
    model: Path | None,
    tls: tuple[Path | None, ...],
    device: str,
    cores: int = 0,
    **options: Any,
) -> Iterator["Detecting"]:
    """`tls` is the authority, certificate and key. It and `options` are for a client."""
    if server is None:
        from monolift.detector import Detector

        detector = Detector(model, device, cores, options.get("priority") == "batch")
        detector.in_flight = options.get("in_flight") or detector.in_flight
        yield detector
    elif model is None and device == "cpu":
        from monolift.client.client import Client

        with Client(server, tls_ca=tls[0], tls_cert=tls[1], tls_key=tls[2], **options) as client:
            client.check()
            yield client
    else:
        raise InputError("A server runs its own model. With --server, drop --model and --device.")


def load_network(source: str) -> "Network":
    from monolift.core.description import DEFAULT_MODEL

    path = DEFAULT_MODEL if source == "default" else Path(source)
    if path.suffix.lower() == ".onnx":
        from monolift.export.recover import recover_network

        return recover_network(path)
    from monolift.model.checkpoint import Checkpoint

    return Checkpoint.load(path).network


def class_names(option: str | None) -> tuple[str, ...] | None:
    return tuple((option or "").replace(",", " ").split()) or None


def with_progress(items: Iterable[Item], total: int, title: str) -> Iterable[Item]:
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    quiet = not console.is_terminal
    return track(
        items, title, total, console=console, transient=True, disable=quiet, refresh_per_second=2
    )


def report_results(results: Iterable[Path | InputError], total: int, verb: str, out: Path) -> None:
    """Prints each failure as it comes and a count at the end, and exits with the job's status."""
    from monolift.client.telemetry import JOB_FRAMES
    from monolift.commands.progress import showing

    started, seen, failed = time.perf_counter(), 0, 0
    with showing(lambda: total, lambda: seen, lambda: seen):
        for result in results:
            if has_failed := isinstance(result, InputError):
                print(f"Error: {result}", file=sys.stderr)
            JOB_FRAMES.labels("failed" if has_failed else "scored").inc()
            seen, failed = seen + 1, failed + has_failed
    done, seconds = total - failed, time.perf_counter() - started
    print(f"{verb} {done} of {total} frames into {out}, {done / seconds:.1f} a second.")
    raise Exit(SOME_FAILED if failed else 0)
