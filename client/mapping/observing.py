"""What a map needs of one scored frame, which is a few kilobytes."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from monolift.client.batch.schema import Scored
from monolift.core.boxes import Array
from monolift.core.camera import Camera
from monolift.core.masks.labels import LabelSet
from monolift.core.masks.panoptic import NO_BOX, Panoptic
from monolift.core.masks.vocabularies import cityscapes_classes, is_person
from monolift.core.pose import Pose
from monolift.core.scene import Scene

LANDMARKS = ("pole", "traffic sign", "traffic light")
# The kinds of ground. Where the last stands, a wall or a hedge say, the road has ended too.
GROUND = ("road", "sidewalk", "terrain", "barrier")
HIDDEN = len(GROUND)
_BARRIERS = ("building", "wall", "fence", "vegetation")
# Where the ground is sampled, to the right and ahead, in camera heights.
GROUND_GRID = np.stack(np.meshgrid(np.arange(-6, 6.01, 0.15), np.arange(2, 10, 0.15)), -1).reshape(
    -1, 2
)
_MAX_RANGE = 50.0
# Masks are looked at again only after the camera has moved this many metres.
_MASK_STEP = 1.0
_METRES_IN_A_DEGREE = 111_000
_REGION_FOCAL, _LEAST_CELLS = 360, 5


class Regions(NamedTuple):
    """Connected parts of the semantic map. `kind` indexes LANDMARKS."""

    kind: Array
    middle: Array
    box2d: Array


@dataclass(frozen=True, slots=True)
class Observed:
    """
    Attributes:
        objects: Those that are sure and near enough to map.
        private, is_person: The box of everything that may show a face or a plate.
        ground: An index into GROUND, or HIDDEN, for each point of GROUND_GRID.
    """

    name: str
    image: str
    sequence: str
    time: datetime | None
    pose: Pose
    camera: Camera
    objects: Scene
    private: Array
    is_person: Array
    regions: Regions | None
    ground: Array | None


def observe(frames: Iterable[Scored], min_score: float) -> Iterator[Observed]:
    """Every frame must have a pose and a camera."""
    last_masked: dict[str, Pose] = {}
    for name, image, (_, calibration, time, pose, sequence), scene in frames:
        assert calibration is not None and pose is not None
        camera, sequence = calibration.camera, sequence or image.rpartition("/")[0]
        panoptic, regions, ground = scene.panoptic, None, None
        private, people = scene.box2d, _people(scene.classes)[scene.class_id]
        if panoptic is not None:
            if (is_loose := panoptic.is_thing & (panoptic.segment_box == NO_BOX)).any():
                private = np.vstack([private, panoptic.boxes()[is_loose]])
                people = np.append(
                    people, _people(panoptic.classes)[panoptic.segment_class[is_loose]]
                )
            if sequence not in last_masked or _apart(last_masked[sequence], pose) >= _MASK_STEP:
                last_masked[sequence] = pose
                regions, ground = _regions(panoptic, camera), _ground(panoptic, camera)
        is_near = np.linalg.norm(scene.center, axis=1) < _MAX_RANGE
        objects = scene.without_masks()[is_near & (scene.score >= min_score)]
        yield Observed(
            name, image, sequence, time, pose, camera, objects, private, people, regions, ground
        )


@lru_cache(maxsize=256)
def _people(names: tuple[str, ...]) -> Array:
    return np.array([is_person(name) for name in names], bool)


def _apart(a: Pose, b: Pose) -> float:
    across = (a.longitude - b.longitude) * math.cos(math.radians(a.latitude))
    return _METRES_IN_A_DEGREE * math.hypot(a.latitude - b.latitude, across)


@lru_cache(maxsize=256)
def _kinds(labels: LabelSet) -> tuple[Array, Array]:
    """Each label's landmark or -1, and its kind of ground."""
    names = [next(iter(x.cityscapes or cityscapes_classes(x.name)), "") for x in labels]
    grounds = ["barrier" if name in _BARRIERS else name for name in names]
    return (
        np.array([LANDMARKS.index(name) if name in LANDMARKS else -1 for name in names], np.int8),
        np.array([GROUND.index(name) if name in GROUND else HIDDEN for name in grounds], np.uint8),
    )


def _regions(panoptic: Panoptic, camera: Camera) -> Regions:
    """On a coarse grid, whose cells are twice as tall as wide, as poles are."""
    across = max(1, round(camera.fx / _REGION_FOCAL))
    step, first = np.array([across, 2 * across]), np.array([across // 2, across])
    kinds = np.append(_kinds(panoptic.labels)[0][panoptic.segment_class], np.int8(-1))
    grid = kinds.take(panoptic.segment_map[first[1] :: step[1], first[0] :: step[0]])
    rows = []
    for kind in sorted(set(kinds.tolist()) - {-1}):
        parts = ndimage.label(grid == kind, np.ones((3, 3)))[0]
        for number, (down, along) in enumerate(ndimage.find_objects(parts), 1):
            y, x = np.nonzero(parts[down, along] == number)
            # The middle of what the frame's side cuts off is not the object's.
            if len(x) >= _LEAST_CELLS and along.start > 0 and along.stop < grid.shape[1]:
                middle = (along.start + x.sum() / len(x), down.start + y.sum() / len(y))
                edges = (along.start - 0.5, down.start - 0.5, along.stop - 0.5, down.stop - 0.5)
                rows.append((kind, *middle, *edges))
    table = np.array(rows, np.float32).reshape(-1, 7)
    pixels = (table[:, 1:].reshape(-1, 3, 2) * step + first).astype(np.float32)
    return Regions(table[:, 0].astype(np.int8), pixels[:, 0], pixels[:, 1:].reshape(-1, 4))


def _ground(panoptic: Panoptic, camera: Camera) -> Array:
    x, y, is_seen = _ground_pixels(camera)
    kinds = np.append(_kinds(panoptic.labels)[1][panoptic.segment_class], np.uint8(HIDDEN))
    return np.where(is_seen, kinds[panoptic.segment_map[y, x]], np.uint8(HIDDEN))


def ground_points(camera: Camera) -> Array:
    """GROUND_GRID in the camera's frame, still in camera heights."""
    return np.insert(GROUND_GRID, 1, 1, axis=1) @ camera.levelling


@lru_cache(maxsize=16)
def _ground_pixels(camera: Camera) -> tuple[Array, Array, Array]:
    points = ground_points(camera)
    pixels = camera.project(points).round()
    is_seen = ((pixels >= 0) & (pixels < camera.image_size)).all(1) & (points[:, 2] > 0)
    is_seen &= np.isclose(camera.within_lens(points), points).all(1)
    x, y = np.where(is_seen[:, None], pixels, 0).astype(int).T
    return x, y, is_seen
