import json

import numpy as np
import pytest

from monolift import InputError, evaluate_kitti
from monolift.client.metrics.kitti.evaluation import Evaluation
from tests.helpers import objects, run

RIGHT = [(objects(("Car", 0, 1)), objects(("car", 0, 0.5 - frame / 1000))) for frame in range(80)]


def moderate(frames, metric="3d"):
    return evaluate_kitti(frames).r40("Car", metric)[1]


@pytest.mark.parametrize("name", ["monodle", "pointpillars", "noisy"])
def test_every_figure_agrees_with_the_devkit(real_data, kitti_results, name):
    official = json.loads((real_data / "kitti-ap/official.json").read_text())[name]
    labels, split = kitti_results / "training/label_2", kitti_results / "ImageSets/val.txt"
    ours = json.loads(
        run("eval", "kitti", labels, kitti_results / name, "--split", split, "--json").stdout
    )
    assert {label: set(metrics) for label, metrics in ours.items()} == {
        label: set(metrics) for label, metrics in official.items()
    }
    for label, metrics in official.items():
        for metric, forms in metrics.items():
            for form, figures in forms.items():
                assert ours[label][metric][form] == pytest.approx(figures, abs=0.01)


def test_real_labels_score_100_against_themselves(kitti_results):
    labels = kitti_results / "training/label_2"
    scores = Evaluation(labels, str(labels), kitti_results / "ImageSets/val.txt").scores
    figures = [forms["r40"] for metrics in scores.to_dict().values() for forms in metrics.values()]
    np.testing.assert_allclose(figures, np.full((12, 3), 100))


def test_one_right_box_scores_9_09_only_under_r11():
    scores = evaluate_kitti(RIGHT[:1])
    assert scores.r11("Car", "3d") == pytest.approx([100 / 11] * 3)
    assert scores.r40("Car", "3d") == [0, 0, 0]


def test_frames_without_results_count_as_missed():
    scores = evaluate_kitti(
        RIGHT + [(objects(("Car", 0, 1)), None)] * 80 + [(objects(), objects())]
    )
    assert (scores.frames, scores.missing) == (161, 80)
    assert scores.r40("Car", "3d")[1] == pytest.approx(50)


@pytest.mark.parametrize(
    ("label", "detection", "metric", "is_forgiven"),
    [
        (("Van", 0, 1), ("Car", 0, 0.9), "3d", True),
        (("Truck", 0, 1), ("Car", 0, 0.9), "3d", False),
        (("Car", 0, 1, 20), ("Car", 0, 0.9), "3d", True),
        (("Tram", 500, 1), ("Car", 0, 0.9, 20), "3d", True),
        (("DontCare", 0, 1), ("Car", 0, 0.9), "2d", True),
        (("DontCare", 0, 1), ("Car", 0, 0.9), "3d", False),
    ],
)
def test_which_stray_detections_are_forgiven(label, detection, metric, is_forgiven):
    assert (moderate([*RIGHT, (objects(label), objects(detection))], metric) == 100) == is_forgiven


def test_a_second_detection_of_one_label_is_false():
    assert (
        moderate([*RIGHT, (objects(("Car", 0, 1)), objects(("Car", 0, 0.9), ("Car", 1, 0.8)))])
        < 100
    )


def test_nothing_to_score_is_an_error(streets, tmp_path):
    (tmp_path / "other.txt").touch()
    with pytest.raises(InputError, match="named after a frame"):
        Evaluation(streets / "training/label_2", str(tmp_path))
    with pytest.raises(InputError, match="no frame"):
        evaluate_kitti([])
