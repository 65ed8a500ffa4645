"""Options and wiring that several commands share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

from typer import Option

from monolift.core.errors import InputError

if TYPE_CHECKING:
    from monolift.core.detecting import Detecting
    from monolift.model.network import Network

Item = TypeVar("Item")

Server = Annotated[
    str | None, Option(metavar="HOST:PORT", help="Call this server instead of running a model.")
]
Model = Annotated[Path | None, Option(help="An ONNX model to use instead of the shipped one.")]
Calib = Annotated[Path | None, Option(help="A KITTI calibration file.")]
Focal = Annotated[float | None, Option(metavar="PX", help="The focal length in pixels.")]
Fov = Annotated[float | None, Option(metavar="DEG", help="The horizontal field of view.")]
Json = Annotated[bool, Option("--json", help="Print only JSON on stdout.")]


@contextmanager
def open_detector(server: str | None, model: Path | None) -> Iterator["Detecting"]:
    if server is None:
        from monolift.serving.detector import Detector

        yield Detector(model)
    elif model is None:
        from monolift.client.client import Client

        with Client(server) as client:
            yield client
    else:
        raise InputError("A server runs its own model. Give --server or --model, not both.")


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
