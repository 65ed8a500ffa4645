"""How good maps are, and what they cost: python -m benchmarks.mapping KITTI_RAW_DRIVE [FRAMES]"""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from itertools import count, islice
from pathlib import Path

from benchmarks.drives import judge, kitti_truth, write_drive
from benchmarks.processes import MONOLIFT
from monolift import Detector
from monolift.client.batch.dataset import read_scored
from monolift.client.batch.schema import Scored
from monolift.client.mapping.mapper import PAGE, Mapper
from monolift.client.pages.map_page import write_map_page

_SEEDS = (21, 22)


def scored_and_mapped(source: Path, folder: Path) -> tuple[Path, Path]:
    scored, out = folder / "scored", folder / "map"
    for arguments in (("score", source, "--masks", "--out", scored), ("map", scored, "--out", out)):
        subprocess.run([*MONOLIFT, *arguments], check=True, capture_output=True)
    return scored, out


def repeated(frames: list[Scored]) -> Iterator[Scored]:
    """The same street again and again, each time beginning where the last ended."""
    first, last = (frame.taken.pose for frame in (frames[0], frames[-1]))
    north, east = last.latitude - first.latitude, last.longitude - first.longitude
    for lap in count():
        for frame in frames:
            pose, later = frame.taken.pose, timedelta(seconds=0.104 * lap * len(frames))
            place = {
                "latitude": pose.latitude + lap * north,
                "longitude": pose.longitude + lap * east,
            }
            taken = frame.taken._replace(pose=replace(pose, **place), time=frame.taken.time + later)
            yield frame._replace(frame=f"{lap}/{frame.frame}", taken=taken)


def cost(frames: list[Scored], most: int, folder: Path) -> None:
    detector = Detector(for_throughput=True)
    detector.warm_up()
    started = time.perf_counter()
    list(detector.detect_many(((x.image, x.taken.calibration.camera) for x in frames), masks=True))
    inference = 1000 * (time.perf_counter() - started) / len(frames)
    for length in (most // 100, most // 10, most):
        started = time.process_time()
        found = Mapper("", folder, print).write(islice(repeated(frames), length))
        middle = time.process_time()
        write_map_page(folder / PAGE, found, None, True, True)
        data, page = (1000 * x / length for x in (middle - started, time.process_time() - middle))
        print(
            f"{length} frames: {data:.2f} ms of CPU a frame, and {page:.2f} for the page, together "
            f"{(data + page) / inference:.1%} of inference ({inference:.1f} ms). "
            f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000} MB, "
            f"{ {path.name: path.stat().st_size // 10**6 for path in folder.iterdir()} }",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        drive, root = Path(sys.argv[1]), Path(scratch)
        print(drive.name, judge(kitti_truth(drive), *scored_and_mapped(drive, root)), flush=True)
        for seed, has_speed in (
            (seed, has_speed) for has_speed in (True, False) for seed in _SEEDS
        ):
            truth = write_drive(own := root / f"{seed}-{has_speed}", seed, has_speed=has_speed)
            found = judge(truth, *scored_and_mapped(own / "drive.csv", own))
            print(f"Seed {seed}, speed {has_speed}", found, flush=True)
        cost(list(read_scored(root / "scored")), int([*sys.argv, 100_000][2]), root / "long")
