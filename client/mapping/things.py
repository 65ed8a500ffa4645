"""What goes on the map, and how two accounts of one thing become one."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Protocol, TypeVar

import numpy as np

from monolift.client.mapping.route import Route
from monolift.core.boxes import Array

# The squared Mahalanobis distance that 99% of true pairs stay within.
GATE = 9.2
_CELL_METRES = 12


@dataclass(frozen=True)
class Thing:
    """
    Attributes:
        covariance: Of its place on the ground, without the error that all its frames' fixes share.
        frames: The rows of the route that saw it, rising.
        best: The one that shows it best, and its 2D box there.
        bearing: Of its front, on the map, in radians.
        size: Length, width and height. NaN where unknown.
        path: Where it was in each frame, if it moved.
    """

    label: str
    position: Array
    covariance: Array
    frames: Array
    best: tuple[int, Array]
    size: Array
    bearing: float | None = None
    score: float | None = None
    path: Array | None = None

    def uncertainty(self, route: Route) -> float:
        """One standard deviation, along the direction in which it is largest."""
        return float(np.hypot(longest_sigma(self.covariance), route.accuracy[self.frames].mean()))


class Account(Protocol):
    @property
    def kind(self) -> str: ...

    @property
    def thing(self) -> Thing: ...


Same = TypeVar("Same", bound=Account)


def longest_sigma(covariance: Array) -> float:
    (a, b), (_, d) = covariance.tolist()
    return float(((a + d) / 2 + (((a - d) / 2) ** 2 + b * b) ** 0.5) ** 0.5)


def squared_distance(offset: Array, covariance: Array) -> Array:
    """Mahalanobis, for (..., 2) and (..., 2, 2)."""
    (x, y), a, b, d = offset.T, covariance.T[0, 0], covariance.T[0, 1], covariance.T[1, 1]
    return ((d * x * x - 2 * b * x * y + a * y * y) / (a * d - b * b)).T


def merged(
    accounts: Sequence[Same], route: Route, join: Callable[[list[Same]], Same]
) -> list[Same]:
    """Joins those of one thing: after an occlusion, from another pass or from another camera.

    The surest go first. Two that one frame saw together are two things, unless they overlap.
    """
    groups: list[tuple[list[Same], set[int]]] = []
    cells: dict[tuple[str, int, int], list[int]] = defaultdict(list)
    for account in sorted(accounts, key=lambda x: longest_sigma(x.thing.covariance)):
        thing, (x, y) = account.thing, (account.thing.position[:2] // _CELL_METRES).astype(int)
        frames, costs = set(thing.frames.tolist()), {}
        for i, j in product((x - 1, x, x + 1), (y - 1, y, y + 1)):
            for index in cells.get((account.kind, i, j), ()):
                members, seen_in = groups[index]
                costs[index] = _cost(members[0].thing, thing, not frames.isdisjoint(seen_in), route)
        if costs and costs[best := min(costs, key=costs.__getitem__)] < GATE:
            groups[best][0].append(account)
            groups[best][1].update(frames)
        else:
            cells[account.kind, x, y].append(len(groups))
            groups.append(([account], frames))
    return [members[0] if len(members) == 1 else join(members) for members, _ in groups]


def _cost(a: Thing, b: Thing, are_seen_together: bool, route: Route) -> float:
    offset = a.position[:2] - b.position[:2]
    if np.hypot(*offset) < 0.8 * np.nan_to_num(a.size[1] if a.score else 0):
        return 0
    if are_seen_together or abs(a.position[2] - b.position[2]) > 3 + 4 * route.accuracy[a.best[0]]:
        return np.inf
    # Another pass has another error in its fixes.
    apart = min(abs(a.frames[0] - b.frames[-1]), abs(b.frames[0] - a.frames[-1]), 300) / 300
    shift = apart * (route.accuracy[a.best[0]] ** 2 + route.accuracy[b.best[0]] ** 2)
    return float(squared_distance(offset, a.covariance + b.covariance + shift * np.eye(2)))
