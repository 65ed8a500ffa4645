"""The object head, which runs only at chosen cells of the feature map."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from monolift.core.description import Description
from monolift.model.boxes2d import box_center, make_box, width_and_height
from monolift.model.lifting import BoxParameters, quaternion_rotation, to_plane, yaw_rotation
from monolift.model.pyramid import STRIDE

HEADINGS = 4
HIDDEN = 256
_POOL_SIDE = 5
_TYPICAL_BOX = 40.0
_TYPICAL_DEPTH_ERROR = 0.1


class ObjectPredictions(NamedTuple):
    """Every field starts with the axes (batch, objects)."""

    proposal: Tensor  # 4: the 2D box from the cell's own patch
    box2d: Tensor  # 4: the refined one
    parameters: BoxParameters
    depth_error: Tensor  # 1: the expected absolute error, as a share of the depth
    confidence_logit: Tensor  # 1
    heading_logits: Tensor  # HEADINGS
    embedding: Tensor  # HIDDEN: what further per-object heads read


def square_grid(side: int, reach: float) -> Tensor:
    steps = torch.linspace(-reach, reach, side)
    return torch.cartesian_prod(steps, steps).flip(-1)


def sample(features: Tensor, pixels: Tensor, canvas: Tensor) -> Tensor:
    """At image positions (batch, objects, points, 2) -> (batch, channels, objects, points)."""
    return functional.grid_sample(features, (2 * pixels + 1) / canvas - 1, align_corners=False)


def _rows(features: Tensor, pixels: Tensor, canvas: Tensor) -> Tensor:
    """The samples of each object as one row."""
    return sample(features, pixels, canvas).permute(0, 2, 3, 1).flatten(2).flatten(0, 1)


def _grow(logarithm: Tensor) -> Tensor:
    return logarithm.clamp(-5, 5).exp()


class ObjectHead(nn.Module):
    """A cell's 3x3 patch proposes a 2D box. Features pooled over that box give the rest.

    Every output is relative to the proposal, so it means the same at any scale or focal length.
    """

    patch_grid: Tensor
    pool_grid: Tensor
    mean_sizes: Tensor

    def __init__(self, description: Description) -> None:
        super().__init__()
        width = description.width
        self.register_buffer("patch_grid", square_grid(3, STRIDE), persistent=False)
        self.register_buffer("pool_grid", square_grid(_POOL_SIDE, 0.5), persistent=False)
        sizes = torch.ones(len(description.classes), 3)
        sizes[: len(description.mean_sizes)] = torch.tensor(description.mean_sizes).view(-1, 3)
        self.register_buffer("mean_sizes", sizes, persistent=False)
        self.patch = nn.Sequential(nn.Linear(9 * width, HIDDEN), nn.LayerNorm(HIDDEN), nn.ReLU())
        self.propose = nn.Linear(HIDDEN, 4)
        self.pooled = nn.Linear(_POOL_SIDE**2 * width + HIDDEN, HIDDEN)
        self.geometry = nn.Sequential(nn.Linear(7, 64), nn.ReLU(), nn.Linear(64, HIDDEN))
        self.kind = nn.Embedding(len(description.classes), HIDDEN)
        self.mix = nn.Sequential(
            nn.LayerNorm(HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, HIDDEN), nn.ReLU()
        )
        self.fields = (2, 2, 1, 2, 3, 4, 4, 1, 1, HEADINGS)
        self.predict = nn.Linear(HIDDEN, sum(self.fields))
        # Training only: where the 3D box's corners lie in the 2D box, as in MonoCon.
        self.corners = nn.Linear(HIDDEN, 16)
        for layer in (self.propose, self.predict, self.kind, self.corners):
            for parameter in layer.parameters():
                nn.init.normal_(parameter, std=0.002)

    def forward(
        self,
        features: Tensor,
        pixels: Tensor,
        class_id: Tensor,
        intrinsics: Tensor,
        heading: Tensor | None = None,
    ) -> ObjectPredictions:
        """
        Args:
            features: (batch, width, rows, columns) at stride 8.
            pixels: (batch, objects, 2), the middles of the chosen cells.
            class_id: (batch, objects).
            intrinsics: (batch, 1, 4).
            heading: (batch, objects), the quarter turn to start from. Else the likeliest is used.
        """
        shape = (*pixels.shape[:2], -1)
        canvas = STRIDE * width_and_height(features, features.shape[3], features.shape[2])
        patch = self.patch(_rows(features, pixels[:, :, None] + self.patch_grid, canvas))
        shift, growth = self.propose(patch).reshape(shape).chunk(2, -1)
        extent = _TYPICAL_BOX * _grow(growth)
        proposal = make_box(pixels + STRIDE * shift, extent)

        center, extent = box_center(proposal).detach(), extent.detach()
        points = center[:, :, None] + extent[:, :, None] * self.pool_grid
        embedding = self.mix(
            self.pooled(torch.cat([_rows(features, points, canvas), patch], -1))
            + self.geometry(_geometry(center, extent, intrinsics).flatten(0, 1))
            + self.kind(class_id.flatten())
        )
        outputs = self.predict(embedding).reshape(shape).split(self.fields, -1)
        shift, growth, depth, offset, size, along, across, error, confidence, logits = outputs

        mean_size = self.mean_sizes[class_id]
        depth_of_mean_object = intrinsics[..., 1:2] * mean_size[..., 2:] / extent[..., 1:]
        # The factors give each output about the same spread, and so the same learning rate.
        parameters = BoxParameters(
            depth=depth_of_mean_object * _grow(0.25 * depth),
            pixel=center + 0.25 * extent * offset,
            size=mean_size * _grow(0.25 * size),
            rotation=_rotation(along, across, logits.argmax(-1) if heading is None else heading),
        )
        box2d = make_box(center + 0.25 * extent * shift, extent * _grow(0.25 * growth))
        error = _TYPICAL_DEPTH_ERROR * _grow(error)
        embedding = embedding.reshape(shape)
        return ObjectPredictions(proposal, box2d, parameters, error, confidence, logits, embedding)


def _geometry(center: Tensor, extent: Tensor, intrinsics: Tensor) -> Tensor:
    """Where a box lies among the camera's rays, scaled to a spread of about one."""
    ray, angles = to_plane(center, intrinsics), extent / intrinsics[..., :2]
    # How far below the horizon the box sits, in its own heights, tells a tall object from a short.
    drop = (ray[..., 1:] / angles[..., 1:]).clamp(-1, 2)
    sharpness = (extent[..., 1:] / _TYPICAL_BOX).log()
    rays = [3 * ray[..., :1], 3 * ray[..., :1].abs(), 10 * ray[..., 1:]]
    return torch.cat([*rays, 2 * angles.log() + 4, 6 * drop - 3, sharpness], -1)


def _rotation(along: Tensor, across: Tensor, heading: Tensor) -> Tensor:
    """A quarter turn, then a quaternion for the rest.

    One quaternion cannot cover a full turn without a jump. Opposite headings share theirs, so
    mistaking a car's front for its back leaves the box where it is.
    """
    angle = heading.float() * (2 * math.pi / HEADINGS)
    cos, sin = angle.cos(), angle.sin()
    rest = 0.25 * torch.where(cos.abs()[..., None] > 0.5, across, along)
    quaternion = torch.cat([1 + rest[..., :1], rest[..., 1:]], -1)
    return quaternion_rotation(quaternion) @ yaw_rotation(cos, sin)
