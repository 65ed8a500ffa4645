"""nuScenes' detection metrics: mAP by centre distance, five error terms, and NDS."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from monolift.client.metrics.segments import figure
from monolift.core.boxes import Array, over_union
from monolift.core.errors import InputError
from monolift.core.nuscenes.classes import BICYCLE_RACK, CLASS_OF_CATEGORY, KINDS
from monolift.core.nuscenes.tables import Box, Sample

DISTANCES = (0.5, 1.0, 2.0, 4.0)
ERRORS = ("translation", "scale", "orientation", "velocity", "attribute")
_ERROR_DISTANCE = 2.0
_RECALLS = np.linspace(0, 1, 101)
_FIRST_COUNTED = 11  # Recalls of 10% and less are left out.
_MIN_PRECISION = 0.1
_UNDEFINED = {"traffic_cone": ERRORS[2:], "barrier": ERRORS[3:]}


def evaluate_nuscenes(
    samples: Sequence[Sample], results: Mapping[str, Sequence[Box]]
) -> dict[str, Any]:
    """`map`, `nds` and each `ap` are in percent. A sample with no result counts as missed."""
    if not any(sample.token in results for sample in samples):
        raise InputError("No result is for a sample of this split. Check --split.")
    if not any(sample.boxes for sample in samples):
        raise InputError("This split has no annotations. Score val, or submit to nuScenes' server.")
    order = {token: place for place, token in enumerate(results)}
    truths, found = [], []
    for sample in sorted(samples, key=lambda sample: order.get(sample.token, -1)):
        named = (box._replace(name=CLASS_OF_CATEGORY.get(box.name, "")) for box in sample.boxes)
        truths.append(_scored([box for box in named if box.name and box.points], sample))
        found.append(_scored(results.get(sample.token, ()), sample))
    classes = {name: _class_scores(name, truths, found) for name in KINDS}
    errors = {
        key: float(np.mean([x[key] for x in classes.values() if x[key] is not None]))
        for key in ERRORS
    }
    mean_ap = float(np.mean([scores["ap"] for scores in classes.values()]))
    nds = (5 * mean_ap + sum(100 * max(0, 1 - error) for error in errors.values())) / 10
    return {"map": mean_ap, "nds": nds, **errors, "classes": classes}


def _scored(boxes: Sequence[Box], sample: Sample) -> list[Box]:
    """Those within their class's range, but for cycles that stand in a rack."""
    assert sample.position is not None
    racks = [box for box in sample.boxes if box.name == BICYCLE_RACK]

    def is_racked(box: Box) -> bool:
        inside = ((box.pose.position - x.pose.position) @ x.pose.rotation / x.size for x in racks)
        return box.name in ("bicycle", "motorcycle") and any(np.abs(x).max() <= 0.5 for x in inside)

    distances = np.linalg.norm(_ground(boxes) - sample.position[:2], axis=1)
    return [
        x
        for x, metres in zip(boxes, distances, strict=True)
        if metres < KINDS[x.name].metres and not is_racked(x)
    ]


def _class_scores(name: str, truths: list[list[Box]], found: list[list[Box]]) -> dict[str, Any]:
    truths, found = (
        [[x for x in boxes if x.name == name] for boxes in side] for side in (truths, found)
    )
    apart = [
        np.linalg.norm(_ground(a)[:, None] - _ground(b), axis=2)
        for a, b in zip(found, truths, strict=True)
    ]
    ranked = [
        (box.score, sample, row)
        for sample, boxes in enumerate(found)
        for row, box in enumerate(boxes)
    ]
    ranked.sort(reverse=True)
    scores = np.array([score for score, _, _ in ranked])
    averages, errors = [], np.ones(len(ERRORS))
    for limit in DISTANCES:
        free, is_right, pairs = [table.copy() for table in apart], np.zeros(len(ranked), bool), []
        for place, (_, sample, row) in enumerate(ranked):
            if free[sample][row].min(initial=np.inf) < limit:
                match = free[sample][row].argmin()
                free[sample][:, match], is_right[place] = np.inf, True
                pairs.append((truths[sample][match], found[sample][row]))
        if not pairs:
            averages.append(0.0)
            continue
        recall = is_right.cumsum() / sum(map(len, truths))
        precision = np.interp(
            _RECALLS, recall, is_right.cumsum() / np.arange(1, len(ranked) + 1), right=0
        )
        averages.append(
            100
            * (precision[_FIRST_COUNTED:] - _MIN_PRECISION).clip(min=0).mean()
            / (1 - _MIN_PRECISION)
        )
        reached = np.trim_zeros(np.interp(_RECALLS, recall, scores, right=0), "b")[_FIRST_COUNTED:]
        if limit == _ERROR_DISTANCE and len(reached):
            running = _running_means(np.array([_errors(*pair) for pair in pairs]))
            errors = np.array(
                [np.interp(reached, scores[is_right][::-1], x[::-1]).mean() for x in running.T]
            )
    errors[np.isin(ERRORS, _UNDEFINED.get(name, ()))] = np.nan
    return {"ap": float(np.mean(averages))} | dict(zip(ERRORS, map(figure, errors), strict=True))


def _errors(truth: Box, found: Box) -> list[float]:
    shared = np.minimum(truth.size, found.size).prod()
    period = np.pi if truth.name == "barrier" else 2 * np.pi
    ours, theirs = (np.arctan2(*box.pose.rotation[1::-1, 0]) for box in (found, truth))
    return [
        float(np.linalg.norm((truth.pose.position - found.pose.position)[:2])),
        1 - float(over_union(shared, truth.size.prod(), found.size.prod())),
        abs((theirs - ours + period / 2) % period - period / 2),
        float(np.linalg.norm(truth.velocity - found.velocity)),
        float(truth.attribute != found.attribute) if truth.attribute else np.nan,
    ]


def _running_means(errors: Array) -> Array:
    """Down each column, without its NaNs. A column of nothing else counts as all wrong."""
    counts = (~np.isnan(errors)).cumsum(0)
    return np.where(counts[-1] > 0, np.nancumsum(errors, 0) / counts.clip(min=1), 1)


def _ground(boxes: Sequence[Box]) -> Array:
    return np.array([box.pose.position[:2] for box in boxes]).reshape(-1, 2)
