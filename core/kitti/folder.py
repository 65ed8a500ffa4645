"""A data set in KITTI's layout: image_2/, calib/, label_2/ and the splits in ImageSets/."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from monolift.core.errors import InputError
from monolift.core.images import list_images
from monolift.core.kitti.calibration import Calibration
from monolift.core.kitti.objects import KittiObjects
from monolift.core.kitti.text import read_rows


@dataclass(frozen=True)
class KittiFrame:
    image: Path

    @property
    def name(self) -> str:
        return self.image.stem

    @property
    def calibration_path(self) -> Path:
        return self.image.parent.parent / "calib" / f"{self.name}.txt"

    @property
    def label_path(self) -> Path:
        return self.image.parent.parent / "label_2" / f"{self.name}.txt"

    def calibration(self) -> Calibration:
        return Calibration.read(self.calibration_path)

    def labels(self) -> KittiObjects:
        return KittiObjects.read(self.label_path)


def calibration_beside(image: Path) -> Path | None:
    """Where KITTI's object, tracking or raw layout keeps an image's camera, if it is in one."""
    folder = image.parent
    if folder.name == "image_2" and (folder.parent / "calib").is_dir():
        return KittiFrame(image).calibration_path
    if folder.parent.name != "image_02":
        return None
    drive = folder.parent.parent
    if folder.name == "data":
        # The frames of an `_extract` drive are not rectified, so P_rect_02 is not theirs.
        return None if drive.name.endswith("_extract") else drive.parent / "calib_cam_to_cam.txt"
    return drive / "calib" / f"{folder.name}.txt" if (drive / "calib").is_dir() else None


def image_folder(root: Path, split: str | None = None) -> Path | None:
    """Where `root` keeps the images of a split, or None if it is not in KITTI's layout."""
    # KITTI's test frames reuse the names of its training frames.
    subsets = ("testing", "training", "") if Path(split or "").stem == "test" else ("training", "")
    folders = (root / subset / "image_2" for subset in subsets)
    return next((folder for folder in folders if folder.is_dir()), None)


def split_file(root: Path, split: str) -> Path:
    return Path(split) if Path(split).is_file() else root / "ImageSets" / f"{split}.txt"


def list_frames(root: Path, split: str | None = None) -> list[KittiFrame]:
    """The frames of a split (a name under ImageSets/, or a file), or else all of them."""
    folder = image_folder(root, split)
    if folder is None:
        raise InputError(f"{root} has no training/image_2 folder. Give the root of a KITTI layout.")
    images = {image.stem: image for image in list_images(folder)}
    names = list(images) if split is None else read_split(split_file(root, split), images, folder)
    return [KittiFrame(images[name]) for name in names]


def read_split(path: Path, known: Iterable[str], folder: Path) -> list[str]:
    """The frames that a split file lists, each once. All must be among `folder`'s `known` ones."""
    # Spreadsheets drop leading zeros, so a name also answers to its short form.
    known = list(known)
    spellings = {name.lstrip("0"): name for name in known} | {name: name for name in known}
    names: dict[str, None] = {}
    for number, fields in read_rows(path):
        stem = Path(fields[0]).stem if fields[0] not in spellings else fields[0]
        name = spellings.get(stem) or spellings.get(stem.lstrip("0"))
        if name is None and not names and not any(map(str.isdigit, stem)):
            continue  # A title.
        if len(fields) > 1:
            raise InputError(f"{path}, line {number}: {len(fields)} fields. Give one frame a line.")
        if name is None:
            raise InputError(
                f"{path}, line {number}: {folder} has no frame {stem}. Add it, or remove the line."
            )
        names[name] = None
    if not names:
        raise InputError(f"{path} lists no frame of {folder}. Give one frame name a line.")
    return list(names)


def training_frames(root: Path) -> list[KittiFrame]:
    """A folder that has any splits must name its training one, or val would be learnt too."""
    return list_frames(root, "train" if (root / "ImageSets").is_dir() else None)
