"""Poles, signs and lights: places where the rays to many frames' regions cross."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from monolift.client.mapping.observing import LANDMARKS
from monolift.client.mapping.route import JITTER_SHARE, Route
from monolift.client.mapping.things import Thing, longest_sigma, merged
from monolift.core.boxes import Array, area_2d

_REGION_RADIANS = 0.003
# A heading's error drifts slowly too, and past this no crossing would mean anything.
_MOST_RADIANS = 0.04
_NEAREST, _FARTHEST = 2.0, 40.0
_BASELINES, _WINDOW_METRES = (3.0, 8.0), 25.0
_LEAST_VIEWS, _LEAST_PARALLAX, _MOST_SIGMA = 5, np.radians(6), 0.6
_SIGMAS, _HEIGHT_METRES = 2.5, 0.5
_LEAST_UNCLAIMED, _LEAST_SEEN_SHARE = 0.7, 0.6


@dataclass(frozen=True)
class _Rays:
    """Places and directions on the ground are complex numbers: east + i north.

    Attributes:
        travelled: The distance along the route, with a wide gap between runs.
        slopes: The rise for each metre of range, to the region's middle, top and bottom.
        spread: Its width for each metre of range.
    """

    frame: Array
    view: Array
    travelled: Array
    origin: Array
    altitude: Array
    direction: Array
    slopes: Array
    spread: Array
    box2d: Array
    radians: Array
    jitter: Array
    is_upright: bool

    def misses(self, places: Array, rows: Array | slice) -> tuple[Array, Array]:
        """How far each ray passes from each place in sigmas, and at what range: (places, rays)."""
        local = (places[:, None] - self.origin[rows]) * self.direction[rows].conj()
        sigmas = np.abs(local.imag) / np.hypot(self.radians[rows] * local.real, self.jitter[rows])
        return np.where(
            (local.real > _NEAREST) & (local.real < _FARTHEST), sigmas, np.inf
        ), local.real

    def heights(self, ranges: Array, rows: Array | slice, part: int = 0) -> Array:
        return self.altitude[rows] + ranges * self.slopes[rows, part]


class _Account(NamedTuple):
    kind: str
    thing: Thing


def triangulate(route: Route) -> list[Thing]:
    found = []
    for kind, label in enumerate(LANDMARKS):
        if (rays := _rays(route, kind)) is None:
            continue
        is_claimed = np.zeros(len(rays.frame), bool)
        # Rays of different poles cross too, but in fewer views. So the best supported claim first.
        for rows in sorted(_crossings(rays), key=len, reverse=True):
            free = rows[~is_claimed[rows]]
            if len(free) >= max(_LEAST_VIEWS, _LEAST_UNCLAIMED * len(rows)) and (
                thing := _solved(rays, free, label)
            ):
                is_claimed[free] = True
                found.append(_Account(label, thing))

    def join(parts: list[_Account]) -> _Account:
        frames = np.unique(np.concatenate([part.thing.frames for part in parts]))
        return parts[0]._replace(thing=replace(parts[0].thing, frames=frames))

    return [account.thing for account in merged(found, route, join)]


def _rays(route: Route, kind: int) -> _Rays | None:
    place, parts = route.position[:, :2] @ (1, 1j), []
    travelled = np.abs(np.diff(place, prepend=place[0]))
    travelled[[run.start for run in route.runs]] = 2 * _WINDOW_METRES
    radians = np.hypot(_REGION_RADIANS, JITTER_SHARE * route.heading_sigma)
    masked = ((row, x.camera, x.regions) for row, x in enumerate(route.frames) if x.regions)
    for view, (row, camera, regions) in enumerate(masked):
        if radians[row] < _MOST_RADIANS and (chosen := regions.kind == kind).any():
            box, middle = regions.box2d[chosen], regions.middle[chosen]
            pixels = np.hstack([middle, box]).take([0, 1, 0, 3, 0, 5], 1).reshape(-1, 3, 2)
            rays = camera.rays(pixels) @ route.turn[row].T
            parts.append(
                (
                    np.full((len(box), 2), (row, view)),
                    rays,
                    box,
                    (box[:, 2] - box[:, 0]) / camera.fx,
                )
            )
    if not parts:
        return None
    indices, rays, box2d, spread = map(np.concatenate, zip(*parts, strict=True))
    (frame, view), flat = indices.T, rays[..., :2] @ (1, 1j)
    return _Rays(
        frame=frame,
        view=view,
        travelled=travelled.cumsum()[frame],
        origin=place[frame],
        altitude=route.position[frame, 2],
        direction=flat[:, 0] / np.abs(flat[:, 0]),
        slopes=rays[..., 2] / np.abs(flat),
        spread=spread / np.abs(flat[:, 0]) ** 2,
        box2d=box2d,
        radians=radians[frame],
        jitter=np.hypot(0.03, 0.5 * route.jitter[frame]),
        is_upright=LANDMARKS[kind] == "pole",
    )


def _crossings(rays: _Rays) -> Iterator[Array]:
    """For each ray, the rays that agree on its best supported crossing with an earlier one."""
    starts = np.flatnonzero(np.diff(rays.frame, prepend=-1, append=-1))
    travelled = rays.travelled[starts[:-1]]
    for index in range(1, len(travelled), 2):
        first, *earlier, last = np.searchsorted(
            travelled,
            travelled[index] - np.array([_WINDOW_METRES, *_BASELINES, -_WINDOW_METRES / 2]),
        )
        views = {min(view, index - 1) for view in earlier} - {first - 1}
        if last - first < _LEAST_VIEWS or not views:
            continue
        own, window = np.arange(*starts[index : index + 2]), slice(starts[first], starts[last])
        other = np.concatenate([np.arange(*starts[view : view + 2]) for view in views])
        back = rays.direction[other].conj()
        sine = (rays.direction[own, None] * back).imag
        ranges = ((rays.origin[other] - rays.origin[own, None]) * back).imag / np.where(
            sine, sine, np.nan
        )
        seed, partner = np.nonzero(
            (ranges > _NEAREST) & (ranges < _FARTHEST) & (np.abs(sine) > 0.02)
        )
        ranges, seed = ranges[seed, partner], own[seed]
        sigmas, reach = rays.misses(rays.origin[seed] + ranges * rays.direction[seed], window)
        if not rays.is_upright:  # What shows of a pole changes, but a sign stays at its height.
            apart = np.abs(rays.heights(reach, window) - rays.heights(ranges, seed)[:, None])
            sigmas[apart > _HEIGHT_METRES] = np.inf
        nearest = np.minimum.reduceat(sigmas, starts[first:last] - window.start, axis=1)
        support = (1 - (nearest / _SIGMAS) ** 2).clip(min=0).sum(1)
        for ray in own:
            if len(candidates := np.flatnonzero(seed == ray)):
                best = candidates[support[candidates].argmax()]
                if (
                    len(rows := window.start + np.flatnonzero(sigmas[best] < _SIGMAS))
                    >= _LEAST_VIEWS
                ):
                    yield rows


def _solved(rays: _Rays, rows: Array, label: str) -> Thing | None:
    """None where the views are too few, too patchy or too close together to say where it is."""
    direction, origin, views = rays.direction[rows], rays.origin[rows], np.unique(rays.view[rows])
    if (
        len(views) < max(_LEAST_VIEWS, _LEAST_SEEN_SHARE * (np.ptp(views) + 1))
        or np.ptp(np.angle(direction / direction[0])) < _LEAST_PARALLAX
    ):
        return None
    normal = np.column_stack([-direction.imag, direction.real])
    offsets, weights = ((origin - origin[0]) * direction.conj()).imag, np.ones(len(rows))
    for _ in range(3):
        covariance = np.linalg.inv(normal.T * weights @ normal)
        place = origin[0] + covariance @ (normal.T @ (weights * offsets)) @ (1, 1j)
        (sigmas,), (ranges,) = rays.misses(np.array([place]), rows)
        weights = (
            1 / ((rays.radians[rows] * ranges) ** 2 + rays.jitter[rows] ** 2) / (1 + sigmas**2 / 4)
        )
        if np.isfinite(sigmas).sum() < len(rows) / 2:
            return None
    # Neighbouring views share most of their error.
    covariance = covariance * max(1, len(views) / 8)
    if not longest_sigma(covariance) <= _MOST_SIGMA:
        return None
    reach = 0.8 if rays.is_upright else 0.5  # Most views show only part of a pole.
    top = np.quantile(rays.heights(ranges, rows, 1), reach)
    bottom = np.quantile(rays.heights(ranges, rows, 2), 1 - reach)
    width, best = (
        float(np.median(rays.spread[rows] * ranges)),
        rows[area_2d(rays.box2d[rows]).argmax()],
    )
    if rays.is_upright and top - bottom < max(1, 2 * width):
        return None
    return Thing(
        label=label,
        position=np.array([place.real, place.imag, (top + bottom) / 2]),
        covariance=covariance + 0.1**2 * np.eye(2),
        frames=np.unique(rays.frame[rows]),
        best=(int(rays.frame[best]), rays.box2d[best]),
        size=np.array([np.nan, width, top - bottom]),
    )
