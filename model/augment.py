"""Training batches: cached frames as randomly placed virtual cameras would see them."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from monolift.model import photometric
from monolift.model.boxes2d import box_center, box_extent, width_and_height
from monolift.model.cameras import VirtualCameras
from monolift.model.examples import IGNORED
from monolift.model.frames import FrameCache
from monolift.model.lifting import Boxes3D, quaternion_rotation, to_plane
from monolift.model.mask_losses import LABEL_STRIDE
from monolift.model.recipe import Recipe

_MIN_VISIBLE_SHARE = 0.35
_MIN_HEIGHT = 8.0
_MIN_DEPTH = 1.0
_FAR = 45.0
_PARTNER_DRAWS = 4


class MaskTargets(NamedTuple):
    """For the last images of a batch, at LABEL_STRIDE."""

    kinds: Tensor  # (images, rows, columns): rows of `allowed`
    owners: Tensor  # (images, rows, columns)
    allowed: Tensor  # (kinds, labels)


class Batch(NamedTuple):
    image: Tensor  # (batch, height, width, 3) in 0-255
    intrinsics: Tensor  # (batch, 4)
    is_known: Tensor  # (batch, classes): whether a class's absence is known too
    class_id: Tensor  # (batch, objects); IGNORED boxes are neither objects nor background
    box2d: Tensor  # (batch, objects, 4)
    boxes: Boxes3D
    has_3d: Tensor  # (batch, objects)
    has_mask: Tensor  # (batch, objects)
    masks: MaskTargets | None = None


class Sampler:
    """Draws batches on the cache's device, in fixed shapes and without waiting for it.

    A batch holds blended crops, then plain crops of frames with boxes, then crops with masks.
    """

    def __init__(self, cache: FrameCache, recipe: Recipe) -> None:
        self.cache, self.recipe, self.device = cache, recipe, cache.pixels.device
        counts = cache.class_id[cache.has_3d].bincount(minlength=cache.is_known.shape[1])
        # Rare classes are aimed at more often, and objects too far to place well less often.
        weights = counts.clamp(min=1)[cache.class_id] ** -0.25
        weights = weights * torch.where(cache.center[..., 2] < _FAR, 1, 0.3)
        self.object_weights = (weights * cache.has_3d * cache.box_weight[:, None]).flatten()
        self.has_boxes = bool(cache.has_3d.any())

    def draw(self, count: int, size: tuple[int, int]) -> Batch:
        cache, recipe = self.cache, self.recipe
        masked = 0
        if cache.masks is not None:
            # Norms over whole-image averages need two images.
            masked = max(2, round(recipe.mask_share * count) if self.has_boxes else count)
        boxed = max(1, count - masked) if self.has_boxes or not masked else 0
        aims = [self._object_aims(boxed), *([self._mask_aims(masked)] if masked else [])]
        frame, aim = map(torch.cat, zip(*aims, strict=True))
        cameras = self._cameras(frame, aim, size)
        batch = self._shoot(frame, cameras, size)
        if mixed := min(boxed, int(recipe.mixup_share * count)):
            partners = self._partners(frame[:mixed], aim[:mixed])
            other = self._shoot(partners, cameras.rows(slice(mixed)), size)
            batch = _mix(batch, other, self._uniform((mixed, 1, 1, 1), 0.4, 0.6))
        if cache.masks is not None:
            frame, cameras = frame[boxed:], cameras.rows(slice(boxed, None))
            source = cache.intrinsics[frame]
            planes = cameras.look_up(cache.masks.planes, frame, source, size, LABEL_STRIDE)
            batch = batch._replace(
                masks=MaskTargets(planes[..., 0], planes[..., 1], cache.masks.allowed)
            )
        image = photometric.recolour(batch.image, recipe.colour_jitter)
        if recipe.repaints:  # Not the crops with masks: colour tells grass from paving.
            image[1:boxed:2] = photometric.repaint(image[1:boxed:2])
        if recipe.degrades:
            image[0::4] = photometric.refocus(image[0::4])
            image[2::4] = photometric.compress(image[2::4])
        return batch._replace(image=image)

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
        intrinsics = functional.pad(focal.repeat(1, 2), (0, 2))
        centred = VirtualCameras(intrinsics, mirror[:, :, None] * turn, mirror)

        crop = width_and_height(focal, *size)
        edges = functional.pad(cache.image_size[frame] - 1, (2, 0))
        whole = centred.see_box(edges[:, None], source)[:, 0]
        corner = centred.see(aim[:, None], source)[:, 0] - crop * self._uniform(
            (count, 2), 0.2, 0.8
        )
        # Pixels outside the frame teach little: allow only the margin that a canvas may have.
        first, last = whole[:, :2], whole[:, 2:] - crop + self._uniform((count, 2), 0, 16)
        corner = corner.clamp(first.minimum(last), first.maximum(last))
        return centred._replace(intrinsics=torch.cat([focal, focal, -corner], 1))

    def _shoot(self, frame: Tensor, cameras: VirtualCameras, size: tuple[int, int]) -> Batch:
        cache, (intrinsics, turn, mirror) = self.cache, cameras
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
        return Batch(
            image=cameras.render(cache.pixels[frame], source, size),
            intrinsics=intrinsics,
            is_known=cache.is_known[frame],
            class_id=cache.class_id[frame].where(is_learnable, IGNORED),
            box2d=box2d,
            boxes=boxes,
            has_3d=cache.has_3d[frame],
            has_mask=cache.has_mask[frame],
        )

    def _object_aims(self, count: int) -> tuple[Tensor, Tensor]:
        """Frames, and a pixel in each to show: mostly an object's middle."""
        cache = self.cache
        chosen = _weighted_choice(self.object_weights, count)
        aims = chosen // cache.class_id.shape[1], box_center(cache.box2d.flatten(0, 1)[chosen])
        return self._or_anywhere(*aims, cache.box_weight, self.recipe.background_share)

    def _mask_aims(self, count: int) -> tuple[Tensor, Tensor]:
        """Class-uniform sampling: a class, then a frame that shows it, then a pixel of it."""
        masks = self.cache.masks
        assert masks is not None
        chosen = _weighted_choice(masks.spot_weight, count)
        aims = masks.spot_frame[chosen], masks.spot_pixel[chosen]
        return self._or_anywhere(*aims, self.cache.mask_weight, 1 - self.recipe.class_uniform_share)

    def _or_anywhere(
        self, frame: Tensor, aim: Tensor, frame_weights: Tensor, share: float
    ) -> tuple[Tensor, Tensor]:
        any_frame = _weighted_choice(frame_weights, len(frame))
        anywhere = self.cache.image_size[any_frame] * self._uniform((len(frame), 2), 0, 1)
        is_free = self._chance(len(frame), share)
        return any_frame.where(is_free[:, 0], frame), anywhere.where(is_free, aim)

    def _partners(self, frame: Tensor, aim: Tensor) -> Tensor:
        """Frames to blend in: each has an object in about the direction that the crop looks."""
        cache = self.cache
        drawn = _weighted_choice(self.object_weights, len(frame) * _PARTNER_DRAWS)
        drawn = drawn.view(len(frame), -1)
        others = drawn // cache.class_id.shape[1]
        rays = to_plane(box_center(cache.box2d.flatten(0, 1)[drawn]), cache.intrinsics[others])
        apart = (rays - to_plane(aim, cache.intrinsics[frame])[:, None]).abs().sum(-1)
        apart = apart.masked_fill(others == frame[:, None], math.inf)
        return others.gather(1, apart.argmin(1, keepdim=True))[:, 0]

    def _uniform(self, shape: tuple[int, ...], low: float, high: float) -> Tensor:
        return torch.empty(shape, device=self.device).uniform_(low, high)

    def _chance(self, count: int, probability: float) -> Tensor:
        return self._uniform((count, 1), 0, 1) < probability


def _weighted_choice(weights: Tensor, count: int) -> Tensor:
    edges = weights.cumsum(0)
    return torch.searchsorted(edges, edges[-1] * torch.rand(count, device=weights.device))


def _mix(batch: Batch, partners: Batch, share: Tensor) -> Batch:
    """MixUp3D: two frames seen by one camera are blended, and the objects of both stay true."""
    batch.image[: len(share)].lerp_(partners.image, share)
    batch.is_known[: len(share)] &= partners.is_known

    def joined(own: Tensor, other: Tensor, fill: int = 0) -> Tensor:
        blank = torch.full_like(own[len(other) :], fill)
        return torch.cat([own, torch.cat([other, blank])], 1)

    return batch._replace(
        class_id=joined(batch.class_id, partners.class_id, IGNORED),
        box2d=joined(batch.box2d, partners.box2d),
        boxes=Boxes3D(*map(joined, batch.boxes, partners.boxes)),
        has_3d=joined(batch.has_3d, partners.has_3d),
        has_mask=joined(batch.has_mask, partners.has_mask),
    )
