"""The feature pyramid."""

from torch import Tensor, nn
from torch.nn import functional

from monolift.model.norms import conv_block

STRIDE = 8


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
