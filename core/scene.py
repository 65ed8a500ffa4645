"""What was found in one image."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from monolift.core import boxes
from monolift.core.boxes import Array
from monolift.core.masks.panoptic import Panoptic

# Each column's type, and its shape for one object.
COLUMNS: dict[str, tuple[type, tuple[int, ...]]] = {
    "class_id": (np.int32, ()),
    "score": (np.float32, ()),
    "box2d": (np.float32, (4,)),
    "center": (np.float32, (3,)),
    "size": (np.float32, (3,)),
    "rotation": (np.float32, (3, 3)),
    "depth_sigma": (np.float32, ()),
}


@dataclass(frozen=True, eq=False)
class Scene:
    """Objects as NumPy columns of equal length. `scene[scene.score > 0.5]` filters them all.

    Everything is in the caller's pixels and camera frame: x right, y down, z forward, metres.

    Attributes:
        classes: The names that `class_id` indexes.
        box2d: [x0, y0, x1, y1].
        center: The middle of the 3D box. NaN for an object that has none.
        size: [length, width, height].
        rotation: From the box's frame (x ahead, y down, z to its left) to the camera's.
        depth_sigma: One standard deviation of the centre's depth.
        model: The name of the model that made it.
    """

    classes: tuple[str, ...]
    class_id: Array
    score: Array
    box2d: Array
    center: Array
    size: Array
    rotation: Array
    depth_sigma: Array
    panoptic: Panoptic | None = None
    model: str = ""

    def __post_init__(self) -> None:
        count = len(self.class_id)
        for name, (dtype, shape) in COLUMNS.items():
            column: Array = np.asarray(getattr(self, name), dtype)
            if column.shape != (count, *shape):
                raise ValueError(f"{name} has shape {column.shape}, not {(count, *shape)}")
            object.__setattr__(self, name, column)
        if count and not 0 <= self.class_id.min() <= self.class_id.max() < len(self.classes):
            raise ValueError(f"class_id must index the {len(self.classes)} classes")

    @classmethod
    def empty(cls) -> "Scene":
        columns = {name: np.zeros((0, *shape)) for name, (_, shape) in COLUMNS.items()}
        return cls((), panoptic=None, model="", **columns)

    def __len__(self) -> int:
        return len(self.class_id)

    def __getitem__(self, index: int | slice | list[int] | Array) -> "Scene":
        rows = np.atleast_1d(np.arange(len(self))[index])
        panoptic = self.panoptic
        if panoptic is not None:
            new_row = np.full(len(self) + 1, -1)  # The spare last entry keeps -1 at -1.
            new_row[rows] = np.arange(len(rows))
            panoptic = replace(panoptic, segment_box=new_row[panoptic.segment_box])
        columns = {name: getattr(self, name)[rows] for name in COLUMNS}
        return replace(self, panoptic=panoptic, **columns)

    def without_masks(self) -> "Scene":
        return replace(self, panoptic=None)

    def best(self, min_score: float | Array, with_segmented: bool = False) -> "Scene":
        """The objects that reach a score, and on request all that have a segment, best first."""
        is_kept = (self.score > 0) & (self.score >= min_score)
        if with_segmented and self.panoptic is not None:
            is_kept[self.panoptic.segment_box[self.panoptic.segment_box >= 0]] = True
        rows = np.flatnonzero(is_kept)
        return self[rows[np.argsort(-self.score[rows], kind="stable")]]

    @property
    def label(self) -> Array:
        return np.array(self.classes, str)[self.class_id]

    @property
    def has_3d(self) -> Array:
        return np.isfinite(self.center[:, 2])

    @property
    def yaw(self) -> Array:
        """Radians about the camera's y axis: 0 heads right, -pi/2 straight away."""
        return boxes.yaw_of(self.rotation)

    @property
    def corners(self) -> Array:
        return boxes.corners(self.center, self.size, self.rotation)

    def to_records(self, decimals: int = 4) -> list[dict[str, Any]]:
        """One JSON-ready dict per object. One without a 3D box has only its 2D fields."""
        flat, solid = ("score", "box2d"), ("center", "size", "yaw", "rotation", "depth_sigma")
        columns = {
            key: getattr(self, key).astype(float).round(decimals).tolist() for key in flat + solid
        }
        return [
            {"label": label, "has_3d": bool(has_3d)}
            | {key: columns[key][row] for key in flat + (solid if has_3d else ())}
            for row, (label, has_3d) in enumerate(
                zip(self.label.tolist(), self.has_3d, strict=True)
            )
        ]
