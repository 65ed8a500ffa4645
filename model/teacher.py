"""Labels images with a PyTorch network, helped by whatever labels they already have."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from monolift.core.boxes import Array
from monolift.core.description import MASK_SIDE, MASK_STRIDE, Description
from monolift.core.errors import InputError
from monolift.core.masks.labels import VOID, relation
from monolift.core.masks.panoptic import NO_BOX, Panoptic
from monolift.core.view import View
from monolift.model.boxes2d import box_center
from monolift.model.examples import Example
from monolift.model.hardware import Hardware
from monolift.model.inference import network_inputs
from monolift.model.network import Maps, Network
from monolift.model.vocabulary import parts_of

Fuse = Callable[[View, Mapping[str, Array], Description], Panoptic]

_MIN_VISIBLE_CELLS = 3


class Teacher:
    """Objects are found at the first scale. The semantic map is a mean over scales and flips."""

    def __init__(
        self, network: Network, hardware: Hardware, fuse: Fuse, scales: Sequence[float], flip: bool
    ) -> None:
        description = network.description
        if not description.labels:
            raise InputError(f"The model {description.name} makes no masks. Train one on masks.")
        if not all(0.25 <= scale <= 4 for scale in scales):
            raise InputError("Each scale must be from 0.25 to 4. Check --scale.")
        self.network = network.to(hardware.device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
        self.hardware, self.fuse, self.scales, self.flip = hardware, fuse, scales, flip
        sizes = tuple(
            (_scaled(w, scales[0]), _scaled(h, scales[0])) for w, h in description.input_sizes
        )
        self.description = replace(description, input_sizes=sizes)

    @torch.no_grad()
    def label(self, example: Example) -> Panoptic:
        """Things that no box explains become crowds: only their class can be trusted."""
        network, description = self.network, self.description
        view, inputs = network_inputs(example, description)
        image, intrinsics = (torch.from_numpy(x).to(self.hardware.device) for x in inputs.values())
        maps = network.maps(image, self.hardware.bfloat16)
        logits, prototypes = network.segment(maps)
        logits = self._averaged(image, logits)
        coarse = example.masks.read() if example.masks else None
        if coarse is not None:
            logits = logits + self._log_allowed(coarse, view, logits)
        found, embedding = network.detect(maps, intrinsics)
        found["masks"] = network.masks(prototypes, embedding, found["box2d"])
        outputs = {k: found[k][0].cpu().numpy() for k in ("class_id", "score2d", "box2d", "masks")}
        if example.boxes is not None:
            names, boxes = self._visible_boxes(example, view, logits[0].argmax(0).cpu().numpy())
            parts = tuple(parts_of(name, description.labels) for name in names)
            given = {
                "class_id": len(description.parts) + np.arange(len(names)),
                "score2d": np.ones(len(names), np.float32),
                "box2d": boxes,
                "masks": self._prompted(maps, prototypes, intrinsics, boxes, parts),
            }
            outputs = {name: np.concatenate([given[name], outputs[name]]) for name in outputs}
            description = replace(description, parts=description.parts + parts)
        outputs["semantic"] = logits[0].permute(1, 2, 0).cpu().numpy()
        panoptic = self.fuse(view, outputs, description)
        if coarse is not None:
            panoptic.segment_map[coarse.segment_map == VOID] = VOID
        return replace(panoptic, is_crowd=panoptic.is_thing & (panoptic.segment_box == NO_BOX))

    def _averaged(self, image: Tensor, logits: Tensor) -> Tensor:
        summed, pixels = logits.softmax(1), image.permute(0, 3, 1, 2).float()
        flips = ([], [3]) if self.flip else ([],)
        for scale, axes in [(scale, axes) for scale in self.scales for axes in flips][1:]:
            size = [_scaled(side, scale / self.scales[0]) for side in pixels.shape[2:]]
            seen = functional.interpolate(pixels, size, mode="bilinear").flip(axes)
            maps = self.network.maps(seen.permute(0, 2, 3, 1), self.hardware.bfloat16)
            other = self.network.segment(maps)[0].flip(axes)
            summed += functional.interpolate(other, logits.shape[2:], mode="bilinear").softmax(1)
        return summed.clamp(min=1e-12).log()

    def _log_allowed(self, coarse: Panoptic, view: View, like: Tensor) -> Tensor:
        """Coarser labels rule out every class that they do not cover."""
        allowed = relation(coarse.labels, self.description.labels)[coarse.segment_class]
        width, height = (round(side / MASK_STRIDE) for side in view.target.image_size)
        step = max(1, coarse.segment_map.shape[0] // height // 2)
        sparse = replace(coarse, segment_map=coarse.segment_map[::step, ::step])
        pixels = torch.from_numpy(sparse.paint(allowed, True)).to(like).permute(2, 0, 1)[None]
        share = functional.interpolate(pixels, (height, width), mode="bilinear", antialias=True)
        return functional.pad(
            share.clamp(min=1e-30).log(), (0, like.shape[3] - width, 0, like.shape[2] - height)
        )

    def _visible_boxes(
        self, example: Example, view: View, classes: Array
    ) -> tuple[list[str], Array]:
        """The labelled objects, nearest first, each cut down to what shows of things in its box."""
        assert example.boxes is not None
        objects, labels = example.boxes.labels(), self.description.labels
        is_free, names, boxes = labels.is_thing[classes], [], []
        corners = view.target.project(view.source.rays(objects.box2d.reshape(-1, 2, 2)))
        for row in np.argsort(objects.bottom[:, 2]):
            if not parts_of(objects.names[row], labels):
                continue
            (left, top), (right, bottom) = (
                (corners[row] / MASK_STRIDE).round().clip(min=0).astype(int)
            )
            window = is_free[top:bottom, left:right]
            if window.sum() >= _MIN_VISIBLE_CELLS:
                cells = np.argwhere(window)[:, ::-1] + (left, top)
                names.append(objects.names[row])
                boxes.append(np.append(cells.min(0), cells.max(0) + 1) * MASK_STRIDE - 0.5)
            window[:] = False
        return names, np.array(boxes, np.float32).reshape(-1, 4)

    def _prompted(
        self,
        maps: Maps,
        prototypes: Tensor,
        intrinsics: Tensor,
        boxes: Array,
        parts: Sequence[tuple[str, ...]],
    ) -> Array:
        """The masks of given boxes. Those of a class that it lacks are left to the semantic map."""
        if not len(boxes):
            return np.zeros((0, MASK_SIDE, MASK_SIDE), np.float32)
        own, network = self.description.parts, self.network
        box2d = torch.from_numpy(boxes).to(intrinsics)[None]
        class_id = torch.tensor(
            [[own.index(x) if x in own else 0 for x in parts]], device=box2d.device
        )
        objects = network.head(maps.features, box_center(box2d), class_id, intrinsics[:, None])
        masks = network.masks(prototypes, objects.embedding, box2d)[0].cpu().numpy()
        masks[[x not in own for x in parts]] = -0.1
        return masks


def _scaled(side: int, scale: float) -> int:
    return max(64, 32 * int(np.ceil(side * scale / 32)))
