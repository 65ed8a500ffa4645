"""A data set's labels and detections in two tables, with every overlap between them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from monolift.client.metrics.matching import Candidates
from monolift.client.metrics.overlap import iou_bev_and_3d
from monolift.core.boxes import Array, area_2d, intersection_2d, iou_2d
from monolift.core.kitti.objects import DONT_CARE, KittiObjects

OVERLAPS = ("2d", "bev", "3d")
_PAIRS_AT_ONCE = 20_000


@dataclass(frozen=True)
class Overlaps:
    """Class names are in lower case. `dont_care_share` is how far each detection lies in one."""

    labels: KittiObjects
    detections: KittiObjects
    label_frame: Array
    candidates: dict[str, Candidates]
    dont_care_share: Array

    @classmethod
    def between(cls, frames: Sequence[tuple[KittiObjects, KittiObjects]]) -> "Overlaps":
        (labels, label_counts), (detections, counts) = map(_joined, zip(*frames, strict=True))
        label_frame = np.repeat(np.arange(len(frames)), label_counts)
        is_region = labels.names == DONT_CARE
        share = np.zeros(len(detections))
        found: dict[str, list[tuple[Array, Array, Array]]] = {name: [] for name in OVERLAPS}
        # Without the names, which only make rows slower to gather.
        plain = [
            KittiObjects(np.zeros(len(side), bool), side.values) for side in (labels, detections)
        ]
        for label, detection in _pairs(label_frame, counts):
            a, b, in_region = plain[0][label], plain[1][detection], is_region[label]
            covered = intersection_2d(a.box2d, b.box2d) / area_2d(b.box2d).clip(min=1e-12)
            np.maximum.at(share, detection[in_region], covered[in_region])
            overlaps = (iou_2d(a.box2d, b.box2d), *iou_bev_and_3d(a, b))
            for name, overlap in zip(OVERLAPS, overlaps, strict=True):
                keep = (overlap > 0) & ~in_region
                found[name].append((label[keep], detection[keep], overlap[keep]))
        candidates = {
            name: Candidates(*map(np.concatenate, zip(*parts, strict=True)))
            for name, parts in found.items()
        }
        return cls(labels, detections, label_frame, candidates, share)


def _joined(frames: Sequence[KittiObjects]) -> tuple[KittiObjects, Array]:
    spellings, index = np.unique(np.concatenate([f.names for f in frames]), return_inverse=True)
    names = np.array([name.lower() for name in spellings], str)[index]
    values = np.concatenate([frame.values for frame in frames])
    return KittiObjects(names, values), np.array(list(map(len, frames)))


def _pairs(label_frame: Array, detection_counts: Array) -> Iterator[tuple[Array, Array]]:
    """Every label with every detection of its frame, in pieces that keep memory flat."""
    first = (detection_counts.cumsum() - detection_counts)[label_frame]
    counts = detection_counts[label_frame]
    breaks = np.flatnonzero(np.diff(counts.cumsum() // _PAIRS_AT_ONCE)) + 1
    for rows in np.split(np.arange(len(counts)), breaks):
        label = np.repeat(rows, counts[rows])
        yield label, first[label] + np.arange(len(label)) - np.searchsorted(label, label)
