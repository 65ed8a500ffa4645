"""Where each frame's camera stood and how it was turned, in the metres of a UTM zone."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import groupby

import numpy as np
from pyproj import CRS, Geod, Proj

from monolift.client.mapping.observing import Observed
from monolift.client.mapping.paths import along_track, smoothed
from monolift.core.boxes import Array, axis_rotation
from monolift.core.camera import levelling
from monolift.core.errors import InputError

# What a phone's receiver manages in a street, in metres. It stands in for an accuracy not stated.
PHONE_ACCURACY = 5.0
# Most of a receiver's error drifts slowly. This share of it differs from one fix to the next.
JITTER_SHARE = 0.3
_JITTER_WITH_SPEED = 0.12
_MOST_KILOMETRES = 1000
_GAP_SECONDS, _GAP_METRES = 120, 60
# From a level camera's frame, heading north, to east, north and up.
_UPRIGHT = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])


@dataclass(frozen=True)
class Route:
    """Each array has a row for each frame. Frames are in order within their sequence.

    Attributes:
        runs: The stretches that no gap in time or place interrupts.
        turn: From the camera's frame to the map's east, north and up, with the map's scale.
        north: The map's bearing of true north, in radians.
        jitter: The part of a position's error that the frames around it do not share.
        seconds: NaN where a sequence has no times.
    """

    frames: list[Observed]
    crs: CRS
    runs: list[slice]
    position: Array
    turn: Array
    north: Array
    accuracy: Array
    jitter: Array
    heading_sigma: Array
    seconds: Array

    @classmethod
    def of(cls, observed: Sequence[Observed], skip: Callable[[str], None]) -> "Route":
        """`skip` is told of each frame that has no heading."""
        frames, seconds, sequence = _in_order(observed)

        def column(name: str) -> Array:
            return np.array([getattr(frame.pose, name) for frame in frames], float)

        crs, place, north, scale = _projected(column("longitude"), column("latitude"))
        accuracy = np.nan_to_num(column("accuracy"), nan=PHONE_ACCURACY).clip(min=0.02)
        heading, sigma = (
            np.radians(column("heading")) + north,
            np.radians(2 * accuracy).clip(0.005, 0.2),
        )
        is_gap = (np.diff(sequence) != 0) | (np.diff(seconds) > _GAP_SECONDS)
        run = np.append(0, (is_gap | (np.hypot(*np.diff(place, axis=0).T) > _GAP_METRES)).cumsum())
        altitude, speed = column("altitude"), np.abs(column("speed"))
        has_speed = ~np.isnan(speed + seconds)
        jitter = accuracy * np.where(has_speed, _JITTER_WITH_SPEED, JITTER_SHARE)
        for rows in _slices(run):
            if not np.isnan(seconds[rows.start]):
                place[rows] = smoothed(
                    *(x[rows] for x in (seconds, place, accuracy, speed, heading))
                )
            if (is_unknown := np.isnan(heading[rows])).any():
                along, error = along_track(
                    place[rows],
                    JITTER_SHARE * float(np.median(accuracy[rows])),
                    frames[rows.start].name,
                )
                heading[rows][is_unknown], sigma[rows][is_unknown] = along[is_unknown], error
            known = np.flatnonzero(~np.isnan(altitude[rows]))
            steps = np.arange(rows.stop - rows.start)
            altitude[rows] = np.interp(steps, known, altitude[rows][known]) if len(known) else 0
        tilts = [
            np.where(np.isnan(own), [getattr(x.camera, name) or 0 for x in frames], own)
            for name in ("pitch", "roll")
            for own in [column(f"attitude_{name}")]
        ]
        turn = scale[:, None, None] * axis_rotation(2, -heading) @ _UPRIGHT @ levelling(*tilts)
        for row in np.flatnonzero(np.isnan(heading)):
            skip(f"{frames[row].name} has no heading, and the camera hardly moves around it.")
        if not len(kept := np.flatnonzero(~np.isnan(heading))):
            raise InputError("No frame has a heading, nor a track to take one from. Give headings.")
        columns = (
            np.column_stack([place, altitude]),
            turn,
            north,
            accuracy,
            jitter,
            sigma,
            seconds,
        )
        return cls(
            [frames[row] for row in kept], crs, _slices(run[kept]), *(x[kept] for x in columns)
        )

    @cached_property
    def projection(self) -> Proj:
        return Proj(self.crs)

    def degrees(self, points: Array) -> Array:
        """(n, 2 or 3) on the map -> longitude and latitude."""
        east, north = points[:, :2].T.tolist()
        return np.column_stack(self.projection(east, north, inverse=True))


def _slices(labels: Array) -> list[slice]:
    edges = np.flatnonzero(np.diff(labels, prepend=-1, append=-1)).tolist()
    return list(map(slice, edges[:-1], edges[1:]))


def _in_order(observed: Sequence[Observed]) -> tuple[list[Observed], Array, Array]:
    """By time, or where a frame of a sequence has none, by the numbers in the names."""

    def by_name(frame: Observed) -> tuple[str, str]:
        return frame.sequence, re.sub(
            r"\d+", lambda number: number[0].zfill(20), frame.name.lower()
        )

    frames, seconds, sequence = [], [], []
    for number, (_, members) in enumerate(
        groupby(sorted(observed, key=by_name), lambda x: x.sequence)
    ):
        group = list(members)
        times = np.array([x.time and (x.time - datetime.min).total_seconds() for x in group], float)
        if np.isnan(times).any() or np.ptp(times) == 0:
            times[:] = np.nan
        else:
            group = [group[index] for index in np.argsort(times, kind="stable")]
            # Photos within one second may share a time.
            distinct, first = np.unique(np.sort(times) - times.min(), return_index=True)
            ends = (
                np.append(distinct, 2 * distinct[-1] - distinct[-2]),
                np.append(first, len(group)),
            )
            times = np.interp(np.arange(len(group)), ends[1], ends[0])
        frames += group
        seconds.append(times)
        sequence += [number] * len(group)
    return frames, np.concatenate(seconds), np.array(sequence)


def _projected(longitude: Array, latitude: Array) -> tuple[CRS, Array, Array, Array]:
    """The zone, the places in it, and at each the bearing of true north and the scale."""
    middle, earth = np.argsort(longitude)[len(longitude) // 2], Geod(ellps="WGS84")
    x, y = (np.full_like(longitude, axis[middle]) for axis in (longitude, latitude))
    if (reach := earth.inv(x, y, longitude, latitude)[2].max() / 1000) > _MOST_KILOMETRES:
        raise InputError(
            f"A frame lies {reach:,.0f} km from the others, and the limit is {_MOST_KILOMETRES:,}. "
            "Check its position, or map each region on its own."
        )
    zone = int((longitude[middle] + 180) // 6) % 60 + 1
    crs = CRS.from_epsg((32600 if latitude[middle] >= 0 else 32700) + zone)
    project, ones = Proj(crs), np.ones_like(longitude)
    place = np.column_stack(project(longitude, latitude))
    east, north = (
        np.column_stack(project(*earth.fwd(longitude, latitude, 0 * ones, ones)[:2])) - place
    ).T
    return crs, place, np.arctan2(east, north), np.hypot(east, north)
