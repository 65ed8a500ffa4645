"""Where 3D AP is lost, at moderate difficulty."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise, permutations

import numpy as np

from monolift.client.metrics.kitti.ap import KittiScores
from monolift.client.metrics.kitti.matching import Candidates
from monolift.client.metrics.kitti.pairs import Overlaps
from monolift.client.metrics.kitti.rules import RECALL_STEPS, Contest, absorbing, by_score, wanted
from monolift.core.boxes import Array
from monolift.core.kitti.objects import KittiObjects
from monolift.core.kitti.tables import ObjectTable

_DISTANCES = (0, 15, 30, 45, np.inf)
_SAME_OBJECT = 0.5
_LEAST_TWINS = 10
_SIZES = np.array(["length", "width", "height"])


def twins(data: Overlaps, name: str) -> Candidates:
    """Each label with the best-scoring detection that shows the same object in the image."""
    pairs = data.candidates["2d"]
    is_alike = absorbing(data, name)[pairs.label] & data.of_class(name)[1][pairs.detection]
    pairs = pairs[is_alike & (pairs.overlap > _SAME_OBJECT)]
    return pairs[by_score(data, pairs)]


def by_distance(scores: KittiScores, name: str) -> dict[str, dict[str, float]]:
    """Labels outside a band are ignored, and detections outside it cannot be false."""
    whole, bands = scores.contest(name), {}
    for near, far in pairwise(_DISTANCES):
        label, detection = (
            (near <= distance(side)) & (distance(side) < far)
            for side in (scores.data.labels, scores.data.detections)
        )
        band = replace(
            whole, is_wanted=whole.is_wanted & label, can_be_false=whole.can_be_false & detection
        )
        title = f"{near} to {far} m" if far < np.inf else f"over {near} m"
        bands[title] = {"r40": band.r40(), "objects": int(band.is_wanted.sum())}
    return bands


def distance(objects: KittiObjects) -> Array:
    return np.hypot(objects.bottom[:, 0], objects.bottom[:, 2])


def breakdown(scores: KittiScores, name: str) -> dict[str, float]:
    """The points of AP that would return if each fault alone were put right. They do not add up."""
    data, whole, pairs = scores.data, scores.contest(name), twins(scores.data, name)
    truth, found = data.labels[pairs.label], data.detections[pairs.detection]
    labels, is_guess = (
        _table(data.labels, data.label_frame, data, absorbing(data, name)),
        data.of_class(name)[1],
    )

    def with_objects(detections: KittiObjects) -> Contest:
        changed = Overlaps.between(labels, _table(detections, data.detection_frame, data, is_guess))
        return Contest.of(changed, name, scores.iou[name], "moderate", "3d")

    def with_boxes(
        center: Array = found.center, size: Array = found.size, yaw: Array = found.yaw
    ) -> float:
        detections = data.detections.copy()
        detections.size[pairs.detection], detections.yaw[pairs.detection] = size, yaw
        detections.bottom[pairs.detection] = center + size[:, 2:] * (0, 0.5, 0)
        return with_objects(detections).r40()

    ranked, solid = data.detections.copy(), data.candidates["3d"]
    solid = solid[data.of_class(name)[0][solid.label]]
    ranked.score[:] = 0
    np.maximum.at(ranked.score, solid.detection, solid.overlap)
    # Only the best of an object's detections can be a hit.
    best = np.zeros(len(data.labels))
    solid = solid[is_guess[solid.detection]]
    np.maximum.at(best, solid.label, solid.overlap)
    ranked.score[
        np.setdiff1d(solid.detection, solid.detection[solid.overlap == best[solid.label]])
    ] = 0

    has_twin = np.isin(np.arange(len(data.labels)), np.append(pairs.label, whole.pairs.label))
    is_twin = np.isin(np.arange(len(data.detections)), pairs.detection)
    ratio = truth.center[:, 2:].clip(min=0.1) / found.center[:, 2:].clip(min=0.1)
    mended = {
        "depth": with_boxes(center=found.center * ratio),
        "centre": with_boxes(center=truth.center / ratio),
        "size": with_boxes(size=truth.size),
        "rotation": with_boxes(yaw=truth.yaw),
        "scores": with_objects(ranked).r40(),
        "misses": replace(whole, is_wanted=whole.is_wanted & has_twin).r40(),
        "false alarms": replace(whole, can_be_false=whole.can_be_false & is_twin).r40(),
    }
    before = whole.r40()
    return {fault: ap - before for fault, ap in mended.items()}


def likely_mistakes(scores: KittiScores) -> Iterator[str]:
    data = scores.data
    for name in scores.iou:
        if (count := wanted(data, name, "moderate").sum()) <= RECALL_STEPS:
            yield (
                f"{name} has {count} moderate objects. With fewer than {RECALL_STEPS + 1}, AP "
                "cannot reach 100. Score more frames, or check the name."
            )
        if len(pairs := twins(data, name)[:2000]) >= _LEAST_TWINS:
            yield from _misplaced(name, data.labels[pairs.label], data.detections[pairs.detection])


def _misplaced(name: str, truth: KittiObjects, found: KittiObjects) -> Iterator[str]:
    sizes = [np.log(side.size.clip(min=1e-3)) for side in (truth, found)]
    errors = {
        x: np.median(np.abs(sizes[0][:, x] - sizes[1]).sum(1)) for x in permutations(range(3))
    }
    order = min(errors, key=errors.__getitem__)
    if errors[order] < 0.5 * errors[0, 1, 2]:
        yield (
            f"The sizes of {name} seem to be written as {', '.join(_SIZES[list(order)][::-1])}. "
            "KITTI's order is height, width, length."
        )
    elif (
        0.35
        < np.median((truth.bottom - found.bottom)[:, 1] / truth.size[:, 2].clip(min=1e-3))
        < 0.65
    ):
        yield f"The y of {name} seems to be the box's middle. KITTI's is its bottom."


def _table(objects: KittiObjects, frame: Array, data: Overlaps, is_kept: Array) -> ObjectTable:
    return ObjectTable(objects[is_kept], np.bincount(frame[is_kept], minlength=data.frames))
