import numpy as np
import pytest

from monolift.core.ground import settled

HEIGHTS = np.full(8, 1.5)


def parked(rng, camera_height, slope):
    x, z = rng.choice([-3.0, 3.0], 8), rng.uniform(8, 35, 8)
    return np.stack([x, camera_height + slope * z - HEIGHTS / 2, z], 1)


@pytest.mark.parametrize("camera_height", [1.2, 1.65, 3.0])
@pytest.mark.parametrize("degrees", [-1, 0, 6])
def test_depths_get_better_at_any_mounting(camera_height, degrees):
    rng = np.random.default_rng(0)
    before, after = [], []
    for _ in range(200):
        truth = parked(rng, camera_height, np.tan(np.radians(degrees)))
        scale = 1 + rng.normal(0, 0.04, 8)
        seen = truth * scale[:, None]
        before.append(scale - 1)
        after.append(settled(seen, HEIGHTS * scale, 0.05 * seen[:, 2])[:, 2] / truth[:, 2] - 1)
    assert np.abs(after).mean() < 0.9 * np.abs(before).mean()


def test_true_boxes_and_lone_ones_stay():
    truth = parked(np.random.default_rng(0), 1.65, 0.01)
    assert settled(truth, HEIGHTS, 0.05 * truth[:, 2]) == pytest.approx(truth, rel=2e-3)
    assert (settled(truth[:1], HEIGHTS[:1], np.ones(1)) == truth[:1]).all()


@pytest.mark.parametrize("sigma", [0.5, 500.0])
def test_a_box_on_a_bridge_moves_none_far_or_off_its_ray(sigma):
    truth = parked(np.random.default_rng(0), 1.65, 0)
    truth[0, 1] -= 6
    moved = settled(truth, HEIGHTS, np.full(8, sigma))
    assert (np.abs(moved - truth)[:, 2] < np.minimum(sigma, 0.101 * truth[:, 2])).all()
    assert moved / moved[:, 2:] == pytest.approx(truth / truth[:, 2:])
