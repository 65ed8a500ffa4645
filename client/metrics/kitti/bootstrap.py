"""How much AP would change on another sample of frames."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from monolift.client.metrics.kitti.ap import KittiScores
from monolift.client.metrics.kitti.pairs import OVERLAPS
from monolift.client.metrics.kitti.rules import DIFFICULTIES, RECALL_STEPS, Contest
from monolift.core.boxes import Array

SAMPLES = 1000
_THRESHOLDS = 200
_MOST_GROUPS = 4000

# class -> metric -> (difficulties, samples)
Resampled = dict[str, dict[str, Array]]


def resample(scores: KittiScores, groups: Sequence[str] | None = None) -> Resampled:
    """AP|R40 on frames drawn with replacement, or on whole `groups` of them, such as drives.

    The draws depend only on the frames, so those of two result sets are paired.
    """
    group = np.unique(groups or np.arange(scores.frames), return_inverse=True)[1]
    count = min(group.max() + 1, _MOST_GROUPS)
    group = group * count // (group.max() + 1)
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), SAMPLES)
    weights = np.vstack([np.ones(count), draws]).astype(np.float32)
    resampled: Resampled = {}
    for name, metrics in scores.precision.items():
        found = {
            metric: np.array(
                [_r40(scores.contest(name, metric, x), group, weights) for x in DIFFICULTIES]
            )
            for metric in OVERLAPS
        }
        resampled[name] = {}
        for metric in metrics:
            ap = found["2d"][:, 1] if metric == "aos" else found[metric][:, 0]
            # The first column has every frame once. It shows what the fixed thresholds cost.
            exact = np.array(scores.r40(name, metric))[:, None]
            resampled[name][metric] = (ap[:, 1:] - ap[:, :1] + exact).clip(0, 100)
    return resampled


def interval(samples: Array) -> list[list[float]]:
    """The middle 95%, for each difficulty."""
    return np.percentile(samples, [2.5, 97.5], axis=-1).T.tolist()


def _r40(contest: Contest, group: Array, weights: Array) -> Array:
    """(precision or similarity, rows of `weights`). Matches lie within a frame, so counts add."""
    data, pairs, scores, count = contest.data, contest.pairs, contest.hit_scores, weights.shape[1]
    if not len(scores):
        return np.zeros((2, len(weights)))
    thresholds = scores[np.unique(np.linspace(0, len(scores) - 1, _THRESHOLDS).round().astype(int))]
    made, owner = contest.made(thresholds).astype(np.float32), group[data.label_frame[pairs.label]]

    def by_group(values: Array) -> Array:
        cells = (owner, np.arange(len(owner)))
        return csr_array((values.astype(np.float32), cells), (count, len(owner))) @ made

    entering = np.zeros((count, len(thresholds) + 1), np.float32)
    step = np.searchsorted(-thresholds, -data.detections.score[contest.can_be_false])
    np.add.at(entering, (group[data.detection_frame[contest.can_be_false]], step), 1)
    false = entering.cumsum(1)[:, :-1] - by_group(contest.can_be_false[pairs.detection])
    hits, similar = (weights @ by_group(contest.is_hit * x) for x in (1, contest.similarity))
    labels = weights @ np.bincount(group[data.label_frame[contest.is_wanted]], minlength=count)
    curves = np.stack([hits, similar]) / (hits + weights @ false).clip(min=1)
    curves = np.maximum.accumulate(np.pad(curves, [(0, 0), (0, 0), (0, 1)])[..., ::-1], 2)[
        ..., ::-1
    ]
    # The devkit's last threshold fills a step even where recall falls short of it.
    reached = np.ceil(RECALL_STEPS * hits / labels.clip(min=1)[:, None] - 1e-6)
    exact = np.floor(RECALL_STEPS * hits / labels.clip(min=1)[:, None] + 1e-6)
    exact[:, -1] = reached[:, -1]
    steps = np.diff(np.maximum.accumulate(exact, 1), axis=1, prepend=0)
    return 100 * (curves[..., :-1] * steps).sum(2) / RECALL_STEPS
