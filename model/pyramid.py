"""The convolutional part: an ImageNet backbone, and the feature pyramid over it."""

from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from monolift.core.errors import InputError
from monolift.model.norms import fold_batch_norms

STRIDE = 8


def make_backbone(name: str, pretrained: bool) -> Any:
    """A timm ResNet that takes raw 0-255 RGB and returns maps at strides 8, 16 and 32."""
    if not (timm.is_model(name) and timm.models.is_model_in_modules(name, ["resnet"])):
        raise InputError(f"'{name}' is not one of timm's ResNets. Try resnet34.tv_in1k.")
    backbone: Any = timm.create_model(name, pretrained, features_only=True, out_indices=(2, 3, 4))
    if pretrained:
        # ImageNet's statistics beat those of a few crops, and folded norms cost no time.
        fold_batch_norms(backbone.eval())
        # With the normalisation in its weights, the first layer reads bytes, which quantise
        # exactly, and its own zero padding is the same black as the canvas.
        stem = backbone.get_submodule(backbone.pretrained_cfg["first_conv"])
        mean, std = (255 * torch.tensor(backbone.pretrained_cfg[key]) for key in ("mean", "std"))
        stem.weight.data /= std[:, None, None]
        stem.bias.data -= (stem.weight.data * mean[:, None, None]).sum((1, 2, 3))
    return backbone


def conv_block(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Pyramid(nn.Module):
    """An FPN whose every level is smoothed before it is passed down, so the finest holds all."""

    def __init__(self, channels: list[int], width: int) -> None:
        super().__init__()
        self.lateral = nn.ModuleList(conv_block(count, width, 1)[:2] for count in channels)
        self.smooth = nn.ModuleList(conv_block(width, width, 3) for _ in channels)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        """Finest first, in and out. Each level is (batch, width, rows, columns)."""
        levels: list[Tensor] = []
        for index in reversed(range(len(maps))):
            level = self.lateral[index](maps[index])
            if levels:
                level = level + functional.interpolate(levels[0], scale_factor=2.0)
            levels.insert(0, self.smooth[index](level))
        return levels
