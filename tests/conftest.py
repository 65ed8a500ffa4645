import os
import tarfile
from pathlib import Path

import pytest
from hypothesis import settings

from monolift import Client, Detector
from monolift.core.generated.street import write_kitti
from monolift.core.kitti.folder import list_frames
from monolift.serving.launcher import serving
from tests.helpers import program

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("MONOLIFT_TEST_DATA", default))
    if not folder.is_dir():
        pytest.skip(f"No real data at {folder}; set MONOLIFT_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def kitti_results(real_data, tmp_path_factory):
    """All of KITTI's labels, and three result sets on its val split."""
    folder = tmp_path_factory.mktemp("results")
    for name in ("kitti-annotations.tar.xz", "kitti-ap/detections.tar.xz"):
        with tarfile.open(real_data / name) as archive:
            archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="session")
def streets(tmp_path_factory):
    root = tmp_path_factory.mktemp("streets")
    write_kitti(root, {"train": range(16), "val": range(100, 124)}, masks=True)
    return root


@pytest.fixture(scope="session")
def frames(streets):
    return list_frames(streets, "val")


@pytest.fixture(scope="session")
def detector():
    return Detector()


@pytest.fixture(scope="session")
def server():
    with serving() as running:
        yield running


@pytest.fixture(scope="session")
def client(server):
    with Client(server.address) as connected:
        yield connected


@pytest.fixture
def page():
    """In Chromium. `faults` are its errors, and `contacted` the addresses that it asked for."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        opened = browser.new_page()
        opened.faults, opened.contacted = [], []
        for event in ("pageerror", "console", "dialog"):
            opened.on(event, lambda fault: opened.faults.append(fault))
        opened.on("request", lambda x: x.url.startswith("http") and opened.contacted.append(x.url))
        yield opened
        browser.close()
