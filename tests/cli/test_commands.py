import json
import re
import shutil

import pytest
from PIL import Image

from tests.helpers import error_line, free_port, run


def scored(root, out, *options):
    return run("score", root, "--split", "val", "--format", "kitti", "--out", out, *options)


def test_real_frames_through_triton_reach_their_ap(real_data, server, tmp_path):
    root = real_data / "kitti-sample"
    assert scored(root, tmp_path, "--server", server.address).returncode == 0
    result = run(
        "eval",
        "kitti",
        root / "training/label_2",
        tmp_path,
        "--split",
        root / "ImageSets/val.txt",
        "--json",
    )
    car = json.loads(result.stdout)["Car"]
    assert "200 frames, 0 with no result" in result.stderr
    assert car["2d"]["r40"][1] > 80
    assert car["3d"]["r40"][1] > 5


def test_bad_frames_are_named_and_the_rest_are_scored(streets, server, tmp_path):
    root, out = shutil.copytree(streets, tmp_path / "kitti"), tmp_path / "out"
    (root / "training/image_2/000101.jpg").write_text("not a picture")
    (root / "training/calib/000102.txt").unlink()
    result = scored(root, out, "--server", server.address)
    corrupt, uncalibrated = result.stderr.splitlines()
    assert result.returncode == 3
    assert "000101.jpg: This is not an image" in corrupt
    assert "000102.jpg has no calibration" in uncalibrated

    evaluate = (
        "eval",
        "kitti",
        root / "training/label_2",
        out,
        "--split",
        root / "ImageSets/val.txt",
    )
    table = run(*evaluate).stdout
    assert "24 frames, 2 with no result" in table
    assert "R40" in table and "R11" not in table
    assert "R11 (flawed" in run(*evaluate, "--r11").stdout


def test_score_writes_over_only_its_own_results(streets, frames, tmp_path):
    labels = shutil.copytree(streets / "training/label_2", tmp_path / "labels")
    assert "did not write" in error_line(scored(streets, labels))
    assert (labels / frames[0].label_path.name).read_text() == frames[0].label_path.read_text()

    one = ("score", frames[0].image, "--format", "kitti", "--out", tmp_path / "out")
    assert [run(*one).returncode for _ in range(2)] == [0, 0]
    assert "differ in 'camera'" in error_line(run(*one, "--fov", 50))


def test_detect_prints_json_and_draws(frames, tmp_path):
    first, second = frames[0].image, frames[1].image
    result = run("detect", first, second, "--focal", 720, "--json", "--draw", tmp_path)
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert [line["image"] for line in lines] == [str(first), str(second)]
    assert {"label", "score", "box2d", "center", "size", "yaw"} < set(lines[0]["objects"][0])
    assert [Image.open(path).height >= 540 for path in tmp_path.iterdir()] == [True, True]
    cars = [segment for segment in lines[0]["segments"] if segment["label"] == "car"]
    assert {lines[0]["objects"][segment["object"]]["label"] for segment in cars} & {"Car", "Van"}


def test_detect_prints_a_table(frames, server):
    result = run(
        "detect", frames[1].image, "--calib", frames[1].calibration_path, "--server", server.address
    )
    assert re.search(r"Car +0\.\d\d", result.stdout)


def test_a_dead_server_is_one_line(streets, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    assert f"{address} is unavailable" in error_line(scored(streets, tmp_path, "--server", address))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("detect photo.jpg", "nor a usable focal length in its EXIF. Give --calib"),
        ("detect photo.jpg --calib gone.txt", "gone.txt"),
        ("detect photo.jpg --focal 700 --fov 60", "only one"),
        ("detect photo.jpg --fov 200", "field of view"),
        ("detect photo.jpg --fov 360", "360° panorama"),
        ("detect photo.jpg --fov 60 --pitch 80", "Pitch and roll"),
        ("eval panoptic . .", "holds no 'val' masks"),
        ("eval nuscenes . photo.jpg", "photo.jpg is not valid JSON"),
        ("audit", "Give ANNOTATIONS"),
        ("detect gone.jpg --fov 60", "gone.jpg"),
        ("serve --model photo.jpg --grpc-port 0 --metrics-port 0", "not a Monolift model"),
        ("score . --split val --format kitti --out out", "image_2"),
        ("score . --format kitti --out out", "has no camera"),
        ("eval kitti . .", "no .txt file"),
        ("export --model photo.jpg --out out", "Give a checkpoint"),
    ],
)
def test_a_mistake_is_one_line(frames, tmp_path, arguments, cause):
    for name in ("photo.jpg", "second.jpg"):
        shutil.copy(frames[0].image, tmp_path / name)
    assert cause in error_line(run(*arguments.split(), cwd=tmp_path))


def test_the_demo_finds_generated_cars_and_says_that_they_are_generated(tmp_path):
    result = run("demo", "--frames", 30, cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    assert float(re.search(r"Car +0.7 +2D +\S+ +(\S+)", result.stdout)[1]) > 70
    assert "30 generated scenes" in result.stdout and "Latency" in result.stdout
    assert len(list((tmp_path / "demo-output").glob("*.jpg"))) == 8


def test_real_masks_through_triton_keep_the_model_cards_scores(real_data, server, tmp_path):
    truth = real_data / "kitti-semantics-val"
    run(
        "score",
        truth,
        "--format",
        "panoptic",
        "--out",
        tmp_path,
        "--server",
        server.address,
        check=True,
    )
    scores = json.loads(
        run("eval", "panoptic", truth, tmp_path, "--min-frames", 8, "--json").stdout
    )
    assert sum(row["frames"] >= 8 for row in scores["classes"].values()) == 15
    assert scores["miou"] >= 60 and scores["pq"] >= 40
    annotations = json.loads((tmp_path / "panoptic.json").read_text())["annotations"]
    segments = [segment for image in annotations for segment in image["segments_info"]]
    assert all(("object" in segment) == (segment["category_id"] >= 24) for segment in segments)


def test_the_default_model_is_scored_on_vistas_photos(real_data, tmp_path):
    truth = real_data / "vistas-sample"
    run("score", truth, "--format", "panoptic", "--out", tmp_path, check=True)
    classes = json.loads(run("eval", "semantic", truth, tmp_path, "--json").stdout)["classes"]
    assert len(classes) == 19 and min(classes[name]["iou"] for name in ("road", "sky")) > 60


def test_a_photo_without_a_camera_is_drawn_with_masks_and_no_3d_boxes(frames, tmp_path):
    photo = shutil.copy(frames[1].image, tmp_path / "photo.jpg")
    result = run("detect", photo, "--draw", tmp_path, "--json", check=True)
    assert "no camera, so no 3D boxes" in result.stderr
    assert {found["has_3d"] for found in json.loads(result.stdout)["objects"]} == {False}
    assert (tmp_path / "photo.boxes.jpg").exists()


def test_bench_accounts_for_every_request(server):
    def bench(*options):
        return json.loads(
            run("bench", "--server", server.address, "--seconds", 1, "--json", *options).stdout
        )

    closed, flooded = bench("--concurrency", 2), bench("--rate", 400)
    assert closed["sent"] == closed["answered"] > 0 and closed["p50_ms"] <= closed["p99_ms"]
    assert flooded["sent"] == flooded["answered"] + flooded["refused"] == 400
