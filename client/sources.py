"""The images that a command was given, and where each one's camera comes from."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from monolift.core import images
from monolift.core.camera import Camera
from monolift.core.detecting import Detecting
from monolift.core.errors import InputError
from monolift.core.kitti.calibration import Calibration
from monolift.core.kitti.folder import KittiFrame, image_folder, list_frames
from monolift.core.scene import Scene


@dataclass(frozen=True)
class CameraSource:
    """At most one way to get a camera. With none, an image in KITTI's layout has its own file."""

    calib: Path | None = None
    focal: float | None = None
    fov: float | None = None

    def __post_init__(self) -> None:
        if sum(option is not None for option in (self.calib, self.focal, self.fov)) > 1:
            raise InputError("Give only one of --calib, --focal and --fov.")
        # A bad option is one error now, not one for each image.
        if self.focal is not None or self.fov is not None:
            self._centred((1, 1))
        elif self.calib is not None:
            _ = self._given

    def require_for(self, image: Path) -> None:
        """Fails if no image in this one's folder can have a camera."""
        frame = KittiFrame(image.absolute())
        is_kitti = frame.image.parent.name == "image_2" and frame.calibration_path.parent.is_dir()
        if self == CameraSource() and not is_kitti:
            raise InputError(f"{image} has no camera. Give --calib FILE, --focal PX or --fov DEG.")

    def calibration(self, image: Path) -> Calibration:
        if self.calib is not None:
            return self._given
        if self.focal is not None or self.fov is not None:
            return Calibration(self._centred(images.size_of(image)))
        if not image.is_file():
            raise InputError(f"There is no image at {image}. Check the path.")
        self.require_for(image)
        frame = KittiFrame(image.absolute())
        if not frame.calibration_path.exists():
            raise InputError(
                f"{image} has no calibration at {frame.calibration_path}. "
                "Add it, or give --calib, --focal or --fov."
            )
        return frame.calibration()

    def detect(
        self, detector: Detecting, image: Path, min_score: float | None
    ) -> tuple[Calibration, Scene]:
        calibration = self.calibration(image)
        return calibration, detector.detect(image, calibration.camera, min_score)

    @cached_property
    def _given(self) -> Calibration:
        assert self.calib is not None
        return Calibration.read(self.calib)

    def _centred(self, size: tuple[int, int]) -> Camera:
        if self.fov is not None:
            return Camera.from_fov(self.fov, size)
        assert self.focal is not None
        return Camera.from_focal(self.focal, size)


def find_images(source: Path, split: str | None = None) -> list[Path]:
    """Those of a KITTI root or of a plain folder, or the one image that `source` is."""
    if not source.exists():
        raise InputError(f"There is nothing at {source}. Check the path.")
    if split is not None or image_folder(source):
        return [frame.image for frame in list_frames(source, split)]
    return images.list_images(source) if source.is_dir() else [source]
