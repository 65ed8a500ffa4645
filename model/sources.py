"""The data sets that a run was given."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from monolift.core.errors import InputError
from monolift.core.frames import Frame, has_3d_labels, labelled_frames
from monolift.core.images import list_images
from monolift.core.kitti.folder import image_folder
from monolift.core.masks.dataset import MaskSet
from monolift.core.masks.formats import find_masks
from monolift.model.examples import Example, gather


class Sources(NamedTuple):
    frames: list[Frame]
    mask_sets: list[MaskSet]
    holdout: list[Frame]
    sources: tuple[str, ...]


def open_sources(paths: Sequence[Path], split: str | None, holdout: str | None) -> Sources:
    frames: list[Frame] = []
    held_out: list[Frame] = []
    mask_sets, names = [], []
    has_boxes = any(map(has_3d_labels, paths))
    for path in paths:
        # The split is that of the sets with 3D boxes, where there are any.
        masks = find_masks(path, "train", split if has_3d_labels(path) or not has_boxes else None)
        name = path.resolve().name
        if has_3d_labels(path):
            if holdout and not held_out:
                held_out = list(labelled_frames(path, holdout))
            excluded = {frame.image for frame in held_out}
            own = [frame for frame in labelled_frames(path, split) if frame.image not in excluded]
            frames += own
            names.append(f"{name} ({len(own)} frames)")
        elif masks is None:
            raise InputError(
                f"{path} has no training/image_2 and label_2 folders, no nuScenes tables, and no "
                "masks in a known format. See docs/formats.md."
            )
        if masks is not None:
            mask_sets.append(masks)
            kind = "model-labelled masks" if masks.is_model_labelled else "masks"
            names.append(f"{name} ({kind} of {len(masks.frames)} frames)")
    if holdout and not held_out:
        raise InputError("--holdout names frames with 3D boxes, but no data set has any. Drop it.")
    return Sources(frames, mask_sets, held_out, tuple(names))


def training_images(path: Path, split: str | None, limit: int | None = None) -> list[Example]:
    """A data set's training images with the labels that they have, or a plain folder's images."""
    photos = image_folder(path)
    if has_3d_labels(path):
        examples = gather(labelled_frames(path, split), (), 1)
    elif (masks := find_masks(path, "train", split)) is not None:
        examples = gather((), [masks], 1)
    else:
        examples = [
            Example(image) for image in (list_images(photos or path) if path.is_dir() else [path])
        ]
    count = min(limit or len(examples), len(examples))
    return [examples[index] for index in np.arange(count) * len(examples) // count]
