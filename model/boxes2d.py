"""2D boxes as tensors (..., 4) of x0, y0, x1, y1."""

import torch
from torch import Tensor


def box_center(box: Tensor) -> Tensor:
    return (box[..., :2] + box[..., 2:]) / 2


def box_extent(box: Tensor) -> Tensor:
    return box[..., 2:] - box[..., :2]


def make_box(center: Tensor, extent: Tensor) -> Tensor:
    return torch.cat([center - extent / 2, center + extent / 2], -1)


def width_and_height(like: Tensor, width: int, height: int) -> Tensor:
    """Filled on the device: a copy from the host would wait for it, and fix the size in ONNX."""
    return torch.stack([like.new_full((), width), like.new_full((), height)])


def signed_iou(a: Tensor, b: Tensor) -> Tensor:
    """IoU that goes on falling, towards -1, as two boxes move apart."""
    sides = a[..., 2:].minimum(b[..., 2:]) - a[..., :2].maximum(b[..., :2])
    across, down = sides.unbind(-1)
    area = (across * down).abs()
    shared = area.where(across.minimum(down) > 0, -area)
    areas = (extent[..., 0] * extent[..., 1] for extent in (box_extent(a), box_extent(b)))
    return shared / (sum(areas) - shared).clamp(min=1e-6)


def is_duplicate(box: Tensor, score: Tensor, max_overlap: float) -> Tensor:
    """Whether each of (batch, objects) boxes overlaps a better one, for all pairs at once."""
    is_same = signed_iou(box[:, :, None], box[:, None]) > max_overlap
    return (score[:, None] * is_same).amax(2) > score
