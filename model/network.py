"""The network: uint8 pixels and intrinsics in, a fixed number of 3D boxes and their masks out."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from monolift.core.description import Description
from monolift.model.abn import use_inplace_abn
from monolift.model.backbone import make_backbone
from monolift.model.boxes2d import is_duplicate
from monolift.model.head import ObjectHead
from monolift.model.instances import MaskHead
from monolift.model.lifting import lift
from monolift.model.norms import conv_block, fold_batch_norms
from monolift.model.pyramid import STRIDE, Pyramid
from monolift.model.semantic import SemanticHead

_PRIOR_LOGIT = -4.6  # One cell in a hundred.
_MAX_OVERLAP = 0.7
_MASK_PARTS = ("semantic.", "masks.")
PER_CLASS_WEIGHTS = ("heat.1.weight", "heat.1.bias", "head.kind.weight")
PER_LABEL_WEIGHTS = ("semantic.classify.weight", "semantic.classify.bias")


def cell_pixels(cells: Tensor) -> Tensor:
    """Cell coordinates -> the image position of each cell's middle."""
    return cells * STRIDE + (STRIDE - 1) / 2


class Maps(NamedTuple):
    """Each is (batch, channels, rows, columns)."""

    features: Tensor  # Stride 8, float32.
    heat: Tensor  # Stride 8, float32 logits.
    detail: Tensor  # Stride 4.
    levels: list[Tensor]  # Strides 8, 16 and 32.
    deepest: Tensor  # The backbone's last map.


class Network(nn.Module):
    short_float = torch.bfloat16  # What `bfloat16` arguments turn on.

    def __init__(self, description: Description, pretrained: bool = False) -> None:
        super().__init__()
        self.description = description
        self.backbone, channels = make_backbone(
            description.backbone, pretrained, description.widths
        )
        self.pyramid = Pyramid(channels[1:], description.width)
        classify = nn.Conv2d(64, len(description.classes), 1)
        assert classify.bias is not None
        nn.init.constant_(classify.bias, _PRIOR_LOGIT)
        self.heat = nn.Sequential(conv_block(description.width, 64, 1), classify)
        self.head = ObjectHead(description)
        if description.labels:
            self.semantic = SemanticHead(description, channels[0])
            self.masks = MaskHead()
        if description.inplace_abn:
            for part in self.children():
                if part is not self.backbone:
                    use_inplace_abn(part)

    @classmethod
    def from_weights(cls, description: Description, weights: Mapping[str, Tensor]) -> "Network":
        """Batch norms that `weights` lacks are taken to be folded into their convolutions."""
        network = cls(description)
        fold_batch_norms(network, lambda name: f"{name}.running_mean" not in weights)
        # Only training uses this layer, so an exported model comes without it.
        corners = network.head.corners.state_dict(prefix="head.corners.")
        network.load_state_dict(corners | dict(weights))
        return network.eval()

    def adapted(self, description: Description) -> "Network":
        """A copy for other classes or labels. Those that it has keep what was learnt for them."""
        before = self.description
        weights, fresh = self.state_dict(), Network(description).state_dict()
        if not (before.labels and description.labels):
            weights = {k: v for k, v in weights.items() if not k.startswith(_MASK_PARTS)}
            weights |= {k: v for k, v in fresh.items() if k.startswith(_MASK_PARTS)}
        for keys, old, new in (
            (PER_CLASS_WEIGHTS, before.classes, description.classes),
            (PER_LABEL_WEIGHTS, before.labels.names, description.labels.names),
        ):
            known = [name.lower() for name in old]
            for key in keys if new else ():
                for row, name in enumerate(new):
                    if name.lower() in known:
                        fresh[key][row] = weights[key][known.index(name.lower())]
                weights[key] = fresh[key]
        return Network.from_weights(description, weights)

    def fold_norms(self) -> None:
        """For inference. Other backbones than ResNets may put a norm anywhere, and keep theirs."""
        fold_batch_norms(self.eval(), lambda name: not name.startswith("backbone.trunk."))

    def maps(self, image: Tensor, bfloat16: bool = False) -> Maps:
        """From (batch, height, width, 3) RGB in 0-255."""
        with torch.autocast(image.device.type, self.short_float, enabled=bfloat16):
            detail, *stages = self.backbone(image.float().permute(0, 3, 1, 2))
            levels = self.pyramid(stages)
            hidden = self.heat[0](levels[0])
        # In bfloat16, neighbouring cells would tie for a peak.
        return Maps(levels[0].float(), self.heat[1](hidden.float()), detail, levels, stages[-1])

    def segment(self, maps: Maps, first: int = 0) -> tuple[Tensor, Tensor]:
        """Class logits and prototypes at stride 4, for the images from `first` on."""
        detail, *levels = (x[first:] if first else x for x in (maps.detail, *maps.levels))
        is_short = levels[0].dtype == self.short_float
        with torch.autocast(detail.device.type, self.short_float, enabled=is_short):
            logits, prototypes = self.semantic(detail, levels)
        return logits.float(), prototypes.float()

    def forward(
        self, image: Tensor, intrinsics: Tensor, bfloat16: bool = False, masks: bool = True
    ) -> dict[str, Tensor]:
        """Returns the graph's outputs (see docs/formats.md). Spare rows score 0."""
        maps = self.maps(image, bfloat16)
        outputs, embedding = self.detect(maps, intrinsics)
        if masks and self.description.labels:
            logits, prototypes = self.segment(maps)
            outputs["semantic"] = logits.permute(0, 2, 3, 1)
            outputs["masks"] = self.masks(prototypes, embedding, outputs["box2d"])
        return outputs

    def detect(self, maps: Maps, intrinsics: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """The best peaks' columns, each (batch, top_k, ...), and their embeddings."""
        best, classes = maps.heat.max(1, keepdim=True)
        is_peak = best >= functional.max_pool2d(best, 3, 1, 1)
        score, cell = (best.sigmoid() * is_peak).flatten(1).topk(self.description.top_k)
        class_id = classes.flatten(1).gather(1, cell)
        row = cell.div(best.shape[3], rounding_mode="trunc")
        pixels = cell_pixels(torch.stack([cell - row * best.shape[3], row], -1).float())
        objects = self.head(maps.features, pixels, class_id, intrinsics[:, None])
        boxes = lift(objects.parameters, intrinsics[:, None])
        # A large object can have two peaks.
        score = score.masked_fill(is_duplicate(objects.box2d, score, _MAX_OVERLAP), 0)
        return {
            "class_id": class_id.int(),
            "score": score * objects.confidence_logit[..., 0].sigmoid(),
            "box2d": objects.box2d,
            "center": boxes.center,
            "size": boxes.size,
            "rotation": boxes.rotation,
            # The standard deviation of a Laplace distribution with that mean absolute error.
            "depth_sigma": math.sqrt(2) * (objects.depth_error * objects.parameters.depth)[..., 0],
            "score2d": score,
        }, objects.embedding
