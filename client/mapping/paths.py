"""What a run of noisy fixes says about the path that was driven."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from monolift.core.boxes import Array
from monolift.core.errors import InputError

_ACCELERATION_NOISE = 0.5  # m² / s³
_SPEED_SIGMA, _LONGEST_STEP_SECONDS = 0.05, 1.5
# A camera ahead of the rear axle also moves sideways in a turn.
_LEVER_METRES, _MOST_SLIP_RADIANS = 3.0, 0.05
_SHORTEST_LEG = 2.0
# A camera seldom points exactly where its vehicle goes.
_MOUNTING_DEGREES = 1.5


def smoothed(seconds: Array, place: Array, accuracy: Array, speed: Array, heading: Array) -> Array:
    """The path that best keeps to the fixes, speeds and headings without needless acceleration."""
    if len(place) < 3:
        return place
    steps, trust, fixes = np.diff(seconds).clip(min=1e-3), accuracy**-2.0, place - place[0]
    velocity = sparse.diags([-1 / steps, 1 / steps], [0, 1], (len(steps), len(place))).tocsr()
    change = velocity[1:] - velocity[:-1]
    stiffness = sparse.diags(2 / (steps[:-1] + steps[1:]) / _ACCELERATION_NOISE)
    system, pulls = sparse.diags(trust) + change.T @ stiffness @ change, trust[:, None] * fixes
    first = velocity @ spsolve(system.tocsc(), pulls) @ (1, 1j)

    direction, yaw_rate = _direction(first, heading, steps)
    measured = (speed[:-1] + speed[1:]) / 2
    wanted = np.where(np.isnan(measured), np.abs(first), measured) * direction
    weights = (steps < _LONGEST_STEP_SECONDS) / (_SPEED_SIGMA**2 + (_LEVER_METRES * yaw_rate) ** 2)
    system = system + velocity.T @ sparse.diags(weights) @ velocity
    pulls = pulls + velocity.T @ (weights[:, None] * np.column_stack([wanted.real, wanted.imag]))
    return place[0] + spsolve(system.tocsc(), pulls)


def _direction(velocity: Array, heading: Array, steps: Array) -> tuple[Array, Array]:
    """Of each step, as east + i north: a vehicle-mounted camera's, or else the path's."""
    own, facing = np.exp(1j * np.angle(velocity)), 1j * np.exp(-1j * heading)
    yaw_rate = np.angle(facing[1:] * facing[:-1].conj()) / steps
    facing = facing[:-1] * np.exp(0.5j * yaw_rate * steps)
    # Squared, so that reversing counts as going along the same line.
    slips = (velocity * facing.conj()) ** 2
    if not np.abs(slips.sum()) > np.cos(2 * _MOST_SLIP_RADIANS) * np.abs(slips).sum():
        return own, np.zeros_like(steps)
    line = facing * np.exp(0.5j * np.angle(slips.sum()))
    return line * np.sign((own * line.conj()).real), yaw_rate


def along_track(place: Array, jitter: float, first_name: str) -> tuple[Array, float]:
    """Bearings of travel and their error. Legs are longer than the jitter of standing still."""
    leg = max(_SHORTEST_LEG, 6 * jitter)
    points = (place @ (1, 1j)).tolist()
    corners, travelled, done = [points[0]], [], 0.0
    for point in points:
        if (distance := abs(point - corners[-1])) >= leg:
            corners.append(point)
            done, distance = done + distance, 0
        travelled.append(done + distance)
    legs = np.diff(corners)
    if not len(legs):
        return np.full(len(place), np.nan), np.nan
    if len(legs) > 2 and np.mean((legs[1:] / legs[:-1]).real < -0.1) > 1 / 3:
        raise InputError(
            f"The frames from {first_name} on go back and forth, so their order gives no heading. "
            "Give them their times or headings, or number them as they were taken."
        )
    middles = np.abs(legs).cumsum() - np.abs(legs) / 2
    bearings = np.interp(travelled, middles, np.unwrap(np.arctan2(legs.real, legs.imag)))
    return bearings, float(np.hypot(jitter / leg, np.radians(_MOUNTING_DEGREES)))
