"""The peer: a network of SMOKE's shape, with random weights and plain convolutions."""

import timm
import torch
from torch import Tensor, nn

from monolift.model.pyramid import conv_block

INPUT_SHAPE = (1, 3, 384, 1280)


class Merge(nn.Module):
    """DLA's step up: project a coarse map, enlarge it, add the finer one and smooth."""

    def __init__(self, inputs: int, outputs: int, factor: int) -> None:
        super().__init__()
        self.project, self.smooth = conv_block(inputs, outputs, 1), conv_block(outputs, outputs, 3)
        # Cheaper than DLA's transposed convolution, which has no int8 kernel in OpenVINO.
        self.enlarge = nn.Upsample(scale_factor=factor)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return self.smooth(self.enlarge(self.project(coarse)) + fine)


class Smoke(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.backbone = timm.create_model("dla34", features_only=True, out_indices=(2, 3, 4, 5))
        self.rounds = nn.ModuleList(
            nn.ModuleList(Merge(2 * width, width, 2) for _ in range(count))
            for count, width in ((1, 256), (2, 128), (3, 64))
        )
        self.last = nn.ModuleList([Merge(128, 64, 2), Merge(256, 64, 4)])
        self.heads = nn.ModuleList(
            nn.Sequential(conv_block(64, 256, 3), nn.Conv2d(256, outputs, 1)) for outputs in (3, 8)
        )

    def forward(self, image: Tensor) -> Tensor:
        maps, results = self.backbone(image), []
        for merges in self.rounds.children():
            for index, merge in enumerate(merges.children(), len(maps) - len(results) - 1):
                maps[index] = merge(maps[index], maps[index - 1])
            results.append(maps[-1])
        fused = results.pop()
        for merge in self.last:
            fused = merge(results.pop(), fused)
        return torch.cat([head(fused) for head in self.heads], 1)
