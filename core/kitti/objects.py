"""KITTI's label and result files, and their conversion to and from a `Scene`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from monolift.core.boxes import Array, wrap_angle, yaw_rotation
from monolift.core.errors import InputError
from monolift.core.kitti.text import read_rows
from monolift.core.scene import Scene

DONT_CARE = "dontcare"
MAX_OBJECTS = 2000
_FIELDS = "type, truncation, occlusion, alpha, 2D box, height width length, x y z, rotation_y"


@dataclass(frozen=True, eq=False)
class KittiObjects:
    """One row per object: a class name, and the 14 numbers of a label followed by a score."""

    names: Array
    values: Array

    @classmethod
    def empty(cls) -> "KittiObjects":
        return cls(np.zeros(0, str), np.zeros((0, 15)))

    @classmethod
    def read(cls, path: Path) -> "KittiObjects":
        """In a file without scores, every object scores 1."""
        names: list[str] = []
        rows: list[list[float]] = []
        for number, fields in read_rows(path):
            try:
                row = list(map(float, fields[1:]))
            except ValueError:
                row = []
            if not rows and not row and not _has_many_numbers(fields):
                continue  # A title, or the names of the columns.
            if len(row) not in (14, 15) or (rows and len(row) != len(rows[0])):
                raise InputError(
                    f"{path}, line {number}: expected {_FIELDS}, and in results a score, "
                    f"with '.' as the decimal mark. Found {len(fields)} fields."
                )
            if len(rows) == MAX_OBJECTS:
                raise InputError(f"{path} has over {MAX_OBJECTS} objects. Keep the best of them.")
            names.append(fields[0])
            rows.append(row)
        values = np.array([row if len(row) == 15 else [*row, 1.0] for row in rows]).reshape(-1, 15)
        if not np.isfinite(values).all():
            raise InputError(f"{path} holds a NaN or an infinity. Remove or correct that object.")
        return cls(np.array(names, str), values)

    @classmethod
    def from_scene(cls, scene: Scene, label_origin: Sequence[float] = (0, 0, 0)) -> "KittiObjects":
        scene = scene[scene.has_3d]
        bottom = scene.center - np.array(label_origin, float)
        bottom[:, 1] += scene.size[:, 2] / 2
        alpha = wrap_angle(scene.yaw - np.arctan2(bottom[:, 0], bottom[:, 2]))
        unknown = np.full((len(scene), 2), -1)
        columns = (unknown, alpha, scene.box2d, scene.size[:, ::-1], bottom, scene.yaw, scene.score)
        return cls(scene.label, np.column_stack(columns))

    def to_scene(self, classes: Sequence[str], label_origin: Sequence[float] = (0, 0, 0)) -> Scene:
        """The objects of these classes, whatever their letter case."""
        index = {name.lower(): number for number, name in enumerate(classes)}
        class_id = np.array([index.get(name.lower(), -1) for name in self.names], int)
        kept = self[class_id >= 0]
        return Scene(
            classes=tuple(classes),
            class_id=class_id[class_id >= 0],
            score=kept.score,
            box2d=kept.box2d,
            center=kept.center + label_origin,
            size=kept.size,
            rotation=yaw_rotation(kept.yaw),
            depth_sigma=np.zeros(len(kept)),
        )

    def to_text(self, *, with_score: bool = True) -> str:
        line = "{} {:.2f} {:.0f} {:.4f}" + " {:.2f}" * 4 + " {:.4f}" * 7 + " {:.6f}" * with_score
        rows = zip(self.names, self.values.tolist(), strict=True)
        return "".join(line.format(name, *row) + "\n" for name, row in rows)

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, rows: Array) -> "KittiObjects":
        return KittiObjects(self.names[rows], self.values[rows])

    def copy(self) -> "KittiObjects":
        return KittiObjects(np.array(self.names, str), np.array(self.values, float).reshape(-1, 15))

    def is_named(self, name: str) -> Array:
        """Whatever the letter case."""
        is_named = np.zeros(len(self), bool)
        for spelling in self._spellings:
            if spelling.lower() == name.lower():
                is_named |= self.names == spelling
        return is_named

    @cached_property
    def _spellings(self) -> set[str]:
        return set(self.names.tolist())

    @cached_property
    def circles(self) -> Array:
        """(3, objects): the x, z and radius of the circle around each footprint."""
        return np.array([*self.bottom.T[::2], np.hypot(*self.size.T[:2]) / 2])

    @property
    def center(self) -> Array:
        return self.bottom - self.size[:, 2:] * (0, 0.5, 0)

    @property
    def truncation(self) -> Array:
        return self.values[:, 0]

    @property
    def occlusion(self) -> Array:
        return self.values[:, 1]

    @property
    def alpha(self) -> Array:
        return self.values[:, 2]

    @property
    def box2d(self) -> Array:
        return self.values[:, 3:7]

    @property
    def size(self) -> Array:
        """[length, width, height]: the reverse of the file's order."""
        return self.values[:, 9:6:-1]

    @property
    def bottom(self) -> Array:
        """The middle of the box's bottom face."""
        return self.values[:, 10:13]

    @property
    def yaw(self) -> Array:
        return self.values[:, 13]

    @property
    def score(self) -> Array:
        return self.values[:, 14]


def _has_many_numbers(fields: list[str]) -> bool:
    """Tells a damaged row, which must be reported, from a title that may hold a date."""
    return sum(field.lstrip("+-")[:1].isdigit() for field in fields) > 6
