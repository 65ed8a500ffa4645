"""What every mask metric starts from: how the segments of a result overlap those of its truth."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from monolift.core.boxes import Array
from monolift.core.detecting import in_order
from monolift.core.errors import InputError
from monolift.core.masks.dataset import MaskFrame, MaskSet
from monolift.core.masks.formats import open_masks
from monolift.core.masks.labels import VOID, LabelSet, coarser
from monolift.core.masks.panoptic import Panoptic, runs


@dataclass(frozen=True)
class Overlaps:
    """One image. `pixels` is (true segments + 1, found segments + 1): the last of each is void."""

    true_class: Array
    is_crowd: Array
    found_class: Array
    score: Array
    pixels: Array

    @classmethod
    def of(cls, truth: Panoptic, found: Panoptic, labels: LabelSet | None = None) -> "Overlaps":
        """Both are first put into `labels`, by default the coarser of their own."""
        if truth.segment_map.shape != found.segment_map.shape:
            sizes = ["{1}x{0}".format(*side.segment_map.shape) for side in (truth, found)]
            raise InputError(
                "The truth is {} and the result {}. Score the labelled image.".format(*sizes)
            )
        labels = labels or coarser(truth.labels, found.labels)
        truth, found = truth.translated(labels), found.translated(labels)
        shape = (len(truth) + 1, len(found) + 1)
        pairs, lengths = runs(truth.segment_map.astype(np.int32) * shape[1] + found.segment_map)
        pixels = np.bincount(pairs + shape[1] + 1, lengths, shape[0] * shape[1]).reshape(shape)
        pixels = np.roll(pixels, (-1, -1), (0, 1))
        return cls(
            truth.segment_class, truth.is_crowd, found.segment_class, found.segment_score, pixels
        )

    @property
    def shared(self) -> Array:
        """Pixels that each true and each found segment share, where their class is the same."""
        return self.pixels[:-1, :-1] * (self.true_class[:, None] == self.found_class)

    @property
    def true_area(self) -> Array:
        return self.pixels[:-1].sum(1)

    @property
    def found_area(self) -> Array:
        return self.pixels[:, :-1].sum(0)


class Comparison:
    """A data set and results for it. An image with no result counts as all void."""

    def __init__(self, truth: MaskSet, results: MaskSet) -> None:
        self.truth, self.results = truth, {frame.name: frame for frame in results.frames}
        self.missing = sum(frame.name not in self.results for frame in truth.frames)
        if self.missing == len(truth.frames):
            raise InputError(
                f"No result in {results.path} is named after a labelled image, such as "
                f"{truth.frames[0].name}. Check both paths."
            )
        self.labels = coarser(truth.labels, results.labels)

    @classmethod
    def open(cls, truth: Path, results: Path, split: str | None = None) -> "Comparison":
        """`split` is a part of the data set (by default val), or a file that lists images."""
        part = "val" if split is None or Path(split).is_file() else split
        return cls(open_masks(truth, "val", split), open_masks(results, part))

    def __iter__(self) -> Iterator[tuple[str, Overlaps]]:
        frames = sorted(self.truth.frames, key=lambda frame: frame.name)
        for frame, overlaps in zip(frames, in_order(self._compare, frames), strict=True):
            if isinstance(overlaps, InputError):
                raise overlaps
            yield frame.name, overlaps

    def _compare(self, frame: MaskFrame) -> Overlaps:
        truth = frame.read()
        if frame.name in self.results:
            found = self.results[frame.name].read()
        else:
            found = Panoptic.from_ids(
                self.labels, np.full_like(truth.segment_map, VOID), np.zeros(0, int)
            )
        try:
            return Overlaps.of(truth, found, self.labels)
        except InputError as error:
            raise InputError(f"{frame.name}: {error}") from None


def percent(part: Array, whole: Array) -> Array:
    """NaN where there was nothing to count."""
    return 100 * part / np.where(whole > 0, whole, np.nan)


def figure(value: float) -> float | None:
    """JSON has no NaN."""
    return None if np.isnan(value) else float(value)


def mean(values: Array) -> float | None:
    counted = values[~np.isnan(values)]
    return float(counted.mean()) if len(counted) else None
