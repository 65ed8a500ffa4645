"""The classes of a segmentation, and how those of two data sets map onto each other."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from monolift.core.boxes import Array
from monolift.core.errors import InputError

VOID = -1


class Label(NamedTuple):
    """
    Attributes:
        is_thing: Whether it comes in countable instances. Otherwise it is stuff.
        category: Its place in a hierarchy, root first, such as "object--vehicle".
        cityscapes: The Cityscapes classes that it may show. Label sets meet through these.
        is_scored: Metrics treat the pixels of an unscored label as void.
    """

    name: str
    is_thing: bool
    color: tuple[int, ...]
    category: str
    cityscapes: tuple[str, ...] = ()
    is_scored: bool = True


@dataclass(frozen=True)
class LabelSet:
    labels: tuple[Label, ...] = ()

    def __post_init__(self) -> None:
        if len(set(self.names)) < len(self):
            raise InputError("Two classes have the same name. Rename one.")

    @classmethod
    def from_rows(cls, rows: list[list[object]] | tuple[tuple[object, ...], ...]) -> "LabelSet":
        """From `labels` as JSON gives them back."""
        fields = ([tuple(v) if isinstance(v, list) else v for v in row] for row in rows)
        return cls(tuple(Label(*row) for row in fields))  # type: ignore[arg-type]

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[Label]:
        return iter(self.labels)

    def __getitem__(self, index: int) -> Label:
        return self.labels[index]

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(label.name for label in self)

    @cached_property
    def is_thing(self) -> Array:
        return np.array([label.is_thing for label in self], bool)


@lru_cache(maxsize=32)
def relation(source: LabelSet, target: LabelSet) -> Array:
    """(source, target) booleans: what a pixel of each source class may be called in `target`."""

    def may_be(label: Label, other: Label) -> bool:
        if label.name in target.names:
            return label.name == other.name
        return not set(label.cityscapes).isdisjoint(other.cityscapes)

    related = [[may_be(label, other) for other in target] for label in source]
    return np.array(related, bool).reshape(len(source), len(target))


@lru_cache(maxsize=32)
def translation(source: LabelSet, target: LabelSet) -> Array:
    """Each source class's scored class in `target`, or VOID where it has none or several.

    A spare last entry keeps VOID at VOID.
    """
    related = relation(source, target) & [label.is_scored for label in target]
    is_clear = (related.sum(1) == 1) & [label.is_scored for label in source]
    return np.append(np.where(is_clear, related.argmax(1), VOID), VOID)


def coarser(truth: LabelSet, results: LabelSet) -> LabelSet:
    """The set in which the two can be compared: the one that fewer classes are unclear in."""
    if not relation(results, truth).any():
        raise InputError(
            f"The results' classes ({', '.join(results.names[:3])}, ...) match none of the "
            f"truth's ({', '.join(truth.names[:3])}, ...). Score a model of those classes."
        )
    unclear_in_truth = (relation(results, truth).sum(1) > 1).sum()
    return results if unclear_in_truth > (relation(truth, results).sum(1) > 1).sum() else truth
