"""A scored frame as a Parquet row, and back. docs/scoring.md documents each column."""

import io
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from PIL import Image

from monolift.client.batch.shots import MOUNTING, Shot, Taken
from monolift.core.camera import Camera
from monolift.core.kitti.calibration import Calibration
from monolift.core.masks.dataset import png_bytes
from monolift.core.masks.labels import Label, LabelSet
from monolift.core.masks.panoptic import NO_BOX, Panoptic
from monolift.core.masks.vocabularies import cityscapes_classes
from monolift.core.pose import Pose
from monolift.core.scene import COLUMNS, Scene

VERSION = 1
VERSION_KEY = b"monolift.format_version"
Row = dict[str, Any]

_FLOATS = pa.list_(pa.float32())
_OBJECT = {
    "label": pa.string(),
    "score": pa.float32(),
    "has_3d": pa.bool_(),
    **dict.fromkeys(("box2d", "center", "size"), _FLOATS),
    "yaw": pa.float32(),
    "rotation": pa.list_(_FLOATS),
    "depth_sigma": pa.float32(),
}
_SEGMENT = {
    "label": pa.string(),
    "is_thing": pa.bool_(),
    "score": pa.float32(),
    "object": pa.int32(),
}
_POSE = tuple(Pose.__dataclass_fields__)
_INTRINSICS = ("fx", "fy", "cx", "cy")
FRAMES = pa.schema(
    {
        **dict.fromkeys(("frame", "image", "sequence"), pa.string()),
        "time": pa.timestamp("us"),
        **dict.fromkeys(("width", "height"), pa.int32()),
        **dict.fromkeys(_INTRINSICS, pa.float64()),
        "lens": pa.string(),
        **dict.fromkeys(("distortion", "label_origin"), pa.list_(pa.float64())),
        **dict.fromkeys((*MOUNTING, *_POSE), pa.float64()),
        "model": pa.string(),
        "objects": pa.list_(pa.struct(_OBJECT)),
        "segments": pa.list_(pa.struct(_SEGMENT)),
        "mask": pa.binary(),
    },
    {VERSION_KEY: str(VERSION)},
)
ERRORS = pa.schema(dict.fromkeys(("frame", "image", "kind", "cause"), pa.string()), FRAMES.metadata)


class Scored(NamedTuple):
    frame: str
    image: str
    taken: Taken
    scene: Scene


def storable(text: str) -> str:
    """A file's name need not be UTF-8, but Parquet's text must be."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def error_row(shot: Shot, kind: str, cause: str) -> Row:
    return dict(zip(ERRORS.names, map(storable, (shot.name, shot.image, kind, cause)), strict=True))


def to_row(scored: Scored) -> Row:
    frame, image, (size, calibration, time, pose, sequence), scene = scored
    row: Row = {"frame": storable(frame), "image": storable(image), "time": time}
    row |= {"sequence": sequence and storable(sequence), "width": size[0], "height": size[1]}
    row |= {"model": scene.model, "objects": scene.to_records(decimals=7)}
    if calibration is not None:
        camera = vars(calibration.camera)
        row |= {name: camera[name] for name in (*_INTRINSICS, "lens", "distortion")}
        row |= {column: camera[name] for column, name in MOUNTING.items()}
        row["label_origin"] = calibration.label_origin
    if (panoptic := scene.panoptic) is not None:
        ids = (panoptic.segment_map + 1).astype(np.uint8 if len(panoptic) < 256 else np.uint16)
        columns = (
            [panoptic.classes[index] for index in panoptic.segment_class],
            panoptic.is_thing.tolist(),
            panoptic.segment_score.tolist(),
            [None if box == NO_BOX else box for box in panoptic.segment_box.tolist()],
        )
        row["segments"] = [dict(zip(_SEGMENT, x, strict=True)) for x in zip(*columns, strict=True)]
        row["mask"] = png_bytes(ids)
    return row | (vars(pose) if pose else {})


def from_row(row: Row) -> Scored:
    """A scene's classes and labels are only those that it shows."""
    size, calibration, pose = (row["width"], row["height"]), None, None
    if row["fx"] is not None:
        fields = {name: row[name] for name in (*_INTRINSICS, "lens", "distortion")}
        fields |= {name: row[column] for column, name in MOUNTING.items()}
        calibration = Calibration(Camera(size=size, **fields), tuple(row["label_origin"]))
    if row["latitude"] is not None:
        pose = Pose(**{name: row[name] for name in _POSE})
    objects = row["objects"]
    classes = sorted({found["label"] for found in objects})
    columns = {"class_id": np.array([classes.index(found["label"]) for found in objects], int)}
    for name, (_, shape) in COLUMNS.items():
        if name not in columns:
            blank = np.full(shape, np.nan)
            values = [blank if found[name] is None else found[name] for found in objects]
            columns[name] = np.array(values, np.float32).reshape(-1, *shape)
    panoptic = _panoptic(row["segments"], row["mask"]) if row.get("mask") else None
    scene = Scene(tuple(classes), panoptic=panoptic, model=row["model"], **columns)
    taken = Taken(size, calibration, row["time"], pose, row["sequence"])
    return Scored(row["frame"], row["image"], taken, scene)


def _panoptic(segments: list[Row], mask: bytes) -> Panoptic:
    labels = _labels(frozenset((x["label"], x["is_thing"]) for x in segments))
    return Panoptic(
        labels,
        np.subtract(np.asarray(Image.open(io.BytesIO(mask), formats=["PNG"])), 1, dtype=np.int16),
        np.array([labels.names.index(x["label"]) for x in segments], np.int32),
        np.array([NO_BOX if x["object"] is None else x["object"] for x in segments], np.int32),
        np.array([x["score"] for x in segments], np.float32),
        np.zeros(len(segments), bool),
    )


@lru_cache(maxsize=256)
def _labels(kinds: frozenset[tuple[str, bool]]) -> LabelSet:
    grey = (128, 128, 128)
    return LabelSet(tuple(Label(x, y, grey, x, cityscapes_classes(x)) for x, y in sorted(kinds)))
