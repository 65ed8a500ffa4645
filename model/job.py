"""What a training run is asked to do, and the network and frames that it starts with."""

import math
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import torch

from monolift.core.description import Description
from monolift.core.errors import InputError
from monolift.core.frames import Frame
from monolift.core.generated import street
from monolift.core.kitti.folder import list_frames
from monolift.core.masks.dataset import MaskSet
from monolift.core.masks.formats import open_masks
from monolift.core.masks.labels import LabelSet
from monolift.core.masks.vocabularies import CITYSCAPES
from monolift.core.scene import Scene
from monolift.model.augment import Sampler
from monolift.model.examples import Example, gather
from monolift.model.frames import FrameCache, cache_parts
from monolift.model.hardware import Hardware
from monolift.model.inference import network_inputs
from monolift.model.network import Network
from monolift.model.pruning import narrowed
from monolift.model.recipe import Recipe
from monolift.model.vocabulary import described

# Frames, what was found in them, and the classes to score -> named figures.
Scorer = Callable[[Sequence[Frame], Sequence[Scene], Sequence[str]], dict[str, float]]

# Far from the seeds of the demo and the tests, so that their scenes stay unseen.
_FIRST_GENERATED_SEED = 900_000
# A generated street holds about twice the objects of a real one, and crops follow objects.
_GENERATED_WEIGHT = 0.4
_GENERATED_MASK_WEIGHT = 0.025
_GENERATED_HEIGHTS = (1.65, 1.2, 2.0, 1.4, 2.5)
_PRUNING_FRAMES = 64


@dataclass(frozen=True)
class Job:
    """
    Attributes:
        frames, mask_sets: What to train on. An image may be in both.
        minutes, epochs: The budget. With both, the run ends at whichever comes first.
        start: A network to go on from. Without one, `architecture` is built.
        classes: Those with 3D boxes. By default those of `start`, or else the data set's.
        sources: Name the training data in the model's description.
    """

    out: Path
    frames: Sequence[Frame] = ()
    mask_sets: Sequence[MaskSet] = ()
    holdout: Sequence[Frame] = ()
    minutes: float | None = None
    epochs: float | None = None
    start: Network | None = None
    classes: tuple[str, ...] | None = None
    architecture: Description = field(default_factory=lambda: Description((), ()))
    pretrained: bool = True
    sources: tuple[str, ...] = ()
    licence: str | None = None
    recipe: Recipe = field(default_factory=Recipe)

    def __post_init__(self) -> None:
        budgets = [budget for budget in (self.minutes, self.epochs) if budget is not None]
        if not budgets or not all(budget > 0 for budget in budgets):
            raise InputError("Give a budget above zero, with --minutes or --epochs.")
        if not self.examples:
            raise InputError("Every training frame is held out. Give a smaller --holdout.")

    @cached_property
    def examples(self) -> list[Example]:
        held_out = {frame.image.resolve() for frame in self.holdout}
        examples = gather(self.frames, self.mask_sets, self.recipe.model_label_weight)
        return [example for example in examples if example.image.resolve() not in held_out]

    def progress(self, seconds: float, crops: int) -> float:
        """The share of the budget that is spent. An epoch is as many crops as there are frames."""
        by_time = seconds / 60 / self.minutes if self.minutes else 0
        return max(by_time, crops / len(self.examples) / self.epochs if self.epochs else 0)

    def first_network(self) -> Network:
        frames = [example.boxes for example in self.examples if example.boxes]
        before = self.start.description if self.start else self.architecture
        if not self.mask_sets:
            # Heads that nothing trains would decay as the features under them move.
            before = replace(before, labels=LabelSet())
        if not frames:
            before = replace(before, mean_sizes=())
        description = described(before, self.classes, frames, self.mask_sets)
        sources = [*before.training_data, *self.sources]
        if self._generated_count(description):
            sources.append("generated streets")
        description = replace(
            description,
            name=self.out.resolve().name,
            precision="float32",
            training_data=tuple(dict.fromkeys(sources)),
            licence=self.licence or before.licence,
            scores={},
        )
        network = (
            self.start.adapted(description) if self.start else Network(description, self.pretrained)
        )
        if not self.recipe.widths:
            return network
        shown = self.examples[:: math.ceil(len(self.examples) / _PRUNING_FRAMES)]
        images = (torch.from_numpy(network_inputs(x, description)[1]["image"]) for x in shown)
        return narrowed(network, self.recipe.widths, images)

    def part_count(self, description: Description, hardware: Hardware) -> int:
        """A process's share of the examples is cached in this many parts, one at a time."""
        cameras = [example.camera(description) for example in self.examples]
        whole = cache_parts(cameras, bool(self.mask_sets), hardware.device)
        return math.ceil(whole / hardware.world_size)

    def sampler(
        self, description: Description, hardware: Hardware, part: int, parts: int
    ) -> Sampler:
        """Each process caches and draws from its own share of each kind of example."""
        first, step = part * hardware.world_size + hardware.rank, parts * hardware.world_size
        examples: list[Example] = []
        for has_masks in (True, False):
            alike = [each for each in self.examples if (each.masks is not None) == has_masks]
            examples += alike[first % len(alike) :: step] if alike else []
        seeds = range(
            _FIRST_GENERATED_SEED, _FIRST_GENERATED_SEED + self._generated_count(description)
        )
        with tempfile.TemporaryDirectory() as folder:
            examples += _generated(Path(folder), seeds[first::step], description)
            return Sampler(FrameCache.load(examples, description, hardware.device), self.recipe)

    def _generated_count(self, description: Description) -> int:
        """None for other classes: a generated car would teach that vehicles are background."""
        known = {name.lower() for name in street.CLASSES}
        if {name.lower() for name in description.solid_classes} - known:
            return 0
        return int(self.recipe.generated_share * len(self.frames))


def _generated(root: Path, seeds: range, description: Description) -> list[Example]:
    """Streets from several mounting heights, which no warp of a real frame can show."""
    has_masks = description.labels.names == CITYSCAPES.names
    for index, height in enumerate(_GENERATED_HEIGHTS):
        camera = replace(street.STREET_CAMERA, height=height)
        street.write_kitti(
            root, {"all": seeds[index :: len(_GENERATED_HEIGHTS)]}, camera, has_masks
        )
    if not seeds:
        return []
    masks = {x.name: x for x in open_masks(root, "train").frames} if has_masks else {}
    weights = (_GENERATED_WEIGHT, _GENERATED_MASK_WEIGHT * has_masks)
    return [Example(x.image, x, masks.get(x.name), *weights) for x in list_frames(root)]
