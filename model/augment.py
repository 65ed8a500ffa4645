"""Training batches: cached frames as randomly placed virtual cameras would see them."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from monolift.model.boxes2d import box_center, box_extent, width_and_height
from monolift.model.frames import IGNORED, FrameCache
from monolift.model.lifting import Boxes3D, homogeneous, project, quaternion_rotation, to_plane
from monolift.model.recipe import Recipe

_MIN_VISIBLE_SHARE = 0.35
_MIN_HEIGHT = 8.0
_MIN_DEPTH = 1.0
_FAR = 45.0
_PARTNER_DRAWS = 4


class Batch(NamedTuple):
    image: Tensor  # (batch, height, width, 3) in 0-255
    intrinsics: Tensor  # (batch, 4)
    class_id: Tensor  # (batch, objects); IGNORED boxes are neither objects nor background
    box2d: Tensor  # (batch, objects, 4)
    boxes: Boxes3D


def render(
    pixels: Tensor, source: Tensor, turn: Tensor, target: Tensor, size: tuple[int, int]
) -> Tensor:
    """What cameras with intrinsics `target`, turned from `source` ones by `turn`, would see.

    (batch, height, width, 3) uint8 -> the same axes at `size` (width, height), as floats.
    """
    columns, rows = (torch.arange(side, device=pixels.device).float() for side in size)
    x = (columns - target[:, 2:3]) / target[:, :1]
    y = (rows - target[:, 3:]) / target[:, 1:2]
    right, down, ahead = turn[:, :, :, None, None].unbind(1)
    rays = right * x[:, None, None, :] + (down * y[:, None, :, None] + ahead)
    extent = width_and_height(source, pixels.shape[2], pixels.shape[1])
    scale, shift = 2 * source[:, :2] / extent, (2 * source[:, 2:] + 1) / extent - 1
    grid = torch.addcmul(shift[..., None, None], rays[:, :2] / rays[:, 2:], scale[..., None, None])
    image = pixels.permute(0, 3, 1, 2).float()
    image = functional.grid_sample(image, grid.permute(0, 2, 3, 1), align_corners=False)
    return image.permute(0, 2, 3, 1)


class VirtualCameras(NamedTuple):
    intrinsics: Tensor  # (batch, 4)
    turn: Tensor  # (batch, 3, 3): from the source camera's frame, mirror included
    mirror: Tensor  # (batch, 3): the sign of each axis

    def see(self, pixels: Tensor, source: Tensor) -> Tensor:
        """Pixels (batch, n, 2) of cameras with intrinsics `source` -> pixels of these."""
        rays = homogeneous(to_plane(pixels, source[:, None])) @ self.turn.mT
        return project(rays, self.intrinsics[:, None])

    def see_box(self, box: Tensor, source: Tensor) -> Tensor:
        sides = _side_middles(box)
        return torch.cat(self.see(sides.flatten(1, 2), source).view_as(sides).aminmax(dim=2), -1)


def _mix(batch: Batch, partners: Batch, share: Tensor) -> Batch:
    """MixUp3D: two frames seen by one camera are blended, and the objects of both stay true."""
    batch.image[: len(share)].lerp_(partners.image, share)

    def joined(own: Tensor, other: Tensor, fill: int = 0) -> Tensor:
        blank = torch.full_like(own[len(other) :], fill)
        return torch.cat([own, torch.cat([other, blank])], 1)

    return batch._replace(
        class_id=joined(batch.class_id, partners.class_id, IGNORED),
        box2d=joined(batch.box2d, partners.box2d),
        boxes=Boxes3D(*map(joined, batch.boxes, partners.boxes)),
    )


class Sampler:
    """Draws batches on the cache's device, in fixed shapes and without waiting for it."""

    def __init__(self, cache: FrameCache, frame_weights: Tensor, recipe: Recipe) -> None:
        self.cache, self.recipe, self.device = cache, recipe, cache.pixels.device
        self.frame_weights = frame_weights.to(self.device)
        is_object = cache.class_id != IGNORED
        counts = cache.class_id[is_object].bincount(minlength=1).clamp(min=1)
        # Rare classes are aimed at more often, and objects too far to place well less often.
        weights = counts[cache.class_id] ** -0.25 * torch.where(cache.center[..., 2] < _FAR, 1, 0.3)
        self.object_weights = (weights * is_object * self.frame_weights[:, None]).flatten()

    def draw(self, count: int, size: tuple[int, int]) -> Batch:
        frame, aim = self._aims(count)
        cameras = self._cameras(frame, aim, size)
        batch = self._shoot(frame, cameras, size)
        if mixed := int(self.recipe.mixup_share * count):
            cameras = VirtualCameras(*(column[:mixed] for column in cameras))
            partners = self._partners(frame[:mixed], aim[:mixed])
            batch = _mix(
                batch,
                self._shoot(partners, cameras, size),
                self._uniform((mixed, 1, 1, 1), 0.4, 0.6),
            )
        return batch._replace(image=self._recolour(batch.image))

    def _cameras(self, frame: Tensor, aim: Tensor, size: tuple[int, int]) -> VirtualCameras:
        cache, recipe, count = self.cache, self.recipe, len(frame)
        source = cache.intrinsics[frame]
        is_unusual = self._chance(count, recipe.unusual_camera_share)
        focal = torch.where(
            is_unusual,
            self._uniform((count, 1), *map(math.log, recipe.unusual_focal_range)),
            self._uniform((count, 1), *map(math.log, recipe.focal_range)),
        ).exp()
        tilt = self._uniform((count, 2), -1, 1) * math.radians(recipe.max_tilt) / 2 * is_unusual
        pitch, roll = tilt.unbind(1)
        turn = quaternion_rotation(torch.stack([torch.ones_like(roll), pitch, 0 * roll, roll], 1))
        mirror = torch.ones(count, 3, device=self.device)
        mirror[:, :1] -= 2 * self._chance(count, 0.5)
        centred = VirtualCameras(
            functional.pad(focal.repeat(1, 2), (0, 2)), mirror[:, :, None] * turn, mirror
        )
        crop = width_and_height(focal, *size)
        whole = centred.see_box(
            functional.pad(cache.image_size[frame] - 1, (2, 0))[:, None], source
        )[:, 0]
        corner = centred.see(aim[:, None], source)[:, 0] - crop * self._uniform(
            (count, 2), 0.2, 0.8
        )
        # Pixels outside the frame teach little: allow only the margin that a canvas may have.
        first, last = whole[:, :2], whole[:, 2:] - crop + self._uniform((count, 2), 0, 16)
        corner = corner.clamp(first.minimum(last), first.maximum(last))
        return centred._replace(intrinsics=torch.cat([focal, focal, -corner], 1))

    def _shoot(self, frame: Tensor, cameras: VirtualCameras, size: tuple[int, int]) -> Batch:
        cache, (target, turn, mirror) = self.cache, cameras
        source = cache.intrinsics[frame]
        full = cameras.see_box(cache.box2d[frame], source)
        box2d = full.clamp(min=0).minimum(width_and_height(full, *size).repeat(2) - 1)
        # Mirroring a box's width axis too keeps its rotation right-handed and its heading true.
        rotation = turn[:, None] @ cache.rotation[frame] * mirror.flip(1)[:, None, None]
        boxes = Boxes3D(cache.center[frame] @ turn.mT, cache.size[frame], rotation)
        is_learnable = (
            (box_extent(box2d).prod(-1) > _MIN_VISIBLE_SHARE * box_extent(full).prod(-1))
            & (box_extent(box2d)[..., 1] > _MIN_HEIGHT)
            & (boxes.center[..., 2] > _MIN_DEPTH)
        )
        class_id = cache.class_id[frame].where(is_learnable, IGNORED)
        image = render(cache.pixels[frame], source, turn, target, size)
        return Batch(image, target, class_id, box2d, boxes)

    def _partners(self, frame: Tensor, aim: Tensor) -> Tensor:
        """Frames to blend in: each has an object in about the direction that the crop looks."""
        cache = self.cache
        drawn = _weighted_choice(self.object_weights, len(frame) * _PARTNER_DRAWS).view(
            len(frame), -1
        )
        others = drawn // cache.class_id.shape[1]
        rays = to_plane(box_center(cache.box2d.flatten(0, 1)[drawn]), cache.intrinsics[others])
        apart = (rays - to_plane(aim, cache.intrinsics[frame])[:, None]).abs().sum(-1)
        return others.gather(1, apart.argmin(1, keepdim=True))[:, 0]

    def _aims(self, count: int) -> tuple[Tensor, Tensor]:
        """Frames, and a pixel in each to show: mostly an object's middle, else anywhere."""
        cache = self.cache
        chosen = _weighted_choice(self.object_weights, count)
        any_frame = _weighted_choice(self.frame_weights, count)
        anywhere = cache.image_size[any_frame] * self._uniform((count, 2), 0, 1)
        is_background = self._chance(count, self.recipe.background_share)
        frame = torch.where(is_background[:, 0], any_frame, chosen // cache.class_id.shape[1])
        return frame, torch.where(
            is_background, anywhere, box_center(cache.box2d.flatten(0, 1)[chosen])
        )

    def _recolour(self, image: Tensor) -> Tensor:
        """Exposure, white balance, saturation and gamma. Black stays black, like the canvas."""
        count, strength = len(image), self.recipe.colour_jitter
        gain = self._uniform((count, 1, 1), -1, 1) + self._uniform((count, 1, 3), -0.25, 0.25)
        saturation = 1 + strength * self._uniform((count, 1, 1), -1.5, 1.5)
        mixing = saturation * torch.eye(3, device=self.device) + (1 - saturation) / 3
        unit = image.flatten(1, 2) @ (mixing * (strength * gain).exp() / 255)
        gamma = (strength * self._uniform((count, 1, 1), -1, 1)).exp()
        return unit.clamp_(1e-6, 1).log_().mul_(gamma).exp_().mul_(255).view(image.shape)

    def _uniform(self, shape: tuple[int, ...], low: float, high: float) -> Tensor:
        return torch.empty(shape, device=self.device).uniform_(low, high)

    def _chance(self, count: int, probability: float) -> Tensor:
        return self._uniform((count, 1), 0, 1) < probability


def _weighted_choice(weights: Tensor, count: int) -> Tensor:
    edges = weights.cumsum(0)
    return torch.searchsorted(edges, edges[-1] * torch.rand(count, device=weights.device))


def _side_middles(box: Tensor) -> Tensor:
    """(..., 4) -> (..., 4, 2). An object touches its box's sides, not the corners."""
    x0, y0, x1, y1 = box.unbind(-1)
    x, y = box_center(box).unbind(-1)
    return torch.stack([x0, y, x, y0, x1, y, x, y1], -1).unflatten(-1, (4, 2))
