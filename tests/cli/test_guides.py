"""Runs the guides' examples as they are written, on files with the names that they use."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from tests.helpers import ROOT, code_blocks
from tests.nuscenes_tables import write_nuscenes

# These need other machines, never end, or take minutes. Other tests run their like.
LEFT_OUT = re.compile(r"monolift serve|example\.com|--ray|--seconds 60")
# What each page's examples must print between them.
PRINTED = {
    "README.md": ("photo.jpg", "Scored 24", "AP|R40", "8 of 8 frames"),
    "docs/calling.md": ("% road", "['Car'", '"label": "Car"'),
    "docs/serving.md": ("p99",),
    "docs/scoring.md": ("Scored 8", "8 ["),
    "docs/evaluating.md": ("Car AP3D|R40", "PQ†", "north", "AP75", "NDS"),
    "docs/mapping.md": ("8 of 8 frames", "154 of 154 frames"),
    "docs/audit.md": ("road", "undecided"),
}


@pytest.fixture(scope="module")
def inputs(streets, frames, real_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    images = shutil.copytree(streets, folder / "KITTI") / "training/image_2"
    Image.open(images / "000008.jpg").save(images / "000008.png")
    (images / "000008.jpg").unlink()
    write_nuscenes(folder / "NUSCENES")
    (folder / "regions.csv").write_text("".join(f"{frame.name},north\n" for frame in frames))
    (drive,) = real_data.glob("kitti-raw/*/*_sync")
    stand_ins = {
        frames[1].image: ("photo.jpg", "street.jpg"),
        real_data / "photos": ("photos", "geotagged-photos"),
        streets: ("MASKS", "FIRST_PASS", "SECOND_PASS"),
        drive: ("KITTI_RAW_DRIVE",),
    }
    return {x.name: x for x in folder.iterdir()} | {
        name: path for path, names in stand_ins.items() for name in names
    }


def commands(page):
    for language, text in code_blocks(page):
        if language == "python":
            yield [sys.executable, "-c", text]
        elif language == "sh":
            for line in text.splitlines():
                if line.startswith("monolift ") and not LEFT_OUT.search(line):
                    yield ["sh", "-c", line]


@pytest.mark.parametrize("page", PRINTED)
def test_a_guides_examples_run_in_order(page, inputs, server, tmp_path):
    for name, path in inputs.items():
        (tmp_path / name).symlink_to(path)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    printed = ""
    for *program, text in commands(ROOT / page):
        result = subprocess.run(
            [*program, text.replace("localhost:8001", server.address)],
            cwd=tmp_path,
            env=os.environ | {"PATH": path},
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, f"{text}\n{result.stderr}"
        printed += result.stdout
    assert [x for x in PRINTED[page] if x not in printed] == [], printed
