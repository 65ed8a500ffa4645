"""What the builder of TensorRT engines and the server that runs them agree on."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from monolift.core.description import MASK_SIDE, MASK_STRIDE, Description
from monolift.core.scene import COLUMNS
from monolift.core.view import usual_sizes

Tensors = dict[str, tuple[type, tuple[int, ...]]]

# The larger sizes are rare, and each engine holds the memory for its largest batch.
_USUAL_BATCH, _LARGE_BATCH = 16, 4


class Variant(NamedTuple):
    """One engine. A batch holds one shape, and boxes alone do not pay for masks."""

    width: int
    height: int
    masks: bool

    @property
    def name(self) -> str:
        return f"network_{self.width}x{self.height}{'_masks' * self.masks}"

    @property
    def inputs(self) -> Tensors:
        """Each tensor's type, and its shape for one image."""
        return {"image": (np.uint8, (self.height, self.width, 3)), "intrinsics": (np.float32, (4,))}

    def outputs(self, description: Description) -> Tensors:
        rows = COLUMNS | {"score2d": COLUMNS["score"], "masks": (np.float32, (MASK_SIDE,) * 2)}
        tensors = {
            name: (kind, (description.top_k, *shape)) for name, (kind, shape) in rows.items()
        }
        cells = (self.height // MASK_STRIDE, self.width // MASK_STRIDE)
        tensors["semantic"] = (np.float32, (*cells, len(description.labels)))
        return {name: tensors[name] for name in description.outputs(self.masks)}

    def max_batch(self, description: Description) -> int:
        return _USUAL_BATCH if self[:2] in usual_sizes(description.input_sizes) else _LARGE_BATCH


def variants(description: Description) -> list[Variant]:
    kinds = (False, True) if description.labels else (False,)
    return [Variant(width, height, x) for width, height in description.input_sizes for x in kinds]


@dataclass(frozen=True)
class Engines:
    """`description` is that of the graph that they were built from."""

    description: Description
    plans: Mapping[Variant, Path]
    runtime: str
