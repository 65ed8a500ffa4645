"""Settings that only frames which the network has not learnt can give."""

from collections.abc import Sequence

import numpy as np

from monolift.core.boxes import area_2d, intersection_2d, iou_2d
from monolift.core.scene import Scene

_WITHIN_ONE_SIGMA = 0.683
_LEAST_MATCHES = 50


def sigma_correction(truths: Sequence[Scene], scenes: Sequence[Scene], min_score: float) -> float:
    """The factor that puts 68% of true depths within one sigma. 1 if too few objects match.

    Uncertainty is learnt on frames that the network knows, so it is too narrow for new ones.
    """
    misses: list[float] = []
    for truth, scene in zip(truths, scenes, strict=True):
        found = scene[(scene.score >= min_score) & scene.has_3d]
        is_match = iou_2d(truth.box2d[:, None], found.box2d[None]) > 0.5
        true, row = np.nonzero(is_match & (truth.class_id[:, None] == found.class_id))
        misses.extend(np.abs(found.center[row, 2] - truth.center[true, 2]) / found.depth_sigma[row])
    return float(np.quantile(misses, _WITHIN_ONE_SIGMA)) if len(misses) >= _LEAST_MATCHES else 1.0


def sigma_narrowing(before: Sequence[Scene], after: Sequence[Scene], min_score: float) -> float:
    """How many times wider the sigmas of `before` are, on the objects that both find.

    It is 1 if too few match.
    """
    ratios: list[float] = []
    for old, new in zip(before, after, strict=True):
        old, new = (scene[(scene.score >= min_score) & scene.has_3d] for scene in (old, new))
        was, now = np.nonzero(iou_2d(old.box2d[:, None], new.box2d[None]) > 0.5)
        ratios.extend(old.depth_sigma[was] / new.depth_sigma[now])
    return float(np.median(ratios)) if len(ratios) >= _LEAST_MATCHES else 1.0


def best_threshold(truths: Sequence[Scene], scenes: Sequence[Scene]) -> dict[str, float]:
    """The score at which precision and recall have their highest harmonic mean, with both.

    A box is right if it is the first on an object of its class, at a 2D IoU above 0.5. The last
    class of the truths marks regions to ignore. The result is empty if too few objects match.
    """
    ranked: list[tuple[float, bool]] = []
    total = 0
    for truth, scene in zip(truths, scenes, strict=True):
        is_region = truth.class_id == len(truth.classes) - 1
        regions, truth, found = (
            truth.box2d[is_region],
            truth[~is_region],
            scene[scene.has_3d].best(0),
        )
        overlap = iou_2d(found.box2d[:, None], truth.box2d) * (
            found.class_id[:, None] == truth.class_id
        )
        ignored = intersection_2d(found.box2d[:, None], regions).max(1, initial=0) / area_2d(
            found.box2d
        )
        for row, score in enumerate(found.score.tolist()):
            if is_right := overlap[row].max(initial=0) > 0.5:
                overlap[:, overlap[row].argmax()] = 0
            if is_right or ignored[row] <= 0.5:
                ranked.append((score, is_right))
        total += len(truth)
    scores, hits = np.array(sorted(ranked, reverse=True)).reshape(-1, 2).T
    if hits.sum() < _LEAST_MATCHES:
        return {}
    right, kept = hits.cumsum(), np.arange(1, len(hits) + 1)
    best = (right / (kept + total)).argmax()
    return {
        "min_score": max(0.01, round(float(scores[best]), 2)),
        "precision": float(100 * right[best] / kept[best]),
        "recall": float(100 * right[best] / total),
    }
