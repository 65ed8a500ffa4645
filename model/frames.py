"""Labelled frames, decoded once and kept on the training device."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from monolift.core import images
from monolift.core.boxes import Array
from monolift.core.camera import Camera
from monolift.core.errors import InputError
from monolift.core.kitti.folder import KittiFrame
from monolift.core.kitti.objects import DONT_CARE
from monolift.core.scene import Scene

IGNORED = -1
# No input size shows a frame much larger than this, so more pixels would only take memory.
_MAX_PIXELS = 500_000


def read_truth(frame: KittiFrame, classes: Sequence[str]) -> Scene:
    """The frame's objects, and its DontCare regions as one more class after `classes`."""
    scene = frame.labels().to_scene((*classes, DONT_CARE), frame.calibration().label_origin)
    if (scene.size[scene.class_id < len(classes)] <= 0).any():
        raise InputError(f"{frame.label_path} has an object with no size. Label it DontCare.")
    return scene


def mean_sizes(
    frames: Sequence[KittiFrame], classes: Sequence[str]
) -> tuple[tuple[float, ...], ...]:
    scenes = [read_truth(frame, classes) for frame in frames]
    class_id = np.concatenate([scene.class_id for scene in scenes])
    sizes = np.concatenate([scene.size for scene in scenes]).astype(float)
    if absent := [name for index, name in enumerate(classes) if index not in class_id]:
        raise InputError(f"No training label is a {absent[0]}. Name your classes with --classes.")
    means = (sizes[class_id == index].mean(0).round(3) for index in range(len(classes)))
    return tuple(tuple(mean.tolist()) for mean in means)


@dataclass(frozen=True)
class FrameCache:
    """Images padded to one size with black, and labels padded to one count with empty boxes."""

    pixels: Tensor  # (frames, height, width, 3) uint8
    image_size: Tensor  # (frames, 2)
    intrinsics: Tensor  # (frames, 4)
    class_id: Tensor  # (frames, objects); IGNORED for DontCare regions and padding
    box2d: Tensor  # (frames, objects, 4)
    center: Tensor  # (frames, objects, 3)
    size: Tensor  # (frames, objects, 3)
    rotation: Tensor  # (frames, objects, 3, 3)

    @classmethod
    def load(
        cls, frames: Sequence[KittiFrame], classes: Sequence[str], device: torch.device
    ) -> "FrameCache":
        originals = [camera_of(frame) for frame in frames]
        cameras = [_reduced(camera) for camera in originals]
        scenes = [read_truth(frame, classes) for frame in frames]
        sizes = np.array([camera.image_size for camera in cameras])
        pixels = _allocate((len(frames), *sizes.max(0)[::-1].tolist(), 3), device)

        def store(index: int) -> None:
            width, height = cameras[index].image_size
            image = images.load(frames[index].image).resize(
                (width, height), Image.Resampling.BILINEAR
            )
            pixels[index, :height, :width] = torch.from_numpy(np.array(image))

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            list(pool.map(store, range(len(frames))))

        def padded(columns: list[Array], fill: float = 0) -> Tensor:
            return pad_sequence(list(map(torch.from_numpy, columns)), True, fill).to(device)

        class_ids = [np.where(s.class_id < len(classes), s.class_id, IGNORED) for s in scenes]
        boxes = [
            camera.project(original.rays(scene.box2d.reshape(-1, 2))).reshape(-1, 4)
            for scene, original, camera in zip(scenes, originals, cameras, strict=True)
        ]
        return cls(
            pixels=pixels,
            image_size=torch.from_numpy(sizes).float().to(device),
            intrinsics=padded([camera.intrinsics for camera in cameras]).float(),
            class_id=padded(class_ids, IGNORED).long(),
            box2d=padded(boxes).float(),
            center=padded([scene.center for scene in scenes]),
            size=padded([scene.size for scene in scenes]),
            rotation=padded([scene.rotation for scene in scenes]),
        )


def camera_of(frame: KittiFrame) -> Camera:
    with images.naming(frame.image):
        return frame.calibration().camera.for_image(images.size_of(frame.image))


def _reduced(camera: Camera) -> Camera:
    width, height = camera.image_size
    scale = min(1.0, (_MAX_PIXELS / (width * height)) ** 0.5)
    return camera.resized((round(width * scale), round(height * scale)))


def _allocate(shape: tuple[int, ...], device: torch.device) -> Tensor:
    if device.type == "cuda":
        memory = torch.cuda.mem_get_info(device)[0]
    else:
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if (needed := int(np.prod(shape))) > 0.75 * memory:
        raise InputError(
            f"Caching {shape[0]} frames takes {needed / 2**30:.0f} GiB, over three quarters of the "
            f"memory of {device}. Train on a smaller split, or spread it over GPUs with torchrun."
        )
    return torch.zeros(shape, dtype=torch.uint8, device=device)
