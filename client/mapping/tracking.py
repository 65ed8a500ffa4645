"""Follows objects from frame to frame, with a Kalman filter of steady motion for each."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from monolift.client.mapping.route import Route
from monolift.client.mapping.sightings import Sightings
from monolift.client.mapping.things import GATE, squared_distance
from monolift.core.boxes import Array

_LONGEST_SECONDS = 1.2
_FIRST_SPEED_SIGMA = 6.0
_ACCELERATION_NOISE = 1.0  # m² / s³
_GATE, _NEVER = 1.5 * GATE, 1e6


def is_dense(route: Route, run: slice) -> bool:
    """Whether frames follow one another closely enough for motion to show."""
    steps = np.diff(route.seconds[run])
    return len(steps) > 0 and bool(np.median(steps) < _LONGEST_SECONDS / 2)


def track(route: Route, sightings: Sightings) -> Array:
    """For each sighting, the row of its object's first. In a sparse run, each stands alone."""
    owner = np.arange(len(sightings.frame))
    starts = np.searchsorted(sightings.frame, np.arange(len(route.frames) + 1))
    kind = np.unique(sightings.kind, return_inverse=True)[1]
    for run in (run for run in route.runs if is_dense(route, run)):
        first, seen_at, now = np.zeros(0, int), np.zeros(0), 0.0
        state, spread = np.zeros((0, 4)), np.zeros((0, 4, 4))
        for frame in run.start + np.flatnonzero(np.diff(starts[run.start : run.stop + 1])):
            rows, step, now = (
                np.arange(*starts[frame : frame + 2]),
                route.seconds[frame] - now,
                route.seconds[frame],
            )
            is_alive = now - seen_at <= _LONGEST_SECONDS
            first, seen_at = first[is_alive], seen_at[is_alive]
            state, spread = _predicted(state[is_alive], spread[is_alive], step)

            place, noise = sightings.position[rows, :2], sightings.covariance[rows]
            offset, both = place - state[:, None, :2], noise + spread[:, None, :2, :2]
            distance = squared_distance(offset, both)
            # A vague track must not win merely by being vague.
            vagueness = np.log(both[..., 0, 0] * both[..., 1, 1] - both[..., 0, 1] ** 2)
            is_possible = (distance < _GATE) & (kind[first, None] == kind[rows])
            old, new = linear_sum_assignment(np.where(is_possible, distance + vagueness, _NEVER))
            old, new = old[is_possible[old, new]], new[is_possible[old, new]]
            gain = spread[old, :, :2] @ np.linalg.inv(both[old, new])
            state[old] += (gain @ offset[old, new, :, None])[..., 0]
            spread[old] -= gain @ spread[old, :2]
            owner[rows[new]], seen_at[old] = first[old], now

            if len(new) < len(rows):
                fresh = np.delete(np.arange(len(rows)), new)
                unknown = np.tile(_FIRST_SPEED_SIGMA**2 * np.eye(4), (len(fresh), 1, 1))
                unknown[:, :2, :2] = noise[fresh]
                first, seen_at = (
                    np.append(first, rows[fresh]),
                    np.append(seen_at, [now] * len(fresh)),
                )
                state = np.vstack([state, np.hstack([place[fresh], 0 * place[fresh]])])
                spread = np.concatenate([spread, unknown])
    return owner


def _predicted(state: Array, spread: Array, seconds: float) -> tuple[Array, Array]:
    """A state is x, y and their speeds."""
    ahead, behind = np.eye(4, k=2), np.eye(4, k=-2)
    motion = np.eye(4) + seconds * ahead
    noise = np.diag([seconds**3 / 3] * 2 + [seconds] * 2) + seconds**2 / 2 * (ahead + behind)
    return state @ motion.T, motion @ spread @ motion.T + _ACCELERATION_NOISE * noise
