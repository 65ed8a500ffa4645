"""What a training run is asked to do, and the network and frames that it starts with."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch

from monolift.core.description import KITTI_CLASSES, Description
from monolift.core.errors import InputError
from monolift.core.generated import street
from monolift.core.kitti.folder import KittiFrame, list_frames
from monolift.core.scene import Scene
from monolift.model.augment import Sampler
from monolift.model.frames import FrameCache, mean_sizes
from monolift.model.hardware import Hardware
from monolift.model.network import Network
from monolift.model.recipe import Recipe

# Frames and what was found in them -> named figures.
Scorer = Callable[[Sequence[KittiFrame], Sequence[Scene]], dict[str, float]]

# Far from the seeds of the demo and the tests, so that their scenes stay unseen.
_FIRST_GENERATED_SEED = 900_000
# A generated street holds about twice the objects of a real one, and crops follow objects.
_GENERATED_WEIGHT = 0.4


@dataclass(frozen=True)
class Job:
    """
    Attributes:
        minutes, epochs: The budget. With both, the run ends at whichever comes first.
        start: A network to go on from. Without one, the backbone starts from ImageNet.
        classes: By default those of `start`, or else KITTI's five.
        source: Names the training data in the model's description.
    """

    out: Path
    frames: Sequence[KittiFrame]
    holdout: Sequence[KittiFrame] = ()
    minutes: float | None = None
    epochs: float | None = None
    start: Network | None = None
    classes: tuple[str, ...] | None = None
    backbone: str = Description.backbone
    pretrained: bool = True
    source: str = "unnamed"
    licence: str | None = None
    recipe: Recipe = field(default_factory=Recipe)

    def __post_init__(self) -> None:
        budgets = [budget for budget in (self.minutes, self.epochs) if budget is not None]
        if not budgets or not all(budget > 0 for budget in budgets):
            raise InputError("Give a budget above zero, with --minutes or --epochs.")
        if not self.frames:
            raise InputError("Every training frame is held out. Give a smaller --holdout.")
        names = [name.lower() for name in self.classes or ()]
        if len(set(names)) < len(names):
            raise InputError("A class is named twice. Check --classes.")

    def progress(self, seconds: float, crops: int) -> float:
        """The share of the budget that is spent. An epoch is as many crops as there are frames."""
        by_time = seconds / 60 / self.minutes if self.minutes else 0
        return max(by_time, crops / len(self.frames) / self.epochs if self.epochs else 0)

    def first_network(self) -> Network:
        if self.start is None:
            classes = self.classes or KITTI_CLASSES
            description = Description(
                classes, mean_sizes(self.frames, classes), backbone=self.backbone
            )
            network = Network(description, self.pretrained)
        elif self.classes in (None, self.start.description.classes):
            network = self.start
        else:
            network = self.start.with_classes(self.classes, mean_sizes(self.frames, self.classes))
        before = network.description
        sources = [*before.training_data, self.source]
        if self._generated_count(before.classes):
            sources.append("generated streets")
        network.description = replace(
            before,
            name=self.out.resolve().name,
            precision="float32",
            training_data=tuple(dict.fromkeys(sources)),
            licence=self.licence or before.licence,
            scores={},
        )
        return network

    def sampler(self, classes: tuple[str, ...], hardware: Hardware) -> Sampler:
        """Each process caches and draws from its own share of the frames."""
        real = self.frames[hardware.rank :: hardware.world_size]
        seeds = range(_FIRST_GENERATED_SEED, _FIRST_GENERATED_SEED + self._generated_count(classes))
        seeds = seeds[hardware.rank :: hardware.world_size]
        with tempfile.TemporaryDirectory() as folder:
            street.write_kitti(Path(folder), {"train": seeds})
            generated = list_frames(Path(folder)) if seeds else []
            cache = FrameCache.load([*real, *generated], classes, hardware.device)
        weights = torch.tensor([1.0] * len(real) + [_GENERATED_WEIGHT] * len(generated))
        return Sampler(cache, weights, self.recipe)

    def _generated_count(self, classes: Sequence[str]) -> int:
        """None for other classes: a generated car would teach that vehicles are background."""
        if {name.lower() for name in classes} - {name.lower() for name in street.CLASSES}:
            return 0
        return int(self.recipe.generated_share * len(self.frames))
