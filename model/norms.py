"""Batch norm: after a convolution, folded into it, and shared between processes."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, distributed, nn
from torch.distributed.nn.functional import all_reduce
from torch.nn.utils import fuse_conv_bn_weights

from monolift.model.abn import SLOPE, InPlaceABN


def conv_block(
    inputs: int, outputs: int, kernel: int, stride: int = 1, dilation: int = 1
) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2 * dilation, dilation, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def fold_batch_norms(root: nn.Module, chosen: Callable[[str], bool] = lambda name: True) -> None:
    """Fold each chosen batch norm into the convolution that was registered just before it."""
    leaves = [(name, leaf) for name, leaf in root.named_modules() if not list(leaf.children())]
    for (_, conv), (name, norm) in pairwise(leaves):
        if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d) and chosen(name):
            assert norm.running_mean is not None and norm.running_var is not None
            scale = norm.scale if isinstance(norm, InPlaceABN) else norm.weight
            statistics = (norm.running_mean, norm.running_var, norm.eps, scale, norm.bias)
            conv.weight, conv.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *statistics)
            conv.bias.requires_grad_(conv.weight.requires_grad)
            is_activated = isinstance(norm, InPlaceABN)
            root.set_submodule(name, nn.LeakyReLU(SLOPE) if is_activated else nn.Identity())


class SharedBatchNorm(nn.BatchNorm2d):
    """Synchronised batch norm on any device. PyTorch's own refuses to run on a CPU."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training:
            return super().forward(input)
        assert self.running_mean is not None and self.running_var is not None and self.momentum
        values = input.float()
        moments = torch.stack([values.mean((0, 2, 3)), values.square().mean((0, 2, 3))])
        # Every process has a batch of the same shape, so the means weigh the same.
        mean, square = all_reduce(moments) / distributed.get_world_size()
        variance = (square - mean * mean).clamp(min=0)
        self.running_mean.lerp_(mean.detach(), self.momentum)
        self.running_var.lerp_(variance.detach(), self.momentum)
        scale = self.weight * torch.rsqrt(variance + self.eps)
        shift = self.bias - mean * scale
        return (values * scale[:, None, None] + shift[:, None, None]).to(input.dtype)


def share_batch_norms(root: nn.Module) -> None:
    for name, norm in list(root.named_modules()):
        if isinstance(norm, InPlaceABN):
            norm.is_shared = True
        elif type(norm) is nn.BatchNorm2d:
            shared = SharedBatchNorm(norm.num_features, norm.eps).to(norm.weight.device)
            shared.load_state_dict(norm.state_dict())
            root.set_submodule(name, shared.requires_grad_(norm.weight.requires_grad))
