"""Drives whose objects are known, and how well a map finds them."""

import csv
import json
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pyproj import Geod

from monolift.client.batch.dataset import read_scored
from monolift.client.mapping.observing import observe
from monolift.client.mapping.route import Route
from monolift.client.mapping.sightings import Sightings
from monolift.core.boxes import area_2d, intersection_2d, iou_2d, yaw_rotation
from monolift.core.generated.shapes import KINDS
from monolift.core.generated.street import CLASSES, STREET_CAMERA, Street, photograph
from monolift.core.scene import COLUMNS, Scene

_EARTH = Geod(ellps="WGS84")
_VEHICLES = ("Car", "Van", "Truck")


class Truth(NamedTuple):
    """For each frame, rows of KITTI's tracking labels: id, class, occlusion, 2D box and centre."""

    rows: list[list[tuple[int, str, int, np.ndarray, np.ndarray]]]
    # Longitude and latitude of what stands still, by id, where they are known apart from the GPS.
    places: dict[int, tuple[float, float]]
    poles: list[tuple[float, float]]


def kitti_truth(drive: Path) -> Truth:
    rows: list[list] = [[] for _ in (drive / "image_02/data").iterdir()]
    for line in (drive / "tracking_labels.txt").read_text().splitlines():
        frame, number, label, _, occlusion, _, *rest = line.split()
        values = np.array(rest, float)
        center = np.add(values[7:10], (0.06, -values[4] / 2, 0))  # To the colour camera.
        rows[int(frame)].append((int(number), label, int(occlusion), values[:4], center))
    return Truth(rows, {}, [])


def write_drive(
    folder: Path,
    seed: int,
    start: tuple[float, float] = (8.4, 49.0),
    heading: float = 70,
    noise: float = 0.5,
    metres: np.ndarray | None = None,
    has_speed: bool = True,
) -> Truth:
    """Ten frames a second behind a cyclist, with `noise` metres on each fix and `drive.csv`."""
    random, street = np.random.default_rng(seed), Street.of(seed)
    street = replace(street, poles=np.add(street.poles, (0, 8, 0, 0)))
    kept = np.flatnonzero(
        (np.abs(street.traffic.center[:, 0]) > 2.5) & np.isin(street.traffic.label, _VEHICLES)
    )
    parked = replace(street.traffic[kept], center=np.add(street.traffic.center[kept], (0, 0, 10)))
    paints = [*(street.paints[row] for row in kept), (30, 90, 200)]

    def place(x: float, z: float) -> tuple[float, float]:
        return _EARTH.fwd(*start, heading + np.degrees(np.arctan2(x, z)), np.hypot(x, z))[:2]

    folder.mkdir(parents=True, exist_ok=True)
    table, rows = [], []
    if metres is None:  # Between 6 and 10 m/s.
        metres = 0.8 * np.arange(70) + 2.5 * np.sin(np.arange(70) / 12.5)
    for frame, (ahead, speed) in enumerate(zip(metres, 10 * np.gradient(metres), strict=True)):
        center, size = (1.7, 0.79, 8 + max(ahead, 0.3 * frame)), KINDS["Cyclist"][1]
        row = (CLASSES.index("Cyclist"), 1, (0, 0, 0, 0), center, size, yaw_rotation(-np.pi / 2), 0)
        cyclist = Scene(CLASSES, *([value] for value in row))
        both = {x: np.concatenate([getattr(parked, x), getattr(cyclist, x)]) for x in COLUMNS}
        now = replace(street, traffic=Scene(CLASSES, **both), paints=paints).ahead(ahead)
        image, labels, _ = photograph(now, STREET_CAMERA)
        image.save(folder / f"{frame:04}.jpg", quality=90)
        ids = [np.linalg.norm(now.traffic.center - x, axis=1).argmin() for x in labels.center]
        rows.append(
            list(zip(ids, labels.names, labels.occlusion, labels.box2d, labels.center, strict=True))
        )
        longitude, latitude = place(*random.normal((0, ahead), noise))
        time = datetime(2026, 5, 1) + timedelta(seconds=frame / 10)
        bearing = heading + random.normal(0, 0.3 * noise)
        table.append(
            [
                f"{frame:04}.jpg",
                STREET_CAMERA.fx,
                time.isoformat(),
                latitude,
                longitude,
                bearing,
                noise,
            ]
            + [speed + random.normal(0, 0.1)] * has_speed
        )
    with (folder / "drive.csv").open("w", newline="") as file:
        headings = ["image", "focal", "time", "latitude", "longitude", "heading", "accuracy"]
        headings += ["speed"] * has_speed
        csv.writer(file).writerows([headings, *table])
    places = {row: place(x, z) for row, (x, _, z) in enumerate(parked.center)}
    return Truth(rows, places, [place(x, z) for x, z, *_ in street.poles])


