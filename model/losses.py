"""MonoDIS's losses, with an uncertainty on depth and a focal loss on the heat map."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from monolift.model.augment import Batch
from monolift.model.boxes2d import box_center, box_extent, make_box, signed_iou
from monolift.model.head import ObjectPredictions
from monolift.model.lifting import BoxParameters, lift
from monolift.model.network import Network
from monolift.model.targets import Queries, draw_queries, heat_targets

# A 0.7 overlap is lost within half a metre, so the loss has to stay steep well below that.
_HUBER_METRES = 0.05
_CONFIDENCE_METRES = 1.0
_WEIGHTS = {
    "heat": 1.0,
    "proposal": 2.0,
    "box2d": 3.0,
    "depth": 0.7,
    "pixel": 2.0,
    "size": 2.0,
    "rotation": 1.5,
    "heading": 0.5,
    "confidence": 1.0,
}


def signed_iou_loss(predicted: Tensor, truth: Tensor) -> Tensor:
    """Disentangled into the centre and the size."""
    moved = make_box(box_center(predicted), box_extent(truth))
    resized = make_box(box_center(truth), box_extent(predicted))
    return 2 - signed_iou(moved, truth) - signed_iou(resized, truth)


def corner_error(predicted: BoxParameters, truth: BoxParameters, intrinsics: Tensor) -> Tensor:
    """The Huber distance between matching corners, in metres, averaged over the eight."""
    difference = lift(predicted, intrinsics).corners() - lift(truth, intrinsics).corners()
    distance = torch.linalg.vector_norm(difference, dim=-1)
    zero = torch.zeros_like(distance)
    return functional.smooth_l1_loss(distance, zero, reduction="none", beta=_HUBER_METRES).mean(-1)


def disentangled_corner_errors(
    predicted: BoxParameters, truth: BoxParameters, intrinsics: Tensor
) -> dict[str, Tensor]:
    """The corner error of each group alone, with the other three at their true values."""
    return {
        group: corner_error(truth._replace(**{group: value}), truth, intrinsics)
        for group, value in predicted._asdict().items()
    }


def focal_loss(logits: Tensor, peaks: Tensor, counts: Tensor) -> Tensor:
    """CenterNet's: cells near a peak are punished less for firing. Summed over `counts`."""
    probability = logits.sigmoid()
    hit = (1 - probability) ** 2 * functional.logsigmoid(logits)
    miss = (1 - peaks) ** 4 * probability**2 * functional.logsigmoid(-logits)
    return -(hit.where(peaks == 1, miss) * counts).sum()


def object_losses(
    objects: ObjectPredictions, queries: Queries, intrinsics: Tensor
) -> dict[str, Tensor]:
    """Each loss for each query, (batch, queries)."""
    predicted, truth = objects.parameters, queries.parameters
    losses = disentangled_corner_errors(predicted, truth, intrinsics)
    # A Laplace likelihood. A change of depth moves the corners along the ray, which is longer.
    distance = torch.linalg.vector_norm(lift(truth, intrinsics).center, dim=-1)
    expected = objects.depth_error[..., 0]
    losses["depth"] = losses["depth"] / (distance * expected) + expected.log()
    with torch.no_grad():
        confidence = (-corner_error(predicted, truth, intrinsics) / _CONFIDENCE_METRES).exp()
    return losses | {
        "proposal": signed_iou_loss(objects.proposal, queries.box2d),
        "box2d": signed_iou_loss(objects.box2d, queries.box2d),
        "heading": functional.cross_entropy(
            objects.heading_logits.mT, queries.heading, reduction="none"
        ),
        "confidence": functional.binary_cross_entropy_with_logits(
            objects.confidence_logit[..., 0], confidence, reduction="none"
        ),
    }


class Objective(nn.Module):
    """A batch -> the network's losses, each a mean over the objects, and their weighted total."""

    def __init__(self, network: Network, bfloat16: bool) -> None:
        super().__init__()
        self.network, self.uses_bfloat16 = network, bfloat16

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        features, heat = self.network.maps(batch.image, self.uses_bfloat16)
        queries, intrinsics = draw_queries(batch), batch.intrinsics[:, None]
        objects = self.network.head(
            features, queries.pixels, queries.class_id, intrinsics, queries.heading
        )
        sums = {
            name: (loss * queries.weight).sum()
            for name, loss in object_losses(objects, queries, intrinsics).items()
        }
        sums["heat"] = focal_loss(heat, *heat_targets(batch, heat.shape[1]))
        count = queries.weight.sum().clamp(min=1)
        losses = {name: summed / count for name, summed in sums.items()}
        total = torch.stack([_WEIGHTS[name] * loss for name, loss in losses.items()]).sum()
        return losses | {"total": total}
