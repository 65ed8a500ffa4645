"""The losses of the semantic map and of instance masks."""

import torch
from torch import Tensor
from torch.nn import functional

from monolift.model.examples import UNKNOWN_OWNER

# Label planes are drawn at this stride, so that each of the network's cells has four labels.
LABEL_STRIDE = 2


def max_pooled(losses: Tensor, count: Tensor, ratio: float, norm: float) -> Tensor:
    """Loss max-pooling: the highest weighted sum that weights of a bounded `norm` can reach.

    `count` of the losses are of labelled pixels, and the rest are zero. A `ratio` of 1 gives
    their mean, and a `norm` near 1 the mean of the highest `ratio` of them.
    """
    with torch.no_grad():
        dual, least = norm / (norm - 1), (ratio * count).clamp(min=1)
        relative = losses.flatten().double() / losses.max().clamp(min=1e-12)
        powers = relative.sort().values ** dual
        below = powers.cumsum(0)
        # Pixels that could still take the top weight, if all above this one have it.
        room = least - torch.arange(len(powers) - 1, -1, -1, device=losses.device)
        last = ((room * powers <= below).sum(0, keepdim=True) - 1).clamp(min=0)
        threshold = (below[last] / room[last].clamp(min=1e-12)) ** (1 / dual)
        top = count.clamp(min=1) ** (-1 / dual) * least ** (-1 / norm)
        weights = top * (relative / threshold.clamp(min=1e-300)).clamp(max=1) ** (dual - 1)
    return losses.flatten() @ weights.to(losses.dtype)


def semantic_losses(logits: Tensor, kinds: Tensor, allowed: Tensor) -> tuple[Tensor, Tensor]:
    """Each cell's loss, and how many cells are labelled.

    Args:
        logits: (batch, labels, rows, columns).
        kinds: (batch, 2 * rows, 2 * columns) rows of `allowed`; 0 is void.
        allowed: (kinds, labels). A coarse label is met by any of the classes that it covers.
    """
    likelihood = logits.permute(0, 2, 3, 1).softmax(-1) @ allowed.T
    per_cell = functional.pixel_unshuffle(kinds[:, None], 2).permute(0, 2, 3, 1).long()
    losses = -(likelihood.gather(-1, per_cell) + 1e-8).log() * (per_cell > 0)
    return losses.mean(-1).clamp(min=0), (per_cell > 0).sum() / 4


def instance_losses(logits: Tensor, points: Tensor, owners: Tensor, owner: Tensor) -> Tensor:
    """Cross-entropy plus Dice for each query, (batch, queries).

    Args:
        logits, points: (batch, queries, n), and where they lie in pixels.
        owners: The plane of owners at LABEL_STRIDE.
        owner: (batch, queries), each query's number in that plane.
    """
    x, y = ((points + 0.5) / LABEL_STRIDE).floor().long().unbind(-1)
    height, width = owners.shape[1:]
    inside = y.clamp(0, height - 1) * width + x.clamp(0, width - 1)
    found = owners.flatten(1).gather(1, inside.flatten(1)).view_as(inside)
    counts = (x >= 0) & (x < width) & (y >= 0) & (y < height) & (found != UNKNOWN_OWNER)
    truth = ((found == owner[..., None]) & counts).float()
    entropy = functional.binary_cross_entropy_with_logits(logits, truth, reduction="none")
    guess = logits.sigmoid() * counts
    dice = 1 - (2 * (guess * truth).sum(-1) + 1) / ((guess + truth).sum(-1) + 1)
    return 2 * (entropy * counts).sum(-1) / counts.sum(-1).clamp(min=1) + dice
