from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from monolift import Calibration, Camera, InputError, KittiObjects
from monolift.core.boxes import iou_2d, wrap_angle
from monolift.core.kitti.folder import list_frames, read_split, training_frames

ROW = "Car 0.00 0 -1.71 650.5 170.0 720.0 230.0 1.50 1.60 4.00 2.00 1.65 20.00 -1.61"
SAVED_FORMS = {
    "crlf and bom": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "tabs": lambda text: text.replace(" ", "\t"),
    "commas": lambda text: text.replace(" ", ","),
    "semicolons": lambda text: text.replace(" ", ";") + ";;;;\n",
    "blank rows": lambda text: "\n" + text.replace("\n", "\n  \n"),
    "title": lambda text: "Exported on 2024-05-01\n" + text,
    "upper case": str.upper,
}


def written(folder, text):
    path = folder / "frame.txt"
    path.write_bytes(text.encode())
    return path


@pytest.mark.parametrize("form", SAVED_FORMS.values(), ids=SAVED_FORMS)
def test_files_read_the_same_however_they_were_saved(tmp_path, form):
    scene = KittiObjects.read(written(tmp_path, form(f"{ROW}\n{ROW}\n"))).to_scene(["Car"])
    assert_allclose(scene.center, [[2, 0.9, 20]] * 2, atol=1e-6)
    assert_allclose(scene.size, [[4, 1.6, 1.5]] * 2)

    text = Calibration(Camera(700, 710, 600, 180), (0.06, 0, 0.002)).to_text()
    calibration = Calibration.read(written(tmp_path, form(text)))
    assert calibration.camera == Camera(700, 710, 600, 180)
    assert_allclose(calibration.label_origin, (0.06, 0, 0.002), atol=1e-9)

    split = written(tmp_path, form("000012\n0\n12\n"))
    assert read_split(split, ["000000", "000012", "000013"], tmp_path) == ["000012", "000000"]


@pytest.mark.parametrize(
    "text",
    [
        ROW.replace(".", ","),
        ROW.replace("1.65", "x"),
        ROW.replace("1.65", "nan"),
        "Car 1 2 3",
        f"{ROW} 0.5\n{ROW}",
        f"{ROW}\nCar",
    ],
)
def test_a_damaged_label_names_its_file(tmp_path, text):
    with pytest.raises(InputError, match=r"frame\.txt"):
        KittiObjects.read(written(tmp_path, text))


@pytest.mark.parametrize(
    "text", ["", "P2: 1 2 3", "P2: " + "0 " * 12, "P2: 0 0 6 0 0 0 1 0 0 0 1 0"]
)
def test_a_damaged_calibration_names_its_file(tmp_path, text):
    with pytest.raises(InputError, match=r"frame\.txt"):
        Calibration.read(written(tmp_path, text))


def test_a_split_may_not_name_an_unknown_frame(tmp_path):
    with pytest.raises(InputError, match=r"line 2.*000099"):
        read_split(written(tmp_path, "000001\n000099\n"), ["000001"], Path("labels"))


def test_training_never_defaults_to_val_frames(streets):
    assert training_frames(streets) == list_frames(streets, "train")
    assert len(list_frames(streets)) > len(training_frames(streets))


def test_real_labels_project_onto_their_2d_boxes_and_convert_back(real_data):
    overlaps = []
    for frame in list_frames(real_data / "kitti-sample", "train"):
        labels, calibration = frame.labels(), frame.calibration()
        labels = labels[(labels.names == "Car") & (labels.truncation == 0)]
        scene = labels.to_scene(["Car"], calibration.label_origin)
        pixels = calibration.camera.project(scene.corners)
        overlaps += iou_2d(np.hstack([pixels.min(1), pixels.max(1)]), scene.box2d).tolist()
        back = KittiObjects.from_scene(scene, calibration.label_origin)
        assert_allclose(back.values[:, 3:13], labels.values[:, 3:13], atol=1e-3)
        assert_allclose(wrap_angle(back.yaw - labels.yaw), 0, atol=1e-5)
        assert_allclose(wrap_angle(back.alpha - labels.alpha), 0, atol=0.05)
    # Without P2's fourth column, the median falls to 0.94.
    assert np.median(overlaps) > 0.96
