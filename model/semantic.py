"""The semantic head, which also makes the prototypes that instance masks are mixed from."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.segmentation.deeplabv3 import ASPP

from monolift.core.description import Description
from monolift.core.errors import InputError
from monolift.model.norms import conv_block

PROTOTYPES = 8


def _doubled(level: Tensor) -> Tensor:
    return functional.interpolate(level, scale_factor=2.0, mode="bilinear")


class MiniDeepLab(nn.Module):
    """Seamless's three branches on one level: near, dilated, and a 160-pixel average."""

    def __init__(self, width: int, stride: int, dilation: int) -> None:
        super().__init__()
        self.cells = 32 // stride
        self.near = conv_block(width, width // 2, 3)
        self.dilated = conv_block(width, width // 4, 3, dilation=dilation)
        self.wide = conv_block(width, width // 4, 1)
        self.project = conv_block(width, width, 1)

    def forward(self, level: Tensor) -> Tensor:
        # Pooling at stride 32 costs a fraction of a sliding window that wide.
        pooled = functional.avg_pool2d(level, self.cells) if self.cells > 1 else level
        wide = self.wide(functional.avg_pool2d(pooled, 5, 1, 2, count_include_pad=False))
        wide = (
            functional.interpolate(wide, scale_factor=float(self.cells)) if self.cells > 1 else wide
        )
        return self.project(torch.cat([self.near(level), self.dilated(level), wide], 1))


class SeamlessContext(nn.Module):
    """Levels are summed from coarse to fine, which a projection of their join could also do."""

    def __init__(self, width: int) -> None:
        super().__init__()
        # A dilation of 6 would reach past a training crop on the coarser levels.
        self.levels = nn.ModuleList(MiniDeepLab(width, *x) for x in ((8, 6), (16, 4), (32, 2)))

    def forward(self, levels: list[Tensor]) -> Tensor:
        fine, middle, coarse = (part(x) for part, x in zip(self.levels, levels, strict=True))
        return fine + _doubled(middle + _doubled(coarse))


class DeepLabContext(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.pyramid = ASPP(width, (3, 6, 9), width)

    def forward(self, levels: list[Tensor]) -> Tensor:
        return levels[0] + _doubled(self.pyramid(levels[1]))


def _shares(level: Tensor, axis: int, bins: int) -> Tensor:
    """(bins, cells) weights that average an axis. Adaptive pooling exports for one size only."""
    cells = level.shape[axis]
    edges = torch.arange(cells + 1, device=level.device).float() * bins / cells
    inside = (edges - torch.arange(bins, device=level.device)[:, None]).clamp(0, 1)
    return inside[:, 1:] - inside[:, :-1]


class PspContext(nn.Module):
    BINS = (1, 2, 3, 6)

    def __init__(self, width: int) -> None:
        super().__init__()
        self.bins = nn.ModuleList(conv_block(width, width // 4, 1) for _ in self.BINS)
        self.project = conv_block(2 * width, width, 3)

    def forward(self, levels: list[Tensor]) -> Tensor:
        level = levels[1]
        pooled = (
            part(_shares(level, 2, bins) @ level @ _shares(level, 3, bins).T)
            for part, bins in zip(self.bins, self.BINS, strict=True)
        )
        spread = (functional.interpolate(x, level.shape[2:], mode="bilinear") for x in pooled)
        return levels[0] + _doubled(self.project(torch.cat([level, *spread], 1)))


CONTEXTS = {"seamless": SeamlessContext, "deeplabv3": DeepLabContext, "psp": PspContext}


class SemanticHead(nn.Module):
    def __init__(self, description: Description, detail_channels: int) -> None:
        super().__init__()
        if description.semantic_head not in CONTEXTS:
            raise InputError(f"The semantic head must be one of {', '.join(CONTEXTS)}.")
        width, thin = description.width, description.width // 2
        self.context = CONTEXTS[description.semantic_head](width)
        self.reduce = conv_block(width, thin, 1)[:2]
        self.detail = conv_block(detail_channels, thin, 1)[:2]
        self.refine = conv_block(thin, thin, 3)
        self.classify = nn.Conv2d(thin, len(description.labels), 1)
        self.prototypes = nn.Conv2d(thin, PROTOTYPES, 1)

    def forward(self, detail: Tensor, levels: list[Tensor]) -> tuple[Tensor, Tensor]:
        """The backbone's stride-4 map and the pyramid -> class logits and prototypes, stride 4."""
        hidden = self.refine(
            (_doubled(self.reduce(self.context(levels))) + self.detail(detail)).relu()
        )
        return self.classify(hidden), self.prototypes(hidden)
