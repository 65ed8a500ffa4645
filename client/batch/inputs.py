"""Whatever a job is given, as a stream of shots."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path

from monolift.client.batch import drives, manifest, video
from monolift.client.batch.shots import Shot
from monolift.client.batch.storage import files_under, is_glob, location, matching, reaching
from monolift.core import images
from monolift.core.errors import InputError
from monolift.core.kitti.folder import image_folder, list_frames
from monolift.core.masks.formats import find_masks

_MANY = 20


@dataclass(frozen=True)
class Input:
    """`name` is the same from any working folder. Each call starts its listing anew."""

    name: str
    shots: Callable[[], Iterator[Shot]]
    count: Callable[[], int]


def open_input(text: str, split: str | None = None) -> Input:
    root = location(text)
    with reaching(root):
        if not is_glob(text) and not root.exists():
            raise InputError(f"There is nothing at {text}. Check the path.")
        if not is_glob(text) and (shots := _data_set(root, split)):
            return Input(str(root), shots, lambda: sum(1 for _ in shots()))
        if split is not None:
            raise InputError(f"{text} is no data set with splits. Drop --split.")
        if is_glob(text):
            files = partial(matching, text)
        else:
            files = partial(files_under, root) if root.is_dir() else partial(iter, [str(root)])  # type: ignore[assignment]
    return Input(str(root), lambda: _of_files(files()), lambda: sum(map(_count, files())))


def _data_set(root: Path, split: str | None) -> Callable[[], Iterator[Shot]] | None:
    if not root.is_dir():
        is_manifest = root.suffix.lower() in manifest.SUFFIXES and split is None
        return partial(manifest.read_manifest, root) if is_manifest else None
    if image_folder(root, split):
        return lambda: _of_files(str(frame.image) for frame in list_frames(root, split))
    # Looking for the other layouts lists the folder, which may hold a million images.
    if (loose := _loose_images(root)) < _MANY:
        if found := drives.raw_drives(root):
            return lambda: chain.from_iterable(map(drives.read_raw_drive, found))
        if any(root.glob("v1.0-*/sample_data.json")) or (root / "sample_data.json").exists():
            return partial(drives.read_nuscenes, root, split or "all")
        if isinstance(root, Path) and not loose and (masks := find_masks(root, "val", split)):
            return lambda: _of_files(str(frame.image) for frame in masks.frames if frame.image)
    return None


def _loose_images(root: Path) -> int:
    """How many of the first few images lie in `root` itself."""
    first = islice(filter(_is_image, files_under(root, depth=0)), _MANY)
    return sum(str(location(x).parent).rstrip("/") == str(root).rstrip("/") for x in first)


def _is_image(name: str) -> bool:
    return name.lower().endswith(images.SUFFIXES)


def _is_video(name: str) -> bool:
    return name.lower().endswith(video.SUFFIXES)


def _of_files(names: Iterable[str]) -> Iterator[Shot]:
    for name in names:
        if _is_image(name):
            yield Shot(name, name)
        elif _is_video(name):
            try:
                with reaching(path := location(name)):
                    yield from video.read_video(path)
            except InputError as error:
                yield Shot(name, name, {"fault": str(error).removeprefix(f"{name} ")})


def _count(name: str) -> int:
    try:
        return video.count_frames(location(name)) if _is_video(name) else _is_image(name)
    except InputError:
        return 1
