"""The key frames of a split, with their annotations. Positions are in nuScenes' global frame."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from monolift.core.boxes import Array
from monolift.core.camera import Camera
from monolift.core.errors import InputError
from monolift.core.files import json_items, misshapen
from monolift.core.kitti.folder import read_split

# The scenes of the official val splits. Every other scene of a version is in its train split.
_VAL_SCENES = {
    "trainval": "3 12-18 35-36 38-39 92-110 221 268-278 329-332 344-346 519-524 552-565 625-627 "
    "629-630 632-638 770-771 775 777-778 780-784 794-800 802 904-917 919-931 962-963 966-969 "
    "971-972 1059-1073",
    "mini": "103 916",
}
_SPLITS = {"train", "val", "mini_train", "mini_val", "test", "all"}
_LONGEST_GAP_SECONDS = 1.5


class Pose(NamedTuple):
    """From a part's own frame to its parent's."""

    rotation: Array
    position: Array

    @classmethod
    def of(cls, record: dict[str, Any]) -> "Pose":
        rotation = Rotation.from_quat(np.roll(record["rotation"], -1)).as_matrix()
        return cls(rotation, np.array(record["translation"], float).reshape(3))

    def then(self, parent: "Pose") -> "Pose":
        return Pose(
            parent.rotation @ self.rotation, parent.rotation @ self.position + parent.position
        )


class Box(NamedTuple):
    """The box's frame has x along its heading and z up."""

    name: str
    pose: Pose
    size: Array  # Length, width, height.
    velocity: Array  # NaN where unknown.
    attribute: str = ""
    score: float = 1.0
    points: int = 1
    visibility: int = 4  # From 1, under 40% visible, to 4, over 80%.


class Photo(NamedTuple):
    image: Path
    camera: Camera
    pose: Pose
    channel: str


@dataclass
class Sample:
    """One moment: the photos of every camera, and the vehicle's position at its lidar's sweep."""

    token: str
    scene: str = ""
    place: str = ""
    seconds: float = 0
    photos: list[Photo] = field(default_factory=list)
    boxes: list[Box] = field(default_factory=list)
    position: Array | None = None


def table_folder(root: Path, split: str | None = None) -> Path | None:
    """`root` is the data set's folder, or a version's inside it."""
    if (root / "sample_data.json").is_file():
        return root
    versions = sorted(path.parent for path in root.glob("*/sample_data.json"))
    ending = {"test": "test", "mini_train": "mini", "mini_val": "mini"}.get(split or "", "trainval")
    return next(
        (path for path in versions if path.name.endswith(ending)), next(iter(versions), None)
    )


def read_samples(root: Path, split: str, with_boxes: bool = True) -> list[Sample]:
    """`split` is train, val, mini_train, mini_val, test, all, or a file of scene names."""
    folder = table_folder(root, split)
    if folder is None:
        raise InputError(f"{root} has no nuScenes tables, such as v1.0-mini. Give its root.")
    with misshapen(folder, "a set of nuScenes tables"):
        scenes, places = list(_table(folder, "scene")), _by_token(folder, "log", "location")
        names = set(_scene_names(folder, [scene["name"] for scene in scenes], split))
        chosen = {
            x["token"]: (x["name"], places[x["log_token"]]) for x in scenes if x["name"] in names
        }
        samples = {
            row["token"]: Sample(row["token"], *chosen[row["scene_token"]], row["timestamp"] / 1e6)
            for row in _table(folder, "sample")
            if row["scene_token"] in chosen
        }
        _add_photos(folder, samples)
        if with_boxes:
            _add_boxes(folder, samples)
    if not samples:
        raise InputError(f"{folder} has no sample in the split '{split}'. Give another --split.")
    return list(samples.values())


def _table(folder: Path, name: str) -> Iterator[dict[str, Any]]:
    """Streamed, since the largest takes over a gigabyte."""
    return json_items(folder / f"{name}.json", "item")


def _by_token(folder: Path, name: str, key: str) -> dict[str, Any]:
    return {row["token"]: row[key] for row in _table(folder, name)}


def _scene_names(folder: Path, names: list[str], split: str) -> list[str]:
    if split not in _SPLITS:
        return read_split(Path(split), names, folder)
    if split in ("all", "test"):
        return names
    ranges = re.findall(
        r"(\d+)-?(\d*)", _VAL_SCENES["mini" if folder.name.endswith("mini") else "trainval"]
    )
    val = {f"scene-{n:04}" for low, high in ranges for n in range(int(low), int(high or low) + 1)}
    return [name for name in names if (name in val) == split.endswith("val")]


def _add_photos(folder: Path, samples: dict[str, Sample]) -> None:
    channels = _by_token(folder, "sensor", "channel")
    mounts = {row["token"]: row for row in _table(folder, "calibrated_sensor")}
    records = [
        r
        for r in _table(folder, "sample_data")
        if r["is_key_frame"] and r["sample_token"] in samples
    ]
    wanted = {record["ego_pose_token"] for record in records}
    poses = {row["token"]: row for row in _table(folder, "ego_pose") if row["token"] in wanted}
    for record in records:
        sample, mount = samples[record["sample_token"]], mounts[record["calibrated_sensor_token"]]
        is_lidar = (channel := channels[mount["sensor_token"]]) == "LIDAR_TOP"
        if not is_lidar and not mount["camera_intrinsic"]:
            continue
        vehicle = Pose.of(poses[record["ego_pose_token"]])
        if is_lidar or sample.position is None:
            sample.position = vehicle.position
        if not is_lidar:
            (fx, _, cx), (_, fy, cy), _ = mount["camera_intrinsic"]
            camera = Camera(fx, fy, cx, cy, (record["width"], record["height"]))
            image = folder.resolve().parent / record["filename"]
            sample.photos.append(Photo(image, camera, Pose.of(mount).then(vehicle), channel))


def _add_boxes(folder: Path, samples: dict[str, Sample]) -> None:
    categories, attributes = (_by_token(folder, name, "name") for name in ("category", "attribute"))
    instances = _by_token(folder, "instance", "category_token")
    rows = {
        r["token"]: r for r in _table(folder, "sample_annotation") if r["sample_token"] in samples
    }
    for row in rows.values():
        first, last = (rows.get(row[side], row) for side in ("prev", "next"))
        elapsed = samples[last["sample_token"]].seconds - samples[first["sample_token"]].seconds
        is_timely = 0 < elapsed <= _LONGEST_GAP_SECONDS * ((first is not row) + (last is not row))
        moved = np.subtract(last["translation"], first["translation"])[:2]
        box = Box(
            name=categories[instances[row["instance_token"]]],
            pose=Pose.of(row),
            size=np.array(row["size"], float)[[1, 0, 2]],
            velocity=moved / (elapsed if is_timely else np.nan),
            attribute=next((attributes[token] for token in row["attribute_tokens"]), ""),
            points=row["num_lidar_pts"] + row["num_radar_pts"],
            visibility=int(row["visibility_token"] or 4),
        )
        samples[row["sample_token"]].boxes.append(box)
