from dataclasses import replace

import numpy as np
import pytest

from monolift.model.holdout import best_threshold, sigma_correction
from tests.helpers import objects


def test_it_finds_how_much_too_narrow_sigma_is():
    truth = objects(("Car", 0, 1)).to_scene(["Car"])
    errors = np.random.default_rng(0).normal(0, 1.5, 600)
    scenes = [replace(truth, center=truth.center + error, depth_sigma=[0.5]) for error in errors]
    assert sigma_correction([truth] * 600, scenes, 0.2) == pytest.approx(3, rel=0.1)
    assert sigma_correction([truth] * 5, scenes[:5], 0.2) == 1


def test_the_threshold_falls_between_right_and_wrong_boxes():
    truth = objects(("Car", 0, 1), ("Car", 200, 1), ("DontCare", 800, 1)).to_scene(
        ["Car", "dontcare"]
    )
    found = objects(
        ("Car", 0, 0.9), ("Car", 200, 0.4), ("Car", 5, 0.3), ("Car", 500, 0.2), ("Car", 800, 0.8)
    )
    scenes = [found.to_scene(["Car"])]
    assert best_threshold([truth] * 30, scenes * 30) == {
        "min_score": 0.4,
        "precision": 100,
        "recall": 100,
    }
    assert best_threshold([truth], scenes) == {}
