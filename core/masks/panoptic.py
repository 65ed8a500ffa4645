"""A panoptic map: every pixel belongs to one segment, or is void."""

from dataclasses import dataclass, replace

import numpy as np

from monolift.core.boxes import Array
from monolift.core.masks.labels import VOID, LabelSet, translation

NO_BOX = -1


@dataclass(frozen=True, eq=False)
class Panoptic:
    """Each thing is one segment, and so is all that shows of a stuff class.

    Attributes:
        segment_map: (height, width) indices into the columns below; -1 is void.
        segment_class: Each segment's index into `classes`.
        segment_box: Its row in its scene. -1 for stuff, and once that row is filtered out.
        segment_score: The score of its box, or 1.
        is_crowd: In labels, things of one class that were not told apart.
    """

    labels: LabelSet
    segment_map: Array
    segment_class: Array
    segment_box: Array
    segment_score: Array
    is_crowd: Array

    @classmethod
    def from_ids(
        cls,
        labels: LabelSet,
        id_map: Array,
        class_of_id: Array,
        is_crowd: Array | bool = False,
        score: Array | float = 1.0,
    ) -> "Panoptic":
        """From a map of small ids, and tables that the ids index.

        Ids of one stuff class become one segment. Ids that no pixel has are left out.
        """
        return cls.from_runs(labels, *runs(id_map), id_map.shape, class_of_id, is_crowd, score)

    @classmethod
    def from_runs(
        cls,
        labels: LabelSet,
        run_ids: Array,
        lengths: Array,
        shape: tuple[int, ...],
        class_of_id: Array,
        is_crowd: Array | bool,
        score: Array | float,
    ) -> "Panoptic":
        """The same from the map's `runs`. Repeating them is quicker than looking up each pixel."""
        count = len(class_of_id)
        ids = np.flatnonzero(np.isin(np.arange(count), run_ids) & (class_of_id != VOID))
        is_thing = labels.is_thing[class_of_id[ids]]
        keys = np.where(is_thing, len(labels) + ids, class_of_id[ids])
        _, first, segment = np.unique(keys, return_index=True, return_inverse=True)
        segment_of_id = np.full(count + 1, VOID, np.int16 if len(first) < 2**15 else np.int32)
        segment_of_id[ids] = segment
        kept = ids[first]
        return cls(
            labels,
            segment_of_id[run_ids].repeat(lengths).reshape(shape),
            class_of_id[kept].astype(np.int32),
            np.full(len(kept), NO_BOX, np.int32),
            np.broadcast_to(score, count)[kept].astype(np.float32),
            np.broadcast_to(is_crowd, count)[kept] & is_thing[first],
        )

    def __len__(self) -> int:
        return len(self.segment_class)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.labels.names

    @property
    def is_thing(self) -> Array:
        return self.labels.is_thing[self.segment_class]

    @property
    def semantic_map(self) -> Array:
        """(height, width) indices into `classes`; -1 is void."""
        return self.paint(self.segment_class.astype(np.int16), VOID)

    @property
    def areas(self) -> Array:
        return areas(self.segment_map, len(self))

    def paint(self, column: Array, void: float) -> Array:
        """A value for each segment -> a value for each pixel."""
        blank = np.full((1, *column.shape[1:]), void, column.dtype)
        return np.concatenate([column, blank]).take(self.segment_map, axis=0)

    def mask(self, row: int) -> Array:
        """(height, width) booleans: the pixels of the object in that row of the scene."""
        return self.paint(self.segment_box == row, False)

    def boxes(self) -> Array:
        """Each segment's first and last pixels, as [x0, y0, x1, y1]."""
        ids = self.segment_map
        is_edge = np.ones(ids.shape, bool)
        is_edge[:, 1:-1] = (ids[:, 1:-1] != ids[:, :-2]) | (ids[:, 1:-1] != ids[:, 2:])
        y, x = np.nonzero(is_edge)
        first, last = np.full((len(self) + 1, 2), max(ids.shape)), np.zeros((len(self) + 1, 2), int)
        for axis, position in enumerate((x, y)):
            np.minimum.at(first[:, axis], ids[y, x], position)
            np.maximum.at(last[:, axis], ids[y, x], position)
        return np.hstack([first, last])[:-1]

    def to_records(self) -> list[dict[str, object]]:
        """One JSON-ready dict per segment. `object` is a thing's row in its scene."""
        columns = (self.segment_class.tolist(), self.areas.tolist(), self.segment_box.tolist())
        return [
            {"label": self.classes[label], "area": area, "object": None if row == NO_BOX else row}
            for label, area, row in zip(*columns, strict=True)
        ]

    def translated(self, labels: LabelSet) -> "Panoptic":
        """In the scored classes of `labels`. Stuff that they count as things becomes a crowd."""
        classes = translation(self.labels, labels)[self.segment_class]
        if (classes == self.segment_class).all() and (
            labels.is_thing[classes] == self.is_thing
        ).all():
            return replace(self, labels=labels)
        is_crowd = self.is_crowd | ~self.is_thing
        return Panoptic.from_ids(labels, self.segment_map, classes, is_crowd, self.segment_score)


def runs(id_map: Array) -> tuple[Array, Array]:
    """The value and the length of each run of equal pixels, row after row."""
    flat = id_map.ravel()
    starts = np.append(0, np.flatnonzero(flat[1:] != flat[:-1]) + 1)
    return flat[starts], np.diff(starts, append=flat.size)


def areas(id_map: Array, count: int) -> Array:
    """The pixels of each id from 0 to `count` - 1. Counting runs beats counting pixels."""
    ids, lengths = runs(id_map)
    return np.bincount(ids.astype(int) + 1, lengths, count + 1)[1 : count + 1].astype(np.int64)
