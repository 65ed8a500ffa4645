"""Examples, decoded once and kept on the training device."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Lock

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from monolift.core import images
from monolift.core.boxes import Array
from monolift.core.camera import Camera
from monolift.core.description import Description
from monolift.core.errors import InputError
from monolift.model.examples import IGNORED, Example, Labels, read_labels, reduced

_MEMORY_SHARE = 0.6
_SPOTS_PER_CLASS = 3
# A class that shows in fewer pixels than this makes its frame a less likely choice for it.
_CLEAR_PIXELS = 1000


@dataclass(frozen=True)
class MaskCache:
    """The masks of the first frames of a cache."""

    planes: Tensor  # (frames, height, width, 2) uint8: each pixel's row of `allowed`, and owner
    allowed: Tensor  # (kinds, labels): the model's labels that a kind of pixel may be; 0 is void
    # Places where each kind shows, for class-uniform sampling.
    spot_frame: Tensor
    spot_pixel: Tensor
    spot_weight: Tensor
    typical_areas: tuple[float, ...]  # As in a model's description.


@dataclass(frozen=True)
class FrameCache:
    """Images padded to one size with black, and labels padded to one count with empty boxes."""

    pixels: Tensor  # (frames, height, width, 3) uint8
    image_size: Tensor  # (frames, 2)
    intrinsics: Tensor  # (frames, 4)
    box_weight: Tensor  # (frames,)
    mask_weight: Tensor  # (frames,)
    is_known: Tensor  # (frames, classes): whether every object of the class is labelled
    class_id: Tensor  # (frames, objects); IGNORED for DontCare regions and padding
    box2d: Tensor  # (frames, objects, 4)
    center: Tensor  # (frames, objects, 3)
    size: Tensor  # (frames, objects, 3)
    rotation: Tensor  # (frames, objects, 3, 3)
    has_3d: Tensor  # (frames, objects)
    has_mask: Tensor  # (frames, objects)
    masks: MaskCache | None

    @classmethod
    def load(
        cls, examples: Sequence[Example], description: Description, device: torch.device
    ) -> "FrameCache":
        examples = sorted(examples, key=lambda example: example.masks is None)
        originals = [example.camera(description) for example in examples]
        cameras = [reduced(camera) for camera in originals]
        sizes = np.array([camera.image_size for camera in cameras])
        shape = sizes.max(0)[::-1].tolist()
        pixels = torch.zeros(len(examples), *shape, 3, dtype=torch.uint8, device=device)
        masked = sum(example.masks is not None for example in examples)
        masks = _MaskStore(pixels.new_zeros(masked, *shape, 2), len(description.labels))

        def store(index: int) -> Labels:
            example, (width, height) = examples[index], cameras[index].image_size
            with images.naming(example.image), images.opened(images.encoded(example.image)) as file:
                image = images.upright_pixels(file, at_least=(width, height))
                image = image.resize((width, height), Image.Resampling.BILINEAR)
            pixels[index, :height, :width] = torch.from_numpy(np.array(image))
            labels = read_labels(example, originals[index], description)
            if labels.planes is not None and labels.allowed is not None:
                masks.add(index, labels.planes, labels.allowed, example.mask_weight)
            return labels._replace(planes=None)

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            labels = list(pool.map(store, range(len(examples))))

        def padded(name: str, dtype: torch.dtype, fill: float = 0) -> Tensor:
            columns = [torch.from_numpy(getattr(each.objects, name)).to(dtype) for each in labels]
            # One more row, so that frames without any object still have a column.
            columns.append(columns[0].new_zeros(1, *columns[0].shape[1:]))
            return pad_sequence(columns, True, fill)[:-1].to(device)

        def stacked(rows: object) -> Tensor:
            return torch.from_numpy(np.array(rows, np.float32)).to(device)

        return cls(
            pixels=pixels,
            image_size=stacked(sizes),
            intrinsics=stacked([camera.intrinsics for camera in cameras]),
            box_weight=stacked([example.box_weight for example in examples]),
            mask_weight=stacked([example.mask_weight for example in examples]),
            is_known=stacked([each.is_known for each in labels]).bool(),
            class_id=padded("class_id", torch.long, IGNORED),
            **{
                name: padded(name, torch.float32)
                for name in ("box2d", "center", "size", "rotation")
            },
            **{name: padded(name, torch.bool) for name in ("has_3d", "has_mask")},
            masks=masks.finished() if masked else None,
        )


class _MaskStore:
    """Classes of any label set that allow the same labels of the model are one kind."""

    def __init__(self, planes: Tensor, label_count: int) -> None:
        self.planes, self.lock = planes, Lock()
        self.kinds = {(False,) * label_count: 0}
        self.spots: dict[int, list[tuple[int, int, int, float]]] = {}
        self.areas: list[list[float]] = [[] for _ in range(label_count)]

    def add(self, frame: int, planes: Array, allowed: Array, weight: float) -> None:
        with self.lock:
            rows = [self.kinds.setdefault(tuple(row), len(self.kinds)) for row in allowed.tolist()]
            kinds = np.array(list(self.kinds))
        if len(kinds) > 256:
            raise InputError("The data sets have over 255 classes of mask. Train on fewer.")
        planes[..., 0] = np.array([0, *rows], np.uint8)[planes[..., 0]]
        self.planes[frame, : planes.shape[0], : planes.shape[1]] = torch.from_numpy(planes)
        sparse, random, spots = planes[::4, ::4, 0], np.random.default_rng(frame), []
        for kind in np.setdiff1d(sparse, 0).tolist():
            places = 4 * np.argwhere(sparse == kind)
            if kinds[kind].sum() == 1:
                self.areas[kinds[kind].argmax()].append(len(places) / sparse.size)
            clearness = min(1, 16 * len(places) / _CLEAR_PIXELS)
            spots += [
                (kind, x, y, weight * clearness) for y, x in random.choice(places, _SPOTS_PER_CLASS)
            ]
        self.spots[frame] = spots

    def finished(self) -> MaskCache:
        rows = [(frame, *spot) for frame, spots in sorted(self.spots.items()) for spot in spots]
        if not rows:
            raise InputError("No mask shows any of the model's classes. Check the data sets.")
        table = torch.tensor(np.array(rows), dtype=torch.float32, device=self.planes.device)
        frame, kind, weight = table[:, 0].long(), table[:, 1].long(), table[:, 4]
        allowed = torch.tensor(list(self.kinds), dtype=torch.float32, device=table.device)
        weight = weight / kind.bincount(weight)[kind]
        typical = tuple(round(float(np.median(areas or 0)), 5) for areas in self.areas)
        return MaskCache(self.planes, allowed, frame, table[:, 2:4], weight, typical)


def cache_parts(cameras: Sequence[Camera], has_masks: bool, device: torch.device) -> int:
    """Into how many parts these frames must be split, for each to fit in memory."""
    if device.type == "cuda":
        memory = torch.cuda.get_device_properties(device).total_memory
    else:
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        memory //= int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    frame = np.max([reduced(camera).image_size for camera in cameras], 0).prod()
    return int(np.ceil(len(cameras) * frame * (5 if has_masks else 3) / (_MEMORY_SHARE * memory)))
