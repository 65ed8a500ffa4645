"""Mapillary Vistas: version 1 keeps its labels in `SPLIT/`, version 2 in `SPLIT/vX.Y/`."""

import json
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from monolift.core.errors import InputError
from monolift.core.files import misshapen, read_text
from monolift.core.images import MAX_PIXELS
from monolift.core.masks.dataset import (
    MaskFrame,
    MaskSet,
    first_folder,
    images_by_name,
    read_classes,
    read_numbers,
)
from monolift.core.masks.labels import Label, LabelSet
from monolift.core.masks.panoptic import Panoptic
from monolift.core.masks.vocabularies import cityscapes_classes

_SPLIT_FOLDERS = {"train": "training", "val": "validation", "test": "testing"}


def open_vistas(root: Path, split: str) -> MaskSet | None:
    """`root` is the data set's, a split's or a version's. Of several, the oldest is read."""
    base = first_folder(root, [_SPLIT_FOLDERS.get(split, split)]) or root.resolve()
    readers = {"instances": _read_instances, "polygons": _read_polygons, "labels": _read_classes}
    versions = [base, *sorted(base.glob("v[0-9]*"))]
    folder = next(filter(None, (first_folder(version, readers) for version in versions)), None)
    if folder is None or (config := _config_of(folder)) is None:
        return None
    labels, read = read_config(config), readers[folder.name]
    photos = images_by_name(first_folder(folder.parent, ("images", "../images")))
    suffix = ".json" if folder.name == "polygons" else ".png"
    paths = sorted(p for p in folder.iterdir() if p.suffix.lower() == suffix and p.name[0] != ".")
    frames = [MaskFrame(p.stem, photos.get(p.stem), partial(read, p, labels)) for p in paths]
    return MaskSet(root, labels, frames)


def read_config(path: Path) -> LabelSet:
    with misshapen(path, "a Vistas config"):
        return LabelSet(
            tuple(
                Label(
                    name=entry["name"],
                    is_thing=bool(entry["instances"]),
                    color=tuple(entry["color"]),
                    category=entry["name"].rpartition("--")[0],
                    cityscapes=cityscapes_classes(entry["name"]),
                    is_scored=bool(entry["evaluate"]),
                )
                for entry in json.loads(read_text(path))["labels"]
            )
        )


def _config_of(folder: Path) -> Path | None:
    for parent in folder.resolve().parents[:3]:
        own, plain = parent / f"config_{folder.parent.name}.json", parent / "config.json"
        for path in (own, plain, *sorted(parent.glob("config_v*.json"))):
            if path.is_file():
                return path
    return None


def _read_classes(path: Path, labels: LabelSet) -> Panoptic:
    return read_classes(path, labels, np.arange(len(labels)))


def _read_instances(path: Path, labels: LabelSet) -> Panoptic:
    """`class * 256 + number`, where numbers start at 0."""
    classes = np.arange(len(labels)).repeat(256)
    return Panoptic.from_ids(labels, read_numbers(path, len(classes)), classes)


def _read_polygons(path: Path, labels: LabelSet) -> Panoptic:
    """Objects are listed from back to front, so each is painted over those before it."""
    with misshapen(path, "a Vistas polygon file"):
        file = json.loads(read_text(path))
        if file["width"] * file["height"] > MAX_PIXELS:
            raise InputError(f"It is over the limit of {MAX_PIXELS // 10**6} megapixels.")
        canvas, classes = Image.new("I", (file["width"], file["height"]), -1), []
        for index, entry in enumerate(file["objects"]):
            if entry["label"] not in labels.names:
                raise InputError(f"The config has no class '{entry['label']}'.")
            classes.append(labels.names.index(entry["label"]))
            if len(entry["polygon"]) > 2:
                ImageDraw.Draw(canvas).polygon([(x, y) for x, y in entry["polygon"]], index)
    return Panoptic.from_ids(labels, np.asarray(canvas), np.array(classes, int))
