import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from shapely import Polygon

from monolift.client.metrics.kitti.overlap import iou_bev_and_3d, rotated_intersection
from monolift.core.boxes import corners, yaw_rotation
from tests.helpers import angles, objects

rectangles = st.tuples(
    st.floats(-3, 3), st.floats(17, 23), st.floats(0.3, 9), st.floats(0.3, 3), angles
)


def shared(a, b):
    return rotated_intersection(np.array([a], float), np.array([b], float))[0]


def footprint(x, z, length, width, yaw):
    return Polygon(
        corners(np.array([x, 0, z]), np.array([length, width, 1]), yaw_rotation(yaw))[:4, ::2]
    )


@given(rectangles, rectangles)
@example((0, 20, 4, 2, 0), (4, 20, 4, 2, 0))
@example((0, 20, 4, 2, 0), (0, 20, 2, 4, np.pi / 2))
@example((0, 20, 9, 3, 0.3), (0, 20, 1, 1, 1))
def test_it_agrees_with_shapely_both_ways_round(a, b):
    expected = footprint(*a).intersection(footprint(*b), grid_size=1e-9).area
    assert (shared(a, b), shared(b, a)) == pytest.approx((expected, expected), abs=1e-6)


@given(rectangles, st.sampled_from([0, np.pi, 1e-15]))
def test_a_box_covers_itself(a, turn):
    assert shared(a, (*a[:4], a[4] + turn)) == pytest.approx(a[2] * a[3])


def test_a_boxs_y_is_its_bottom():
    low, tall = objects(("Car", 0, 1)), objects(("Car", 0, 1))
    tall.size[:, 2], tall.bottom[:, 1] = 3.0, tall.bottom[:, 1] - 0.5
    assert np.ravel(iou_bev_and_3d(low, tall)) == pytest.approx([1, 1 / 3.5])
