import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from monolift import Camera, Client, Detector, NoMasksError
from monolift.core.description import DEFAULT_MODEL, Description
from monolift.core.generated.street import write_kitti
from monolift.core.masks.formats import open_masks
from monolift.export.recover import recover_network
from monolift.model import frames as caching
from monolift.model import trainer
from monolift.model.checkpoint import Checkpoint
from monolift.model.hardware import Hardware
from monolift.model.job import Job
from monolift.model.sources import open_sources
from monolift.serving.launcher import serving
from tests.helpers import COMMAND, error_line, eventually, names_at, run
from tests.nuscenes_tables import write_nuscenes


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """A small set from two cameras, whose labels call a car a Taxi."""
    root = tmp_path_factory.mktemp("fleet")
    write_kitti(root, {"other": range(16, 24)}, Camera.from_focal(560, (900, 300)))
    write_kitti(root, {"train": range(16), "val": range(100, 112)}, masks=True)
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
    options = (
        f"--backbone test_resnet --no-pretrained --classes Taxi=car,Pedestrian --epochs {epochs}"
    )
    return ["train", fleet, "--out", out, "--recipe", fleet / "recipe.json", *options.split()]


def logged(folder, tag):
    return [event.value for event in EventAccumulator(str(folder)).Reload().Scalars(tag)]


def weights(folder):
    return Checkpoint.load(folder / "model.safetensors").network.state_dict()


def test_a_fleet_trains_exports_serves_evaluates_and_rolls_back(fleet, tmp_path):
    result = run(*tiny(fleet, tmp_path, 90), "--holdout", "val")
    assert result.returncode == 0, result.stderr
    for term in ("heat", "box2d", "rotation", "semantic", "mask"):
        losses = logged(tmp_path, f"loss/{term}")
        assert losses[-1] < 0.7 * losses[0], term
    assert logged(tmp_path, "holdout/Taxi_AP2D_R40")[-1] > 20

    result = run(
        "export", "--model", tmp_path / "model.safetensors", "--out", tmp_path, "--no-tensorrt"
    )
    assert result.returncode == 0, result.stderr
    frame = (fleet / "training/image_2/000101.jpg", Camera.from_focal(720, (1242, 375)))
    shutil.copy(DEFAULT_MODEL, live := tmp_path / "live.onnx")
    with serving(live) as server, Client(server.address, retry=False) as client:
        shipped = server.model
        shutil.copy(tmp_path / "float32.onnx", live)
        eventually(lambda: "Taxi" in client.detect(*frame, min_score=0.1).label)
        assert {"road", "building", "sky"} <= set(
            np.ravel(names_at(client.detect(*frame, masks=True).panoptic))
        )
        score = ("score", fleet, "--split", "val", "--format", "kitti", "--out", tmp_path / "out")
        run(*score, "--server", server.address, check=True)
        shutil.copy(DEFAULT_MODEL, live)
        eventually(lambda: client.detect(*frame).model == shipped)
    evaluate = ("eval", "kitti", fleet / "training/label_2", tmp_path / "out", "--classes", "Taxi")
    scores = json.loads(run(*evaluate, "--split", fleet / "ImageSets/val.txt", "--json").stdout)
    assert scores["Taxi"]["2d"]["r40"][1] > 20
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
    command = [
        sys.executable,
        *launcher.split(),
        *COMMAND[1:],
        *tiny(fleet, tmp_path, 30),
        "--inplace-abn",
    ]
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


def test_with_no_holdout_sigmas_stay_as_wide_as_they_began(streets, tmp_path):
    job = Job(
        tmp_path,
        **open_sources([streets], None, None)._asdict(),
        epochs=1,
        start=recover_network(DEFAULT_MODEL),
    )
    run = trainer.Trainer(job, Hardware(torch.device("cpu"), False))
    depth_error = sum(run.network.head.fields[:7])
    run.network.head.predict.bias.data[depth_error] -= np.log(2)
    run._keep_sigma()
    began = job.start.description.sigma_scale
    assert run.network.description.sigma_scale == pytest.approx(2 * began, rel=0.01)


