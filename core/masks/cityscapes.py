"""Cityscapes, and KITTI semantics, which uses its class ids in another layout."""

from functools import partial
from pathlib import Path

import numpy as np

from monolift.core.errors import InputError
from monolift.core.images import list_images
from monolift.core.masks.dataset import (
    MaskFrame,
    MaskSet,
    first_folder,
    images_by_name,
    read_classes,
    read_numbers,
)
from monolift.core.masks.labels import VOID
from monolift.core.masks.panoptic import Panoptic
from monolift.core.masks.vocabularies import CITYSCAPES, CITYSCAPES_IDS

_CLASS_OF_ID = np.full(34, VOID)
_CLASS_OF_ID[list(CITYSCAPES_IDS.values())] = np.arange(len(CITYSCAPES))


def open_kitti_semantics(root: Path, split: str) -> MaskSet | None:
    """`instance/` or `semantic/` beside `image_2/`, in `root` or in its `training/`."""
    names = ("instance", "semantic", "training/instance", "training/semantic")
    if (folder := first_folder(root, names)) is None:
        return None
    photos = images_by_name(folder.parent / "image_2")
    read = _read_kitti_instances if folder.name == "instance" else _read_classes
    frames = [MaskFrame(p.stem, photos.get(p.stem), partial(read, p)) for p in list_images(folder)]
    return MaskSet(root, CITYSCAPES, frames)


def open_cityscapes(root: Path, split: str) -> MaskSet | None:
    """`gtFine/SPLIT/CITY/` beside `leftImg8bit/`. `root` may be any of those three levels."""
    parts = root.resolve().parts
    if "gtFine" in parts[-3:]:
        folder = root / split if parts[-1] == "gtFine" else root
    elif not (folder := root / "gtFine" / split).is_dir():
        return None
    frames = []
    for kind, read in (("instanceIds", _read_instances), ("labelIds", _read_classes)):
        for path in sorted(folder.resolve().rglob(f"*_gtFine_{kind}.png")):
            name = path.name.replace(f"gtFine_{kind}.png", "leftImg8bit")
            city = path.parent.relative_to(path.parents[2])
            photo = path.parents[3] / "leftImg8bit" / city / f"{name}.png"
            frames.append(MaskFrame(name, photo if photo.exists() else None, partial(read, path)))
        if frames:
            break
    return MaskSet(root, CITYSCAPES, frames)


def _read_classes(path: Path) -> Panoptic:
    return read_classes(path, CITYSCAPES, _CLASS_OF_ID)


def _read_kitti_instances(path: Path) -> Panoptic:
    """`id * 256 + number`, where number 0 is no single instance."""
    ids = np.arange(256 * len(_CLASS_OF_ID))
    id_map = read_numbers(path, len(ids))
    if id_map.dtype == np.uint8:
        raise InputError(f"{path} has 8 bits, so it lost its classes. Give the 16-bit original.")
    return Panoptic.from_ids(CITYSCAPES, id_map, _CLASS_OF_ID[ids // 256], ids % 256 == 0)


def _read_instances(path: Path) -> Panoptic:
    """`id * 1000 + number` for an instance, and the bare id for stuff and crowds."""
    ids = np.arange(1000 * len(_CLASS_OF_ID))
    is_bare = ids < len(_CLASS_OF_ID)
    classes = _CLASS_OF_ID[np.where(is_bare, ids, ids // 1000)]
    return Panoptic.from_ids(CITYSCAPES, read_numbers(path, len(ids)), classes, is_bare)
