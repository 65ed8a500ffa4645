"""Images with 3D labels, from a data set in KITTI's or nuScenes' layout."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from monolift.core.description import KITTI_CLASSES
from monolift.core.kitti.calibration import Calibration
from monolift.core.kitti.folder import image_folder, list_frames, training_frames
from monolift.core.kitti.objects import KittiObjects
from monolift.core.nuscenes.classes import KINDS
from monolift.core.nuscenes.frames import NuScenesFrame, read_frames
from monolift.core.nuscenes.tables import table_folder


class Frame(Protocol):
    @property
    def image(self) -> Path: ...

    @property
    def name(self) -> str: ...

    def calibration(self) -> Calibration: ...

    def labels(self) -> KittiObjects: ...


def has_3d_labels(root: Path) -> bool:
    photos = image_folder(root)
    return bool(table_folder(root) or (photos and (photos.parent / "label_2").is_dir()))


def labelled_frames(root: Path, split: str | None) -> Sequence[Frame]:
    """Those of `split`, or else the ones to train on."""
    if table_folder(root):
        return read_frames(root, split or "train")
    return list_frames(root, split) if split else training_frames(root)


def usual_classes(frame: Frame) -> tuple[str, ...]:
    return tuple(KINDS) if isinstance(frame, NuScenesFrame) else KITTI_CLASSES
