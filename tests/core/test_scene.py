import json
from dataclasses import replace

import numpy as np
import pytest

from tests.helpers import objects, panoptic

SCENE = objects(("Car", 0, 0.9), ("Van", 200, 0.2), ("Car", 400, 0.6)).to_scene(("Car", "Van"))


def test_one_index_filters_every_column():
    kept = SCENE[SCENE.score > 0.5]
    assert kept.label.tolist() == ["Car", "Car"]
    assert kept.center[:, 0].tolist() == [0, 8]
    assert SCENE[1].label.tolist() == ["Van"]
    assert SCENE[:0].corners.shape == (0, 8, 3)


SEGMENTED = replace(
    SCENE,
    panoptic=replace(panoptic([[0, 1, 2]], "road", "car", "car"), segment_box=np.array([-1, 1, 2])),
)


def test_segments_follow_their_boxes():
    kept = SEGMENTED[[2, 0]].panoptic
    assert kept.segment_box.tolist() == [-1, -1, 0]
    assert kept.mask(0).tolist() == [[False, False, True]]


def test_a_weak_object_can_be_spared_for_its_segment():
    assert SEGMENTED.best(0.5).label.tolist() == ["Car", "Car"]
    assert SEGMENTED.best(0.5, with_segmented=True).panoptic.segment_box.tolist() == [-1, 2, 1]


def test_columns_are_checked():
    with pytest.raises(ValueError, match="score"):
        replace(SCENE, score=np.ones(2))
    with pytest.raises(ValueError, match="class_id"):
        replace(SCENE, classes=("Car",))


def test_an_object_without_a_3d_box_is_valid_json():
    flat = replace(SCENE, center=np.where([[1], [0], [1]], SCENE.center, np.nan))
    records = json.loads(json.dumps(flat.to_records(), allow_nan=False))
    assert records[0]["size"] == [4, 1.6, 1.5]
    assert set(records[1]) == {"label", "has_3d", "score", "box2d"}
    assert [record["has_3d"] for record in records] == [True, False, True]
