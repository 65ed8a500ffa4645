"""Whether a graph or an engine finds the same objects as its source, in the same places."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass

import numpy as np

from monolift.core.boxes import Array, corners, iou_2d
from monolift.core.errors import ParityError

Outputs = Mapping[str, Array]

_LEAST_OBJECTS = 20


@dataclass(frozen=True)
class Agreement:
    """
    Attributes:
        found: The share of the network's confident objects that have a twin in the export.
        corner_error: The median distance between twins' corners, as a share of their range.
        score_error, sigma_error: The median relative differences of twins' scores and sigmas.
        mask_error: The share of semantic cells, or of twins' mask points, that differ.
    """

    found: float
    corner_error: float
    score_error: float
    sigma_error: float
    mask_error: float

    def __str__(self) -> str:
        return (
            f"{self.found:.1%} of objects found, corners within {self.corner_error:.3%} of range, "
            f"scores within {self.score_error:.2%}, sigmas within {self.sigma_error:.2%}, "
            f"masks within {self.mask_error:.2%}"
        )

    def is_within(self, precision: str) -> bool:
        (found, *errors), (least, *most) = astuple(self), astuple(LIMITS[precision])
        return found >= least and all(map(operator.le, errors, most))

    def check(self, precision: str, problem: str, fix: str) -> None:
        if not self.is_within(precision):
            raise ParityError(f"{problem}: {self}. It needs {LIMITS[precision]}. {fix}.")


LIMITS = {
    "float32": Agreement(0.95, 1e-4, 1e-3, 1e-3, 1e-3),
    "fp16": Agreement(0.95, 2e-3, 0.02, 0.02, 0.02),
    "int8": Agreement(0.9, 0.01, 0.1, 0.1, 0.1),
}


def agreement(
    reference: Sequence[Outputs], exported: Sequence[Outputs], min_score: float
) -> Agreement:
    """Each item is a batch of one. Twins share a class and overlap, since near ties swap rows."""
    truth, other = (
        {
            name: np.concatenate([batch[name] for batch in side])
            for name in side[0]
            if name != "semantic"
        }
        for side in (reference, exported)
    )
    # A weak model has no confident objects, and must not pass for that reason.
    ranked = np.sort(truth["score"][truth["score"] > 0])[::-1]
    frame, row = np.nonzero(truth["score"] >= ranked[:_LEAST_OBJECTS].min(initial=min_score))
    truth = {name: column[frame, row] for name, column in truth.items()}
    overlap = iou_2d(truth["box2d"][:, None], other["box2d"][frame])
    overlap *= (truth["class_id"][:, None] == other["class_id"][frame]) & (
        other["score"][frame] > 0
    )
    is_found = overlap.max(1) > 0.5
    if not is_found.any():
        return Agreement(0, np.inf, np.inf, np.inf, np.inf)
    twins = {name: column[frame, overlap.argmax(1)] for name, column in other.items()}
    a, b = (corners(side["center"], side["size"], side["rotation"]) for side in (truth, twins))
    errors = [np.linalg.norm(a - b, axis=-1).mean(1) / np.linalg.norm(truth["center"], axis=1)]
    errors += [np.abs(twins[name] / truth[name] - 1) for name in ("score", "depth_sigma")]
    mask_error = 0.0
    if "masks" in truth:
        maps = ([batch["semantic"].argmax(-1) for batch in side] for side in (reference, exported))
        cells = np.mean([np.mean(ours != theirs) for ours, theirs in zip(*maps, strict=True)])
        mask_error = max(cells, ((truth["masks"] > 0) != (twins["masks"] > 0))[is_found].mean())
    medians = (float(np.median(error[is_found])) for error in errors)
    return Agreement(float(is_found.mean()), *medians, float(mask_error))  # type: ignore[call-arg]
