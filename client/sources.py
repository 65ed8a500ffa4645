"""The images that a command was given, and where each one's camera comes from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from monolift.core import images
from monolift.core.camera import Camera
from monolift.core.camera_files import read_calibration
from monolift.core.detecting import Detecting
from monolift.core.errors import DetailsError, InputError
from monolift.core.exif import exif_camera
from monolift.core.kitti.calibration import Calibration
from monolift.core.kitti.folder import calibration_beside, image_folder, list_frames
from monolift.core.masks.formats import find_masks
from monolift.core.scene import Scene

HOW_TO_GIVE = "Give --calib FILE, --focal PX or --fov DEG."
_FIRST_IMAGES = 20


@dataclass(frozen=True)
class CameraSource:
    """At most one way to get a camera. With none, an image has its data set's, or its EXIF's."""

    calib: Path | None = None
    focal: float | None = None
    fov: float | None = None
    pitch: float | None = None
    roll: float | None = None

    def __post_init__(self) -> None:
        if sum(option is not None for option in (self.calib, self.focal, self.fov)) > 1:
            raise InputError("Give only one of --calib, --focal and --fov.")
        # A bad option is one error now, not one for each image.
        self._mounted(Calibration(Camera.from_focal(1, (1, 1))))
        if self.focal is not None or self.fov is not None:
            self.centred((1, 1))
        elif self.calib is not None:
            _ = self.given

    def find(
        self, image: Path, data: bytes | None = None, stated: Calibration | None = None
    ) -> Calibration | None:
        """`data` spares reading the image again. `stated` is what a manifest says."""
        if self.calib is not None:
            return self._mounted(self.given)
        if self.focal is not None or self.fov is not None:
            return self._mounted(Calibration(self.centred(images.size_of(data or image))))
        if stated is not None:
            return self._mounted(stated)
        if data is None and not image.is_file():
            raise InputError(f"There is no image at {image}. Check the path.")
        if (path := calibration_beside(image.absolute())) is not None:
            if not path.exists():
                raise InputError(f"{image} has no calibration at {path}. {HOW_TO_GIVE}")
            return self._mounted(Calibration.read(path))
        camera = exif_camera(data or image)
        return self._mounted(Calibration(camera)) if camera else None

    def require(self, image: Path) -> Calibration:
        if (calibration := self.find(image)) is None:
            raise no_camera(image)
        return calibration

    def require_for(self, paths: Sequence[Path]) -> None:
        """Fails at once if none of the first images has a camera: nor will the rest."""
        for path in paths[:_FIRST_IMAGES]:
            try:
                if self.find(path):
                    return
            except InputError:
                return  # It is reported with that image.
        raise no_camera(paths[0])

    def detect(
        self, detector: Detecting, image: Path, min_score: float | None, masks: bool = False
    ) -> tuple[Calibration | None, Scene]:
        """With `masks`, an image that has no camera is segmented all the same."""
        calibration = self.find(image) if masks else self.require(image)
        camera = calibration.camera if calibration else None
        return calibration, detector.detect(image, camera, min_score, masks=masks)

    def _mounted(self, calibration: Calibration) -> Calibration:
        camera = calibration.camera
        pitch = camera.pitch if self.pitch is None else self.pitch
        roll = camera.roll if self.roll is None else self.roll
        return replace(calibration, camera=replace(camera, pitch=pitch, roll=roll))

    @cached_property
    def given(self) -> Calibration:
        assert self.calib is not None
        return read_calibration(self.calib)

    def centred(self, size: tuple[int, int]) -> Camera:
        if self.fov is not None:
            return Camera.from_fov(self.fov, size)
        assert self.focal is not None
        return Camera.from_focal(self.focal, size)


def no_camera(image: Path | str) -> InputError:
    return DetailsError(
        f"{image} has no camera, nor a usable focal length in its EXIF. {HOW_TO_GIVE}"
    )


def find_images(source: Path, split: str | None = None) -> list[Path]:
    """Those of a data set or of a plain folder, or the one image that `source` is."""
    if not source.exists():
        raise InputError(f"There is nothing at {source}. Check the path.")
    if source.is_dir() and not image_folder(source):
        has_images = any(path.suffix.lower() in images.SUFFIXES for path in source.iterdir())
        masks = None if has_images else find_masks(source, "val", split)
        if masks and (found := [frame.image for frame in masks.frames if frame.image]):
            return found
    if split is not None or image_folder(source):
        return [frame.image for frame in list_frames(source, split)]
    return images.list_images(source) if source.is_dir() else [source]
