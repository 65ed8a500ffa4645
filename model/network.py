"""The detector: uint8 pixels and intrinsics in, a fixed number of 3D boxes out."""

import math
from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from monolift.core.description import Description
from monolift.model.boxes2d import is_duplicate
from monolift.model.head import ObjectHead
from monolift.model.lifting import lift
from monolift.model.norms import fold_batch_norms
from monolift.model.pyramid import STRIDE, Pyramid, conv_block, make_backbone

_PRIOR_LOGIT = -4.6  # One cell in a hundred.
_MAX_OVERLAP = 0.7
PER_CLASS_WEIGHTS = ("heat.1.weight", "heat.1.bias", "head.kind.weight")


def cell_pixels(cells: Tensor) -> Tensor:
    """Cell coordinates -> the image position of each cell's middle."""
    return cells * STRIDE + (STRIDE - 1) / 2


class Network(nn.Module):
    def __init__(self, description: Description, pretrained: bool = False) -> None:
        super().__init__()
        self.description = description
        self.backbone = make_backbone(description.backbone, pretrained)
        self.pyramid = Pyramid(self.backbone.feature_info.channels(), description.width)
        classify = nn.Conv2d(64, len(description.classes), 1)
        assert classify.bias is not None
        nn.init.constant_(classify.bias, _PRIOR_LOGIT)
        self.heat = nn.Sequential(conv_block(description.width, 64, 1), classify)
        self.head = ObjectHead(description)

    @classmethod
    def from_weights(cls, description: Description, weights: Mapping[str, Tensor]) -> "Network":
        """Batch norms that `weights` lacks are taken to be folded into their convolutions."""
        network = cls(description)
        fold_batch_norms(network, lambda name: f"{name}.running_mean" not in weights)
        network.load_state_dict(weights)
        return network.eval()

    def with_classes(
        self, classes: tuple[str, ...], mean_sizes: tuple[tuple[float, ...], ...]
    ) -> "Network":
        """A copy for other classes. A class that it already has keeps what was learnt for it."""
        description = replace(self.description, classes=classes, mean_sizes=mean_sizes)
        known = [name.lower() for name in self.description.classes]
        weights, fresh = self.state_dict(), Network(description).state_dict()
        for key in PER_CLASS_WEIGHTS:
            for row, name in enumerate(classes):
                if name.lower() in known:
                    fresh[key][row] = weights[key][known.index(name.lower())]
            weights[key] = fresh[key]
        return Network.from_weights(description, weights)

    def maps(self, image: Tensor, bfloat16: bool = False) -> tuple[Tensor, Tensor]:
        """(batch, height, width, 3) RGB in 0-255 -> float32 features and heat logits, stride 8."""
        with torch.autocast(image.device.type, torch.bfloat16, enabled=bfloat16):
            features = self.pyramid(self.backbone(image.float().permute(0, 3, 1, 2)))[0]
            hidden = self.heat[0](features)
        # In bfloat16, neighbouring cells would tie for a peak.
        return features.float(), self.heat[1](hidden.float())

    def forward(
        self, image: Tensor, intrinsics: Tensor, bfloat16: bool = False
    ) -> dict[str, Tensor]:
        """Returns the columns of a `Scene`, each (batch, top_k, ...). Spare rows score 0."""
        features, heat = self.maps(image, bfloat16)
        best, classes = heat.max(1, keepdim=True)
        is_peak = best >= functional.max_pool2d(best, 3, 1, 1)
        score, cell = (best.sigmoid() * is_peak).flatten(1).topk(self.description.top_k)
        class_id = classes.flatten(1).gather(1, cell)
        row = cell.div(heat.shape[3], rounding_mode="trunc")
        pixels = cell_pixels(torch.stack([cell - row * heat.shape[3], row], -1).float())
        objects = self.head(features, pixels, class_id, intrinsics[:, None])
        boxes = lift(objects.parameters, intrinsics[:, None])
        score = score * objects.confidence_logit[..., 0].sigmoid()
        return {
            "class_id": class_id.int(),
            # A large object can have two peaks.
            "score": score.masked_fill(is_duplicate(objects.box2d, score, _MAX_OVERLAP), 0),
            "box2d": objects.box2d,
            "center": boxes.center,
            "size": boxes.size,
            "rotation": boxes.rotation,
            # The standard deviation of a Laplace distribution with that mean absolute error.
            "depth_sigma": math.sqrt(2) * (objects.depth_error * objects.parameters.depth)[..., 0],
        }
