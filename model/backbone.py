"""Any timm feature extractor, made to take raw 0-255 RGB and give maps at strides 4 to 32."""

from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from monolift.core.errors import InputError
from monolift.model.norms import conv_block, fold_batch_norms

Widths = tuple[tuple[int, ...], ...]

_STRIDES = (4, 8, 16, 32)


def is_resnet(name: str) -> bool:
    """A ResNet's norms each follow a convolution, so all of them fold."""
    return timm.models.is_model_in_modules(name, ["resnet"])


def make_backbone(name: str, pretrained: bool, widths: Widths = ()) -> tuple[nn.Module, list[int]]:
    """The backbone, and the channels of its four maps."""
    if not timm.is_model(name):
        raise InputError(f"timm has no model '{name}'. Try resnet34.tv_in1k.")
    try:
        if is_resnet(name):
            return _resnet(name, pretrained, widths)
        strides = _extractor(name, False).feature_info.reduction()
        backbone = (_Staged if set(_STRIDES) <= set(strides) else _Plain)(name, pretrained, strides)
    except (RuntimeError, TypeError) as error:
        raise InputError(f"'{name}' cannot be a backbone ({error}). Try another.") from None
    return backbone, backbone.channels


def _extractor(name: str, pretrained: bool, **options: Any) -> Any:
    return timm.create_model(name, pretrained, features_only=True, **options)


def _normalisation(extractor: Any) -> tuple[Tensor, Tensor]:
    mean, std = (255 * torch.tensor(extractor.pretrained_cfg[key]) for key in ("mean", "std"))
    return mean[:, None, None], std[:, None, None]


def _resnet(name: str, pretrained: bool, widths: Widths) -> tuple[nn.Module, list[int]]:
    narrow = {"channels": [outer for _, outer in widths]} if widths else {}
    backbone = _extractor(name, pretrained, out_indices=(1, 2, 3, 4), **narrow)
    for stage, (inner, outer) in enumerate(widths, 1):
        for block in backbone.get_submodule(f"layer{stage}"):
            first = block.conv1
            block.conv1, block.bn1, _ = conv_block(first.in_channels, inner, 3, first.stride[0])
            block.conv2 = conv_block(inner, outer, 3)[0]
    if pretrained:
        # ImageNet's statistics beat those of a few crops, and folded norms cost no time.
        fold_batch_norms(backbone.eval())
        # With the normalisation in its weights, the first layer reads bytes, which quantise
        # exactly, and its own zero padding is the same black as the canvas.
        stem = backbone.get_submodule(backbone.pretrained_cfg["first_conv"])
        mean, std = _normalisation(backbone)
        stem.weight.data /= std
        stem.bias.data -= (stem.weight.data * mean).sum((1, 2, 3))
    return backbone, backbone.feature_info.channels()


class _Wrapped(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, trunk: Any) -> None:
        super().__init__()
        self.trunk = trunk
        for name, value in zip(("mean", "std"), _normalisation(trunk), strict=True):
            self.register_buffer(name, value, persistent=False)
        self.channels: list[int] = trunk.feature_info.channels()


class _Staged(_Wrapped):
    """A network that has a map at each stride, such as ConvNeXt or Swin."""

    def __init__(self, name: str, pretrained: bool, strides: list[int]) -> None:
        last_at = {stride: index for index, stride in enumerate(strides)}
        free_size = {"strict_img_size": False} if name.startswith("swin") else {}
        indices = [last_at[stride] for stride in _STRIDES]
        super().__init__(_extractor(name, pretrained, out_indices=indices, **free_size))

    def forward(self, image: Tensor) -> list[Tensor]:
        maps = self.trunk((image - self.mean) / self.std)
        is_last = getattr(self.trunk, "output_fmt", None) == "NHWC"
        return [level.permute(0, 3, 1, 2) if is_last else level for level in maps]


class _Plain(_Wrapped):
    """A vision transformer. Its tokens land on stride 16, and a small stem adds the finer maps."""

    def __init__(self, name: str, pretrained: bool, strides: list[int]) -> None:
        super().__init__(_extractor(name, pretrained, dynamic_img_size=True))
        self.patch = strides[-1]
        self.fine = nn.Sequential(conv_block(3, 32, 3, stride=2), conv_block(32, 64, 3, stride=2))
        self.coarse = conv_block(64, 64, 3, stride=2)
        self.channels = [64, 64, sum(self.channels), self.channels[-1]]

    def forward(self, image: Tensor) -> list[Tensor]:
        image = (image - self.mean) / self.std
        for part in self.trunk.modules():
            if hasattr(part, "fused_attn"):  # On a CPU, the fused kernel takes over twice as long.
                part.fused_attn = image.is_cuda
        size = [side // 16 * self.patch for side in image.shape[2:]]
        layers = self.trunk(functional.interpolate(image, size, mode="bilinear"))
        layers = [functional.normalize(layer) * layer.shape[1] ** 0.5 for layer in layers]
        fine = self.fine(image)
        return [fine, self.coarse(fine), torch.cat(layers, 1), functional.avg_pool2d(layers[-1], 2)]
