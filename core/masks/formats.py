"""Opens a data set of masks in whichever known format it has."""

from dataclasses import replace
from pathlib import Path

from monolift.core.errors import InputError
from monolift.core.kitti.folder import image_folder, read_split, split_file
from monolift.core.masks.camvid import open_camvid
from monolift.core.masks.cityscapes import open_cityscapes, open_kitti_semantics
from monolift.core.masks.coco import open_coco
from monolift.core.masks.dataset import MaskSet, images_by_name
from monolift.core.masks.vistas import open_vistas

_OPENERS = (open_kitti_semantics, open_cityscapes, open_camvid, open_vistas, open_coco)


def find_masks(path: Path, part: str, split: str | None = None) -> MaskSet | None:
    """
    Args:
        part: train or val, for a data set that has both.
        split: The user's choice of another part, or a file that lists images.
    """
    if not path.exists():
        raise InputError(f"There is nothing at {path}. Check the path.")
    listed = split_file(path, split or part)
    if split and Path(split).stem != split and not listed.is_file():
        raise InputError(f"There is no list of images at {split}. Check --split.")
    part = split if split and not Path(split).is_file() else part
    for opener in _OPENERS if path.is_dir() else (open_coco,):
        if (masks := opener(path, part)) is not None:
            if listed.is_file():
                masks = _only(masks, listed)
            if not masks.frames:
                raise InputError(f"{path} holds no labelled image for '{part}'. Check the path.")
            return masks
    return None


def open_masks(path: Path, part: str, split: str | None = None) -> MaskSet:
    if (masks := find_masks(path, part, split)) is None:
        raise InputError(
            f"{path} holds no '{split or part}' masks. Give the folder of a Vistas, Cityscapes, "
            "KITTI semantics, COCO panoptic or CamVid data set (see docs/formats.md)."
        )
    return masks


def _only(masks: MaskSet, listed: Path) -> MaskSet:
    """In KITTI's layout, the list may also name images that have boxes and no masks."""
    frames = {frame.name: frame for frame in masks.frames}
    names = read_split(listed, frames | images_by_name(image_folder(masks.path)), masks.path)
    return replace(masks, frames=[frames[name] for name in names if name in frames])
