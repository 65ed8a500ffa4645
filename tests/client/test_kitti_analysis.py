import json
import pickle
import shutil

import numpy as np
import pytest

from monolift import InputError, KittiEvaluator, KittiObjects, evaluate_kitti
from monolift.client.metrics.kitti import bootstrap, diagnosis
from monolift.core.kitti.tables import ObjectTable
from tests.helpers import error_line, objects, run

CAR = objects(("Car", 0, 1))


def frames_with(change, count=100):
    """Every other frame's one result is changed in place."""
    frames = [(CAR, objects(("Car", 0, 0.9 - frame / 1000))) for frame in range(count)]
    for _, results in frames[::2]:
        change(results)
    return frames


def deeper(boxes):
    boxes.bottom[:] = boxes.center * 1.1 + (boxes.bottom - boxes.center)


FAULTS = {
    "depth": deeper,
    "centre": lambda boxes: boxes.bottom.__setitem__((0, 0), 1.5),
    "size": lambda boxes: boxes.size.__setitem__((0, 0), 2),
    "rotation": lambda boxes: boxes.yaw.fill(1),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_breakdown_blames_the_one_fault_that_there_is(fault):
    scores = evaluate_kitti(frames_with(FAULTS[fault]))
    gains, ap = diagnosis.breakdown(scores, "Car"), scores.r40("Car", "3d")[1]
    assert gains.pop(fault) == pytest.approx(100 - ap)
    assert gains.pop("scores") == pytest.approx(50 - ap, abs=2.5)
    assert gains == pytest.approx(dict.fromkeys(gains, 0), abs=1e-6)


def test_misses_and_false_alarms_are_told_apart():
    right = frames_with(lambda boxes: None)
    for fault, extra in (("misses", (CAR, None)), ("false alarms", (objects(), CAR))):
        scores = evaluate_kitti(right + [extra] * 100)
        gains = diagnosis.breakdown(scores, "Car")
        assert gains[fault] == pytest.approx(50) and gains["depth"] == 0


def test_each_distance_has_its_own_ap():
    far = CAR.copy()
    far.bottom[:, 2] = 40
    bands = diagnosis.by_distance(evaluate_kitti([(CAR, CAR)] * 50 + [(far, None)] * 60), "Car")
    assert [tuple(band.values()) for band in bands.values()] == [(0, 0), (100, 50), (0, 60), (0, 0)]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            lambda x: x.size.__setitem__(0, x.size[0, ::-1].copy()),
            "written as length, width, height",
        ),
        (lambda x: x.bottom.__setitem__(0, x.center[0]), "middle"),
    ],
)
def test_other_conventions_are_named(change, cause):
    (note,) = diagnosis.likely_mistakes(evaluate_kitti(frames_with(change, 200)[::2]))
    assert cause in note
    (note,) = diagnosis.likely_mistakes(evaluate_kitti([(CAR, CAR)] * 40))
    assert "Car has 40 moderate objects" in note


def test_an_evaluator_accumulates_merges_and_takes_any_overlap():
    first, second = (KittiEvaluator(["Car"], {"car": 0.4}) for _ in range(2))
    for index, (labels, results) in enumerate(frames_with(FAULTS["centre"])):
        (first, second)[index % 2].add(labels, results)
        results.values[:] = 0  # A training loop may use its buffers again.
    first.merge(pickle.loads(pickle.dumps(second)))
    assert (first.scores().frames, first.scores().r40("Car", "3d")) == (100, [100] * 3)
    with pytest.raises(InputError, match="Van, which is not scored"):
        evaluate_kitti([(CAR, CAR)], iou={"Van": 0.5})


def test_the_fast_bootstrap_spreads_like_scoring_each_sample_again(kitti_results):
    names = (kitti_results / "ImageSets/val.txt").read_text().split()[:500]
    frames = [
        tuple(
            KittiObjects.read(kitti_results / x / f"{name}.txt")
            for x in ("training/label_2", "monodle")
        )
        for name in names
    ]
    fast = bootstrap.resample(evaluate_kitti(frames, ["Car"]))["Car"]["3d"][1]
    draws = np.random.default_rng(0).multinomial(500, np.full(500, 1 / 500), 40)
    samples = (
        [x for x, count in zip(frames, draw, strict=True) for _ in range(count)] for draw in draws
    )
    slow = [evaluate_kitti(sample, ["Car"]).r40("Car", "3d")[1] for sample in samples]
    assert np.corrcoef(fast[:40], slow)[0, 1] > 0.9
    assert fast[:40].std() == pytest.approx(np.std(slow), rel=0.15)


def test_plain_and_edited_files_give_one_table(tmp_path):
    plain, edited = tmp_path / "plain.txt", tmp_path / "edited.txt"
    plain.write_text(text := objects(("Car", 0, 0.5), ("Person_sitting", 9, 1)).to_text())
    edited.write_text("\ufeffResults\n\n" + text.replace(" ", ";"))
    fast, careful = (ObjectTable.read([str(plain), None, str(x)]) for x in (plain, edited))
    assert fast.counts.tolist() == careful.counts.tolist() == [2, 0, 2]
    assert fast.objects.to_text() == careful.objects.to_text() == 2 * text


def test_a_gate_fails_on_a_fall_and_on_a_class_that_vanished(tmp_path):
    both = objects(("Car", 0, 1), ("Pedestrian", 300, 1))
    for folder, boxes in (("labels", both), ("cars", CAR)):
        (tmp_path / folder).mkdir()
        for frame in range(50):
            (tmp_path / folder / f"{frame}.txt").write_text(boxes.to_text())
    gate = ("--max-drop", 1, "--json")
    worse = run("eval", "kitti", "labels", "cars", "--against", "labels", *gate, cwd=tmp_path)
    assert worse.returncode == 3 and "Pedestrian fell by 100.00" in worse.stderr
    figures = json.loads(worse.stdout)
    assert figures["Car"]["3d"]["change_interval"] == [[0, 0]] * 3
    run("eval", "kitti", "labels", "labels", "--against", "cars", *gate, cwd=tmp_path, check=True)
    shutil.copytree(
        tmp_path / "cars", tmp_path / "other", copy_function=lambda a, b: shutil.copy(a, f"{b}.txt")
    )
    assert "is named after a frame" in error_line(
        run("eval", "kitti", "labels", "other", cwd=tmp_path)
    )


def test_parquet_scores_like_text_and_the_report_opens(streets, server, page, tmp_path):
    labels, split = streets / "training/label_2", streets / "ImageSets/val.txt"
    for kind in ("parquet", "kitti"):
        options = ("--format", kind, "--out", tmp_path / kind, "--server", server.address)
        run("score", streets, "--split", "val", *options, check=True)
    hostile = "<img/src=x/onerror=alert(1)>"
    options = ("--against", tmp_path / "kitti", "--report", tmp_path / "r.html", "--json")
    result = run(
        "eval",
        "kitti",
        labels,
        tmp_path / "parquet",
        "--split",
        split,
        "--classes",
        f"Car,{hostile}",
        *options,
        check=True,
    )
    car = json.loads(result.stdout)["Car"]
    assert car["2d"]["r40"][1] > 50 and np.abs([x["change"] for x in car.values()]).max() < 0.01
    page.goto((tmp_path / "r.html").as_uri())
    assert page.locator("h2").all_inner_texts()[1].startswith(hostile)
    assert f"{car['3d']['r40'][1]:.2f}" in page.locator("table").first.inner_text()
    assert page.locator("figure img").count() > 0
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.faults == page.contacted == []
