from dataclasses import replace

import cv2
import numpy as np
import pytest

from monolift import Camera
from monolift.core.description import Description
from monolift.core.masks.vocabularies import CITYSCAPES
from monolift.core.view import fit
from monolift.serving.fusion import fuse, with_masks
from tests.helpers import names_at

PARTS = {"Van": ("car",), "Cyclist": ("rider", "bicycle"), "bus": ("bus",), "bicycle": ("bicycle",)}
DESCRIPTION = Description(
    tuple(PARTS),
    ((4, 2, 2),) * 2,
    CITYSCAPES,
    tuple(PARTS.values()),
    (0.1,) * 19,
    input_sizes=((256, 128),),
)
CAMERA = Camera.from_fov(60, (512, 256))


def outputs_of(regions, *objects):
    """Road, with regions (label, *box) and objects (class, score, box) in the caller's pixels."""
    semantic = np.zeros((32, 64, 19), np.float32)
    semantic[..., 0] = 4
    for name, *box in regions:
        x0, y0, x1, y1 = np.array(box) // 8
        semantic[y0:y1, x0:x1] = 4 * (np.array(CITYSCAPES.names) == name)
    count, inside = len(objects), np.abs(np.linspace(-0.6, 0.6, 20)) < 0.5
    score = np.array([each[1] for each in objects], np.float32)
    return {
        "semantic": semantic,
        "class_id": np.array([list(PARTS).index(each[0]) for each in objects], int),
        "score": score / 10,
        "score2d": score,
        "box2d": np.array([each[2] for each in objects], np.float32).reshape(-1, 4) / 2 - 0.5,
        "masks": np.tile(
            np.where(inside[:, None] & inside, 3, -5).astype(np.float32), (count, 1, 1)
        ),
        "center": np.ones((count, 3)),
        "size": np.ones((count, 3)),
        "rotation": np.ones((count, 3, 3)),
        "depth_sigma": np.ones(count),
    }


def scene_of(outputs, camera=CAMERA):
    view = fit(camera, DESCRIPTION.input_sizes)
    return with_masks(
        view.scene(outputs, DESCRIPTION), fuse(view, outputs, DESCRIPTION), DESCRIPTION
    )


def things(scene):
    found = scene.panoptic
    rows = zip(found.segment_class[found.is_thing], found.segment_box[found.is_thing], strict=True)
    return [
        (found.classes[label], scene.label[row], bool(scene.has_3d[row])) for label, row in rows
    ]


def test_a_van_is_a_car_and_a_cyclist_is_a_rider_and_a_bicycle():
    regions = [
        ("truck", 32, 64, 160, 160),
        ("rider", 240, 64, 304, 128),
        ("bicycle", 240, 128, 304, 192),
        ("bus", 352, 32, 480, 128),
    ]
    objects = [
        ("Van", 0.9, (32, 64, 160, 160)),
        ("Cyclist", 0.8, (240, 64, 304, 192)),
        ("bus", 0.7, (352, 32, 480, 128)),
    ]
    scene = scene_of(outputs_of(regions, *objects))
    assert things(scene) == [
        ("car", "Van", True),
        ("rider", "Cyclist", True),
        ("bicycle", "Cyclist", True),
        ("bus", "bus", False),
    ]
    assert scene.panoptic.mask(1).sum() == pytest.approx(64 * 128, rel=0.06)


def test_a_weaker_mask_that_is_mostly_covered_is_dropped_and_a_neighbour_is_not():
    objects = [
        ("Van", 0.5, (40, 64, 168, 160)),
        ("Van", 0.9, (32, 64, 160, 160)),
        ("Van", 0.4, (160, 64, 256, 160)),
    ]
    found = scene_of(outputs_of([("car", 32, 64, 256, 160)], *objects)).panoptic
    assert found.segment_box[found.is_thing].tolist() == [1, 2]


def test_a_thing_that_the_detector_missed_gets_a_2d_box_and_a_speck_is_void():
    regions = [("bicycle", 64, 64, 160, 128), ("bus", 400, 64, 416, 80), ("sky", 0, 0, 24, 24)]
    scene = scene_of(outputs_of(regions))
    assert things(scene) == [("bicycle", "bicycle", False)]
    assert scene.box2d.tolist() == [[64, 64, 159, 127]]
    assert names_at(scene.panoptic)[72][408] == names_at(scene.panoptic)[8][8] == ""


def test_what_a_mask_leaves_of_its_object_joins_it():
    scene = scene_of(outputs_of([("car", 32, 64, 320, 192)], ("Van", 0.9, (32, 64, 256, 192))))
    assert things(scene) == [("car", "Van", True)]
    assert scene.panoptic.mask(0).sum() == pytest.approx(288 * 128, rel=0.05)


def test_outlines_equal_those_of_enlarging_every_class():
    noise = np.random.default_rng(0).normal(size=(4, 8, 11)).astype(np.float32)
    outputs = outputs_of([])
    outputs["semantic"][..., :11], outputs["semantic"][..., 11:] = cv2.resize(noise, (64, 32)), -9
    view = fit(Camera.from_fov(60, (750, 375)), DESCRIPTION.input_sizes)
    found = fuse(view, outputs, replace(DESCRIPTION, typical_areas=()))
    assert (
        found.semantic_map == cv2.resize(outputs["semantic"], (750, 375)).argmax(2)
    ).mean() > 0.99


@pytest.mark.parametrize("changes", [{"pitch": 6, "roll": 10}, {"distortion": (-0.25, 0.05, 0, 0)}])
def test_masks_return_to_a_tilted_or_distorted_image(changes):
    camera = replace(CAMERA, **changes)
    box = (120, 80, 280, 176)
    scene = scene_of(outputs_of([("car", *box)], ("Van", 0.9, box)), camera)
    y, x = scene.panoptic.mask(0).nonzero()
    middle = fit(camera, DESCRIPTION.input_sizes).source_pixels(np.array([99.5, 63.5]))
    assert scene.panoptic.segment_map.shape == (256, 512)
    assert (x.mean(), y.mean()) == pytest.approx(tuple(middle), abs=3)
