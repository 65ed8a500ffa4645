"""Scored frames in, a map's files out."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from monolift.client.batch.schema import Scored
from monolift.client.mapping import geojson, ground
from monolift.client.mapping.cloud import writing_cloud
from monolift.client.mapping.landmarks import triangulate
from monolift.client.mapping.objects import fuse_objects
from monolift.client.mapping.observing import GROUND, observe
from monolift.client.mapping.route import Route
from monolift.client.mapping.sightings import Sightings
from monolift.client.mapping.things import Thing
from monolift.client.records import check_record, record_text
from monolift.core.boxes import Array
from monolift.core.errors import InputError
from monolift.core.files import replacing
from monolift.core.masks.vocabularies import is_person, is_rider

PAGE = "map.html"
_RECORD, _CLOUD = "monolift.json", "cloud.las"
_LAYERS = ("objects", "tracks", "road_edges", "route")
# Between a hand and a car's roof.
_USUAL_HEIGHT = 1.5
_LEAST_FEET, _NEAR_METRES = 30, 20


@dataclass(frozen=True)
class Map:
    """`layers` are the features of each GeoJSON file. Those of `things` have its index as id."""

    route: Route
    things: list[Thing]
    layers: dict[str, list[geojson.Feature]]


@dataclass(frozen=True)
class Mapper:
    """`tell` gets a line for each frame that is skipped, and for each thing that is assumed."""

    source: str
    out: Path
    tell: Callable[[str], None]
    min_score: float = 0.1
    people: bool = False
    camera_height: float | None = None

    def __post_init__(self) -> None:
        names = (PAGE, _CLOUD, *(f"{layer}.geojson" for layer in _LAYERS))
        if (self.out / _RECORD).exists():
            check_record(self.out / _RECORD, self._record)
        elif taken := [name for name in names if (self.out / name).exists()]:
            raise InputError(
                f"{self.out} holds {taken[0]}, which Monolift did not write. Give another --out."
            )

    def write(self, frames: Iterable[Scored]) -> Map:
        """All but the page."""
        if not (observed := list(observe(self._usable(frames), self.min_score))):
            raise InputError(
                f"No frame of {self.source} has a position and a camera. Give geotagged photos, a "
                "KITTI raw drive, or a manifest with latitude and longitude."
            )
        route = Route.of(observed, lambda cause: self.tell(f"Skipped: {cause}"))
        standing, moving = (
            [thing for thing in things if self.people or not _is_on_foot(thing.label)]
            for things in fuse_objects(route, Sightings.along(route))
        )
        standing = sorted(standing + triangulate(route), key=lambda thing: thing.frames[0])
        with replacing(self.out / _RECORD) as scratch:
            scratch.write_text(record_text(self._record))
        pieces = []
        with writing_cloud(self.out / _CLOUD, route) as cloud:
            for tile in ground.tiles(route, self._heights(route)):
                points, kinds = tile.points()
                pieces += tile.edges()
                for kind in np.unique(kinds):
                    cloud.add(points[kinds == kind], GROUND[kind])
            for thing in standing:
                cloud.add_thing(thing)
        features = [geojson.thing_feature(x, n, route) for n, x in enumerate(standing + moving)]
        edges = geojson.placed_lines("road edge", ground.joined_edges(pieces), route, ground.ERROR)
        runs = [_simplified(route.position[run, :2]) for run in route.runs]
        parts = (
            features[: len(standing)],
            features[len(standing) :],
            edges,
            geojson.placed_lines("route", runs, route, 0),
        )
        layers = dict(zip(_LAYERS, parts, strict=True))
        for name, layer in layers.items():
            geojson.write_features(self.out / f"{name}.geojson", layer)
        return Map(route, standing + moving, layers)

    @property
    def _record(self) -> dict[str, object]:
        return {"format_version": geojson.FORMAT_VERSION, "format": "map", "input": self.source}

    def _usable(self, frames: Iterable[Scored]) -> Iterator[Scored]:
        for frame in frames:
            if frame.taken.pose and frame.taken.calibration:
                yield frame
            else:
                self.tell(
                    f"Skipped: {frame.frame} has no {'camera' if frame.taken.pose else 'position'}."
                )

    def _heights(self, route: Route) -> Array:
        """The option, else each frame's own, else how far below it near boxes stand."""
        heights = np.array([self.camera_height or x.camera.height for x in route.frames], float)
        if all(frame.ground is None for frame in route.frames):
            self.tell(
                "There are no masks, so no poles, signs, edges or ground. Score with --masks."
            )
        elif (is_unknown := np.isnan(heights)).any():
            feet = np.concatenate(
                [
                    (boxes.center @ frame.camera.levelling[1] + boxes.size[:, 2] / 2)[
                        boxes.center[:, 2] < _NEAR_METRES
                    ]
                    for frame, is_wanted in zip(route.frames, is_unknown, strict=True)
                    if is_wanted
                    for boxes in [frame.objects]
                ]
            )
            height = np.median(feet).clip(0.3, 5) if len(feet) >= _LEAST_FEET else _USUAL_HEIGHT
            heights[is_unknown] = height
            self.tell(
                f"The ground is taken as {height:.2f} m below the camera. See --camera-height."
            )
        return heights


def _is_on_foot(label: str) -> bool:
    return is_person(label) and not is_rider(label)


def _simplified(points: Array) -> Array:
    line = shapely.linestrings(np.vstack([points, points[-1:]]))
    return shapely.get_coordinates(shapely.simplify(line, 0.05, preserve_topology=False))
