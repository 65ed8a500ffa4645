"""OpenCV's radial-tangential and fisheye lens models, in NumPy so that a client needs no OpenCV."""

from functools import lru_cache

import numpy as np
from numpy.polynomial.polynomial import polyval

from monolift.core.boxes import Array

COEFFICIENT_COUNTS = {"pinhole": (0, 4, 5, 8), "fisheye": (0, 4)}
_NEWTON_STEPS = 12


def distort(points: Array, lens: str, coefficients: tuple[float, ...]) -> Array:
    """Directions (..., 3) -> positions (..., 2) on the sensor, in focal lengths."""
    if lens == "fisheye":
        radius = np.linalg.norm(points[..., :2], axis=-1, keepdims=True)
        ideal = points[..., :2] * np.arctan2(radius, points[..., 2:]) / np.maximum(radius, 1e-12)
    else:
        ideal = points[..., :2] / points[..., 2:]
    return _bend(ideal, lens, coefficients) if any(coefficients) else ideal


def undistort(plane: Array, lens: str, coefficients: tuple[float, ...]) -> Array:
    """The inverse of `distort`. NaN where the lens model has none."""
    ideal = _unbend(plane, lens, coefficients) if any(coefficients) else plane
    if lens == "fisheye":
        angle = np.linalg.norm(ideal, axis=-1, keepdims=True)
        return np.concatenate([ideal * np.sinc(angle / np.pi), np.cos(angle)], -1)
    return np.concatenate([ideal, np.ones_like(ideal[..., :1])], -1)


@lru_cache(maxsize=256)
def widest_angle(lens: str, coefficients: tuple[float, ...]) -> float:
    """How far off the axis, in radians, the model keeps sending wider rays further out."""
    angles = np.radians(np.arange(0, 90, 0.25))
    rays = np.column_stack([np.sin(angles), np.zeros_like(angles), np.cos(angles)])
    is_growing = np.diff(distort(rays, lens, coefficients)[:, 0]) > 0
    return float(angles[-1 if is_growing.all() else is_growing.argmin()])


def _bend(ideal: Array, lens: str, coefficients: tuple[float, ...]) -> Array:
    x, y = ideal[..., 0], ideal[..., 1]
    square = x * x + y * y
    if lens == "fisheye":
        return ideal * polyval(square, (1, *coefficients))[..., None]
    k1, k2, p1, p2, k3, k4, k5, k6 = (*coefficients, 0, 0, 0, 0)[:8]
    radial = polyval(square, (1, k1, k2, k3)) / polyval(square, (1, k4, k5, k6))
    across = x * radial + 2 * p1 * x * y + p2 * (square + 2 * x * x)
    down = y * radial + 2 * p2 * x * y + p1 * (square + 2 * y * y)
    return np.stack([across, down], -1)


def _unbend(plane: Array, lens: str, coefficients: tuple[float, ...]) -> Array:
    step = 1e-6
    ideal = plane.astype(np.float64)
    with np.errstate(all="ignore"):
        for _ in range(_NEWTON_STEPS):
            bent = _bend(ideal, lens, coefficients)
            miss = plane - bent
            by_x, by_y = ((_bend(ideal + d, lens, coefficients) - bent) for d in step * np.eye(2))
            solved = np.stack([_cross(miss, by_y), _cross(by_x, miss)], -1)
            ideal = ideal + step * solved / _cross(by_x, by_y)[..., None]
        # Far out, the polynomial folds back: a root there is no ray that the lens has.
        is_ray = (np.abs(miss).max(-1) < 1e-6) & (by_x[..., 0] > 0) & (by_y[..., 1] > 0)
    return np.where(is_ray[..., None], ideal, np.nan)


def _cross(a: Array, b: Array) -> Array:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
