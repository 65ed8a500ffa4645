"""The map's features, as RFC 7946 has them. docs/mapping.md lists their properties."""

import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from monolift.client.mapping.route import Route
from monolift.client.mapping.things import Thing
from monolift.core.boxes import Array
from monolift.core.files import replacing

Feature = dict[str, Any]
FORMAT_VERSION = 1
_DECIMALS = 7  # About a centimetre.


def thing_feature(thing: Thing, number: int, route: Route) -> Feature:
    times = [time for row in thing.frames if (time := route.frames[row].time)]
    best, box2d = thing.best
    is_facing = thing.bearing is not None and thing.path is None
    properties = {
        "label": thing.label,
        "score": _rounded(thing.score),
        "heading": _rounded(math.degrees(thing.bearing - route.north[best]) % 360, 1)
        if is_facing
        else None,
        **dict(zip(("length", "width", "height"), map(_rounded, thing.size), strict=True)),
        "uncertainty": _rounded(thing.uncertainty(route)),
        "sightings": len(thing.frames),
        "first_time": min(times).isoformat() if times else None,
        "last_time": max(times).isoformat() if times else None,
        "best_frame": route.frames[best].name,
        "best_box": [round(side) for side in box2d.tolist()],
    }
    if thing.path is not None:
        return line_feature(thing.path, route, properties) | {"id": number}
    (place,) = route.degrees(thing.position[None]).round(_DECIMALS).tolist()
    if route.frames[best].pose.altitude is not None:
        properties["altitude"] = _rounded(thing.position[2])
    geometry = {"type": "Point", "coordinates": place}
    return {"type": "Feature", "id": number, "geometry": geometry, "properties": properties}


def placed_lines(label: str, lines: list[Array], route: Route, error: float) -> list[Feature]:
    """Each is as unsure as the worst fix and heading along it, and `error` more."""
    tree, features = KDTree(route.position[:, :2]), []
    for line in lines:
        distance, rows = tree.query(line)
        sigma = np.hypot(route.accuracy[rows], route.heading_sigma[rows] * distance).max()
        properties = {"label": label, "uncertainty": _rounded(np.hypot(sigma, error))}
        features.append(line_feature(line, route, properties))
    return features


def line_feature(points: Array, route: Route, properties: dict[str, Any]) -> Feature:
    degrees = route.degrees(points).round(_DECIMALS)
    # The standard wants a line cut where it crosses the antimeridian.
    parts = np.split(degrees, np.flatnonzero(np.abs(np.diff(degrees[:, 0])) > 180) + 1)
    lines = [part.tolist() * (1 + (len(part) == 1)) for part in parts]
    kind, coordinates = ("MultiLineString", lines) if lines[1:] else ("LineString", lines[0])
    geometry = {"type": kind, "coordinates": coordinates}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def write_features(path: Path, features: Iterable[Feature]) -> None:
    rows = ",\n".join(json.dumps(feature, allow_nan=False) for feature in features)
    head = f'"type": "FeatureCollection", "format_version": {FORMAT_VERSION}'
    with replacing(path) as scratch:
        scratch.write_text(f'{{{head}, "features": [\n{rows}\n]}}\n')


def _rounded(value: float | None, decimals: int = 2) -> float | None:
    return None if value is None or math.isnan(value) else round(float(value), decimals)
