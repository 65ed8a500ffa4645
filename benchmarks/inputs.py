"""The calls and commands on many kinds of input: python -m benchmarks.inputs PHOTO

The photo is cut to 16:9, and saved at each size and in each format.
"""

import io
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageOps

from benchmarks.processes import MONOLIFT, measured
from monolift import Camera, Client, Detector
from monolift.core.detecting import Detecting
from monolift.core.images import ImageLike
from monolift.serving.launcher import serving

SMALL, USUAL, LARGE = (640, 360), (1920, 1080), (3840, 2160)
FOV, MANY = 70, 60


def saved(photo: Image.Image, size: tuple[int, int], kind: str) -> bytes:
    ImageOps.fit(photo, size).save(buffer := io.BytesIO(), kind, quality=90)
    return buffer.getvalue()


def milliseconds(detector: Detecting, image: ImageLike, camera: Camera, masks: bool) -> str:
    times = []
    for _ in range(7):
        started = time.perf_counter()
        detector.detect(image, camera, masks=masks)
        times.append(time.perf_counter() - started)
    return f"{1000 * statistics.median(times):.0f}"


def time_calls(photo: Image.Image) -> None:
    camera, jpeg = Camera.from_fov(FOV, USUAL), saved(photo, USUAL, "JPEG")
    inputs = {
        "360p JPEG": (saved(photo, SMALL, "JPEG"), camera),
        "1080p JPEG": (jpeg, camera),
        "4K JPEG": (saved(photo, LARGE, "JPEG"), camera),
        "1080p JPEG, fisheye and pitched": (
            jpeg,
            replace(camera, lens="fisheye", distortion=(0.05, 0, 0, 0), pitch=4),
        ),
        "1080p array": (np.array(ImageOps.fit(photo, USUAL)), camera),
        "1080p PNG": (saved(photo, USUAL, "PNG"), camera),
        "1080p WebP": (saved(photo, USUAL, "WEBP"), camera),
    }
    print("| ms a call | `Detector` | With masks | `Client` | With masks |\n|---|---|---|---|---|")
    with serving() as server, Client(server.address) as client:
        detectors = (Detector(), client)
        for name, frame in inputs.items():
            cells = [milliseconds(x, *frame, masks) for x in detectors for masks in (False, True)]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


def write_inputs(photo: Image.Image, folder: Path, count: int) -> None:
    (folder / "images").mkdir(parents=True)
    jpeg, pixels = saved(photo, USUAL, "JPEG"), np.asarray(ImageOps.fit(photo, USUAL))
    with av.open(folder / "video.mp4", "w") as video:
        stream = video.add_stream("h264", 30, {"preset": "veryfast"})
        stream.width, stream.height = USUAL
        for index in range(count):
            (folder / f"images/{index}.jpg").write_bytes(jpeg)
            video.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(pixels, 5 * index, 1))))
        video.mux(stream.encode())


def time_commands(photo: Image.Image, scratch: Path) -> None:
    commands = {
        "`detect --json`": "detect {}/images --json",
        "`detect --draw`": "detect {}/images --draw {}/pictures",
        "`score`": "score {}/images --out {}/boxes",
        "`score --masks`": "score {}/images --masks --out {}/masks",
        "`score --format kitti`": "score {}/images --format kitti --out {}/kitti",
        "`score --format panoptic`": "score {}/images --format panoptic --out {}/panoptic",
        "`score`, of an H.264 video": "score {}/video.mp4 --out {}/video",
    }
    folders = [scratch / "one", scratch / "many"]
    for folder, count in zip(folders, (1, 1 + MANY), strict=True):
        write_inputs(photo, folder, count)
    print("\n| 1080p frames | Seconds for one | ms for each more |\n|---|---|---|")
    for name, line in commands.items():
        one, many = (
            measured([*MONOLIFT, *(word.format(x) for word in line.split()), "--fov", FOV])[0]
            for x in folders
        )
        print(f"| {name} | {one:.1f} | {1000 * (many - one) / MANY:.0f} |", flush=True)


if __name__ == "__main__":
    with Image.open(sys.argv[1]) as source, tempfile.TemporaryDirectory() as temporary:
        time_calls(source)
        time_commands(source, Path(temporary))
