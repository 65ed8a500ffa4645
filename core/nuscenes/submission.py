"""The file of detections that nuScenes' server and devkit take."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from monolift.core.errors import InputError
from monolift.core.files import json_items, misshapen, replacing
from monolift.core.nuscenes.classes import KINDS
from monolift.core.nuscenes.tables import Box, Pose

NAME = "results.json"
MAX_BOXES = 500
_META = {
    f"use_{source}": source == "camera"
    for source in ("camera", "lidar", "radar", "map", "external")
}


def merged(per_camera: Sequence[Sequence[Box]]) -> list[Box]:
    """A sample's boxes, best first. Where two cameras see one object, the better box stays."""
    ranked = [(camera, box) for camera, boxes in enumerate(per_camera) for box in boxes]
    kept: dict[str, list[tuple[int, Box]]] = {name: [] for name in KINDS}
    best = []
    for camera, box in sorted(ranked, key=lambda entry: -entry[1].score):
        others = [x.pose.position for seen_by, x in kept[box.name] if seen_by != camera]
        apart = np.linalg.norm(np.reshape(others, (-1, 3)) - box.pose.position, axis=1)
        if not (apart < max(1, box.size[0] / 2)).any():
            kept[box.name].append((camera, box))
            best.append(box)
    return best[:MAX_BOXES]


@contextmanager
def writing(path: Path) -> Iterator[Callable[[str, Sequence[Box]], None]]:
    """Yields `add(token, boxes)`. The file appears when the block ends."""
    with replacing(path) as scratch, scratch.open("w") as file:
        file.write(f'{{"meta": {json.dumps(_META)},\n"results": {{')
        start = file.tell()

        def add(token: str, boxes: Sequence[Box]) -> None:
            records = json.dumps([_record(token, box) for box in boxes])
            file.write(f"{',' * (file.tell() > start)}\n{json.dumps(token)}: {records}")

        yield add
        file.write("}}\n")


def read(path: Path) -> dict[str, list[Box]]:
    """`path` is the file, or the folder that `score` wrote it to."""
    path = path / NAME if path.is_dir() else path
    with misshapen(path, "a nuScenes submission"):
        results = {
            token: list(map(_box, rows)) for token, rows in json_items(path, "results", True)
        }
        if max(map(len, results.values()), default=0) > MAX_BOXES:
            raise InputError(f"a sample has over {MAX_BOXES} boxes")
        return results


def _record(token: str, box: Box) -> dict[str, Any]:
    return {
        "sample_token": token,
        "translation": box.pose.position.round(3).tolist(),
        "size": box.size[[1, 0, 2]].astype(float).round(3).tolist(),
        "rotation": np.roll(Rotation.from_matrix(box.pose.rotation).as_quat(), 1).round(5).tolist(),
        "velocity": box.velocity.tolist(),
        "detection_name": box.name,
        "detection_score": round(box.score, 6),
        "attribute_name": box.attribute,
    }


def _box(record: dict[str, Any]) -> Box:
    name, size = record["detection_name"], np.array(record["size"], float)[[1, 0, 2]]
    if name not in KINDS or not (size > 0).all():
        raise InputError(f"a '{name}' is no class of the task, or has no size")
    velocity = np.array(record["velocity"], float).reshape(2)
    return Box(
        name,
        Pose.of(record),
        size,
        velocity,
        record["attribute_name"],
        float(record["detection_score"]),
    )
