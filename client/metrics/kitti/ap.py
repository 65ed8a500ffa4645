"""KITTI's average precision, for a whole set at once or frame by frame."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from monolift.client.metrics.kitti.pairs import OVERLAPS, Overlaps
from monolift.client.metrics.kitti.rules import DIFFICULTIES, Contest
from monolift.core.boxes import Array
from monolift.core.errors import InputError
from monolift.core.kitti.objects import DONT_CARE, KittiObjects
from monolift.core.kitti.tables import ObjectTable

# The overlap that a match must exceed: one for all classes, or one for each of some.
Iou = float | Mapping[str, float] | None

_OFFICIAL_CLASSES = ("Car", "Pedestrian", "Cyclist")
_VEHICLES = ("car", "van", "truck")
_NO_ALPHA = -10


@dataclass(frozen=True)
class KittiScores:
    """
    Attributes:
        precision: class -> "2d", "bev", "3d" or "aos" -> (difficulties, 41 recall steps).
        iou: The overlap that each class's matches had to exceed.
        missing: Frames that had no result, and so count as all missed.
    """

    precision: dict[str, dict[str, Array]]
    iou: dict[str, float]
    missing: int
    data: Overlaps = field(repr=False)

    @classmethod
    def of(cls, data: Overlaps, iou: dict[str, float], missing: int = 0) -> "KittiScores":
        has_alpha = not (data.detections.alpha[~data.of_class(DONT_CARE)[1]] == _NO_ALPHA).any()
        precision = {}
        for name, least in iou.items():
            curves = {
                metric: np.array(
                    [Contest.of(data, name, least, x, metric).curves() for x in DIFFICULTIES]
                )
                for metric in OVERLAPS
            }
            precision[name] = {metric: levels[:, 0] for metric, levels in curves.items()}
            precision[name] |= {"aos": curves["2d"][:, 1]} if has_alpha else {}
        return cls(precision, iou, missing, data)

    @property
    def frames(self) -> int:
        return self.data.frames

    def contest(self, name: str, metric: str = "3d", difficulty: str = "moderate") -> Contest:
        return Contest.of(self.data, name, self.iou[name], difficulty, metric)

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


class KittiEvaluator:
    """Takes frames one at a time, and can be pickled and merged, as between a run's processes.

    Without `classes`, those of KITTI's three are scored that the results name, as the devkit does.
    """

    def __init__(self, classes: Iterable[str] | None = None, iou: Iou = None) -> None:
        self.classes, self.iou = None if classes is None else tuple(classes), iou
        self._frames: list[tuple[KittiObjects, KittiObjects | None]] = []

    def add(self, labels: KittiObjects, results: KittiObjects | None) -> None:
        """None stands for a frame that has no result. Both are copied."""
        self._frames.append((labels.copy(), None if results is None else results.copy()))

    def merge(self, other: "KittiEvaluator") -> None:
        self._frames += other._frames

    def reset(self) -> None:
        self._frames = []

    def scores(self) -> KittiScores:
        if not self._frames:
            raise InputError("There is no frame to score. Check the label folder and the split.")
        labels, results = zip(*self._frames, strict=True)
        data = Overlaps.between(ObjectTable.of(labels), ObjectTable.of(results))
        return KittiScores.of(data, thresholds(self.classes, self.iou, data), results.count(None))


def evaluate_kitti(
    frames: Iterable[tuple[KittiObjects, KittiObjects | None]],
    classes: Iterable[str] | None = None,
    iou: Iou = None,
) -> KittiScores:
    """Score each frame's (labels, results)."""
    evaluator = KittiEvaluator(classes, iou)
    for labels, results in frames:
        evaluator.add(labels, results)
    return evaluator.scores()


def thresholds(classes: Iterable[str] | None, iou: Iou, *sets: Overlaps) -> dict[str, float]:
    """The classes to score, each with its overlap. One that any of the sets names is included."""
    if classes is None:
        named = [x for x in _OFFICIAL_CLASSES if any(data.of_class(x)[1].any() for data in sets)]
        classes = named or _OFFICIAL_CLASSES
    usual = {name: 0.7 if name.lower() in _VEHICLES else 0.5 for name in classes}
    given = iou if isinstance(iou, Mapping) else {} if iou is None else dict.fromkeys(usual, iou)
    spellings = {name.lower(): name for name in usual}
    for name, least in given.items():
        if name.lower() not in spellings:
            raise InputError(f"There is an IoU for {name}, which is not scored. Add the class.")
        if not 0 < least < 1:
            raise InputError(f"The IoU for {name} is {least:g}. Give one between 0 and 1.")
        usual[spellings[name.lower()]] = least
    return usual
