from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from monolift import Camera, InputError
from tests.helpers import cameras, points

LENSES = [
    ("pinhole", ()),
    ("pinhole", (-0.28, 0.09, 0.002, -0.001, -0.01)),
    ("pinhole", (0.4, -0.1, 0.001, 0.002, 0.01, 0.7, -0.05, 0.02)),
    ("fisheye", (0.05, -0.01, 0.003, -0.001)),
]
lenses = st.builds(
    lambda camera, lens: replace(camera, lens=lens[0], distortion=lens[1]),
    cameras,
    st.sampled_from(LENSES),
)


@given(lenses, points)
def test_projection_agrees_with_opencv(camera, point):
    matrix = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
    project = cv2.fisheye.projectPoints if camera.lens == "fisheye" else cv2.projectPoints
    expected = project(
        point[None, None], np.zeros(3), np.zeros(3), matrix, np.array(camera.distortion)
    )
    assert_allclose(camera.project(point), expected[0].ravel(), atol=1e-6)


@given(lenses, points)
def test_rays_undo_projection(camera, point):
    ray = camera.rays(camera.project(point))
    assert_allclose(ray / ray[2] * point[2], point, atol=1e-5)


@given(lenses, points, st.integers(50, 5000), st.integers(50, 5000))
def test_a_resize_keeps_a_point_at_the_same_share_of_the_image(camera, point, width, height):
    before = (camera.project(point) + 0.5) / camera.size
    assert_allclose(
        (camera.resized((width, height)).project(point) + 0.5) / (width, height), before, atol=1e-9
    )


@given(lenses, points, st.integers(50, 5000))
def test_a_flip_mirrors_about_the_width_after_a_resize(camera, point, width):
    camera = camera.resized((width, 400))
    x, y = camera.project(point)
    assert_allclose(camera.flipped().project(point * (-1, 1, 1)), (width - 1 - x, y), atol=1e-6)


@given(cameras, points, st.integers(0, 200), st.integers(0, 200))
def test_a_crop_shifts_pixels(camera, point, left, top):
    cropped = camera.cropped(left, top, (100, 100))
    assert_allclose(
        cropped.project(point) + np.array([left, top]), camera.project(point), atol=1e-9
    )


def test_the_signs_of_pitch_and_roll():
    camera = Camera.from_fov(90, (200, 100))
    assert camera.fx == pytest.approx(100)
    ahead, right, down = np.eye(3)[[2, 0, 1]]
    assert (replace(camera, pitch=10).levelling @ ahead) @ down == pytest.approx(
        np.sin(np.radians(10))
    )
    assert (replace(camera, roll=10).levelling @ right) @ down == pytest.approx(
        np.sin(np.radians(10))
    )


def test_a_stated_size_is_rescaled_or_refused():
    camera = Camera.from_focal(1000, (1920, 1080))
    assert camera.for_image((960, 540)) == Camera.from_focal(500, (960, 540))
    with pytest.raises(InputError, match="1920x1080"):
        camera.for_image((1080, 1080))


@pytest.mark.parametrize(
    "change",
    [
        {"fx": 0},
        {"cy": np.nan},
        {"distortion": (1, 2)},
        {"lens": "zoom"},
        {"pitch": 80},
        {"fx": 4.2, "fy": 4.2},
        {"cx": 1e5},
    ],
)
def test_impossible_cameras_are_refused(change):
    with pytest.raises(InputError):
        replace(Camera(700, 700, 600, 180), **change).for_image((1242, 375))
