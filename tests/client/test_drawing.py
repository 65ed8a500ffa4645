from pathlib import Path

import numpy as np
from PIL import Image

from monolift import Camera
from monolift.client.drawing import draw, picture_paths
from tests.helpers import objects


def test_a_box_is_drawn_where_it_projects_and_in_the_plan():
    camera, photo = Camera.from_focal(700, (1000, 540)), Image.new("RGB", (1000, 540))
    scene = objects(("Car", 300, 0.9)).to_scene(["Car"])
    changed = np.any(
        np.asarray(draw(photo, camera, scene)) != np.asarray(draw(photo, camera, scene[:0])), axis=2
    )
    rows, columns = changed[:, :1000].nonzero()
    pixels = camera.project(scene.corners[0])
    np.testing.assert_allclose(
        (columns.min(), columns.max(), rows.max()), (pixels[:, 0].min(), *pixels.max(0)), atol=3
    )
    assert changed[:, 1000:].nonzero()[1].min() > 270, "it is to the camera's right"


def test_pictures_never_replace_an_input_or_each_other():
    sources = [Path("a/x.jpg"), Path("b/x.png"), Path("a/x.boxes.jpg")]
    assert len({*picture_paths(sources, Path("a")), *sources}) == 6
