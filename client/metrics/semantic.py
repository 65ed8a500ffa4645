"""Intersection over union of pixels, by class and by category."""

from typing import Any

import numpy as np

from monolift.client.metrics.segments import Overlaps, figure, mean, percent
from monolift.core.boxes import Array
from monolift.core.masks.labels import VOID, LabelSet


class SemanticScores:
    """Void truth is left out. A void result is a miss."""

    def __init__(self, labels: LabelSet) -> None:
        self.labels = labels
        self.confusion = np.zeros((len(labels), len(labels) + 1))
        self.frames = np.zeros(len(labels), int)

    def add(self, image: Overlaps) -> None:
        found = np.append(image.found_class, VOID)
        np.add.at(self.confusion, (image.true_class[:, None], found), image.pixels[:-1])
        self.frames[np.unique(image.true_class)] += 1

    @property
    def iou(self) -> Array:
        return _iou(self.confusion)

    def to_dict(self, min_frames: int = 0) -> dict[str, Any]:
        """In percent. `miou` is over the classes that at least `min_frames` images show."""
        iou, categories = self.iou, [label.category for label in self.labels]
        scores: dict[str, Any] = {"miou": mean(iou[self.frames >= min_frames])}
        scores["classes"] = {
            label.name: {"iou": figure(iou[index]), "frames": int(self.frames[index])}
            for index, label in enumerate(self.labels)
            if label.is_scored
        }
        for level, names in (
            ("macro", categories),
            ("root", [c.split("--")[0] for c in categories]),
        ):
            groups = list(dict.fromkeys(names))
            members = np.array(names)[:, None] == np.array(groups)
            merged = members.T @ self.confusion
            merged = _iou(np.column_stack([merged[:, :-1] @ members, merged[:, -1]]))
            scores[f"{level}_miou"] = mean(merged)
            scores[level] = {
                name: {"iou": figure(x)} for name, x in zip(groups, merged, strict=True)
            }
        return scores


def _iou(confusion: Array) -> Array:
    right = confusion.diagonal()
    return percent(right, confusion.sum(1) + confusion.sum(0)[:-1] - right)
