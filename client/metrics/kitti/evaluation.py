"""All that `eval kitti` finds, worked out when it is first asked for."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from monolift.client.metrics.kitti import diagnosis
from monolift.client.metrics.kitti.ap import Iou, KittiScores, thresholds
from monolift.client.metrics.kitti.files import read_labels, read_results
from monolift.client.metrics.kitti.pairs import Overlaps


class Evaluation:
    """`against` is an earlier result set. `groups` is a file that puts each frame in its drive."""

    def __init__(
        self,
        labels: Path,
        results: str,
        split: Path | None = None,
        classes: Iterable[str] | None = None,
        iou: Iou = None,
        against: str | None = None,
        groups: Path | None = None,
    ) -> None:
        self.names, truth = read_labels(labels, split)
        found = [read_results(x, self.names) for x in (results, against) if x is not None]
        sets = [Overlaps.between(truth, table) for table, _ in found]
        least = thresholds(classes, iou, *sets)
        self.scores, *others = (
            KittiScores.of(x, least, n) for x, (_, n) in zip(sets, found, strict=True)
        )
        self.earlier, self.groups = next(iter(others), None), None
        if groups is not None:
            from monolift.client.metrics.groups import read_groups

            self.groups = list(
                map(read_groups(groups, dict.fromkeys(self.names)).__getitem__, self.names)
            )

    @cached_property
    def notes(self) -> list[str]:
        scores, earlier = self.scores, self.earlier
        notes = [f"{scores.frames} frames, {scores.missing} with no result (counted as missed)."]
        if earlier and earlier.missing:
            notes.append(
                f"The earlier results lack {earlier.missing} frames, which flatters these."
            )
        return [*notes, *diagnosis.likely_mistakes(scores)]

    def to_dict(self, intervals: bool = False, breakdown: bool = False) -> dict[str, Any]:
        """docs/evaluating.md lists its keys."""
        figures: dict[str, Any] = self.scores.to_dict()
        if intervals or self.earlier:
            self._add_intervals(figures)
        for name in figures if breakdown else ():
            figures[name]["3d"]["by_distance"] = diagnosis.by_distance(self.scores, name)
            figures[name]["3d"]["breakdown"] = diagnosis.breakdown(self.scores, name)
        return figures

    def drops(self, most: float) -> dict[str, float]:
        """The classes whose moderate 3D AP has fallen by more than this."""
        assert self.earlier is not None
        before, now = self.earlier, self.scores
        falls = {name: before.r40(name, "3d")[1] - now.r40(name, "3d")[1] for name in now.iou}
        return {name: fall for name, fall in falls.items() if fall > most}

    def _add_intervals(self, figures: dict[str, Any]) -> None:
        from monolift.client.metrics.kitti.bootstrap import interval, resample

        before = resample(self.earlier, self.groups) if self.earlier else {}
        for name, metrics in resample(self.scores, self.groups).items():
            for metric, samples in metrics.items():
                row = figures[name][metric]
                row["interval"] = interval(samples)
                if self.earlier and metric in before[name]:
                    row["change"] = np.subtract(row["r40"], self.earlier.r40(name, metric)).tolist()
                    row["change_interval"] = interval(samples - before[name][metric])
