"""The GPU path's rates.

python -m benchmarks.gpu workers KITTI_DIR   What the Python side carries, with stand-in engines.
python -m benchmarks.gpu cuda                The in-process CUDA route beside PyTorch eager.
"""

import sys
import tempfile
import timeit
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from monolift.core.description import DEFAULT_MODEL
from monolift.core.detecting import Request
from monolift.core.generated.street import STREET_CAMERA
from monolift.core.kitti.folder import list_frames
from monolift.export.files import describe, load

_SECONDS, _CALLS = 8, 100


def workers(root: Path) -> None:
    import psutil

    from benchmarks.stand_in import serving_stand_ins
    from monolift import Client
    from monolift.client.load import drive

    model, description = load(DEFAULT_MODEL)
    describe(model, replace(description, input_sizes=description.input_sizes[:1]))
    frames = [(x.image.read_bytes(), x.calibration().camera) for x in list_frames(root, "val")[:16]]
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, graph := Path(folder, "graph.onnx"))
        with serving_stand_ins(DEFAULT_MODEL, graph, 2) as server, Client(server.address) as client:
            triton = psutil.Process(server.process.pid)
            stubs = [x for x in triton.children() if "/network_" not in " ".join(x.cmdline())]
            for masks in (False, True):
                requests = [Request(*frame, masks=masks) for frame in frames]
                drive(client, requests, 3, 8)
                before = [sum(x.cpu_times()[:2]) for x in (triton, *stubs)]
                result = drive(client, requests, _SECONDS, 8)
                after = [sum(x.cpu_times()[:2]) for x in (triton, *stubs)]
                own, *each = 1000 * np.subtract(after, before) / result["answered"]
                print(
                    f"Masks {masks}: workers {np.round(each, 2)} and Triton {own:.2f} ms of CPU a "
                    f"request, so {1000 / (own + sum(each)):.0f} a second for each core. "
                    f"Here, with the caller and the stand-ins: {result['per_second']:.0f}."
                )


def cuda() -> None:
    import torch

    from monolift.core.view import fit
    from monolift.export.recover import recover_network
    from monolift.model.graphed import GraphedRuntime
    from monolift.model.inference import run_network

    graphed = GraphedRuntime(recover_network(DEFAULT_MODEL))
    eager = recover_network(DEFAULT_MODEL).cuda()
    view = fit(STREET_CAMERA, eager.description.input_sizes)
    print(torch.cuda.get_device_name())
    for batch in (1, 16):
        inputs = {
            "image": np.random.default_rng(0).integers(
                0, 256, (batch, *view.canvas[::-1], 3), np.uint8
            ),
            "intrinsics": np.tile(view.target.intrinsics.astype(np.float32), (batch, 1)),
        }
        routes = {"CUDA graphs": graphed, "Eager": partial(run_network, eager, masks=False)}
        for name, route in routes.items():
            seconds = min(timeit.repeat(partial(route, inputs), number=_CALLS, repeat=3)) / _CALLS
            print(f"{name}, batch {batch}: {1000 * seconds:.2f} ms, {batch / seconds:.0f} a second")


if __name__ == "__main__":
    workers(Path(sys.argv[2])) if sys.argv[1] == "workers" else cuda()
