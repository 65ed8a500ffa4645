"""Which labels and detections count, and how they pair up, by every rule of the C++ devkit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from monolift.client.metrics.kitti.matching import Candidates, match
from monolift.client.metrics.kitti.pairs import Overlaps
from monolift.core.boxes import Array
from monolift.core.kitti.objects import KittiObjects

# Each level's least 2D height, most occlusion and most truncation.
DIFFICULTIES = {"easy": (40, 0, 0.15), "moderate": (25, 1, 0.3), "hard": (25, 2, 0.5)}
RECALL_STEPS = 40
_NEIGHBOURS = {"car": "van", "pedestrian": "person_sitting"}


def wanted(data: Overlaps, name: str, difficulty: str) -> Array:
    labels, (height, occlusion, truncation) = data.labels, DIFFICULTIES[difficulty]
    is_clear = (labels.occlusion <= occlusion) & (labels.truncation <= truncation)
    return data.of_class(name)[0] & (_height(labels) > height) & is_clear


def absorbing(data: Overlaps, name: str) -> Array:
    """Labels that can take a detection of this class, whether or not they count."""
    return data.of_class(name)[0] | data.of_class(_NEIGHBOURS.get(name.lower(), name))[0]


def by_score(data: Overlaps, pairs: Candidates) -> Array:
    """Which pairs are made if each label takes its candidate of highest score."""
    score = data.detections.score[pairs.detection]
    return match(pairs, score, data.label_frame, np.ones((len(score), 1), bool))[:, 0]


@dataclass(frozen=True)
class Contest:
    """One class, difficulty and kind of overlap.

    Attributes:
        is_wanted: For each label, whether to miss it is a fault.
        is_counted, can_be_false: For each detection, whether it can be a hit, or a false alarm.
    """

    data: Overlaps
    pairs: Candidates
    is_wanted: Array
    is_counted: Array
    can_be_false: Array

    @classmethod
    def of(
        cls, data: Overlaps, name: str, min_overlap: float, difficulty: str, metric: str
    ) -> "Contest":
        is_guess, candidates = data.of_class(name)[1], data.candidates[metric]
        # Height is tested before class: a short detection of any class can absorb a label.
        is_short = _height(data.detections) < DIFFICULTIES[difficulty][0]
        is_usable = absorbing(data, name)[candidates.label] & (candidates.overlap > min_overlap)
        pairs = candidates[np.flatnonzero(is_usable & (is_guess | is_short)[candidates.detection])]
        is_counted = is_guess & ~is_short
        is_forgiven = (data.dont_care_share > min_overlap) & (metric == "2d")
        return cls(
            data, pairs, wanted(data, name, difficulty), is_counted, is_counted & ~is_forgiven
        )

    @cached_property
    def is_hit(self) -> Array:
        """For each pair, whether making it is a hit."""
        return self.is_wanted[self.pairs.label] & self.is_counted[self.pairs.detection]

    @cached_property
    def similarity(self) -> Array:
        turn = self.data.labels.alpha[self.pairs.label]
        return (1 + np.cos(turn - self.data.detections.alpha[self.pairs.detection])) / 2

    @cached_property
    def hit_scores(self) -> Array:
        """Highest first, where each label takes its candidate of highest score."""
        score = self.data.detections.score[self.pairs.detection]
        return np.sort(score[by_score(self.data, self.pairs) & self.is_hit])[::-1]

    def made(self, thresholds: Array) -> Array:
        """(pairs, thresholds), where each label takes its candidate of highest overlap."""
        preference = np.where(self.is_counted[self.pairs.detection], self.pairs.overlap, -1)
        takes_part = self.data.detections.score[self.pairs.detection, None] >= thresholds
        return match(self.pairs, preference, self.data.label_frame, takes_part)

    def curves(self) -> Array:
        """Precision and orientation similarity at each recall step, (2, 41)."""
        thresholds = _thresholds(self.hit_scores, int(self.is_wanted.sum()))
        made, ranked = self.made(thresholds), np.sort(self.data.detections.score[self.can_be_false])
        taken = made[self.can_be_false[self.pairs.detection]].sum(0)
        false, hits = len(ranked) - np.searchsorted(ranked, thresholds) - taken, made[self.is_hit]
        sums = np.array([hits.sum(0), np.einsum("i,ij->j", self.similarity[self.is_hit], hits)])
        curves = np.zeros((2, RECALL_STEPS + 1))
        curves[:, : len(thresholds)] = sums / (sums[0] + false).clip(min=1)
        return np.maximum.accumulate(curves[:, ::-1], axis=1)[:, ::-1]

    def r40(self) -> float:
        return float(100 * self.curves()[0, 1:].mean())


def _thresholds(scores: Array, label_count: int) -> Array:
    """The scores at which recall comes nearest to each step."""
    recall = np.arange(1, len(scores) + 1) / max(label_count, 1)
    chosen: list[int] = []
    start, target = 0, 0.0
    while start < len(scores):
        is_next_nearer = recall[start + 1 :] - target < target - recall[start:-1]
        chosen.append(start + int(np.append(is_next_nearer, False).argmin()))
        start, target = chosen[-1] + 1, target + 1 / RECALL_STEPS
    return scores[chosen]


def _height(objects: KittiObjects) -> Array:
    return np.abs(objects.box2d[:, 3] - objects.box2d[:, 1])
