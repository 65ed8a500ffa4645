"""A calibrated camera, and every change of geometry that an image can go through."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from monolift.core.boxes import Array, axis_rotation
from monolift.core.errors import InputError
from monolift.core.lens import COEFFICIENT_COUNTS, distort, undistort, widest_angle

MAX_TILT_DEGREES = 45.0
PANORAMA = "a 360° panorama, which no pinhole or fisheye describes. Cut it into perspective views."


def levelling(pitch: float | Array, roll: float | Array) -> Array:
    """Rotations from the frames of cameras tilted by these degrees to level ones."""
    return axis_rotation(0, -np.radians(pitch)) @ axis_rotation(2, np.radians(roll))


@dataclass(frozen=True)
class Camera:
    """Intrinsics in pixels, with the centre of the top-left pixel at (0, 0), as in OpenCV.

    Attributes:
        size: (width, height) of the images that the intrinsics were measured for, if known.
        distortion: OpenCV's coefficients: k1 k2 p1 p2 [k3 [k4 k5 k6]], or a fisheye's k1..k4.
        pitch: Degrees that the camera looks below the horizon, if known.
        roll: Degrees that it is turned clockwise, seen from behind, if known.
        height: Metres above the road, if known.
    """

    fx: float
    fy: float
    cx: float
    cy: float
    size: tuple[int, int] | None = None
    lens: Literal["pinhole", "fisheye"] = "pinhole"
    distortion: tuple[float, ...] = ()
    pitch: float | None = None
    roll: float | None = None
    height: float | None = None

    def __post_init__(self) -> None:
        # Tuples keep a camera hashable, whatever sequence the caller gave.
        object.__setattr__(self, "distortion", tuple(map(float, self.distortion)))
        if self.size is not None:
            object.__setattr__(self, "size", tuple(map(int, self.size)))
            if len(self.size) != 2 or min(self.size) < 1:
                raise InputError(f"The camera's size is {self.size}. Give (width, height).")
        *tilts, height = (0.0 if x is None else x for x in (self.pitch, self.roll, self.height))
        numbers = (self.fx, self.fy, self.cx, self.cy, *self.distortion, *tilts, height)
        if not all(map(math.isfinite, numbers)):
            raise InputError("The camera holds a NaN or an infinity. Check its calibration.")
        if min(self.fx, self.fy) <= 0:
            raise InputError(f"The focal length is {min(self.fx, self.fy):g}. It must be above 0.")
        if len(self.distortion) not in COEFFICIENT_COUNTS.get(self.lens, ()):
            raise InputError(
                f"No lens '{self.lens}' has {len(self.distortion)} distortion coefficients. "
                "Give 4, 5 or 8 for 'pinhole', or 4 for 'fisheye'."
            )
        if max(map(abs, tilts)) > MAX_TILT_DEGREES:
            raise InputError(f"Pitch and roll must be within {MAX_TILT_DEGREES:g} degrees.")

    @classmethod
    def from_focal(cls, focal: float, size: tuple[int, int]) -> "Camera":
        """Square pixels, with the principal point at the middle of the image."""
        return cls(focal, focal, (size[0] - 1) / 2, (size[1] - 1) / 2, size)

    @classmethod
    def from_fov(cls, degrees: float, size: tuple[int, int]) -> "Camera":
        """From the horizontal field of view."""
        if degrees == 360:
            raise InputError(f"That field of view is {PANORAMA}")
        if not 0 < degrees < 180:
            raise InputError(f"The field of view is {degrees:g}. Give degrees between 0 and 180.")
        return cls.from_focal(size[0] / 2 / math.tan(math.radians(degrees) / 2), size)

    @property
    def image_size(self) -> tuple[int, int]:
        if self.size is None:
            raise InputError("The camera has no image size. Call for_image((width, height)).")
        return self.size

    @property
    def intrinsics(self) -> Array:
        return np.array([self.fx, self.fy, self.cx, self.cy])

    @property
    def is_distorted(self) -> bool:
        return self.lens == "fisheye" or any(self.distortion)

    @property
    def levelling(self) -> Array:
        """The rotation from this camera's frame to a level one with the same heading."""
        return levelling(self.pitch or 0, self.roll or 0)

    def project(self, points: Array) -> Array:
        """Points (..., 3) in front of the camera -> pixels (..., 2)."""
        plane = distort(points, self.lens, self.distortion)
        return plane * (self.fx, self.fy) + (self.cx, self.cy)

    def within_lens(self, points: Array) -> Array:
        """Points, with those past the angle where the lens model folds back pulled in to it."""
        limit = np.tan(widest_angle(self.lens, self.distortion)) * points[..., 2:]
        radius = np.linalg.norm(points[..., :2], axis=-1, keepdims=True)
        shrink = (limit / radius.clip(min=1e-12)).clip(max=1)
        return np.concatenate([points[..., :2] * shrink, points[..., 2:]], -1)

    def rays(self, pixels: Array) -> Array:
        """Pixels (..., 2) -> directions (..., 3). A pinhole's have z = 1."""
        plane = (pixels - np.array([self.cx, self.cy])) / (self.fx, self.fy)
        return undistort(plane, self.lens, self.distortion)

    def for_image(self, size: tuple[int, int]) -> "Camera":
        """This camera for an image of `size`, rescaled if it was calibrated at another."""
        width, height = size
        stated_width, stated_height = self.size or size
        # Scaling rounds each side to a whole pixel.
        if abs(stated_width * height - stated_height * width) > max(*size, stated_width):
            raise InputError(
                f"The camera is for {stated_width}x{stated_height} images, but this one is "
                f"{width}x{height}. Give the calibration of the image as it is."
            )
        camera = replace(self, size=(stated_width, stated_height)).resized(size)
        is_centred = -width < camera.cx < 2 * width and -height < camera.cy < 2 * height
        is_lens = 0.05 < camera.fx / width < 50 and 0.5 < camera.fx / camera.fy < 2
        if not (is_centred and is_lens):
            raise InputError(
                f"A focal length of ({camera.fx:g}, {camera.fy:g}) and a principal point of "
                f"({camera.cx:g}, {camera.cy:g}) do not fit a {width}x{height} image. "
                "Give both in pixels."
            )
        return camera

    def resized(self, size: tuple[int, int]) -> "Camera":
        if size == self.size:
            return self
        across, down = size[0] / self.image_size[0], size[1] / self.image_size[1]
        cx, cy = (self.cx + 0.5) * across - 0.5, (self.cy + 0.5) * down - 0.5
        return replace(self, fx=self.fx * across, fy=self.fy * down, cx=cx, cy=cy, size=size)

    def cropped(self, left: int, top: int, size: tuple[int, int]) -> "Camera":
        return replace(self, cx=self.cx - left, cy=self.cy - top, size=size)

    def flipped(self) -> "Camera":
        """The camera of the left-right mirror image, in which a point's x changes sign."""
        distortion = list(self.distortion)
        if self.lens == "pinhole" and distortion:
            distortion[3] = -distortion[3]
        cx = self.image_size[0] - 1 - self.cx
        return replace(self, cx=cx, distortion=tuple(distortion), roll=self.roll and -self.roll)
