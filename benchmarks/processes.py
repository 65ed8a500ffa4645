"""Timing whole processes."""

import statistics
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

import psutil

MONOLIFT = [sys.executable, "-m", "monolift"]
Command = Sequence[object]


def measured(command: Command) -> tuple[float, float]:
    """Its seconds, and the most megabytes that it was seen to hold."""
    started, most = time.perf_counter(), 0
    with psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                most = max(most, process.memory_info().rss)
            time.sleep(0.1)
    assert process.returncode == 0
    return time.perf_counter() - started, most / 1e6


def in_turns(commands: Mapping[str, Command], rounds: int = 5) -> dict[str, float]:
    """The median seconds of each, which are also printed."""
    times: dict[str, list[float]] = {name: [] for name in commands}
    for name, command in [*commands.items()] * rounds:
        started = time.perf_counter()
        subprocess.run(list(map(str, command)), capture_output=True, check=True)
        times[name].append(time.perf_counter() - started)
    medians = {name: statistics.median(each) for name, each in times.items()}
    for name, seconds in medians.items():
        print(f"{name}: {seconds:.2f} s")
    return medians
