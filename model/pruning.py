"""Narrows a trained ResNet. What a dropped channel gave is rebuilt from the channels that stay."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import torch
from timm.models.resnet import BasicBlock
from torch import Tensor, nn

from monolift.core.errors import InputError
from monolift.model.network import Network
from monolift.model.norms import fold_batch_norms

_RIDGE = 1e-5


@torch.no_grad()
def narrowed(
    network: Network, widths: Sequence[Sequence[int]], images: Iterable[Tensor]
) -> Network:
    """`widths` are each stage's channels inside its blocks and between them."""
    network = copy.deepcopy(network).eval()
    stages = _stages(network, widths)
    fold_batch_norms(network.backbone)
    moments = _second_moments(network, [block for stage in stages for block in stage], images)
    for index, (blocks, (inner, outer)) in enumerate(zip(stages, widths, strict=True)):
        for block in blocks:
            _keep(inner, [block.conv1], [(moments[block.act1], [block.conv2])])
        if outer < blocks[0].conv2.out_channels:
            readers = [[block.conv1] for block in blocks[1:]]
            readers.append([network.pyramid.get_submodule(f"lateral.{index - 1}.0")])
            if index + 1 < len(stages):
                readers[-1] += [stages[index + 1][0].conv1, stages[index + 1][0].downsample[0]]
            writers = [blocks[0].downsample[0], *(block.conv2 for block in blocks)]
            _keep(outer, writers, list(zip((moments[x] for x in blocks), readers, strict=True)))
    description = replace(network.description, widths=tuple(map(tuple, widths)))
    return Network.from_weights(description, network.state_dict())


def _stages(network: Network, widths: Sequence[Sequence[int]]) -> list[list[Any]]:
    stages: list[list[Any]] = [
        list(part.children()) for name, part in network.backbone.named_children() if "layer" in name
    ]
    if not stages or not isinstance(stages[0][0], BasicBlock):
        raise InputError("Only a ResNet18 or ResNet34 can be narrowed. Drop `widths`.")
    now = [[stage[0].conv1.out_channels, stage[0].conv2.out_channels] for stage in stages]
    wanted = torch.tensor(widths)
    if (wanted > torch.tensor(now)).any() or widths[0][1] != now[0][1]:
        raise InputError(
            f"The backbone's widths are {now}. None can grow, and the first stage's second stays."
        )
    return stages


def _second_moments(
    network: Network, blocks: list[BasicBlock], images: Iterable[Tensor]
) -> dict[nn.Module, Tensor]:
    """The sum of x xᵀ over all cells, after each block and after its first convolution."""
    moments: dict[nn.Module, Tensor] = {}

    def add(part: nn.Module, _: object, output: Tensor) -> None:
        cells = output.movedim(1, -1).flatten(0, 2)
        moments[part] = (cells.T @ cells).double() + moments.get(part, 0)

    for block in blocks:
        block.act1.register_forward_hook(add)
        block.register_forward_hook(add)
    for image in images:
        network.maps(image)
    return moments


def _keep(count: int, writers: list[Any], uses: list[tuple[Tensor, list[Any]]]) -> None:
    """Cuts the channels that `writers` make. A use is their moments there, and its readers."""
    if count == len(uses[0][0]):
        return
    kept = _most_telling(count, torch.stack([_as_read(*use) for use in uses]).sum(0))
    for writer in writers:
        writer.weight, writer.bias = (nn.Parameter(x[kept]) for x in (writer.weight, writer.bias))
    for moments, readers in uses:
        among = moments[kept][:, kept]
        among.diagonal().add_(_RIDGE * among.diagonal().mean())
        rebuild = torch.linalg.solve(among, moments[kept]).float()
        for reader in readers:
            reader.weight = nn.Parameter(torch.einsum("oiyx,ki->okyx", reader.weight, rebuild))


def _as_read(moments: Tensor, readers: list[Any]) -> Tensor:
    """The moments, with each channel scaled by how much its readers make of it."""
    squares = (reader.weight.double().square().sum((0, 2, 3)) for reader in readers)
    gain = torch.stack([square / square.sum() for square in squares]).sum(0).sqrt()
    scaled = gain[:, None] * moments * gain
    return scaled / scaled.trace()


def _most_telling(count: int, moments: Tensor) -> Tensor:
    """Each channel in turn is the one that explains the most of what is still unexplained."""
    left, is_kept = moments.clone(), torch.zeros(len(moments), dtype=torch.bool)
    for _ in range(count):
        spread = left.diagonal() + _RIDGE / len(left)
        best = (left.square().sum(0) / spread).masked_fill(is_kept, -1).argmax()
        left -= left[:, best, None] * left[best] / spread[best]
        is_kept[best] = True
    return is_kept
