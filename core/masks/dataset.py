"""What every format's reader returns, and the label images that they all read."""

import io
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from monolift.core import images
from monolift.core.boxes import Array
from monolift.core.errors import InputError
from monolift.core.masks.labels import VOID, LabelSet
from monolift.core.masks.panoptic import Panoptic


@dataclass(frozen=True)
class MaskFrame:
    """`image` is None where only the labels are at hand. `read` opens them anew on each call."""

    name: str
    image: Path | None
    read: Callable[[], Panoptic]


@dataclass(frozen=True)
class MaskSet:
    path: Path
    labels: LabelSet
    frames: list[MaskFrame]
    is_model_labelled: bool = False


def first_folder(root: Path, names: Iterable[str]) -> Path | None:
    return next((root / name for name in names if (root / name).is_dir()), None)


def images_by_name(folder: Path | None) -> dict[str, Path]:
    is_there = folder is not None and folder.is_dir() and any(folder.iterdir())
    return {path.stem: path for path in images.list_images(folder)} if folder and is_there else {}


@contextmanager
def opened_png(path: Path) -> Iterator[Image.Image]:
    with images.naming(path), images.opened(images.encoded(path)) as file:
        if file.format != "PNG":
            raise InputError(f"Labels saved as {file.format} are blurred. Give the original PNG.")
        yield file


def read_numbers(path: Path, limit: int) -> Array:
    """(height, width) ids below `limit`. Grey that an editor saved as RGB is taken as grey."""
    with opened_png(path) as image:
        ids = np.asarray(image)  # As they are stored: a palette is not looked up.
    if ids.ndim == 3:
        if ids.shape[2] > 2 and (ids[..., 1:3] != ids[..., :1]).any():
            raise InputError(f"{path} holds colours. Give the label image that holds class ids.")
        ids = ids[..., 0]
    if ids.max() >= limit:
        raise InputError(f"{path} holds the id {ids.max()}, which is no class. Check its format.")
    return ids.astype(np.uint8) if ids.dtype == bool else ids


def read_classes(path: Path, labels: LabelSet, class_of_id: Array) -> Panoptic:
    """An image of class ids, in which each thing class is one crowd. 255 is void."""
    ids = read_numbers(path, 256)
    if ((ids >= len(class_of_id)) & (ids != 255)).any():
        unknown = ids[ids != 255].max()
        raise InputError(f"{path} holds the id {unknown}, which is no class. Check its format.")
    table = np.pad(class_of_id, (0, 256 - len(class_of_id)), constant_values=VOID)
    return Panoptic.from_ids(labels, ids, table, is_crowd=True)


def png_bytes(pixels: Array) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=1, compress_type=zlib.Z_RLE)
    return buffer.getvalue()
