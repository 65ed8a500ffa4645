"""The `monolift` command."""

import os
import re
import sys
import warnings

import typer

from monolift.commands import (
    audit,
    bench,
    demo,
    detect,
    evaluate,
    evaluate_masks,
    export,
    label,
    mapping,
    score,
    serve,
    train,
)
from monolift.core.errors import MonoliftError

# The extra that brings each optional package.
_EXTRAS = {
    "local": ("openvino", "cv2", "numba"),
    "serve": ("pytriton", "pynvml"),
    "batch": ("pyarrow", "fsspec", "upath", "av", "dateutil", "pyproj"),
    "ray": ("ray",),
    "report": ("jinja2", "matplotlib"),
    "map": ("shapely", "laspy", "contourpy"),
    "train": ("torch", "torchvision", "timm", "safetensors", "tensorboardX"),
    "export": ("onnx", "onnxscript", "onnxruntime", "nncf"),
}
_WIDER: dict[tuple[str, ...], str] = {
    ("serve", "local"): "serve",
    ("demo", "local"): "serve",
    ("map", "batch"): "map",
    ("map", "report"): "map",
    ("export", "local"): "export",
    ("export", "train"): "export",
}


def _group(summary: str) -> typer.Typer:
    return typer.Typer(
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


app = _group("Metric 3D boxes and a panoptic map from one street image and its camera.")
for command in (
    demo.demo,
    serve.serve,
    detect.detect,
    score.score,
    train.train,
    label.label,
    export.export,
    audit.audit,
    bench.bench,
):
    app.command()(command)
app.command("map")(mapping.make_map)
evaluations = _group("Score results against labels.")
for metric in (
    evaluate.kitti,
    evaluate.nuscenes,
    evaluate_masks.panoptic,
    evaluate_masks.semantic,
    evaluate_masks.instances,
):
    evaluations.command()(metric)
app.add_typer(evaluations, name="eval")


def with_ray_address(words: list[str]) -> list[str]:
    """Typer has no options whose value may be left out."""
    is_address = re.compile(r"auto|local|(ray://)?[\w.-]+:\d+").fullmatch
    return [
        "--ray=local" if word == "--ray" and not is_address(following) else word
        for word, following in zip(words, [*words[1:], ""], strict=False)
    ]


def main() -> None:
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    # With a channel open, gRPC's fork handlers abort about one in a hundred of Ray's children.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    # Pillow warns of an image that our own limit is about to refuse.
    warnings.filterwarnings("ignore", message="Image size .* exceeds limit")
    try:
        app(with_ray_address(sys.argv[1:]), prog_name="monolift")
    except (MonoliftError, OSError) as error:
        sys.exit(f"Error: {error}")
    except ModuleNotFoundError as error:
        name = str(error.name).partition(".")[0]
        for extra in (extra for extra, packages in _EXTRAS.items() if name in packages):
            # These commands need the rest of their own extra too, which includes that one.
            extra = _WIDER.get((*sys.argv[1:2], extra), extra)
            sys.exit(f"Error: {name} is missing. In the checkout: pip install '.[{extra}]'")
        raise
