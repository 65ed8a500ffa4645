"""Training images with whatever labels each has: 3D boxes, masks or both."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from monolift.core import images
from monolift.core.boxes import Array, area_2d, intersection_2d, iou_2d
from monolift.core.camera import Camera
from monolift.core.description import Description
from monolift.core.errors import InputError
from monolift.core.frames import Frame
from monolift.core.kitti.objects import DONT_CARE
from monolift.core.masks.dataset import MaskFrame, MaskSet
from monolift.core.masks.labels import VOID, relation, translation
from monolift.core.masks.panoptic import Panoptic
from monolift.core.scene import Scene
from monolift.core.view import assumed_camera

IGNORED = -1
# In the plane of owners, 0 is no object, and each object has its row plus one.
UNKNOWN_OWNER = 255
MAX_OBJECTS = 128
# No input size shows a frame much larger than this, so more pixels would only take memory.
MAX_PIXELS = 500_000
_INSIDE_SHARE = 0.75
_TOUCHING_SHARE = 0.15


@dataclass(frozen=True)
class Example:
    """`box_weight` and `mask_weight` say how often each kind of crop is taken from it."""

    image: Path
    boxes: Frame | None = None
    masks: MaskFrame | None = None
    box_weight: float = 0.0
    mask_weight: float = 0.0

    def camera(self, description: Description) -> Camera:
        if self.boxes is None:
            return assumed_camera(images.size_of(self.image), description.input_sizes)
        with images.naming(self.image):
            return self.boxes.calibration().camera.for_image(images.size_of(self.image))


class Objects(NamedTuple):
    """An example's objects. Those without a 3D box hold a harmless one."""

    class_id: Array
    box2d: Array
    center: Array
    size: Array
    rotation: Array
    has_3d: Array
    has_mask: Array


class Labels(NamedTuple):
    objects: Objects
    is_known: Array  # For each class, whether all its objects are labelled.
    planes: Array | None  # (height, width, 2): each pixel's class in its own set, and its owner.
    allowed: Array | None  # (classes of its own set, the model's labels)


def gather(
    frames: Sequence[Frame], mask_sets: Sequence[MaskSet], model_label_weight: float
) -> list[Example]:
    """An image that has both kinds of label becomes one example."""
    boxes = {frame.image.resolve(): frame for frame in frames}
    examples = {path: Example(frame.image, frame, box_weight=1) for path, frame in boxes.items()}
    for masks in mask_sets:
        # A small set is seen more often for its size, but not as often as a large one.
        weight = len(masks.frames) ** -0.25 * (model_label_weight if masks.is_model_labelled else 1)
        for frame in masks.frames:
            if frame.image is None:
                raise InputError(f"{masks.path} has labels for {frame.name}, but no image. Add it.")
            path = frame.image.resolve()
            if path not in examples or examples[path].mask_weight < weight:
                examples[path] = Example(path, boxes.get(path), frame, path in boxes, weight)
    return list(examples.values())


def reduced(camera: Camera) -> Camera:
    width, height = camera.image_size
    scale = min(1.0, (MAX_PIXELS / (width * height)) ** 0.5)
    return camera.resized((round(width * scale), round(height * scale)))


def read_truth(frame: Frame, classes: Sequence[str]) -> Scene:
    """The frame's objects, and its DontCare regions as one more class after `classes`."""
    scene = frame.labels().to_scene((*classes, DONT_CARE), frame.calibration().label_origin)
    if (scene.size[scene.class_id < len(classes)] <= 0).any():
        raise InputError(
            f"The labels of {frame.image} have an object with no size. Label it DontCare."
        )
    return scene


def read_labels(example: Example, original: Camera, description: Description) -> Labels:
    """In the pixels of the reduced image."""
    camera, solid = reduced(original), description.solid_classes
    is_known = np.zeros(len(description.classes), bool)
    objects = _flat_objects(np.zeros(0, int), np.zeros((0, 4)))
    if example.boxes is not None:
        scene = read_truth(example.boxes, solid)[:MAX_OBJECTS]
        is_known[: len(solid)], is_object = True, scene.class_id < len(solid)
        box2d = camera.project(original.rays(scene.box2d.reshape(-1, 2))).reshape(-1, 4)
        class_id = np.where(is_object, scene.class_id, IGNORED)
        columns = (scene.center, scene.size, scene.rotation, is_object, np.zeros_like(is_object))
        objects = Objects(class_id, box2d, *columns)
    if example.masks is None:
        return Labels(objects, is_known, None, None)
    panoptic = example.masks.read()
    if panoptic.segment_map.shape[::-1] != original.image_size:
        raise InputError(f"{example.image} and its masks differ in size. Give them as labelled.")
    return _with_masks(objects, is_known, _resized(panoptic, camera.image_size), description)


