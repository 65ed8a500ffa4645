"""In-Place ABN: batch norm and a leaky ReLU that keep only their output for the backward pass."""

from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional

SLOPE = 0.01
_AXES = (0, 2, 3)


def _mean(values: Tensor, is_shared: bool) -> Tensor:
    """Per-channel figures, averaged over the processes. All have batches of one shape."""
    if is_shared:
        distributed.all_reduce(values)
        values /= distributed.get_world_size()
    return values[..., None, None]


class _Activated(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, values: Tensor, scale: Tensor, shift: Tensor, norm: "InPlaceABN"
    ) -> Tensor:
        variance, mean = torch.var_mean(values.to(scale.dtype), _AXES, correction=0)
        mean, square = _mean(torch.stack([mean, variance + mean * mean]), norm.is_shared)
        variance = (square - mean * mean).clamp(min=0)
        norm.track(mean.flatten(), variance.flatten(), values[:, 0].numel())
        gain = scale * torch.rsqrt(variance + norm.eps)
        functional.leaky_relu_(values.sub_(mean).mul_(gain).add_(shift), SLOPE)
        ctx.mark_dirty(values)
        ctx.save_for_backward(values, scale, shift, gain)
        ctx.is_shared = norm.is_shared
        return values

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        output, scale, shift, gain = ctx.saved_tensors
        # Both steps can be undone: the ReLU leaks, and the scale is never zero.
        normal = functional.leaky_relu(output.to(scale.dtype), 1 / SLOPE).sub_(shift).div_(scale)
        gradient = gradient.to(scale.dtype)
        gradient = gradient.where(output > 0, gradient * SLOPE)
        sums = torch.stack([gradient.sum(_AXES), (gradient * normal).sum(_AXES)])
        plain, weighted = _mean(sums / output[:, 0].numel(), ctx.is_shared)
        to_input = gradient.sub_(plain).sub_(normal.mul_(weighted)).mul_(gain)
        return to_input.to(output.dtype), sums[1].view_as(scale), sums[0].view_as(shift), None


class InPlaceABN(nn.BatchNorm2d):
    """It overwrites its input, which a convolution does not need again."""

    is_shared = False

    @property
    def scale(self) -> Tensor:
        return self.weight.abs() + self.eps

    def track(self, mean: Tensor, variance: Tensor, count: int) -> None:
        assert self.running_mean is not None and self.running_var is not None and self.momentum
        self.running_mean.lerp_(mean, self.momentum)
        self.running_var.lerp_(variance * count / max(1, count - 1), self.momentum)

    def forward(self, input: Tensor) -> Tensor:
        if self.training:
            return _Activated.apply(
                input, self.scale[:, None, None], self.bias[:, None, None], self
            )
        statistics = (self.running_mean, self.running_var, self.scale, self.bias)
        return functional.leaky_relu_(
            functional.batch_norm(input, *statistics, eps=self.eps), SLOPE
        )


def use_inplace_abn(root: nn.Module) -> None:
    """Replaces each batch norm that a ReLU follows in an `nn.Sequential`."""
    for block in [module for module in root.modules() if isinstance(module, nn.Sequential)]:
        for index in range(len(block) - 1):
            if type(norm := block[index]) is nn.BatchNorm2d and type(block[index + 1]) is nn.ReLU:
                block[index], block[index + 1] = InPlaceABN(norm.num_features), nn.Identity()
