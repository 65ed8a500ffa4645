from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from monolift import Camera
from monolift.core.description import Description
from monolift.core.view import fit
from tests.helpers import cameras, points

DESCRIPTION = Description(("Car",), ((4, 1.6, 1.5),), sigma_scale=2)
SIZES = DESCRIPTION.input_sizes
tilted = st.builds(replace, cameras, pitch=st.floats(-8, 8), roll=st.floats(-8, 8))


@given(cameras)
def test_an_image_fills_one_side_of_its_canvas_unstretched(camera):
    view = fit(camera, SIZES)
    spare = np.subtract(view.canvas, view.target.size)
    assert spare.min() == 0
    assert abs(view.target.fx / view.target.fy - 1) < 1 / min(view.target.size)


def test_each_shape_gets_its_canvas_and_a_wide_lens_a_larger_one():
    shapes = [(1242, 375), (1920, 1080), (4000, 3000), (3000, 4000), (1242, 375), (4000, 3000)]
    angles = [55] * 4 + [110] * 2
    assert (
        tuple(fit(Camera.from_fov(*x), SIZES).canvas for x in zip(angles, shapes, strict=True))
        == SIZES
    )


@given(tilted, points)
def test_outputs_return_to_the_callers_frame(camera, point):
    view = fit(camera, SIZES)
    level = camera.levelling @ point
    pixel = view.target.project(level)
    assert_allclose(view.source_pixels(pixel), camera.project(point), atol=1e-6)
    outputs = {
        "class_id": np.zeros(2),
        "score": np.array([0, 0.9]),
        "score2d": np.array([0, 1.0]),
        "box2d": np.array([[0, 0, *view.target.size]] * 2, float),
        "center": np.array([level, level]),
        "size": np.ones((2, 3)),
        "rotation": np.array([camera.levelling] * 2),
        "depth_sigma": np.ones(2),
    }
    scene = view.scene(outputs, DESCRIPTION).best(0)
    assert len(scene) == 1, "a padding row became a box"
    assert scene.depth_sigma[0] == 2
    assert_allclose(scene.center[0], point, atol=1e-4)
    assert_allclose(scene.rotation[0], np.eye(3), atol=1e-6)
    flat = view.scene(outputs, DESCRIPTION, is_camera_known=False).best(0)
    assert (flat.has_3d.tolist(), flat.score.tolist()) == ([False], [1])
