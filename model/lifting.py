"""MonoDIS's ten numbers, and how they lift to a box in the camera's frame."""

from typing import NamedTuple

import torch
from torch import Tensor

from monolift.core.boxes import SIZE_TO_AXES, UNIT_CORNERS


class Boxes3D(NamedTuple):
    center: Tensor  # (..., 3)
    size: Tensor  # (..., 3)
    rotation: Tensor  # (..., 3, 3)

    def corners(self) -> Tensor:
        """(..., 8, 3), in the order of `core.boxes.corners`."""
        extent = torch.stack([self.size[..., axis] for axis in SIZE_TO_AXES], -1)
        unit = torch.from_numpy(UNIT_CORNERS).to(extent.dtype).to(extent.device, non_blocking=True)
        return (unit * extent[..., None, :]) @ self.rotation.mT + self.center[..., None, :]


class BoxParameters(NamedTuple):
    """The four groups that the corner loss is disentangled over."""

    depth: Tensor  # (..., 1): metres along z
    pixel: Tensor  # (..., 2): the projected centre
    size: Tensor  # (..., 3)
    rotation: Tensor  # (..., 3, 3): relative to the bearing of the viewing ray


def to_plane(pixel: Tensor, intrinsics: Tensor) -> Tensor:
    """Pixels (..., 2) and [fx, fy, cx, cy] -> x and y of their rays at z = 1."""
    return (pixel - intrinsics[..., 2:]) / intrinsics[..., :2]


def project(points: Tensor, intrinsics: Tensor) -> Tensor:
    return (
        points[..., :2] / points[..., 2:].clamp(min=0.1) * intrinsics[..., :2] + intrinsics[..., 2:]
    )


def homogeneous(plane: Tensor) -> Tensor:
    return torch.cat([plane, torch.ones_like(plane[..., :1])], -1)


def lift(parameters: BoxParameters, intrinsics: Tensor) -> Boxes3D:
    plane = to_plane(parameters.pixel, intrinsics)
    rotation = _bearing(plane) @ parameters.rotation
    return Boxes3D(homogeneous(plane) * parameters.depth, parameters.size, rotation)


def parametrise(boxes: Boxes3D, intrinsics: Tensor) -> BoxParameters:
    """The inverse of `lift`."""
    pixel = project(boxes.center, intrinsics)
    rotation = _bearing(to_plane(pixel, intrinsics)).mT @ boxes.rotation
    return BoxParameters(boxes.center[..., 2:], pixel, boxes.size, rotation)


def yaw_rotation(cos: Tensor, sin: Tensor) -> Tensor:
    zero, one = torch.zeros_like(cos), torch.ones_like(cos)
    return _matrix([cos, zero, sin], [zero, one, zero], [-sin, zero, cos])


def quaternion_rotation(quaternion: Tensor) -> Tensor:
    """[w, x, y, z] of any length -> (..., 3, 3)."""
    length = (quaternion * quaternion).sum(-1, keepdim=True).clamp(min=1e-12).sqrt()
    w, x, y, z = (quaternion / length).unbind(-1)
    return _matrix(
        [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)],
        [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)],
        [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)],
    )


def _bearing(plane: Tensor) -> Tensor:
    """The turn about y from straight ahead to a ray."""
    cos = torch.rsqrt(1 + plane[..., 0] * plane[..., 0])
    return yaw_rotation(cos, plane[..., 0] * cos)


def _matrix(*rows: list[Tensor]) -> Tensor:
    return torch.stack([torch.stack(row, -1) for row in rows], -2)
