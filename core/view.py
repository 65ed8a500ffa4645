"""How the network sees an image: undistorted, level, and scaled to fit one of its input sizes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from monolift.core.boxes import Array
from monolift.core.camera import Camera
from monolift.core.description import Description
from monolift.core.errors import InputError
from monolift.core.ground import settled
from monolift.core.scene import COLUMNS, Scene

# Undistorting stretches the rim without bound as it nears 90 degrees off the axis.
MAX_UNDISTORTED_DEGREES = 70.0
# The focal length at which the network sees most of its training crops.
USUAL_FOCAL = 590.0
_LEAST_FOCAL = 450.0


@dataclass(frozen=True)
class View:
    """The caller's camera, and the ideal one whose image sits at the top left of the canvas."""

    source: Camera
    target: Camera
    canvas: tuple[int, int]

    @property
    def is_resize(self) -> bool:
        return _needs_only_resize(self.source)

    @cached_property
    def _levelling(self) -> Array:
        return self.source.levelling

    def source_pixels(self, pixels: Array) -> Array:
        """Where the target's pixels (..., 2) lie in the caller's image."""
        rays = self.target.rays(pixels) @ self._levelling
        if not self.is_resize:
            rays[..., 2] = rays[..., 2].clip(min=1e-6)
            rays = self.source.within_lens(rays)
        return self.source.project(rays)

    def scene(
        self, outputs: Mapping[str, Array], description: Description, is_camera_known: bool = True
    ) -> Scene:
        """The network's outputs for this view -> the caller's pixels and camera frame.

        It has every row of the graph. Those that hold no object score 0.
        """
        x0, y0, x1, y1 = outputs["box2d"].T
        x, y = (x0 + x1) / 2, (y0 + y1) / 2
        # An object touches the sides of its box, not the corners, so those are what is moved.
        sides = self.source_pixels(np.array([[x0, y], [x, y0], [x1, y], [x, y1]]).swapaxes(1, 2))
        last = np.subtract(self.source.image_size, 1)
        box2d = np.hstack([sides.min(0).clip(0, last), sides.max(0).clip(0, last)])
        has_3d = (outputs["class_id"] < len(description.mean_sizes)) & is_camera_known
        is_visible = (box2d[:, 2:] - box2d[:, :2] >= 1).all(1)
        score = np.where(has_3d, outputs["score"], outputs["score2d"]) * is_visible
        center, sigma = outputs["center"].copy(), description.sigma_scale * outputs["depth_sigma"]
        # By the model's threshold, so that a caller's own does not move a box.
        sure = np.flatnonzero(has_3d & (score >= description.min_score))
        center[sure] = settled(center[sure], outputs["size"][sure, 2], sigma[sure])
        moved = {
            "score": score,
            "box2d": box2d,
            "center": center @ self._levelling,
            "rotation": self._levelling.T @ outputs["rotation"],
            "depth_sigma": sigma,
        }
        columns = {name: np.array(moved.get(name, outputs[name])) for name in COLUMNS}
        for name in ("center", "size", "rotation", "depth_sigma"):
            columns[name][~has_3d] = np.nan
        return Scene(description.classes, panoptic=None, model=description.name, **columns)


@lru_cache(maxsize=256)
def fit(camera: Camera, input_sizes: tuple[tuple[int, int], ...]) -> View:
    """The view that shows all of `camera`'s image at the longest focal length.

    Only a lens too wide for the usual sizes gets a larger one, which takes longer.
    """
    ideal = camera if _needs_only_resize(camera) else _ideal_camera(camera)
    span = np.divide(ideal.image_size, (ideal.fx, ideal.fy))
    for sizes in (usual_sizes(input_sizes), input_sizes):
        canvas = max(sizes, key=lambda size: (size / span).min())
        if (canvas / span).min() >= _LEAST_FOCAL:
            break
    width, height = (span * (canvas / span).min()).round().clip(min=1)
    return View(camera, ideal.resized((int(width), int(height))), canvas)


def usual_sizes(input_sizes: tuple[tuple[int, int], ...]) -> list[tuple[int, int]]:
    """Those that cost about as little as the smallest."""
    least = min(width * height for width, height in input_sizes)
    return [(width, height) for width, height in input_sizes if width * height < 1.25 * least]


def assumed_camera(size: tuple[int, int], input_sizes: tuple[tuple[int, int], ...]) -> Camera:
    """Stands in for an unknown camera, so that an image can be scaled. It gives no 3D boxes."""
    scale = max(
        min(width / size[0], height / size[1]) for width, height in usual_sizes(input_sizes)
    )
    return Camera.from_focal(USUAL_FOCAL / scale, size)


def _needs_only_resize(camera: Camera) -> bool:
    return not (camera.is_distorted or camera.pitch or camera.roll)


def _ideal_camera(camera: Camera) -> Camera:
    """A level pinhole whose image just holds all that `camera` sees."""
    columns, rows = (np.linspace(-0.5, side - 0.5, 33) for side in camera.image_size)
    rays = camera.rays(np.stack(np.meshgrid(columns, rows), -1)) @ camera.levelling.T
    rays = rays[rays[..., 2] > 0]
    limit = np.tan(np.radians(MAX_UNDISTORTED_DEGREES))
    plane = (rays[:, :2] / rays[:, 2:]).clip(-limit, limit) * camera.fx
    if len(plane) < 4 or np.ptp(plane, axis=0).min() < 1:
        raise InputError("The camera's distortion cannot be undone. Check its coefficients.")
    (cx, cy), (width, height) = -plane.min(0) - 0.5, np.ceil(np.ptp(plane, axis=0))
    return Camera(camera.fx, camera.fx, cx, cy, (int(width), int(height)), height=camera.height)
