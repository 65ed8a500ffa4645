"""As a stranger meets it: built, and installed outside the checkout."""

import json
import shutil
import subprocess
import sys
import tarfile

import pytest

from tests.helpers import ROOT, error_line


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    """Runs a program of a new environment, which has the wheel that was built from the sdist."""
    folder = tmp_path_factory.mktemp("stranger")
    left_out = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, folder / "source", ignore=left_out)
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", "source"]
    subprocess.run(build, cwd=folder, check=True, capture_output=True)
    with tarfile.open(*folder.glob("dist/*.tar.gz")) as sdist:
        assert sum(name.endswith((".onnx", ".html")) for name in sdist.getnames()) == 3
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)

    def call(name, *arguments):
        command = [folder / "venv/bin" / name, *map(str, arguments)]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True)

    call("pip", "install", "--no-compile", *folder.glob("dist/*.whl")).check_returncode()
    return call


def test_a_client_has_numpy_2_and_no_runtime_and_calls_a_server(stranger, server, frames):
    installed = {
        x["name"].lower(): x["version"]
        for x in json.loads(stranger("pip", "list", "--format=json").stdout)
    }
    assert installed["numpy"] >= "2"
    assert {"openvino", "torch", "onnx", "numba", "pyarrow"}.isdisjoint(installed)
    result = stranger(
        "monolift", "detect", frames[1].image, "--server", server.address, "--masks", "--json"
    )
    assert "car" in {segment["label"] for segment in json.loads(result.stdout)["segments"]}


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [
        ("detect a.jpg --fov 60", "local"),
        ("serve", "serve"),
        ("demo", "serve"),
        ("score . --out out", "batch"),
        ("map . --out out", "map"),
        ("eval kitti . . --report a.html", "report"),
        ("train . --out out --minutes 1", "train"),
        ("export --out out", "export"),
    ],
)
def test_a_missing_extra_gives_its_command(stranger, arguments, extra):
    assert error_line(stranger("monolift", *arguments.split())).endswith(
        f"pip install '.[{extra}]'"
    )


@pytest.mark.parametrize(
    "machine",
    [
        "install.sys = types.SimpleNamespace(platform='win32')",
        "platform.machine = lambda: 'aarch64'",
    ],
)
def test_serve_says_where_triton_cannot_run(stranger, machine):
    code = f"import types, platform, monolift.serving.triton_install as install\n{machine}\n"
    code += "from monolift.main import main; main()"
    assert "only on x86-64 Linux" in error_line(stranger("python", "-c", code, "serve"))
