"""What a model says about itself. It travels inside every checkpoint and ONNX file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from monolift.core.errors import InputError

FORMAT_VERSION = 1
METADATA_KEY = "monolift"
DEFAULT_MODEL = Path(__file__).with_name("default.onnx")
KITTI_CLASSES = ("Car", "Van", "Truck", "Pedestrian", "Cyclist")


@dataclass(frozen=True)
class Description:
    """
    Attributes:
        mean_sizes: Each class's [length, width, height] in the training data, in metres.
        input_sizes: The (width, height) canvases that images are fitted into.
        width: Channels of the feature pyramid.
        top_k: The most objects that one image can yield.
        min_score: The threshold for callers who give none.
        sigma_scale: Multiplies the graph's depth sigma. Measured on held-out frames.
        scores: Measured figures, each named with its data and method.
    """

    classes: tuple[str, ...]
    mean_sizes: tuple[tuple[float, ...], ...]
    name: str = "monolift"
    backbone: str = "resnet34.tv_in1k"
    width: int = 128
    top_k: int = 50
    input_sizes: tuple[tuple[int, int], ...] = ((1024, 320), (768, 448), (640, 512), (512, 640))
    min_score: float = 0.2
    sigma_scale: float = 1.0
    precision: str = "float32"
    training_data: tuple[str, ...] = ()
    licence: str = "unspecified"
    scores: dict[str, float] = field(default_factory=dict)

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION} | asdict(self))

    @classmethod
    def from_json(cls, text: str | None, source: Path) -> "Description":
        try:
            fields = json.loads(text or "")
            version = fields.pop("format_version")
            if version == FORMAT_VERSION:
                return cls(**{key: _tuples(value) for key, value in fields.items()})
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError(
                f"{source} is not a Monolift model. Make one with `monolift train` and `export`."
            ) from None
        raise InputError(f"{source} has model format {version}. Upgrade Monolift to open it.")


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