def judge(truth: Truth, scored: Path, folder: Path) -> dict[str, object]:
    """Errors are in metres. A vehicle is real within 2 m of a parked one."""
    route = Route.of(list(observe(read_scored(scored, masks=False), 0.1)), print)
    sightings, at = Sightings.along(route), route.projection
    objects, tracks = (
        json.loads((folder / f"{x}.geojson").read_text())["features"] for x in ("objects", "tracks")
    )
    row_of = {frame.name: row for row, frame in enumerate(route.frames)}
    seen: dict[int, list] = {}
    for frame, rows in enumerate(truth.rows):
        for number, label, occlusion, box, center in rows:
            if label in _VEHICLES:
                place = route.position[frame] + route.turn[frame] @ center
                seen.setdefault(number, []).append((frame, label, occlusion, box, place[:2]))
    paths = {number: np.array([view[4] for view in views]) for number, views in seen.items()}
    parked = {n: np.median(path, 0) for n, path in paths.items() if np.ptp(path, axis=0).max() < 3}
    parked |= {number: np.array(at(*place)) for number, place in truth.places.items()}

    def located(*labels: str) -> tuple[list[dict], np.ndarray]:
        chosen = [x for x in objects if x["properties"]["label"] in labels]
        return chosen, np.array([at(*x["geometry"]["coordinates"]) for x in chosen]).reshape(-1, 2)

    def is_dont_care(feature: dict) -> bool:
        box, rows = (
            np.array(feature["properties"]["best_box"]),
            truth.rows[row_of[feature["properties"]["best_frame"]]],
        )
        return any(
            x[1] == "DontCare" and intersection_2d(box, x[3]) > area_2d(box) / 2 for x in rows
        )

    (vehicles, places), fused, singles, copies = located(*_VEHICLES), [], [], []
    apart = np.linalg.norm(places[:, None] - np.array(list(parked.values())), axis=-1)
    for column, number in enumerate(parked):
        clear = [view for view in seen.get(number, ()) if view[2] <= 1]
        if len(clear) >= 10 and clear[0][1] == "Car":
            fused.append(apart[:, column].min(initial=np.inf))
            copies.append(int(((apart.argmin(1) == column) & (apart[:, column] < 3)).sum()))
            for frame, _, _, box, _ in seen[number]:
                rows = np.flatnonzero(
                    (sightings.frame == frame) & (iou_2d(sightings.box2d, box) > 0.5)
                )
                singles += np.linalg.norm(
                    sightings.position[rows, :2] - parked[number], axis=1
                ).tolist()
    is_real = apart.min(1) < 2
    counted = is_real | ~np.array([is_dont_care(x) for x in vehicles], bool)
    poles = np.array([at(*place) for place in truth.poles]).reshape(-1, 2)
    pole_errors = (
        np.linalg.norm(located("pole")[1][:, None] - poles, axis=-1).min(1) if len(poles) else []
    )
    return {
        "errors": np.round(fused, 2).tolist(),
        "copies": copies,
        "single_median": round(float(np.median(singles)), 2),
        "real": int(is_real.sum()),
        "vehicles": int(counted.sum()),
        "parked_cyclists": len(located("Cyclist")[0]),
        "cyclist_tracks": [
            x["properties"]["sightings"] for x in tracks if x["properties"]["label"] == "Cyclist"
        ],
        "pole_errors": np.round(pole_errors, 2).tolist(),
    }
