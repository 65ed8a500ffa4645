"""Panoptic quality (PQ), and Seamless's PQ†, which scores stuff with no threshold."""

from typing import Any

import numpy as np

from monolift.client.metrics.segments import Overlaps, figure, mean, percent
from monolift.client.metrics.semantic import SemanticScores
from monolift.core.masks.labels import LabelSet


class PanopticScores:
    def __init__(self, labels: LabelSet) -> None:
        self.labels, self.semantic = labels, SemanticScores(labels)
        self.true, self.matched, self.false, self.matched_iou, self.any_iou = np.zeros(
            (5, len(labels))
        )

    def add(self, image: Overlaps) -> None:
        self.semantic.add(image)
        shared, on_void, is_single = image.shared, image.pixels[-1, :-1], ~image.is_crowd
        union = image.true_area[:, None] + image.found_area - shared - on_void
        iou = (shared / union.clip(min=1))[is_single]
        is_match, classes = iou > 0.5, image.true_class[is_single]
        is_forgiven = on_void + shared[image.is_crowd].sum(0) > image.found_area / 2
        is_false = ~is_match.any(0) & ~is_forgiven & (image.found_area > 0)
        np.add.at(self.true, classes, 1)
        np.add.at(self.matched, classes, is_match.any(1))
        np.add.at(self.matched_iou, classes, (iou * is_match).sum(1))
        np.add.at(self.any_iou, classes, iou.sum(1))
        np.add.at(self.false, image.found_class, is_false)

    def to_dict(self, min_frames: int = 0) -> dict[str, Any]:
        """In percent. Means are over the classes that at least `min_frames` images show."""
        is_thing, frames = self.labels.is_thing, self.semantic.frames
        segments = (self.true + self.matched + self.false) / 2
        pq = percent(self.matched_iou, segments)
        columns = {
            "pq": pq,
            "sq": percent(self.matched_iou, np.where(segments > 0, self.matched.clip(min=1), 0)),
            "rq": percent(self.matched, segments),
            "pq_dagger": np.where(is_thing, pq, percent(self.any_iou, self.true)),
            "iou": self.semantic.iou,
        }

        def means(is_chosen: np.ndarray) -> dict[str, float | None]:
            is_chosen = is_chosen & (frames >= min_frames)
            return {"miou" if k == "iou" else k: mean(v[is_chosen]) for k, v in columns.items()}

        classes = {
            label.name: {name: figure(column[index]) for name, column in columns.items()}
            | {"frames": int(frames[index]), "is_thing": label.is_thing}
            for index, label in enumerate(self.labels)
            if label.is_scored
        }
        parts = {"things": means(is_thing), "stuff": means(~is_thing), "classes": classes}
        return means(np.ones_like(is_thing)) | parts