def _resized(panoptic: Panoptic, size: tuple[int, int]) -> Panoptic:
    if panoptic.segment_map.shape[::-1] == size:
        return panoptic
    ids = Image.fromarray(panoptic.segment_map.astype(np.int32)).resize(
        size, Image.Resampling.NEAREST
    )
    return Panoptic.from_ids(
        panoptic.labels, np.asarray(ids), panoptic.segment_class, panoptic.is_crowd
    )


def _with_masks(
    objects: Objects, has_boxes: Array, panoptic: Panoptic, description: Description
) -> Labels:
    """Thing segments go to the boxes that hold them. The others become objects with no 3D box."""
    own, parts = panoptic.labels, description.part_matrix
    allowed = relation(own, description.labels)
    to_model = translation(own, description.labels)
    label = to_model[panoptic.segment_class]
    may_be_thing = allowed[:, description.labels.is_thing].any(1)[panoptic.segment_class]
    owner = np.where(may_be_thing, UNKNOWN_OWNER, 0)
    is_single = panoptic.is_thing & ~panoptic.is_crowd & (label != VOID) & may_be_thing
    boxes = panoptic.boxes() + np.array([-0.5, -0.5, 0.5, 0.5])

    fits = parts[objects.class_id][:, label] & objects.has_3d[:, None] & is_single
    fits &= intersection_2d(objects.box2d[:, None], boxes) > _INSIDE_SHARE * area_2d(boxes)
    overlap = iou_2d(objects.box2d[:, None], boxes) * fits
    while overlap.any():
        row, segment = np.unravel_index(overlap.argmax(), overlap.shape)
        owner[segment], objects.has_mask[row], is_single[segment] = row + 1, True, False
        overlap[:, segment] = overlap[row, label == label[segment]] = 0

    class_ids: list[int] = []
    spans = []
    for class_id, segments in _groups(np.flatnonzero(is_single), label, boxes, description):
        row = len(objects.class_id) + len(class_ids)
        if not has_boxes[class_id] and row < MAX_OBJECTS:
            owner[segments] = row + 1
            class_ids.append(class_id)
            spans.append([*boxes[segments, :2].min(0), *boxes[segments, 2:].max(0)])
    flat = _flat_objects(np.array(class_ids, int), np.array(spans).reshape(-1, 4))
    objects = Objects(*map(np.concatenate, zip(objects, flat, strict=True)))

    is_told_apart = np.isin(np.arange(len(description.labels)), to_model[:-1][own.is_thing])
    # A car's mask does not say whether it is a Car or a Van: the first such class gets it.
    is_first = np.isin(np.arange(len(parts)), np.unique(parts, axis=0, return_index=True)[1])
    is_known = has_boxes | (is_first & parts.any(1) & (is_told_apart | ~parts).all(1))
    table = np.stack([panoptic.segment_class + 1, owner], 1).astype(np.uint8)
    return Labels(objects, is_known, panoptic.paint(table, 0), allowed)


def _groups(
    segments: Array, label: Array, boxes: Array, description: Description
) -> list[tuple[int, list[int]]]:
    """Each object's class and segments, largest first. A rider on a bicycle is one Cyclist."""
    parts, groups = description.part_matrix, []
    left = sorted(segments.tolist(), key=lambda segment: -area_2d(boxes[segment]))
    while left:
        first = left.pop(0)
        is_partner = (parts[:, label[first], None] & parts[:, label[left]]).any(0)
        shared = intersection_2d(boxes[first], boxes[left]) / area_2d(boxes[left])
        shared *= is_partner & (label[left] != label[first])
        members = [first]
        if shared.max(initial=0) > _TOUCHING_SHARE:
            members.append(left.pop(int(shared.argmax())))
        covers = parts[:, label[members]].all(1)
        groups.append((int(np.where(covers, parts.sum(1), np.inf).argmin()), members))
    return groups


def _flat_objects(class_id: Array, box2d: Array) -> Objects:
    count = len(class_id)
    center, rotation = np.tile([0.0, 0, 20], (count, 1)), np.tile(np.eye(3), (count, 1, 1))
    no = np.zeros(count, bool)
    return Objects(class_id, box2d, center, np.ones((count, 3)), rotation, no, ~no)
