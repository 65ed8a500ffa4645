"""The server under overload, beside a batch job, through deaths, and under malformed requests.

python -m benchmarks.resilience KITTI_DIR [overload] [priority] [deaths] [malformed]
"""

import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks.malformed import send_malformed
from monolift import Client
from monolift.client.load import drive
from monolift.core.detecting import Request
from monolift.core.kitti.folder import list_frames

OVERLOAD_SECONDS = int(os.environ.get("OVERLOAD_SECONDS", 300))
MEMORY_HEADROOM = 2**30


@contextmanager
def server(port: str = "0") -> Iterator[tuple[str, psutil.Process]]:
    command = [
        sys.executable,
        "-m",
        "monolift",
        "serve",
        "--grpc-port",
        port,
        "--metrics-port",
        "0",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield (
                re.search(r"gRPC at (\S+),", process.stdout.readline())[1],
                psutil.Process(process.pid),
            )
        finally:
            process.terminate()


def megabytes(launcher: psutil.Process) -> int:
    return sum(each.memory_info().rss for each in [launcher, *launcher.children(True)]) // 10**6


def rounded(result: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.5g}" for name, value in result.items())


def overload(requests: list[Request]) -> None:
    with server() as (address, launcher), Client(address, retry=False) as client:
        capacity = drive(client, requests, 15, concurrency=4)["per_second"]
        with ThreadPoolExecutor(1) as pool:
            load, sizes = (
                pool.submit(drive, client, requests, OVERLOAD_SECONDS, rate=3 * capacity),
                [],
            )
            for _ in range(10):
                time.sleep(OVERLOAD_SECONDS / 10)
                sizes.append(megabytes(launcher))
    print(f"Capacity {capacity:.1f} a second. At three times that: {rounded(load.result())}")
    print(f"Goodput {load.result()['per_second'] / capacity:.1%} of capacity. Megabytes: {sizes}")


def priority(requests: list[Request]) -> None:
    with (
        server() as (address, _),
        Client(address) as live,
        Client(address, priority="batch") as batch,
    ):
        idle = drive(live, requests, 30, rate=9.7)
        with ThreadPoolExecutor(1) as pool:
            job = pool.submit(drive, batch, requests, 32, concurrency=16)
            time.sleep(1)
            busy = drive(live, requests, 30, rate=9.7)
    print(f"Live alone: {rounded(idle)}\nBeside a batch job: {rounded(busy)}")
    print(f"p99 grows {busy['p99_ms'] / idle['p99_ms']:.2f}x. The job: {rounded(job.result())}")


def deaths(requests: list[Request]) -> None:
    frames, scores, gaps = [(request.image, request.camera) for request in requests], [], []

    def stream(client: Client) -> None:
        last = time.monotonic()
        for scene in client.detect_many(frames * 6):
            scores.append(scene.score.tolist())
            gaps.append(-last + (last := time.monotonic()))

    def wait_for(count: int) -> None:
        while len(scores) < count and not streaming.done():
            time.sleep(0.01)

    with ThreadPoolExecutor(1) as pool:
        with server() as (address, launcher):
            streaming = pool.submit(stream, Client(address))
            wait_for(2 * len(frames))
            launcher.children()[0].children()[0].kill()
            wait_for(4 * len(frames))
            (triton,) = launcher.children()
            launcher.kill()
            os.killpg(triton.pid, signal.SIGKILL)
        with server(address.rpartition(":")[2]):
            streaming.result()
    is_exact = scores == scores[: len(frames)] * 6
    print(f"{len(scores)} of {6 * len(frames)} frames, each once and in order: {is_exact}")
    print("The two pauses, in seconds:", [round(gap, 1) for gap in sorted(gaps)[-2:]])


def malformed(requests: list[Request]) -> None:
    with server() as (address, launcher):
        processes, before = launcher.children(True), megabytes(launcher)
        for process in processes:
            process.rlimit(psutil.RLIMIT_DATA, [process.memory_info().data + MEMORY_HEADROOM] * 2)
        print(dict(send_malformed(address, 11_120)))
        print(f"Same processes: {launcher.children(True) == processes}")
        print(f"Megabytes: {before}, then {megabytes(launcher)}")


if __name__ == "__main__":
    chosen = list_frames(Path(sys.argv[1]), "val")[:50]
    prepared = [Request(frame.image.read_bytes(), frame.calibration().camera) for frame in chosen]
    for scenario in (overload, priority, deaths, malformed):
        if scenario.__name__ in sys.argv[2:] or not sys.argv[2:]:
            scenario(prepared)
