from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from monolift import Camera
from monolift.client.drawing import draw, picture_paths
from tests.helpers import objects, panoptic


def test_a_box_is_drawn_where_it_projects_and_in_the_plan():
    camera, photo = Camera.from_focal(700, (1000, 540)), Image.new("RGB", (1000, 540))
    scene = objects(("Car", 300, 0.9)).to_scene(["Car"])
    pixels = camera.project(scene.corners[0])
    scene.box2d[0] = *pixels.min(0), *pixels.max(0)
    changed = np.any(
        np.asarray(draw(photo, camera, scene)) != np.asarray(draw(photo, camera, scene[:0])), axis=2
    )
    rows, columns = changed[:, :1000].nonzero()
    np.testing.assert_allclose(
        (columns.min(), columns.max(), rows.max()), (pixels[:, 0].min(), *pixels.max(0)), atol=3
    )
    assert changed[:, 1000:].nonzero()[1].min() > 270, "it is to the camera's right"


def test_pictures_never_replace_an_input_or_each_other():
    sources = [Path("a/x.jpg"), Path("b/x.png"), Path("a/x.boxes.jpg")]
    assert len({*picture_paths(sources, Path("a")), *sources}) == 6


def test_masks_tint_their_pixels_and_things_are_outlined():
    found = panoptic(np.kron([[0, 1, -1]], np.ones((54, 30), int)), "road", "car")
    scene = replace(objects().to_scene(["Car"]), panoptic=found)
    picture = np.asarray(draw(Image.new("RGB", (90, 54)), None, scene))
    expected = [(58, 29, 58), (255, 255, 255), (0, 0, 64), (0, 0, 0)]
    np.testing.assert_array_equal(picture[200, [150, 300, 450, 750]], expected)
