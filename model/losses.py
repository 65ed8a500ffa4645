"""MonoDIS's losses, with an uncertainty on depth and a focal loss on the heat map."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from monolift.model.augment import Batch, MaskTargets
from monolift.model.boxes2d import box_center, box_extent, make_box, signed_iou
from monolift.model.head import ObjectPredictions
from monolift.model.lifting import BoxParameters, lift, project
from monolift.model.mask_losses import instance_losses, max_pooled, semantic_losses
from monolift.model.network import Maps, Network
from monolift.model.recipe import Recipe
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
    "corners": 2.0,
    "mask": 1.0,
    "entangled": 1.5,
    "growth": 0.1,
}
_FLAT = ("proposal", "box2d")
_CUT_SHORT_WEIGHT = 0.25
# Nothing else stops a backbone with folded norms from growing until float16 overflows.
_LARGEST_MEAN_SQUARE = 200.0**2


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


def regression_error(predicted: BoxParameters, truth: BoxParameters, intrinsics: Tensor) -> Tensor:
    """The Huber loss of the parameters themselves, each in its own unit: the paper's baseline."""
    ours, theirs = (
        torch.cat([group.flatten(2) for group in side], -1) for side in (predicted, truth)
    )
    return functional.smooth_l1_loss(ours, theirs, reduction="none", beta=_HUBER_METRES).mean(-1)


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
    objects: ObjectPredictions, queries: Queries, intrinsics: Tensor, box_loss: str
) -> dict[str, Tensor]:
    """Each loss for each query, (batch, queries)."""
    predicted, truth = objects.parameters, queries.parameters
    losses = disentangled_corner_errors(predicted, truth, intrinsics)
    depth_error = losses["depth"]
    if box_loss != "disentangled":
        depth_error = depth_error.detach()  # It then trains the uncertainty alone.
        error = {"corners": corner_error, "regression": regression_error}[box_loss]
        losses = {"entangled": error(predicted, truth, intrinsics)}
    # A Laplace likelihood. A change of depth moves the corners along the ray, which is longer.
    distance = torch.linalg.vector_norm(lift(truth, intrinsics).center, dim=-1)
    expected = objects.depth_error[..., 0]
    losses["depth"] = depth_error / (distance * expected) + expected.log()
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


def projected_corner_loss(
    predicted: Tensor, proposal: Tensor, truth: BoxParameters, intrinsics: Tensor
) -> Tensor:
    """`predicted` is (batch, queries, 16): the corners' pixels, relative to the proposal."""
    pixels = project(lift(truth, intrinsics).corners(), intrinsics[:, None])
    relative = (pixels - box_center(proposal)[:, :, None]) / box_extent(proposal)[:, :, None]
    # A corner beside the camera projects far away.
    return (predicted - relative.clamp(-2, 2).flatten(2)).abs().mean(-1)


class Objective(nn.Module):
    """A batch -> the network's losses and their weighted total. Each counts where labelled."""

    def __init__(self, network: Network, recipe: Recipe, bfloat16: bool) -> None:
        super().__init__()
        self.network, self.recipe, self.uses_bfloat16 = network, recipe, bfloat16

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        network = self.network
        maps = network.maps(batch.image, self.uses_bfloat16)
        queries, intrinsics = draw_queries(batch), batch.intrinsics[:, None]
        objects = network.head(
            maps.features, queries.pixels, queries.class_id, intrinsics, queries.heading
        )
        each = object_losses(objects, queries, intrinsics, self.recipe.box_loss)
        each["corners"] = projected_corner_loss(
            network.head.corners(objects.embedding),
            objects.proposal.detach(),
            queries.parameters,
            intrinsics,
        )
        # A mask's box stops where the object is hidden, but that of a 3D label does not.
        is_cut_short = ~queries.has_3d & (queries.class_id < len(network.description.mean_sizes))
        flat = queries.weight * torch.where(is_cut_short, _CUT_SHORT_WEIGHT, 1)
        solid = queries.weight * queries.has_3d
        sums = {
            name: (loss * (flat if name in _FLAT else solid)).sum() for name, loss in each.items()
        }
        sums["heat"] = focal_loss(maps.heat, *heat_targets(batch, maps.heat.shape[1]))
        count = queries.weight.sum().clamp(min=1)
        losses = {name: summed / count for name, summed in sums.items()}
        size = maps.deepest.float().square().mean() / _LARGEST_MEAN_SQUARE
        losses["growth"] = size.clamp(min=1).log().square()
        if batch.masks is not None:
            losses |= self._mask_losses(maps, objects, queries, batch.masks)
        weights = _WEIGHTS | {"semantic": self.recipe.semantic_weight}
        total = torch.stack([weights[name] * loss for name, loss in losses.items()]).sum()
        return losses | {"total": total}

    def _mask_losses(
        self, maps: Maps, objects: ObjectPredictions, queries: Queries, targets: MaskTargets
    ) -> dict[str, Tensor]:
        network, recipe, first = self.network, self.recipe, len(maps.heat) - len(targets.kinds)
        logits, prototypes = network.segment(maps, first)
        cells, count = semantic_losses(logits, targets.kinds, targets.allowed)
        box2d = objects.box2d[first:].detach()
        masks = network.masks(prototypes, objects.embedding[first:], box2d).flatten(2)
        points, owner = network.masks.points(box2d), queries.row[first:] + 1
        weight = (queries.weight * queries.has_mask)[first:]
        each = instance_losses(masks, points, targets.owners, owner)
        return {
            "semantic": max_pooled(cells, count, recipe.pooling_ratio, recipe.pooling_norm),
            "mask": (each * weight).sum() / weight.sum().clamp(min=1),
        }
