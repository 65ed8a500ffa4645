import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from nuscenes import NuScenes
from nuscenes.eval.detection.config import config_factory
from nuscenes.eval.detection.evaluate import DetectionEval
from nuscenes.utils.splits import create_splits_scenes

from monolift.client.metrics.nuscenes import ERRORS
from monolift.core.boxes import wrap_angle
from monolift.core.frames import labelled_frames
from monolift.core.generated.street import generate
from monolift.core.nuscenes import submission
from monolift.core.nuscenes.classes import CLASS_OF_CATEGORY, KINDS
from monolift.core.nuscenes.tables import Box, Pose, _scene_names, read_samples
from tests.helpers import run
from tests.nuscenes_tables import ATTRIBUTES, turn, write_nuscenes


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    write_nuscenes(folder := tmp_path_factory.mktemp("nuscenes"))
    return folder


def agreed_scores(root, results, tmp_path):
    tables = NuScenes("v1.0-mini", str(root), verbose=False)
    config = config_factory("detection_cvpr_2019")
    theirs = DetectionEval(
        tables, config, str(results), "mini_val", str(tmp_path), False
    ).evaluate()[0]
    ours = json.loads(run("eval", "nuscenes", root, results, "--json", check=True).stdout)
    assert [ours["map"], ours["nds"]] == pytest.approx(
        [100 * theirs.mean_ap, 100 * theirs.nd_score]
    )
    assert [ours[key] for key in ERRORS] == pytest.approx(list(theirs.tp_errors.values()))
    return ours


def test_disturbed_labels_score_as_in_the_devkit(root, tmp_path):
    random = np.random.default_rng(0)
    with submission.writing(path := tmp_path / "results.json") as add:
        for sample in read_samples(root, "val")[::-1]:
            boxes = [
                Box(
                    CLASS_OF_CATEGORY[box.name],
                    Pose(
                        turn(random.normal()).as_matrix() @ box.pose.rotation,
                        box.pose.position + random.normal(0, 0.7, 3),
                    ),
                    box.size * random.uniform(0.8, 1.2, 3),
                    random.normal(0, 0.3, 2) + np.nan_to_num(box.velocity),
                    random.choice(ATTRIBUTES),
                    round(random.random(), 1),
                )
                for box in sample.boxes * 2
                if box.name in CLASS_OF_CATEGORY and random.random() < 0.7
            ]
            add(sample.token, boxes)
    assert 10 < agreed_scores(root, path, tmp_path)["map"] < 50


def test_the_models_submission_is_read_by_the_devkit_and_finds_cars(root, tmp_path):
    run("score", root, "--format", "nuscenes", "--out", tmp_path / "out", check=True)
    car = agreed_scores(root, tmp_path / "out/results.json", tmp_path)["classes"]["car"]
    assert car["ap"] > 15 and car["scale"] < 0.25 and car["orientation"] < 0.8


def test_training_labels_come_back_in_the_cameras_frame(root):
    frames = labelled_frames(root, None)
    assert len(frames) == 8, "the val scene is left out"
    for seed, frame in enumerate(frames[:2], 101):
        truth, read = generate(seed)[1], frame.labels()
        read = read[np.isin(read.names, ["car", "truck", "pedestrian", "bicycle"])]
        assert_allclose(read.bottom, truth.bottom, atol=1e-3)
        assert_allclose(read.size, truth.size, atol=1e-3)
        assert_allclose(wrap_angle(read.yaw - truth.yaw), 0, atol=1e-3)
        scene = read.to_scene(tuple(KINDS))
        for box in frame.global_boxes(scene):
            twin = min(
                frame.sample.boxes, key=lambda x: np.abs(x.pose.position - box.pose.position).sum()
            )
            assert_allclose(np.vstack(box.pose), np.vstack(twin.pose), atol=1e-3)


def test_the_official_splits(tmp_path):
    official = create_splits_scenes()
    for version, splits in (("trainval", ("train", "val")), ("mini", ("mini_train", "mini_val"))):
        names = sorted(official[splits[0]] + official[splits[1]])
        for split in splits:
            assert _scene_names(tmp_path / version, names, split) == sorted(official[split])


def test_an_object_that_two_cameras_see_is_submitted_once():
    def car(x, score):
        return Box(
            "car",
            Pose(np.eye(3), np.array([x, 0, 0])),
            np.array([4, 2, 1.5]),
            np.zeros(2),
            "",
            score,
        )

    kept = submission.merged([[car(0, 0.5), car(9, 0.3)], [car(1, 0.8)]])
    assert [box.score for box in kept] == [0.8, 0.3]
