"""Pairs KITTI label files with result files, or with scenes."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from monolift.client.metrics.kitti import evaluate_kitti
from monolift.core.errors import InputError
from monolift.core.frames import Frame
from monolift.core.kitti.folder import read_split
from monolift.core.kitti.objects import KittiObjects
from monolift.core.scene import Scene


def read_pairs(
    label_folder: Path, result_folder: Path, split: Path | None = None
) -> Iterator[tuple[KittiObjects, KittiObjects | None]]:
    """The labels and results of each frame of the split, or else of every label file."""
    labels, results = _text_files(label_folder), _text_files(result_folder)
    names = sorted(labels) if split is None else read_split(split, labels, label_folder)
    if results.keys().isdisjoint(names):
        raise InputError(
            f"No file in {result_folder} is named after a frame to score, such as {names[0]}.txt. "
            "Check the folder and the split."
        )
    for name in names:
        found = KittiObjects.read(results[name]) if name in results else None
        yield KittiObjects.read(labels[name]), found


def moderate_scores(frames: Sequence[Frame], scenes: Sequence[Scene]) -> dict[str, float]:
    """The figures that a model carries, for every class that has 3D boxes."""
    solid = {label for scene in scenes for label in scene.label[scene.has_3d]}
    classes = [name for name in scenes[0].classes if name in solid]
    return evaluate_kitti(scene_pairs(frames, scenes), classes).moderate() if classes else {}


def scene_pairs(
    frames: Iterable[Frame], scenes: Iterable[Scene]
) -> Iterator[tuple[KittiObjects, KittiObjects]]:
    for frame, scene in zip(frames, scenes, strict=True):
        yield frame.labels(), KittiObjects.from_scene(scene, frame.calibration().label_origin)


def _text_files(folder: Path) -> dict[str, Path]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the one that holds the .txt files.")
    paths = (path for path in folder.iterdir() if not path.name.startswith("."))
    files = {path.name[:-4]: path for path in paths if path.name.lower().endswith(".txt")}
    if not files:
        raise InputError(f"{folder} holds no .txt file. Give the folder with one file per frame.")
    return files
