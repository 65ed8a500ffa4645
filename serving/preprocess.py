"""Encoded bytes and a camera -> the network's inputs."""

from functools import lru_cache

import cv2
import numpy as np

from monolift.core import images
from monolift.core.boxes import Array
from monolift.core.camera import Camera
from monolift.core.view import View, assumed_camera, fit

# A lens bends slowly, so its map is worked out this many pixels apart and interpolated.
_MAP_STEP = 8


def prepare(
    image: bytes, camera: Camera | None, input_sizes: tuple[tuple[int, int], ...]
) -> tuple[View, dict[str, Array]]:
    """The view, and a batch of one."""
    with images.opened(image) as file:
        size = images.upright_size(file)
        view = fit(
            camera.for_image(size) if camera else assumed_camera(size, input_sizes), input_sizes
        )
        # Under twice the size that is needed, so bilinear sampling, as in training, skips no pixel.
        pixels = np.asarray(images.upright_pixels(file, at_least=_detail(view)))
    width, height = view.target.image_size
    canvas = np.empty((1, *view.canvas[::-1], 3), np.uint8)
    canvas[0, height:] = canvas[0, :, width:] = 0
    if view.is_resize:
        cv2.resize(pixels, (width, height), canvas[0, :height, :width])
    else:
        pixels = cv2.resize(pixels, _detail(view))
        cv2.remap(pixels, *_source_map(view), cv2.INTER_LINEAR, canvas[0, :height, :width])
    return view, {"image": canvas, "intrinsics": view.target.intrinsics[None].astype(np.float32)}


def _detail(view: View) -> tuple[int, int]:
    """The size of the caller's image that holds all the detail that the view can use."""
    if view.is_resize:
        return view.target.image_size
    scale = min(1.0, 1.5 * view.target.fx / view.source.fx)
    width, height = (max(1, round(side * scale)) for side in view.source.image_size)
    return width, height


@lru_cache(maxsize=16)
def _source_map(view: View) -> tuple[Array, Array]:
    """For each of the target's pixels, its x and y in the caller's image at `_detail` size."""
    width, height = view.target.image_size
    # A spare cell all round, since OpenCV's resize does not extrapolate.
    axes = (
        (np.arange(-1, side // _MAP_STEP + 2) + 0.5) * _MAP_STEP - 0.5 for side in (width, height)
    )
    coarse = view.source_pixels(np.stack(np.meshgrid(*axes), -1))
    coarse = (coarse + 0.5) * np.divide(_detail(view), view.source.image_size) - 0.5
    fine = cv2.resize(coarse.clip(-3e4, 3e4).astype(np.float32), None, fx=_MAP_STEP, fy=_MAP_STEP)
    fine = fine[_MAP_STEP:, _MAP_STEP:][:height, :width]
    return fine[..., 0].copy(), fine[..., 1].copy()
