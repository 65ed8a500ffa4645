"""Overlaps between matching rows of two sets of upright 3D boxes."""

import numpy as np

from monolift.core.boxes import UNIT_CORNERS, Array, over_union
from monolift.core.kitti.objects import KittiObjects


def rotated_intersection(a: Array, b: Array) -> Array:
    """The shared area of rectangles given as rows of [x, z, length, width, yaw].

    In `a`'s frame, `b`'s outline is cut where it crosses the lines of `a`'s sides and then clamped
    into `a`. That outline encloses exactly the intersection. No step tests which side a point is
    on, so identical and touching rectangles are not special cases.
    """
    corners = (UNIT_CORNERS[:4, 0] * b[:, 2:3]) + 1j * (UNIT_CORNERS[:4, 2] * b[:, 3:4])
    shift = (b[:, :1] - a[:, :1]) + 1j * (b[:, 1:2] - a[:, 1:2])
    corners = (corners * np.exp(-1j * b[:, 4:]) + shift) * np.exp(1j * a[:, 4:])
    start = np.stack([corners.real, corners.imag], -1)
    edge = np.roll(start, -1, 1) - start
    half = np.abs(a[:, None, 2:4]) / 2
    with np.errstate(all="ignore"):
        crossings = [(side - start) / edge for side in (half, -half)]
    cuts = np.concatenate([np.zeros((len(a), 4, 1)), *crossings], -1)
    cuts = np.sort(np.nan_to_num(cuts).clip(0, 1))
    outline = (start[:, :, None] + cuts[..., None] * edge[:, :, None]).reshape(len(a), 20, 2)
    x, z = outline.clip(-half, half).transpose(2, 0, 1)
    return np.abs((x * np.roll(z, -1, 1) - z * np.roll(x, -1, 1)).sum(1)) / 2


def are_close(a: KittiObjects, b: KittiObjects, a_rows: Array, b_rows: Array) -> Array:
    """Whether the circles around two footprints meet. Few do, and the rest need no more work."""
    (x, z, reach), (other_x, other_z, other_reach) = a.circles[:, a_rows], b.circles[:, b_rows]
    return (x - other_x) ** 2 + (z - other_z) ** 2 < (reach + other_reach) ** 2


def iou_bev_and_3d(a: KittiObjects, b: KittiObjects) -> tuple[Array, Array]:
    plans = [
        np.column_stack([boxes.bottom[:, ::2], boxes.size[:, :2], boxes.yaw]) for boxes in (a, b)
    ]
    is_solid = (a.size > 0).all(1) & (b.size > 0).all(1)
    shared = rotated_intersection(*plans) * is_solid
    tops = [boxes.bottom[:, 1] - boxes.size[:, 2] for boxes in (a, b)]
    height = (np.minimum(a.bottom[:, 1], b.bottom[:, 1]) - np.maximum(*tops)).clip(min=0)
    bev = over_union(shared, a.size[:, :2].prod(1), b.size[:, :2].prod(1))
    return bev, over_union(shared * height, a.size.prod(1), b.size.prod(1))
