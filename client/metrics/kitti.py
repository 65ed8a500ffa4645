"""KITTI's average precision, with every rule of its C++ devkit."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from monolift.client.metrics.matching import match
from monolift.client.metrics.pairs import OVERLAPS, Overlaps
from monolift.core.boxes import Array
from monolift.core.errors import InputError
from monolift.core.kitti.objects import DONT_CARE, KittiObjects

# Each level's least 2D height, most occlusion and most truncation.
DIFFICULTIES = {"easy": (40, 0, 0.15), "moderate": (25, 1, 0.3), "hard": (25, 2, 0.5)}
RECALL_STEPS = 40
_OFFICIAL_CLASSES = ("Car", "Pedestrian", "Cyclist")
_VEHICLES = ("car", "van", "truck")
_NEIGHBOURS = {"car": "van", "pedestrian": "person_sitting"}
_NO_ALPHA = -10


def min_overlap(name: str) -> float:
    return 0.7 if name.lower() in _VEHICLES else 0.5


@dataclass(frozen=True)
class KittiScores:
    """
    Attributes:
        precision: class -> "2d", "bev", "3d" or "aos" -> (difficulties, 41 recall steps).
        missing: Frames that had no result, and so count as all missed.
    """

    precision: dict[str, dict[str, Array]]
    frames: int
    missing: int

    def r40(self, name: str, metric: str) -> list[float]:
        """Easy, moderate and hard, in percent."""
        return (100 * self.precision[name][metric][:, 1:].mean(1)).tolist()

    def r11(self, name: str, metric: str) -> list[float]:
        """The flawed form: it samples recall 0, so a single right box scores 9.09."""
        return (100 * self.precision[name][metric][:, ::4].mean(1)).tolist()

    def moderate(self) -> dict[str, float]:
        return {
            f"{name} AP{metric.upper()}|R40": round(self.r40(name, metric)[1], 2)
            for name in self.precision
            for metric in ("3d", "2d")
        }

    def to_dict(self) -> dict[str, dict[str, dict[str, list[float]]]]:
        return {
            name: {m: {"r40": self.r40(name, m), "r11": self.r11(name, m)} for m in metrics}
            for name, metrics in self.precision.items()
        }


def evaluate_kitti(
    frames: Iterable[tuple[KittiObjects, KittiObjects | None]], classes: Iterable[str] | None = None
) -> KittiScores:
    """Score each frame's (labels, results). None stands for a frame that has no result.

    Without `classes`, those of KITTI's three are scored that the results name, as the devkit does.
    """
    pairs = list(frames)
    if not pairs:
        raise InputError("There is no frame to score. Check the label folder and the split.")
    none = KittiObjects.empty()
    data = Overlaps.between([(labels, results or none) for labels, results in pairs])
    if classes is None:
        named = [name for name in _OFFICIAL_CLASSES if name.lower() in data.detections.names]
        classes = named or _OFFICIAL_CLASSES
    precision = {name: _class_precision(data, name.lower()) for name in classes}
    return KittiScores(precision, len(pairs), sum(results is None for _, results in pairs))


def _class_precision(data: Overlaps, name: str) -> dict[str, Array]:
    labels, detections, threshold = data.labels, data.detections, min_overlap(name)
    is_class, is_guess = labels.names == name, detections.names == name
    can_absorb = is_class | (labels.names == _NEIGHBOURS.get(name, name))
    curves: dict[str, list[Array]] = {metric: [] for metric in (*OVERLAPS, "aos")}
    for height, occlusion, truncation in DIFFICULTIES.values():
        is_wanted = is_class & (_height(labels) > height)
        is_wanted &= (labels.occlusion <= occlusion) & (labels.truncation <= truncation)
        # Height is tested before class: a short detection of any class can absorb a label.
        is_short = _height(detections) < height
        for metric, candidates in data.candidates.items():
            is_usable = can_absorb[candidates.label] & (is_guess | is_short)[candidates.detection]
            is_forgiven = (data.dont_care_share > threshold) & (metric == "2d")
            usable = np.flatnonzero(is_usable & (candidates.overlap > threshold))
            precision, similarity = _curves(
                data, metric, usable, is_wanted, is_guess & ~is_short, is_forgiven
            )
            curves[metric].append(precision)
            if metric == "2d":
                curves["aos"].append(similarity)
    if (detections.alpha[detections.names != DONT_CARE] == _NO_ALPHA).any():
        del curves["aos"]
    return {metric: np.array(levels) for metric, levels in curves.items()}


def _curves(
    data: Overlaps,
    metric: str,
    usable: Array,
    is_wanted: Array,
    is_counted: Array,
    is_forgiven: Array,
) -> Array:
    """Precision and orientation similarity at each recall step, (2, 41)."""
    pairs, score = data.candidates[metric][usable], data.detections.score
    is_hit = is_wanted[pairs.label] & is_counted[pairs.detection]
    made = match(pairs, score[pairs.detection], data.label_frame, np.ones((len(score), 1), bool))
    thresholds = _thresholds(score[pairs.detection[made[:, 0] & is_hit]], int(is_wanted.sum()))

    preference = np.where(is_counted[pairs.detection], pairs.overlap, -1)
    made = match(pairs, preference, data.label_frame, score[:, None] >= thresholds)
    can_be_false = is_counted & ~is_forgiven
    ranked = np.sort(score[can_be_false])
    false = (
        len(ranked)
        - np.searchsorted(ranked, thresholds)
        - made[can_be_false[pairs.detection]].sum(0)
    )
    hits = made[is_hit]
    turn = (data.labels.alpha[pairs.label] - data.detections.alpha[pairs.detection])[is_hit]
    sums = np.array([hits.sum(0), np.einsum("i,ij->j", (1 + np.cos(turn)) / 2, hits)])
    curves = np.zeros((2, RECALL_STEPS + 1))
    curves[:, : len(thresholds)] = sums / (sums[0] + false).clip(min=1)
    return np.maximum.accumulate(curves[:, ::-1], axis=1)[:, ::-1]


def _thresholds(hit_scores: Array, label_count: int) -> Array:
    """The scores at which recall comes nearest to each step."""
    scores = np.sort(hit_scores)[::-1]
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
