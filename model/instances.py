"""Instance masks: a small grid of logits over each object's box."""

import torch
from torch import Tensor, nn

from monolift.core.description import MASK_REACH, MASK_SIDE, MASK_STRIDE
from monolift.model.boxes2d import box_center, box_extent, width_and_height
from monolift.model.head import HIDDEN, sample, square_grid
from monolift.model.semantic import PROTOTYPES


class MaskHead(nn.Module):
    """A shape guessed from the object's own features, plus its mixture of shared prototypes."""

    grid: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("grid", square_grid(MASK_SIDE, MASK_REACH), persistent=False)
        self.hidden = nn.Sequential(nn.Linear(HIDDEN, HIDDEN), nn.ReLU())
        self.shape = nn.Linear(HIDDEN, MASK_SIDE * MASK_SIDE)
        self.mixture = nn.Linear(HIDDEN, PROTOTYPES)

    def points(self, box2d: Tensor) -> Tensor:
        """(batch, objects, 4) -> where the logits lie, (batch, objects, MASK_SIDE², 2)."""
        return box_center(box2d)[:, :, None] + box_extent(box2d)[:, :, None] * self.grid

    def forward(self, prototypes: Tensor, embedding: Tensor, box2d: Tensor) -> Tensor:
        """Prototypes at stride 4 -> logits (batch, objects, MASK_SIDE, MASK_SIDE)."""
        canvas = MASK_STRIDE * width_and_height(
            prototypes, prototypes.shape[3], prototypes.shape[2]
        )
        hidden = self.hidden(embedding.flatten(0, 1))
        values = sample(prototypes, self.points(box2d), canvas)
        weights = self.mixture(hidden).reshape(*box2d.shape[:2], PROTOTYPES).permute(0, 2, 1)
        mixed = torch.sum(values * weights[..., None], 1)
        return (mixed + self.shape(hidden).reshape(mixed.shape)).unflatten(
            -1, (MASK_SIDE, MASK_SIDE)
        )
