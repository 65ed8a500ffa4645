"""Depth uncertainty is learnt on frames the network knows, so it needs widening for new ones."""

from collections.abc import Sequence

import numpy as np

from monolift.core.boxes import iou_2d
from monolift.core.scene import Scene

_WITHIN_ONE_SIGMA = 0.683
_LEAST_MATCHES = 50


def sigma_correction(truths: Sequence[Scene], scenes: Sequence[Scene], min_score: float) -> float:
    """The factor that puts 68% of true depths within one sigma. 1 if too few objects match."""
    misses: list[float] = []
    for truth, scene in zip(truths, scenes, strict=True):
        found = scene[scene.score >= min_score]
        is_match = iou_2d(truth.box2d[:, None], found.box2d[None]) > 0.5
        true, row = np.nonzero(is_match & (truth.class_id[:, None] == found.class_id))
        misses.extend(np.abs(found.center[row, 2] - truth.center[true, 2]) / found.depth_sigma[row])
    return float(np.quantile(misses, _WITHIN_ONE_SIGMA)) if len(misses) >= _LEAST_MATCHES else 1.0
