import contextlib
import http.client
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies as st
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from monolift import Camera, KittiObjects, Panoptic
from monolift.core.masks.vocabularies import CITYSCAPES

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "monolift"]

cameras = st.builds(
    lambda width, height, focal, x, y: Camera(
        focal * width, focal * width * 1.01, x * width, y * height, (width, height)
    ),
    st.integers(300, 4000),
    st.integers(300, 4000),
    st.floats(0.6, 2),
    st.floats(0.3, 0.7),
    st.floats(0.3, 0.7),
)
points = st.tuples(st.floats(-0.5, 0.5), st.floats(-0.3, 0.3), st.floats(2, 80)).map(
    lambda p: np.array([p[0] * p[2], p[1] * p[2], p[2]])
)
angles = st.floats(-np.pi, np.pi)


def run(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options
    )


@contextlib.contextmanager
def running(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def code_blocks(page):
    """Each one's language and text, with continued lines joined."""
    return re.findall(r"```(\w+)\n(.*?)```", page.read_text().replace("\\\n", ""), re.DOTALL)


def program(name):
    """One that .ci/tools installs. Only outside CI may it be missing."""
    found = shutil.which(name, path=f"{ROOT}/.tools/bin{os.pathsep}{os.environ['PATH']}")
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"No {name}. Run .ci/tools.")
    return found


def error_line(result):
    """The single line that a failed command printed."""
    assert result.returncode == 1, result.stderr
    (line,) = result.stderr.splitlines()
    return line


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def objects(*rows):
    """Rows of (name, x0, score[, 2D height]): boxes 100 px wide, a metre aside for each 50 px."""
    values = [
        [
            0,
            0,
            0,
            x,
            100,
            x + 100,
            100 + (height[0] if height else 50),
            1.5,
            1.6,
            4,
            x / 50,
            1.6,
            20,
            0,
            score,
        ]
        for _, x, score, *height in rows
    ]
    return KittiObjects(
        np.array([row[0] for row in rows], str), np.array(values, float).reshape(-1, 15)
    )


def recall(truth, found, metres):
    """The share of true objects with a found one of their class that near."""
    distance = np.linalg.norm(truth.center[:, None] - found.center[None], axis=-1)
    return ((distance < metres) & (truth.label[:, None] == found.label)).any(1).mean()


def panoptic(id_map, *segments, labels=CITYSCAPES):
    """Each segment is a class's name, with a star if it is a crowd."""
    classes = np.array([labels.names.index(name.rstrip("*")) for name in segments], int)
    is_crowd = np.array([name.endswith("*") for name in segments], bool)
    return Panoptic.from_ids(labels, np.array(id_map), classes, is_crowd)


def names_at(found):
    """Each pixel's class, as nested lists. Void is an empty name."""
    return np.array([*found.classes, ""])[found.semantic_map].tolist()


def probe(address, path):
    connection = http.client.HTTPConnection(address, timeout=5)
    with contextlib.closing(connection):
        connection.request("GET", f"/{path}")
        return connection.getresponse().status


def geotag(path, latitude, longitude, taken, heading=None):
    exif = Image.Exif()
    exif.get_ifd(IFD.Exif).update(
        {Base.FocalLengthIn35mmFilm: 28, Base.DateTimeOriginal: f"{taken:%Y:%m:%d %H:%M:%S}"}
    )
    gps = exif.get_ifd(IFD.GPSInfo)
    for tag, degrees, sides in (
        (GPS.GPSLatitude, latitude, "NS"),
        (GPS.GPSLongitude, longitude, "EW"),
    ):
        minutes, seconds = divmod(abs(degrees) * 3600, 60)
        gps.update({tag - 1: sides[degrees < 0], tag: (*divmod(minutes, 60), seconds)})
    gps.update({} if heading is None else {GPS.GPSImgDirection: float(heading)})
    Image.open(path).save(path, exif=exif, quality=95)
