"""Muon for the weight matrices and Adam for the rest, with state that saves as plain tensors."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from monolift.model.network import PER_CLASS_WEIGHTS, PER_LABEL_WEIGHTS
from monolift.model.recipe import Recipe

_MOMENTUM = 0.9
_DECAY = 4.0
_BLOCK_ROWS = 128
_MIN_MATRIX_SIDE = 32
# Their rows are classes, or a mask's points, which should not be forced apart.
_BY_ROW = (*PER_CLASS_WEIGHTS, *PER_LABEL_WEIGHTS, "masks.shape.weight")


def orthogonalise(matrix: Tensor) -> Tensor:
    """Makes each block of rows nearly orthonormal, by Newton-Schulz iteration.

    Blocks cost a quarter of whole 512-row matrices, which would take as long as the backward pass.
    """
    blocks = matrix.unflatten(0, (-1, math.gcd(len(matrix), _BLOCK_ROWS)))
    blocks = blocks / (torch.linalg.vector_norm(blocks, dim=(1, 2), keepdim=True) + 1e-20)
    for _ in range(5):
        gram = blocks @ blocks.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        polynomial.diagonal(dim1=1, dim2=2).add_(3.4445)
        blocks = polynomial @ blocks
    return blocks.flatten(0, 1)


def _as_rows(weight: Tensor) -> Tensor:
    """A view with a row per output, of a linear or a channels-last convolution weight."""
    return weight.movedim(1, -1).view(len(weight), -1)


class Optimizer:
    """A matrix row's step is a share of its first length.

    Folding batch norm leaves rows of very different lengths. Relative steps make training the
    same whether or not it was folded, so it can go on from an exported model.
    """

    def __init__(self, network: nn.Module, recipe: Recipe, bfloat16: bool) -> None:
        self.recipe = recipe
        self.dtype = torch.bfloat16 if bfloat16 else torch.float32
        trained = {name: p for name, p in network.named_parameters() if p.requires_grad}
        self.matrices = {
            name: p
            for name, p in trained.items()
            if p.ndim in (2, 4)
            and min(len(p), p[0].numel()) >= _MIN_MATRIX_SIDE
            and name not in _BY_ROW
        }
        self.others = {name: p for name, p in trained.items() if name not in self.matrices}
        self.adam = torch.optim.Adam(self.others.values(), betas=(0.9, 0.98), fused=True)
        self.momenta = {name: torch.zeros_like(_as_rows(p)) for name, p in self.matrices.items()}
        self.lengths = {
            name: _as_rows(p.detach()).norm(dim=1, keepdim=True)
            for name, p in self.matrices.items()
        }

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Apply and clear the gradients, at `rate` times the recipe's learning rates."""
        recipe = self.recipe
        for name, weight in self.matrices.items():
            assert weight.grad is not None
            gradient, momentum = _as_rows(weight.grad), self.momenta[name]
            lengths = self.lengths[name]
            momentum.lerp_(gradient, 1 - _MOMENTUM)
            update = orthogonalise(gradient.lerp_(momentum, _MOMENTUM).mul_(lengths).to(self.dtype))
            step = rate * (
                recipe.backbone_step if name.startswith("backbone.") else recipe.head_step
            )
            # Random steps lengthen a row by their square, so that is what the decay takes back.
            weight.mul_(1 - _DECAY * step**2)
            _as_rows(weight).addcmul_(gradient.copy_(update), lengths, value=-step)
            weight.grad = None
        self.adam.param_groups[0]["lr"] = rate * recipe.adam_rate
        self.adam.step()
        self.adam.zero_grad()

    def state(self) -> dict[str, Tensor]:
        state = {f"{name}/momentum": value for name, value in self.momenta.items()}
        state |= {f"{name}/length": value for name, value in self.lengths.items()}
        for name, parameter in self.others.items():
            state |= {f"{name}/{key}": value for key, value in self.adam.state[parameter].items()}
        return state

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        for name in self.matrices:
            self.momenta[name].copy_(state[f"{name}/momentum"])
            self.lengths[name].copy_(state[f"{name}/length"])
        for name, parameter in self.others.items():
            # The fused step needs each moment laid out in memory like its parameter.
            self.adam.state[parameter] = {
                key: torch.empty_like(parameter).copy_(state[f"{name}/{key}"])
                for key in ("exp_avg", "exp_avg_sq")
            } | {"step": state[f"{name}/step"].to(parameter.device)}
