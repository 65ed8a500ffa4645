"""Pairs KITTI label files with result files, with a Parquet data set, or with scenes."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from monolift.client.metrics.kitti.ap import evaluate_kitti
from monolift.core.errors import InputError
from monolift.core.kitti.folder import read_split
from monolift.core.kitti.objects import KittiObjects
from monolift.core.kitti.tables import ObjectTable
from monolift.core.scene import Scene

if TYPE_CHECKING:
    from monolift.core.frames import Frame


def read_labels(folder: Path, split: Path | None = None) -> tuple[list[str], ObjectTable]:
    """The frames of the split, or else of every label file."""
    files = _text_files(folder)
    names = sorted(files) if split is None else read_split(split, files, folder)
    return names, ObjectTable.read([files[name] for name in names])


def read_results(source: str, names: Sequence[str]) -> tuple[ObjectTable, int]:
    """Also returns how many of these frames have no result."""
    is_parquet = "://" in source or Path(source, "_monolift.json").exists()
    found = _parquet_objects(source, set(names)) if is_parquet else _text_files(Path(source))
    if found.keys().isdisjoint(names):
        raise InputError(
            f"No result in {source} is named after a frame to score, such as {names[0]}. "
            "Check the folder and the split."
        )
    each = [found.get(name) for name in names]
    return (ObjectTable.of if is_parquet else ObjectTable.read)(each), each.count(None)  # type: ignore[arg-type]


def moderate_scores(
    frames: Sequence["Frame"], scenes: Sequence[Scene], classes: Sequence[str]
) -> dict[str, float]:
    """The figures that a model carries."""
    return evaluate_kitti(scene_pairs(frames, scenes), classes).moderate()


def scene_pairs(
    frames: Iterable["Frame"], scenes: Iterable[Scene]
) -> Iterator[tuple[KittiObjects, KittiObjects]]:
    for frame, scene in zip(frames, scenes, strict=True):
        yield frame.labels(), KittiObjects.from_scene(scene, frame.calibration().label_origin)


def _text_files(folder: Path) -> dict[str, str]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the one that holds the .txt files.")
    names = (x for x in os.listdir(folder) if x[-4:].lower() == ".txt" and not x.startswith("."))
    if not (files := {name[:-4]: f"{folder}{os.sep}{name}" for name in names}):
        raise InputError(f"{folder} holds no .txt file. Give the folder with one file per frame.")
    return files


def _parquet_objects(source: str, names: set[str]) -> dict[str, KittiObjects]:
    """A frame is named by its image's stem."""
    from monolift.client.batch.dataset import read_scored
    from monolift.client.batch.storage import location

    found = {}
    for _, image, taken, scene in read_scored(location(source), masks=False):
        if (name := Path(image).stem) in found:
            raise InputError(f"{source} has two frames called {name}. Score one folder of images.")
        if name in names and taken.calibration:
            found[name] = KittiObjects.from_scene(scene, taken.calibration.label_origin)
    return found
