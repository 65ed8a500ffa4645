"""What other sensors and encoders do to images (batch, height, width, 3) in 0-255."""

import math

import torch
from torch import Tensor
from torch.nn import functional


def _spread(image: Tensor, *shape: int) -> Tensor:
    """Random numbers from -1 to 1, for each image."""
    return image.new_empty(len(image), *shape).uniform_(-1, 1)


def recolour(image: Tensor, strength: float) -> Tensor:
    """Exposure, white balance, saturation and gamma. Black stays black, like the canvas."""
    gain = _spread(image, 1, 1) + 0.25 * _spread(image, 1, 3)
    saturation = 1 + 1.5 * strength * _spread(image, 1, 1)
    mixing = saturation * torch.eye(3, device=image.device) + (1 - saturation) / 3
    unit = image.flatten(1, 2) @ (mixing * (strength * gain).exp() / 255)
    gamma = (strength * _spread(image, 1, 1)).exp()
    return unit.clamp_(1e-6, 1).log_().mul_(gamma).exp_().mul_(255).view(image.shape)


def repaint(image: Tensor) -> Tensor:
    """Turns the hue by any angle, so that a car cannot be known again by its colour."""
    angle = math.pi * _spread(image, 1, 1)
    identity = torch.eye(3, device=image.device)
    around_grey = (identity.roll(1, 1) - identity.roll(-1, 1)) / math.sqrt(3)
    turn = angle.cos() * identity + (1 - angle.cos()) / 3 + angle.sin() * around_grey
    return (image.flatten(1, 2) @ turn).clamp_(0, 255).view(image.shape)


def refocus(image: Tensor) -> Tensor:
    """From a soft lens to a phone's sharpening."""
    blurred = functional.avg_pool2d(image.permute(0, 3, 1, 2), 3, 1, 1, count_include_pad=False)
    return image.lerp(blurred.permute(0, 2, 3, 1), _spread(image, 1, 1, 1)).clamp_(0, 255)


def compress(image: Tensor) -> Tensor:
    """JPEG's loss: the cosine coefficients of 8x8 blocks are rounded, the finer ones more."""
    order = torch.arange(8.0, device=image.device)
    basis = (order[:, None] * (order + 0.5) * math.pi / 8).cos()
    basis = functional.normalize(basis, dim=1)
    transform = torch.kron(basis, basis)
    step = (8 + 6 * (order[:, None] + order)).flatten() * (0.7 + 0.5 * _spread(image, 1, 1, 1, 1))
    blocks = image.unflatten(2, (-1, 8)).unflatten(1, (-1, 8)).permute(0, 1, 3, 5, 2, 4)
    rounded = (blocks.flatten(4) @ transform.T).div_(step).round_().mul_(step) @ transform
    return rounded.view(blocks.shape).permute(0, 1, 4, 2, 5, 3).reshape(image.shape).clamp_(0, 255)
