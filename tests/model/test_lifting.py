import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from monolift.core import boxes
from monolift.model.lifting import Boxes3D, lift, parametrise, quaternion_rotation
from tests.helpers import angles, cameras, points

SIZE = np.array([4.0, 1.6, 1.5])


def box_at(center, rotation):
    return Boxes3D(*map(torch.from_numpy, (center, SIZE, rotation)))


@given(cameras, points, angles, angles)
def test_lifting_undoes_the_parametrisation(camera, center, yaw, pitch):
    rotation = boxes.axis_rotation(0, pitch) @ boxes.yaw_rotation(yaw)
    intrinsics = torch.from_numpy(camera.intrinsics)
    parameters = parametrise(box_at(center, rotation), intrinsics)
    assert_allclose(parameters.pixel, camera.project(center), atol=1e-6)
    assert_allclose(
        lift(parameters, intrinsics).corners(), boxes.corners(center, SIZE, rotation), atol=1e-8
    )


@given(cameras, points, angles)
def test_the_relative_rotation_is_kittis_alpha(camera, center, yaw):
    relative = parametrise(
        box_at(center, boxes.yaw_rotation(yaw)), torch.from_numpy(camera.intrinsics)
    )
    alpha = yaw - np.arctan2(center[0], center[2])
    assert_allclose(relative.rotation, boxes.yaw_rotation(alpha), atol=1e-8)


@given(st.tuples(st.floats(0.1, 300), *[st.floats(-300, 300)] * 3))
def test_quaternions_agree_with_scipy(wxyz):
    expected = Rotation.from_quat(np.roll(wxyz, -1)).as_matrix()
    assert_allclose(quaternion_rotation(torch.tensor(wxyz)), expected, atol=1e-5)
