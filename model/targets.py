"""What the network should say about a batch, and at which cells it is asked."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from monolift.model.augment import Batch
from monolift.model.boxes2d import box_center, box_extent
from monolift.model.examples import IGNORED, UNKNOWN_OWNER
from monolift.model.head import HEADINGS
from monolift.model.lifting import Boxes3D, BoxParameters, parametrise
from monolift.model.mask_losses import LABEL_STRIDE
from monolift.model.network import cell_pixels
from monolift.model.pyramid import STRIDE

_PEAK_WIDTH = 0.1  # A peak's standard deviation, as a share of its box's side.
_SHARPNESS = 8
_PIXELS_PER_QUERY = 4096
_HEADING_OVERLAP = math.radians(15)


class Queries(NamedTuple):
    """Cells at which the object head is trained. Every field starts (batch, queries)."""

    pixels: Tensor
    weight: Tensor  # Sums to one over each object's queries.
    class_id: Tensor
    box2d: Tensor
    parameters: BoxParameters
    heading: Tensor
    row: Tensor  # Of the query's object in the batch.
    has_3d: Tensor
    has_mask: Tensor


def heat_targets(batch: Batch, class_count: int) -> tuple[Tensor, Tensor]:
    """Peaks (batch, classes, rows, columns), and which of those cells count."""
    cell, spread = _peaks(batch.box2d)
    bumps, covers = [], []
    for axis, side in enumerate(batch.image.shape[2:0:-1]):
        steps = torch.arange(side // STRIDE, device=cell.device)
        bumps.append(
            (-0.5 * ((steps - cell[..., axis, None]) / spread[..., axis, None]) ** 2).exp()
        )
        low, high = batch.box2d[..., axis, None], batch.box2d[..., axis + 2, None]
        is_near = (cell_pixels(steps) - (low + high) / 2).abs() < (high - low + STRIDE) / 2
        covers.append((is_near & (high > low)).float())
    is_object = (batch.class_id != IGNORED)[..., None]
    # The sum of high powers is all but their maximum, and takes one matrix product.
    is_class = batch.class_id[:, None] == torch.arange(class_count, device=cell.device)[:, None]
    across, down = (bump.where(bump > 0.01, 0) ** _SHARPNESS for bump in bumps)
    summed = (down[:, None] * is_class[..., None]).mT @ across[:, None]
    peaks = summed.clamp(max=1) ** (1 / _SHARPNESS)
    is_ignored = (covers[1] * ~is_object).mT @ covers[0] > 0
    if batch.masks is not None:
        step, owners = STRIDE // LABEL_STRIDE, batch.masks.owners
        is_ignored[-len(owners) :] |= (
            owners[:, step // 2 :: step, step // 2 :: step] == UNKNOWN_OWNER
        )
    is_clear = ~is_ignored[:, None] | (peaks.amax(1, keepdim=True) > 0.1)
    return peaks, is_clear & batch.is_known[..., None, None] | (peaks > 0.1)


def draw_queries(batch: Batch) -> Queries:
    """A fixed number of cells per image, dealt out in turn to its objects.

    Each object gets its peak first, then cells around it, since the network's own peak is often
    a cell or two away.
    """
    is_object = batch.class_id != IGNORED
    count = is_object.sum(1, keepdim=True)
    order = (is_object + torch.rand(is_object.shape, device=count.device)).argsort(
        1, descending=True
    )
    total = math.ceil(batch.image.shape[1] * batch.image.shape[2] / _PIXELS_PER_QUERY)
    turn = torch.arange(total, device=count.device)
    rows = torch.arange(len(count), device=count.device)[:, None]
    chosen = order[rows, turn % count.clamp(min=1)]
    is_real = is_object[rows, chosen]

    def pick(column: Tensor, blank: Tensor | float) -> Tensor:
        """An image without objects gets harmless values, which its zero weights then remove."""
        picked = column[rows, chosen]
        return picked.where(is_real.view(*is_real.shape, *[1] * (picked.ndim - 2)), blank)

    box2d = pick(batch.box2d, torch.arange(4.0, device=count.device))
    cell, spread = _peaks(box2d)
    cell = cell + (torch.randn_like(cell) * spread * 0.8).round() * (turn >= count)[..., None]
    boxes = Boxes3D(*(pick(column, 1.0) for column in batch.boxes))
    parameters = parametrise(boxes, batch.intrinsics[:, None])
    yaw = torch.atan2(-parameters.rotation[..., 2, 0], parameters.rotation[..., 0, 0])
    # Near a boundary, both neighbouring headings learn to reach the true one.
    yaw = yaw + torch.empty_like(yaw).uniform_(-_HEADING_OVERLAP, _HEADING_OVERLAP)
    heading = (yaw * HEADINGS / (2 * math.pi)).round().long() % HEADINGS
    weight = is_real * (count / total).clamp(max=1)
    columns = (pick(batch.class_id, 0), box2d, parameters, heading, chosen)
    flags = (column[rows, chosen] & is_real for column in (batch.has_3d, batch.has_mask))
    return Queries(cell_pixels(cell), weight, *columns, *flags)


def _peaks(box2d: Tensor) -> tuple[Tensor, Tensor]:
    """Each box's middle cell, and the spread of its peak in cells."""
    cell = ((box_center(box2d) + 0.5) / STRIDE).floor()
    return cell, (_PEAK_WIDTH * box_extent(box2d) / STRIDE).clamp(min=0.5)
