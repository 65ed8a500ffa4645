"""Geometry of 2D and 3D boxes.

The camera frame is x right, y down, z forward, in metres. A box's own frame has x along its
heading (length), y down (height) and z across (width). Sizes are [length, width, height].
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]

# In the box's own frame: the bottom face, then the top, each starting with its two front corners.
UNIT_CORNERS = 0.5 * np.array(
    [[x, y, z] for y in (1, -1) for x, z in ((1, 1), (1, -1), (-1, -1), (-1, 1))]
)
# Reorders [length, width, height] to the box's own x, y, z.
SIZE_TO_AXES = [0, 2, 1]


def corners(center: Array, size: Array, rotation: Array) -> Array:
    """(..., 3), (..., 3), (..., 3, 3) -> (..., 8, 3)."""
    local = UNIT_CORNERS * size[..., None, SIZE_TO_AXES]
    return local @ rotation.swapaxes(-1, -2) + center[..., None, :]


def axis_rotation(axis: int, angle: ArrayLike) -> Array:
    """Right-handed rotations (..., 3, 3) by radians about x (0), y (1) or z (2)."""
    first, second = (axis + 1) % 3, (axis + 2) % 3
    rotation = np.zeros((*np.shape(angle), 3, 3))
    rotation[..., axis, axis] = 1
    rotation[..., first, first] = rotation[..., second, second] = np.cos(angle)
    rotation[..., second, first] = np.sin(angle)
    rotation[..., first, second] = -np.sin(angle)
    return rotation


def yaw_rotation(yaw: ArrayLike) -> Array:
    """Upright boxes. Yaw 0 heads right, and -pi/2 straight away from the camera."""
    return axis_rotation(1, yaw)


def yaw_of(rotation: Array) -> Array:
    return np.arctan2(-rotation[..., 2, 0], rotation[..., 0, 0])


def wrap_angle(angle: Array) -> Array:
    return (angle + np.pi) % (2 * np.pi) - np.pi


def area_2d(box: Array) -> Array:
    return (box[..., 2] - box[..., 0]) * (box[..., 3] - box[..., 1])


def intersection_2d(a: Array, b: Array) -> Array:
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    return sides[..., 0].clip(min=0) * sides[..., 1].clip(min=0)


def over_union(shared: Array, a: Array, b: Array) -> Array:
    """IoU from the areas or volumes of an intersection and its two shapes."""
    return shared / np.maximum(a + b - shared, 1e-12)


def iou_2d(a: Array, b: Array) -> Array:
    return over_union(intersection_2d(a, b), area_2d(a), area_2d(b))


def clip_to_front(polygon: Array, near: float = 0.2) -> Array:
    """The part of a polygon (points, 3), or of a line of two points, that a camera can project."""
    is_ahead = polygon[:, 2] >= near
    if is_ahead.all():
        return polygon
    kept = []
    for index, point in enumerate(polygon):
        previous = polygon[index - 1]
        if is_ahead[index] != is_ahead[index - 1]:
            kept.append(point + (previous - point) * (near - point[2]) / (previous[2] - point[2]))
        if is_ahead[index]:
            kept.append(point)
    return np.array(kept).reshape(-1, 3)
