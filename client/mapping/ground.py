"""The ground's classes from above, by the votes of every frame, and the edges of the road."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import shapely
from contourpy import contour_generator
from scipy.ndimage import gaussian_filter

from monolift.client.mapping.observing import GROUND, GROUND_GRID, HIDDEN, ground_points
from monolift.client.mapping.route import Route
from monolift.core.boxes import Array

CELL = 0.25
# Metres that a kerb, a slope or a tilt of the camera is allowed to move an edge. Not measured.
ERROR = 0.5
# A tile's side and its margin, in cells. Tiles keep memory flat along any length of road.
_SIDE, _MARGIN = 128, 8
_BLUR_CELLS, _LEAST_VOTES = 1.5, 0.2
_LEAST_EDGE_METRES, _EDGE_TOLERANCE = 3.0, 0.12
# Far ground is seen at a flat angle, where a small tilt moves it a long way.
_WEIGHTS = (4 / np.hypot(*GROUND_GRID.T)).clip(max=1)
_points = lru_cache(maxsize=16)(ground_points)


@dataclass(frozen=True)
class Tile:
    """`votes` is (GROUND, east, north) with the margin. `corner` is its first cell's number."""

    corner: Array
    votes: Array
    altitude: Array

    def points(self) -> tuple[Array, Array]:
        """The middles of the cells that show ground, and their indices into GROUND."""
        own = slice(_MARGIN, _MARGIN + _SIDE)
        votes = self.votes[:, own, own]
        x, y = np.nonzero(votes[:-1].max(0) > votes[-1])
        place = (np.column_stack([x, y]) + self.corner + _MARGIN + 0.5) * CELL
        return np.column_stack([place, self.altitude[own, own][x, y]]), votes[:, x, y].argmax(0)

    def edges(self) -> list[Array]:
        """They reach the next tile's first cells, where that tile's own begin."""
        own = slice(_MARGIN, _MARGIN + _SIDE + 1)
        road, total = (
            gaussian_filter(x, _BLUR_CELLS, truncate=2)[own, own]
            for x in (self.votes[0], self.votes.sum(0))
        )
        share = np.ma.masked_where(total < _LEAST_VOTES, road / total.clip(min=1e-6))
        lines = contour_generator(z=share.T).lines(0.5)
        return [((line + self.corner + _MARGIN + 0.5) * CELL).round(3) for line in lines]


def tiles(route: Route, heights: Array) -> Iterator[Tile]:
    """The ground is taken as a plane, `heights` below each camera and tilted with its vehicle."""
    seen_by, full = defaultdict(list), _SIDE + 2 * _MARGIN

    def on_map(row: int) -> tuple[Array, Array, Array]:
        frame = route.frames[row]
        assert frame.ground is not None
        seen = np.flatnonzero(frame.ground != HIDDEN)
        points = (heights[row] * route.turn[row]) @ _points(frame.camera).take(seen, 0).T
        return points + route.position[row, :, None], frame.ground[seen].astype(int), _WEIGHTS[seen]

    for row in (row for row, frame in enumerate(route.frames) if frame.ground is not None):
        if (cells := on_map(row)[0][:2] / CELL).size:
            (x0, y0), (x1, y1) = np.floor_divide(
                [cells.min(1) - _MARGIN, cells.max(1) + _MARGIN], _SIDE
            ).astype(int)
            for key in np.ndindex(x1 - x0 + 1, y1 - y0 + 1):
                seen_by[x0 + key[0], y0 + key[1]].append(row)
    for key, rows in seen_by.items():
        corner = np.multiply(key, _SIDE) - _MARGIN
        votes, altitude = np.zeros((len(GROUND), full * full)), np.zeros(full * full)
        for row in rows:
            points, kinds, weights = on_map(row)
            x, y = np.floor(points[:2] / CELL).astype(int) - corner[:, None]
            inside = np.flatnonzero((x >= 0) & (x < full) & (y >= 0) & (y < full))
            cell, weights = x[inside] * full + y[inside], weights[inside]
            np.add.at(votes.ravel(), kinds[inside] * full**2 + cell, weights)
            np.add.at(altitude, cell, weights * points[2, inside])
        if votes.any():
            altitude /= votes.sum(0).clip(min=1e-9)
            yield Tile(corner, votes.reshape(-1, full, full), altitude.reshape(full, full))


def joined_edges(pieces: list[Array]) -> list[Array]:
    lines = shapely.get_parts(shapely.line_merge(shapely.MultiLineString(pieces)))
    lines = shapely.simplify(lines[shapely.length(lines) >= _LEAST_EDGE_METRES], _EDGE_TOLERANCE)
    return [shapely.get_coordinates(line) for line in lines]
