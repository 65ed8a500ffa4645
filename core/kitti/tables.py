"""The objects of many frames in one table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from monolift.core.boxes import Array
from monolift.core.files import MAX_TEXT_BYTES
from monolift.core.kitti.objects import MAX_OBJECTS, KittiObjects

_LONGEST_NAME = 24
_PLAIN_BYTES = min(MAX_TEXT_BYTES, 2**16)


@dataclass(frozen=True)
class ObjectTable:
    """`counts` are the rows of each frame in turn."""

    objects: KittiObjects
    counts: Array

    @classmethod
    def of(cls, frames: Sequence[KittiObjects | None]) -> "ObjectTable":
        parts = [KittiObjects.empty(), *filter(None, frames)]
        names, values = (
            np.concatenate([getattr(x, key) for x in parts]) for key in ("names", "values")
        )
        return cls(KittiObjects(names, values), np.array([len(frame or ()) for frame in frames]))

    @classmethod
    def read(cls, paths: Sequence[str | None]) -> "ObjectTable":
        try:
            return _read_plain(paths)
        except (ValueError, OSError):
            # This reads whatever an editor or a spreadsheet saved, and names any fault.
            return cls.of([KittiObjects.read(Path(path)) if path else None for path in paths])

    @cached_property
    def frame(self) -> Array:
        return np.repeat(np.arange(len(self.counts)), self.counts)


def _read_plain(paths: Sequence[str | None]) -> ObjectTable:
    """Files as programs write them, all in one parse. Anything else is a ValueError."""
    texts = [_start_of(path) if path else b"" for path in paths]
    counts = np.array([text.count(b"\n") + 1 if text else 0 for text in texts])
    joined = b"\n".join(filter(None, texts)).decode("ascii")
    if not joined or any(mark in joined for mark in ',;"#') or counts.max() > MAX_OBJECTS:
        raise ValueError
    lines = joined.splitlines()
    numbers = 15 if len(lines[0].split()) == 16 else 14
    kind = [("name", f"U{_LONGEST_NAME + 1}"), ("values", float, numbers)]
    rows = np.loadtxt(lines, kind, comments=None, ndmin=1)
    names, longest = (
        rows["name"],
        np.count_nonzero(rows["name"].copy().view(np.uint32).reshape(len(rows), -1).any(0)),
    )
    values = np.ones((len(rows), 15))
    values[:, :numbers] = rows["values"]
    if len(rows) != counts.sum() or longest > _LONGEST_NAME or not np.isfinite(values).all():
        raise ValueError
    return ObjectTable(KittiObjects(names.astype(f"U{longest}"), values), counts)


def _start_of(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        text = file.read(_PLAIN_BYTES)
        if file.read(1):
            raise ValueError
    return text.strip()
