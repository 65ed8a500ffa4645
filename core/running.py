"""What runs a network, whatever it runs on."""

from collections.abc import Mapping
from typing import Protocol

from monolift.core.boxes import Array
from monolift.core.description import Description


class Runs(Protocol):
    description: Description

    def __call__(self, inputs: Mapping[str, Array], masks: bool = False) -> dict[str, Array]:
        """A batch of the graph's inputs -> its outputs. Safe to call from several threads."""
