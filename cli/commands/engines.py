"""The wiring that `export --engines` and `serve` share."""

from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING

from monolift.core.errors import ServerError

if TYPE_CHECKING:
    from monolift.core.engines import Engines


class Precision(str, Enum):
    FP16 = "fp16"
    INT8 = "int8"


def built_here(model: Path | None, precision: Precision, cache: Path) -> "Engines":
    from monolift.core.description import DEFAULT_MODEL
    from monolift.serving.gpu import first_gpu

    if (gpu := first_gpu()) is None:
        raise ServerError("No NVIDIA GPU is visible. Build engines on the GPU that will run them.")
    import tensorrt

    from monolift.export.engines import EngineBuilder

    return EngineBuilder(tensorrt, gpu).engines(model or DEFAULT_MODEL, precision.value, cache)