def test_vistas_66_classes_train_with_one_command(real_data, fleet, tmp_path):
    """The sample has no instance maps, so its things are crowds."""
    options = ("--backbone", "test_resnet", "--no-pretrained", "--recipe", fleet / "recipe.json")
    run(
        "train",
        real_data / "vistas-sample",
        "--out",
        tmp_path,
        "--epochs",
        80,
        *options,
        check=True,
    )
    description = Checkpoint.load(tmp_path / "model.safetensors").network.description
    assert (len(description.labels), len(description.classes), description.mean_sizes) == (
        66,
        37,
        (),
    )
    first, last = logged(tmp_path, "loss/semantic")
    assert last < first


def test_nuscenes_trains_a_model_that_makes_no_masks(fleet, tmp_path):
    write_nuscenes(root := tmp_path / "nuscenes")
    options = ("--backbone", "test_resnet", "--no-pretrained", "--recipe", fleet / "recipe.json")
    run(
        "train",
        root,
        "--out",
        tmp_path,
        "--classes",
        "car,barrier",
        "--epochs",
        2,
        *options,
        check=True,
    )
    run(
        "export",
        "--model",
        tmp_path / "model.safetensors",
        "--out",
        tmp_path,
        "--no-tensorrt",
        check=True,
    )
    photo, model = fleet / "training/image_2/000101.jpg", tmp_path / "float32.onnx"
    with pytest.raises(NoMasksError):
        Detector(model).detect(photo, masks=True)
    run("detect", photo, "--model", model, "--draw", tmp_path, check=True)


def test_data_that_does_not_fit_in_memory_is_cached_in_parts(streets, tmp_path, monkeypatch):
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    monkeypatch.setattr(caching, "_MEMORY_SHARE", 6 * 1242 * 375 * 5 / memory)
    job = Job(
        tmp_path,
        **open_sources([streets], None, None)._asdict(),
        epochs=1,
        architecture=Description((), (), backbone="test_resnet"),
        pretrained=False,
    )
    run = trainer.Trainer(job, Hardware(torch.device("cpu"), False))
    parts = [run._sampler(progress).cache.box2d[:, 0] for progress in (0, 0.12, 0.23)]
    assert [len(part) for part in parts] == [6, 5, 5] and len(torch.cat(parts).unique(dim=0)) == 16


def test_a_teacher_labels_within_the_boxes_and_masks_that_it_is_given(streets, tmp_path):
    boxes_only = shutil.copytree(
        streets, tmp_path / "kitti", ignore=shutil.ignore_patterns("instance")
    )
    options = ("--limit", 4, "--scale", 1, "--scale", 0.75, "--flip")
    assert (
        "Model-labelled 4 of 4"
        in run("label", boxes_only, "--out", tmp_path / "a", *options).stdout
    )
    split = tmp_path / "split.txt"
    split.write_text("0\n4\n8\n12\n")
    scores = json.loads(
        run("eval", "panoptic", streets, tmp_path / "a", "--split", split, "--json").stdout
    )
    assert scores["classes"]["car"]["pq"] > 40
    sources = open_sources([boxes_only, tmp_path / "a"], None, None)
    assert "model-labelled masks of 4 frames" in sources.sources[1]
    assert len(Job(tmp_path, **sources._asdict(), epochs=1).examples) == 16

    (camvid := tmp_path / "camvid/trainannot").mkdir(parents=True)
    shutil.copytree(streets / "training/image_2", camvid.with_name("train"))
    Image.fromarray(np.repeat([5, 11], 621)[None].repeat(375, 0).astype(np.uint8)).save(
        camvid / "000000.png"
    )
    run("label", camvid.parent, "--out", tmp_path / "b", check=True)
    names = np.array(names_at(open_masks(tmp_path / "b", "train").frames[0].read()))
    assert set(names[:, :600].ravel()) - {""} <= {"vegetation", "terrain"}
    assert (names[:, :600] != "").mean() > 0.9 and set(names[:, 621:].ravel()) == {""}
