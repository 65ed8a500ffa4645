from dataclasses import replace

import numpy as np
import pytest

from monolift.model.uncertainty import sigma_correction
from tests.helpers import objects


def test_it_finds_how_much_too_narrow_sigma_is():
    truth = objects(("Car", 0, 1)).to_scene(["Car"])
    errors = np.random.default_rng(0).normal(0, 1.5, 600)
    scenes = [replace(truth, center=truth.center + error, depth_sigma=[0.5]) for error in errors]
    assert sigma_correction([truth] * 600, scenes, 0.2) == pytest.approx(3, rel=0.1)
    assert sigma_correction([truth] * 5, scenes[:5], 0.2) == 1
