"""Sightings -> objects that stand, each once, and objects that move."""

from bisect import bisect
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from monolift.client.mapping.route import Route
from monolift.client.mapping.sightings import Sightings
from monolift.client.mapping.things import GATE, Thing, merged, squared_distance
from monolift.client.mapping.tracking import is_dense, track
from monolift.core.boxes import Array
from monolift.core.masks.vocabularies import is_rider

# Sightings from within this distance of each other share their error, and count as one.
_VIEWPOINT_METRES = 1.5
# However many there are, they also share the model's error about this object's size.
_SHARED_ERROR = 0.35
_LEAST_TRAVEL = 2.5
# Any less, and a glimpse of passing traffic could not be told from a parked car.
_LEAST_SECONDS, _LEAST_SIGHTINGS = 0.7, 4
_LEAST_TOTAL_SCORE, _LEAST_BEST_SCORE = 1.5, 0.3
# Half a car's width, and a time too short for the fixes to drift.
_LANE_METRES, _SOON_SECONDS = 1.0, 20


class _Account(NamedTuple):
    kind: str
    thing: Thing
    rows: Array


def fuse_objects(route: Route, sightings: Sightings) -> tuple[list[Thing], list[Thing]]:
    owner, dense = track(route, sightings), np.zeros(len(route.frames), bool)
    for run in route.runs:
        dense[run] = is_dense(route, run)

    def account(rows: Array) -> _Account:
        return _Account(sightings.kind[rows[0]], _fused(route, sightings, rows), rows)

    def is_long(frames: Array) -> bool:
        seconds = np.ptp(route.seconds[frames])
        return len(frames) >= _LEAST_SIGHTINGS and seconds >= _LEAST_SECONDS

    standing, moving, order = [], [], np.argsort(owner, kind="stable")
    tracks = np.split(order, np.flatnonzero(np.diff(owner[order])) + 1) if len(order) else []
    for rows in (piece for whole in tracks for piece in _untangled(sightings, whole)):
        frames = sightings.frame[rows]
        if dense[frames[0]] and not is_long(frames):
            continue
        if not _has_moved(sightings, rows):
            standing.append(account(rows))
        elif sightings.score[rows].sum() >= _LEAST_TOTAL_SCORE:
            path = gaussian_filter1d(sightings.position[rows], 2, axis=0, mode="nearest")
            moving.append(replace(account(rows).thing, path=path))
    accounts = merged(
        standing, route, lambda parts: account(np.sort(np.concatenate([x.rows for x in parts])))
    )

    def is_sure(account: _Account) -> bool:
        scores, thing = sightings.score[account.rows], account.thing
        if is_rider(thing.label):  # One who stands is waiting, or is a parked bicycle misread.
            return False
        if not dense[thing.frames[0]]:
            return bool(scores.sum() >= _LEAST_BEST_SCORE)
        is_clear = scores.sum() >= _LEAST_TOTAL_SCORE and scores.max() >= _LEAST_BEST_SCORE
        return is_clear and not _is_driven_through(route, thing)

    return [x.thing for x in accounts if is_sure(x)], moving


def _is_driven_through(route: Route, thing: Thing) -> bool:
    """What stood where the camera soon passes was traffic: waiting, or seen too briefly."""
    last = thing.frames[-1]
    run = route.runs[bisect(route.runs, last, key=lambda run: run.start) - 1]
    soon = route.seconds[last : run.stop].searchsorted(route.seconds[last] + _SOON_SECONDS)
    gaps = route.position[last : last + soon, :2] - thing.position[:2]
    return bool((np.hypot(*gaps.T) < _LANE_METRES).any())


def _untangled(sightings: Sightings, rows: Array) -> list[Array]:
    """A track that leaps, yet mostly stands, has passed from one object to its neighbour."""
    step, noise = np.diff(sightings.position[rows, :2], axis=0), sightings.covariance[rows]
    is_leap = np.hypot(*step.T) > _LEAST_TRAVEL
    is_leap &= squared_distance(step, noise[1:] + noise[:-1]) > GATE
    if not is_leap.any():
        return [rows]
    pieces = np.split(rows, np.flatnonzero(is_leap) + 1)
    longest = max(pieces, key=len)
    return pieces if 2 * len(longest) > len(rows) and not _has_moved(sightings, longest) else [rows]


def _has_moved(sightings: Sightings, rows: Array) -> bool:
    """Compares parts of its time in view. Errors persist, so a part is no surer than its frames."""
    if len(rows) < _LEAST_SIGHTINGS:
        return False
    parts = []
    for part in np.array_split(rows, min(len(rows) // 2, 5)):
        place, covariance = _mean(sightings, part, np.ones(len(part)))
        parts.append((place, covariance * len(part)))
    return any(
        np.hypot(*(a - b)) > _LEAST_TRAVEL and squared_distance(a - b, first + second) > GATE
        for (a, first), (b, second) in combinations(parts, 2)
    )


def _mean(sightings: Sightings, rows: Array, weights: Array) -> tuple[Array, Array]:
    place, origin = sightings.position[rows, :2], sightings.position[rows[0], :2]
    information = sightings.information[rows] * weights[:, None, None]
    covariance = np.linalg.inv(information.sum(0))
    return origin + covariance @ np.einsum("nij,nj->i", information, place - origin), covariance


def _fused(route: Route, sightings: Sightings, rows: Array) -> Thing:
    frames, noise = sightings.frame[rows], sightings.covariance[rows]
    cell = (route.position[frames, :2] // _VIEWPOINT_METRES) @ (1, 2**24)
    _, viewpoint, counts = np.unique(cell, return_inverse=True, return_counts=True)
    weights = share = 1 / counts[viewpoint]
    for _ in range(3):  # Outliers lose their weight.
        place, covariance = _mean(sightings, rows, weights)
        weights = share / (1 + squared_distance(sightings.position[rows, :2] - place, noise) / 4)
    surest = noise[noise.trace(axis1=1, axis2=2).argmin()]
    covariance = covariance + _SHARED_ERROR**2 * surest
    weights = weights * sightings.score[rows] / noise.trace(axis1=1, axis2=2)
    labels, index = np.unique(sightings.label[rows], return_inverse=True)
    label = np.bincount(index, sightings.score[rows]).argmax()
    # A box that is back to front still lies along the same axis.
    front = np.exp(1j * sightings.bearing[rows])
    axis = np.sqrt(weights @ front**2)
    box2d = sightings.box2d[rows]
    clarity = (
        (box2d[:, 3] - box2d[:, 1]) * sightings.score[rows] / (1 + 9 * sightings.is_cut_off[rows])
    )
    return Thing(
        label=str(labels[label]),
        position=np.append(place, np.average(sightings.position[rows, 2], weights=weights)),
        covariance=covariance,
        frames=np.unique(frames),
        best=(int(frames[clarity.argmax()]), box2d[clarity.argmax()]),
        size=np.average(sightings.size[rows], 0, weights * (index == label)),
        bearing=float(np.angle(axis if (weights @ front / axis).real >= 0 else -axis)),
        score=float(sightings.score[rows].max()),
    )
