"""Mask AP, as COCO computes it. Void plays no part, and a crowd forgives what lies on it."""

from array import array
from typing import Any

import numpy as np

from monolift.client.metrics.segments import Overlaps, figure, mean
from monolift.core.boxes import Array
from monolift.core.masks.labels import LabelSet

THRESHOLDS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)
_MAX_DETECTIONS = 100
_FALSE, _TRUE, _FORGIVEN = range(3)


class InstanceScores:
    """It keeps 14 bytes for each detection, since AP ranks them all."""

    def __init__(self, labels: LabelSet) -> None:
        self.labels = labels
        self.true, self.frames = np.zeros((2, len(labels)), int)
        self.scores = [array("f") for _ in labels]
        self.outcomes = [bytearray() for _ in labels]

    def add(self, image: Overlaps) -> None:
        shared, area = image.shared, image.found_area.clip(min=1)
        iou = (shared / (image.true_area[:, None] + area - shared))[~image.is_crowd]
        on_crowd = (shared / area)[image.is_crowd].max(0, initial=0)
        np.add.at(self.true, image.true_class[~image.is_crowd], 1)
        self.frames[np.unique(image.true_class)] += 1
        for label in np.unique(image.found_class[self.labels.is_thing[image.found_class]]):
            found = np.flatnonzero((image.found_class == label) & (image.found_area > 0))
            is_free = np.ones((len(THRESHOLDS), len(iou)), bool)
            for index in found[np.argsort(-image.score[found], kind="stable")][:_MAX_DETECTIONS]:
                # Segments do not overlap, so at most one reaches a threshold.
                is_match = is_free & (iou[:, index] >= THRESHOLDS[:, None])
                is_free &= ~is_match
                unmatched = np.where(on_crowd[index] >= THRESHOLDS, _FORGIVEN, _FALSE)
                self.outcomes[label].extend(np.where(is_match.any(1), _TRUE, unmatched).tolist())
                self.scores[label].append(image.score[index])

    def to_dict(self, min_frames: int = 0) -> dict[str, Any]:
        """In percent. Means are over the things that at least `min_frames` images show."""
        things = np.flatnonzero(self.labels.is_thing & [label.is_scored for label in self.labels])
        ap = np.array([self._average_precision(label) for label in things]).reshape(
            -1, len(THRESHOLDS)
        )
        columns = {"ap": ap.mean(1), "ap50": ap[:, 0], "ap75": ap[:, 5]}
        classes = {
            self.labels[label].name: {name: figure(column[row]) for name, column in columns.items()}
            | {"frames": int(self.frames[label]), "instances": int(self.true[label])}
            for row, label in enumerate(things)
        }
        is_chosen = self.frames[things] >= min_frames
        return {name: mean(column[is_chosen]) for name, column in columns.items()} | {
            "classes": classes
        }

    def _average_precision(self, label: int) -> Array:
        if not self.true[label]:
            return np.full(len(THRESHOLDS), np.nan)
        order = np.argsort(-np.array(self.scores[label]), kind="stable")
        outcomes = np.array(self.outcomes[label], np.uint8).reshape(-1, len(THRESHOLDS))[order]
        averages = []
        for column in outcomes.T:
            right = np.cumsum(column[column != _FORGIVEN] == _TRUE)
            precision = np.append(right / np.arange(1, len(right) + 1), 0)
            envelope = np.maximum.accumulate(precision[::-1])[::-1]
            averages.append(
                100 * envelope[np.searchsorted(right / self.true[label], _RECALLS)].mean()
            )
        return np.array(averages)
