"""Virtual cameras: what another camera in the same place would see of a frame."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from monolift.model.boxes2d import box_center, width_and_height
from monolift.model.lifting import homogeneous, project, to_plane


class VirtualCameras(NamedTuple):
    """`source` is always the intrinsics (batch, 4) of the cameras that took the frames."""

    intrinsics: Tensor  # (batch, 4)
    turn: Tensor  # (batch, 3, 3): from the source camera's frame, mirror included
    mirror: Tensor  # (batch, 3): the sign of each axis

    def rows(self, chosen: slice) -> "VirtualCameras":
        return VirtualCameras(*(column[chosen] for column in self))

    def see(self, pixels: Tensor, source: Tensor) -> Tensor:
        """Source pixels (batch, n, 2) -> pixels of these cameras."""
        rays = homogeneous(to_plane(pixels, source[:, None])) @ self.turn.mT
        return project(rays, self.intrinsics[:, None])

    def see_box(self, box: Tensor, source: Tensor) -> Tensor:
        sides = _side_middles(box)
        return torch.cat(self.see(sides.flatten(1, 2), source).view_as(sides).aminmax(dim=2), -1)

    def render(self, pixels: Tensor, source: Tensor, size: tuple[int, int]) -> Tensor:
        """(batch, height, width, 3) uint8 -> the same axes at `size` (width, height), as floats."""
        extent = width_and_height(source, pixels.shape[2], pixels.shape[1])
        scale, shift = 2 * source[:, :2] / extent, (2 * source[:, 2:] + 1) / extent - 1
        grid = torch.addcmul(shift[..., None, None], self._plane(size, 1), scale[..., None, None])
        image = pixels.permute(0, 3, 1, 2).float()
        image = functional.grid_sample(image, grid.permute(0, 2, 3, 1), align_corners=False)
        return image.permute(0, 2, 3, 1)

    def look_up(
        self, planes: Tensor, frame: Tensor, source: Tensor, size: tuple[int, int], stride: int
    ) -> Tensor:
        """The nearest values of `planes[frame]` at each cell's middle, and 0 outside them."""
        source = source[..., None, None]
        x, y = (self._plane(size, stride) * source[:, :2] + source[:, 2:]).round().long().unbind(1)
        height, width = planes.shape[1:3]
        values = planes[frame[:, None, None], y.clamp(0, height - 1), x.clamp(0, width - 1)]
        return values * ((x >= 0) & (x < width) & (y >= 0) & (y < height))[..., None]

    def _plane(self, size: tuple[int, int], stride: int) -> Tensor:
        """Each cell's ray in the source camera's frame at z = 1, as (batch, 2, rows, columns)."""
        target = self.intrinsics
        columns, rows = (
            torch.arange(0, side, stride, device=target.device) + (stride - 1) / 2 for side in size
        )
        x = (columns - target[:, 2:3]) / target[:, :1]
        y = (rows - target[:, 3:]) / target[:, 1:2]
        right, down, ahead = self.turn[:, :, :, None, None].unbind(1)
        rays = right * x[:, None, None, :] + (down * y[:, None, :, None] + ahead)
        return rays[:, :2] / rays[:, 2:]


def _side_middles(box: Tensor) -> Tensor:
    """(..., 4) -> (..., 4, 2). An object touches its box's sides, not the corners."""
    x0, y0, x1, y1 = box.unbind(-1)
    x, y = box_center(box).unbind(-1)
    return torch.stack([x0, y, x, y0, x1, y, x, y1], -1).unflatten(-1, (4, 2))
