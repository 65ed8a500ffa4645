"""The choices that shape a training run."""

import json
from dataclasses import dataclass
from pathlib import Path

from monolift.core.errors import InputError
from monolift.core.files import read_text


@dataclass(frozen=True)
class Recipe:
    """
    Attributes:
        crops: (width, height) of each step's crops, taken in turn. Small ones hold the most
            objects for their cost, and large ones show whole frames as inference does.
        batch_size: Crops of the first size in one process's step. Larger crops come in fewer.
            0 leaves it to the hardware.
        frozen: Backbone parts that keep their pretrained weights. All of a backbone other than
            a ResNet is `trunk`.
        widths: Narrows the model first: for each of a ResNet's four stages, the
            channels inside its blocks and between them.
        backbone_step, head_step: The share of its length that a weight row moves at the peak.
        adam_rate: The peak learning rate of biases, norms and output layers.
        focal_range: Focal lengths of the virtual cameras, in pixels.
        unusual_camera_share: Cameras that get `unusual_focal_range`, and pitch and roll of up to
            `max_tilt` degrees.
        mixup_share: Crops that are blended with a second frame.
        degrades: Whether a quarter of the crops are blurred or sharpened, and a quarter compressed.
        repaints: Whether half of the crops without masks get another hue.
        box_loss: `disentangled`, `corners` or `regression`.
        mask_share: Crops taken from frames with masks, where there are frames with boxes too.
        class_uniform_share: Those of them that are placed on a class drawn uniformly.
        model_label_weight: How often model-labelled masks are drawn, against people's.
        pooling_ratio, pooling_norm: Of loss max-pooling. A ratio of 1 is the plain mean.
        background_share: Crops placed anywhere, not around an object.
        generated_share: Generated streets to add, as a share of the real frames.
    """

    crops: tuple[tuple[int, int], ...] = ((448, 192), (448, 192), (448, 192), (640, 256))
    batch_size: int = 0
    frozen: tuple[str, ...] = ("conv1", "bn1", "layer1")
    widths: tuple[tuple[int, int], ...] = ()
    backbone_step: float = 4e-3
    head_step: float = 1e-2
    adam_rate: float = 1e-3
    warmup_share: float = 0.02
    focal_range: tuple[float, float] = (500.0, 700.0)
    unusual_focal_range: tuple[float, float] = (320.0, 900.0)
    unusual_camera_share: float = 0.2
    max_tilt: float = 3.0
    colour_jitter: float = 0.25
    mixup_share: float = 0.375
    degrades: bool = True
    repaints: bool = True
    box_loss: str = "disentangled"
    mask_share: float = 0.5
    class_uniform_share: float = 0.6
    model_label_weight: float = 0.3
    semantic_weight: float = 2.0
    pooling_ratio: float = 0.25
    pooling_norm: float = 1.3
    background_share: float = 0.08
    generated_share: float = 0.04
    seed: int = 0

    def __post_init__(self) -> None:
        if self.batch_size < 0 or not self.crops or not 0 < self.warmup_share <= 1:
            raise InputError("It needs a crop size, batch_size >= 0 and 0 < warmup_share <= 1.")
        if any(side < 64 or side % 32 for width, height in self.crops for side in (width, height)):
            raise InputError("Each side of a crop must be a multiple of 32, and at least 64.")
        counts = [count for inner, outer in self.widths for count in (inner, outer)]
        if len(counts) not in (0, 8) or any(type(x) is not int or x < 16 or x % 16 for x in counts):
            raise InputError("widths must be four pairs of multiples of 16.")
        if self.box_loss not in ("disentangled", "corners", "regression"):
            raise InputError("box_loss must be disentangled, corners or regression.")
        if not (0 < self.pooling_ratio <= 1 and self.pooling_norm > 1):
            raise InputError("It needs 0 < pooling_ratio <= 1 and pooling_norm > 1.")

    @classmethod
    def read(cls, path: Path) -> "Recipe":
        """From a JSON object that holds the fields to change."""
        text = read_text(path)
        try:
            changes = json.loads(text)
            for name, value in changes.items():
                default = getattr(cls, name, value)
                kinds = {tuple: list, float: (int, float)}.get(type(default), type(default))
                if not isinstance(value, kinds):  # type: ignore[arg-type]
                    raise InputError(f"{name} must be like {json.dumps(default)}.")
            return cls(**changes)
        except (ValueError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is not a recipe (see docs/training.md): {error}") from None

    def batch_of(self, step: int, usual_size: int) -> tuple[int, tuple[int, int]]:
        """How many crops this step takes, and their size."""
        (width, height), size = self.crops[0], self.crops[step % len(self.crops)]
        pixels = (self.batch_size or usual_size) * width * height
        return max(1, round(pixels / (size[0] * size[1]))), size

    def rate_at(self, progress: float) -> float:
        """A short rise, a plateau, then a straight fall that reaches zero with the budget."""
        return max(0.0, min(0.02 + progress / self.warmup_share, 1.0, (1 - progress) / 0.8))
