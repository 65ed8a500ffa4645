"""How long commands take from process start: python -m benchmarks.startup KITTI_DIR

The packages must have their bytecode, as pip leaves them. Without it, imports take 4x as long.
"""

import subprocess
import sys
import time
from pathlib import Path

import psutil

from benchmarks.processes import MONOLIFT, in_turns
from monolift.core.kitti.folder import list_frames

if __name__ == "__main__":
    image = list_frames(Path(sys.argv[1]), "val")[0].image
    started, serve = time.perf_counter(), ["serve", "--grpc-port", "0", "--metrics-port", "0"]
    with subprocess.Popen([*MONOLIFT, *serve], stdout=subprocess.PIPE, text=True) as server:
        address = server.stdout.readline().partition("gRPC at ")[2].partition(",")[0]
        print(f"serve: ready after {time.perf_counter() - started:.1f} s")
        detect = [*MONOLIFT, "detect", image]
        remote = [*detect, "--server", address]
        in_turns({"--help": [*MONOLIFT, "--help"], "detect": detect, "detect --server": remote})
        family = [psutil.Process(server.pid), *psutil.Process(server.pid).children(recursive=True)]
        print(
            f"serve: {sum(x.memory_info().rss for x in family) / 1e6:.0f} MB in all its processes"
        )
        server.terminate()
