"""A data set's labels and detections in two tables, with every overlap between them."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from monolift.client.metrics.kitti.matching import Candidates
from monolift.client.metrics.kitti.overlap import are_close, iou_bev_and_3d
from monolift.core.boxes import Array, area_2d, intersection_2d, over_union
from monolift.core.kitti.objects import DONT_CARE, KittiObjects
from monolift.core.kitti.tables import ObjectTable

OVERLAPS = ("2d", "bev", "3d")
_PAIRS_AT_ONCE = 20_000


@dataclass(frozen=True)
class Overlaps:
    """`dont_care_share` is how far each detection lies in such a region."""

    labels: KittiObjects
    detections: KittiObjects
    label_frame: Array
    detection_frame: Array
    frames: int
    candidates: dict[str, Candidates]
    dont_care_share: Array
    _classes: dict[str, tuple[Array, Array]] = field(default_factory=dict)

    @classmethod
    def between(cls, truth: ObjectTable, results: ObjectTable) -> "Overlaps":
        labels, detections = truth.objects, results.objects
        is_region, share = labels.is_named(DONT_CARE), np.zeros(len(detections))
        boxes = [np.ascontiguousarray(side.box2d) for side in (labels, detections)]
        areas = [area_2d(side) for side in boxes]
        found: dict[str, list[tuple[Array, Array, Array]]] = {name: [] for name in OVERLAPS}
        for label, detection in _pairs(truth.frame, results.counts):
            shared = intersection_2d(boxes[0].take(label, 0), boxes[1].take(detection, 0))
            in_region, area = is_region[label], areas[1][detection]
            np.maximum.at(share, detection[in_region], (shared / area.clip(min=1e-12))[in_region])
            rows = np.flatnonzero((shared > 0) & ~in_region)
            overlap = over_union(shared[rows], areas[0][label[rows]], area[rows])
            found["2d"].append((label[rows], detection[rows], overlap))
            rows = np.flatnonzero(are_close(labels, detections, label, detection) & ~in_region)
            label, detection = label[rows], detection[rows]
            solid = iou_bev_and_3d(labels[label], detections[detection])
            for name, overlap in zip(OVERLAPS[1:], solid, strict=True):
                found[name].append((label, detection, overlap))
        candidates = {
            name: Candidates(*map(np.concatenate, zip(*parts, strict=True)))
            for name, parts in found.items()
        }
        frames = len(truth.counts)
        return cls(labels, detections, truth.frame, results.frame, frames, candidates, share)

    def of_class(self, name: str) -> tuple[Array, Array]:
        """Which labels and which detections have this name."""
        if name not in self._classes:
            self._classes[name] = self.labels.is_named(name), self.detections.is_named(name)
        return self._classes[name]


def _pairs(label_frame: Array, detection_counts: Array) -> Iterator[tuple[Array, Array]]:
    """Every label with every detection of its frame, in pieces that keep memory flat."""
    first = (detection_counts.cumsum() - detection_counts)[label_frame]
    counts = detection_counts[label_frame]
    breaks = np.flatnonzero(np.diff(counts.cumsum() // _PAIRS_AT_ONCE)) + 1
    for rows in np.split(np.arange(len(counts)), breaks):
        each = counts[rows]
        starts = np.repeat(first[rows] - each.cumsum() + each, each)
        yield np.repeat(rows, each), starts + np.arange(len(starts))
