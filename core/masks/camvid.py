"""CamVid's 11 classes, in SegNet's layout: `train/` beside `trainannot/`, and so on."""

from functools import partial
from pathlib import Path

import numpy as np

from monolift.core.images import list_images
from monolift.core.masks.dataset import MaskFrame, MaskSet, images_by_name, read_classes
from monolift.core.masks.labels import VOID
from monolift.core.masks.vocabularies import CAMVID

_CLASS_OF_ID = np.append(np.arange(len(CAMVID)), VOID)


def open_camvid(root: Path, split: str) -> MaskSet | None:
    """`root` is the data set's, or one split's folder of images or of labels."""
    own = root.resolve()
    choices = (root / f"{split}annot", own.parent / f"{own.name.removesuffix('annot')}annot")
    if (folder := next((path for path in choices if path.is_dir()), None)) is None:
        return None
    photos = images_by_name(folder.with_name(folder.name.removesuffix("annot")))
    frames = [
        MaskFrame(
            path.stem, photos.get(path.stem), partial(read_classes, path, CAMVID, _CLASS_OF_ID)
        )
        for path in list_images(folder)
    ]
    return MaskSet(root, CAMVID, frames)
