"""What a model says about itself. It travels inside every checkpoint and ONNX file."""

import json
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from monolift.core.boxes import Array
from monolift.core.errors import InputError
from monolift.core.masks.labels import LabelSet
from monolift.core.scene import COLUMNS

FORMAT_VERSION = 1
METADATA_KEY = "monolift"
DEFAULT_MODEL = Path(__file__).with_name("default.onnx")
KITTI_CLASSES = ("Car", "Van", "Truck", "Pedestrian", "Cyclist")
INPUT_SIZES = ((1024, 320), (768, 448), (640, 512), (512, 640), (1408, 448), (1024, 768))
# A mask's first and last logits lie this many of its box's sides from the box's middle.
MASK_REACH = 0.6
MASK_SIDE = 20
MASK_STRIDE = 4
# A model's own threshold is for scores that a 3D confidence has lowered. This is for 2D scores.
MIN_SCORE_2D = 0.3


@dataclass(frozen=True)
class Description:
    """
    Attributes:
        classes: Of objects. Those that have 3D boxes come first.
        mean_sizes: For each of those, [length, width, height] in the training data, in metres.
        labels: The classes of the panoptic map. A model without any makes no masks.
        parts: For each class, the labels that its mask is made of.
        typical_areas: For each label, its median share of a training image that shows it.
        input_sizes: The (width, height) canvases that images are fitted into.
        widths: Of a narrowed ResNet, each stage's channels inside its blocks and between them.
        width: Channels of the feature pyramid.
        top_k: The most objects that one image can yield.
        min_score: The threshold for callers who give none.
        sigma_scale: Multiplies the graph's depth sigma. Measured on held-out frames.
        scores: Measured figures, each named with its data and method.
    """

    classes: tuple[str, ...]
    mean_sizes: tuple[tuple[float, ...], ...]
    labels: LabelSet = field(default_factory=LabelSet)
    parts: tuple[tuple[str, ...], ...] = ()
    typical_areas: tuple[float, ...] = ()
    name: str = "monolift"
    backbone: str = "resnet34.tv_in1k"
    widths: tuple[tuple[int, ...], ...] = ()
    semantic_head: str = "seamless"
    inplace_abn: bool = False
    width: int = 128
    top_k: int = 50
    input_sizes: tuple[tuple[int, int], ...] = INPUT_SIZES
    min_score: float = 0.2
    sigma_scale: float = 1.0
    precision: str = "float32"
    training_data: tuple[str, ...] = ()
    licence: str = "unspecified"
    scores: dict[str, float] = field(default_factory=dict)

    @property
    def solid_classes(self) -> tuple[str, ...]:
        return self.classes[: len(self.mean_sizes)]

    @cached_property
    def part_matrix(self) -> Array:
        """`parts` as (classes, labels) booleans."""
        return np.array([np.isin(self.labels.names, parts) for parts in self.parts], bool)

    def outputs(self, masks: bool = True) -> tuple[str, ...]:
        """The names of the graph's outputs, in its order."""
        return (*COLUMNS, "score2d", *(("semantic", "masks") if masks and self.labels else ()))

    def to_json(self) -> str:
        fields = asdict(self) | {"labels": self.labels.labels}
        return json.dumps({"format_version": FORMAT_VERSION} | fields)

    @classmethod
    def from_json(cls, text: str | None, source: Path) -> "Description":
        try:
            fields = json.loads(text or "")
            version = fields.pop("format_version")
            if version == FORMAT_VERSION:
                fields["labels"] = LabelSet.from_rows(fields.get("labels", ()))
                return cls(**{key: _tuples(value) for key, value in fields.items()})
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError(
                f"{source} is not a Monolift model. Make one with `monolift train` and `export`."
            ) from None
        raise InputError(f"{source} has model format {version}. Upgrade Monolift to open it.")


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
