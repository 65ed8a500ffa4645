import json
import subprocess
import sys

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from monolift import Camera, Detector
from monolift.core.generated.street import write_kitti
from monolift.model.checkpoint import Checkpoint
from tests.helpers import COMMAND, error_line, eventually, run


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """A small set from two cameras, whose labels call a car a Taxi."""
    root = tmp_path_factory.mktemp("fleet")
    write_kitti(root, {"other": range(16, 24)}, Camera.from_focal(560, (900, 300)))
    write_kitti(root, {"train": range(16), "val": range(100, 112)})
    (root / "ImageSets/train.txt").write_text("".join(f"{seed}\n" for seed in range(24)))
    for path in (root / "training/label_2").iterdir():
        path.write_text(path.read_text().replace("Car", "Taxi"))
    recipe = {
        "crops": [[192, 128]],
        "batch_size": 8,
        "backbone_step": 0.02,
        "head_step": 0.02,
        "adam_rate": 0.005,
    }
    (root / "recipe.json").write_text(json.dumps(recipe))
    return root


def tiny(fleet, out, epochs):
    options = f"--backbone test_resnet --no-pretrained --classes Taxi,Pedestrian --epochs {epochs}"
    return ["train", fleet, "--out", out, "--recipe", fleet / "recipe.json", *options.split()]


def logged(folder, tag):
    return [event.value for event in EventAccumulator(str(folder)).Reload().Scalars(tag)]


def weights(folder):
    return Checkpoint.load(folder / "model.safetensors").network.state_dict()


def test_a_tiny_run_learns_and_its_export_detects(fleet, tmp_path):
    result = run(*tiny(fleet, tmp_path, 120), "--holdout", "val")
    assert result.returncode == 0, result.stderr
    for term in ("heat", "box2d", "rotation"):
        losses = logged(tmp_path, f"loss/{term}")
        assert losses[-1] < 0.7 * losses[0], term
    assert logged(tmp_path, "holdout/Taxi_AP2D_R40")[-1] > 20

    result = run("export", "--model", tmp_path / "model.safetensors", "--out", tmp_path)
    assert result.returncode == 0, result.stderr
    scene = Detector(tmp_path / "float32.onnx").detect(
        fleet / "training/image_2/000101.jpg", Camera.from_focal(720, (1242, 375)), min_score=0.1
    )
    assert "Taxi" in scene.label
    assert "finished run" in error_line(run(*tiny(fleet, tmp_path, 1)))


def test_a_killed_run_resumes_to_the_same_weights(fleet, tmp_path):
    killed, whole = tmp_path / "killed", tmp_path / "whole"
    with subprocess.Popen([*COMMAND, *tiny(fleet, killed, 10), "--save-seconds", "0"]) as process:
        eventually((killed / "resume.safetensors").exists)
        process.kill()
    assert "differs in its classes" in error_line(
        run(*tiny(fleet, killed, 10), "--classes", "Taxi")
    )
    assert "Resuming at step" in run(*tiny(fleet, killed, 10)).stderr
    run(*tiny(fleet, whole, 10), check=True)
    torch.testing.assert_close(weights(killed), weights(whole))


def test_two_processes_share_a_run_under_torchrun(fleet, tmp_path):
    launcher = "-m torch.distributed.run --nproc-per-node 2 --rdzv-backend c10d"
    launcher += " --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1"
    command = [sys.executable, *launcher.split(), *COMMAND[1:], *tiny(fleet, tmp_path, 30)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    # 30 epochs of 24 frames at 16 crops a step are 45 steps. One process alone would take 90.
    first, last = logged(tmp_path, "loss/total")
    assert last < first


def test_training_goes_on_from_the_shipped_model(streets, tmp_path):
    result = run(
        "train",
        streets,
        "--out",
        tmp_path,
        "--from",
        "default",
        "--minutes",
        0.02,
        "--holdout",
        "val",
    )
    assert result.returncode == 0, result.stderr
    description = Checkpoint.load(tmp_path / "model.safetensors").network.description
    assert description.scores["24 held-out frames: Car AP2D|R40"] > 50
    assert "non-commercial" in description.licence
