"""Times the service beside PyTorch eager and beside the peer, on a KITTI folder's val frames.

python -m benchmarks.speed KITTI_DIR
"""

import io
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.smoke import INPUT_SHAPE, Smoke
from monolift import Camera, Client, Detector
from monolift.core.description import DEFAULT_MODEL
from monolift.core.kitti.folder import KittiFrame, list_frames
from monolift.export.recover import recover_network
from monolift.model.examples import Example
from monolift.model.inference import network_inputs, run_network
from monolift.model.network import Network
from monolift.serving.launcher import serving
from monolift.serving.runtime import Runtime

ROUNDS, FRAMES_PER_ROUND = 5, 16
SERVICE = "Service, one request at a time"

# Works through the frames with these indices.
Contender = Callable[[range], object]


def each(work: Callable[[int], object]) -> Contender:
    return lambda indices: [work(index) for index in indices]


def ours(frames: Sequence[KittiFrame], client: Client) -> dict[str, Contender]:
    requests = [(frame.image, frame.calibration().camera) for frame in frames]
    network, runtime, detector = recover_network(DEFAULT_MODEL), Runtime(DEFAULT_MODEL), Detector()
    inputs = [
        network_inputs(Example(frame.image, frame), network.description)[1] for frame in frames
    ]
    # As timm and most training code leave a network. Its weights do not change its speed.
    plain = Network(network.description).eval()
    plain.backbone.register_forward_pre_hook(lambda _, images: images[0].contiguous())
    # The same field of view as a 12-megapixel photo, and at the network's own size.
    large, small = (_photo(frames[0].image, size) for size in ((4000, 3000), (640, 480)))
    return {
        SERVICE: each(lambda i: client.detect(*requests[i])),
        "Service, one at a time, with masks": each(
            lambda i: client.detect(*requests[i], masks=True)
        ),
        "Service, a 640x480 photo": each(lambda _: client.detect(*small)),
        "Service, the same at 4000x3000": each(lambda _: client.detect(*large)),
        "Service, detect_many": lambda ids: list(client.detect_many(requests[i] for i in ids)),
        "Detector, one at a time": each(lambda i: detector.detect(*requests[i])),
        "Our bare network, OpenVINO int8": each(lambda i: runtime(inputs[i])),
        "PyTorch eager float32, default layout": each(
            lambda i: run_network(plain, inputs[i], masks=False)
        ),
        "PyTorch eager float32, channels-last, norms folded": each(
            lambda i: run_network(network, inputs[i], masks=False)
        ),
    }


def _photo(path: Path, size: tuple[int, int]) -> tuple[bytes, Camera]:
    """With a sensor's noise, so that it is as large a file as a phone's."""
    pixels = np.asarray(Image.open(path).resize(size)).astype(int)
    pixels += np.random.default_rng(0).integers(-5, 6, (*pixels.shape[:2], 1))
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(
        buffer := io.BytesIO(), "JPEG", quality=92
    )
    print(f"The photo at {size} takes {buffer.tell() / 1e6:.2f} MB")
    return buffer.getvalue(), Camera.from_fov(65, size)


def _gigaflop(network: torch.nn.Module, *inputs: object) -> float:
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        network(*inputs)
    return counter.get_total_flops() / 1e9


def peers(folder: Path) -> dict[str, Contender]:
    # Only now, after Monolift has turned their telemetry off.
    import nncf
    import onnxruntime
    import openvino

    image, path = torch.randn(INPUT_SHAPE), folder / "smoke.onnx"
    torch.onnx.export(Smoke().eval(), (image,), path, verbose=False, external_data=False)
    pixels, core = image.numpy(), openvino.Core()
    session = onnxruntime.InferenceSession(path)
    default = core.compile_model(path, "CPU")
    quantised = nncf.quantize(core.read_model(path), nncf.Dataset([pixels]), subset_size=1)
    int8 = core.compile_model(quantised, "CPU")
    resnet, frame = (
        timm.create_model("resnet34", num_classes=0).eval(),
        torch.randn(1, 3, 320, 1024),
    )
    for block in resnet.modules():
        if isinstance(block, torch.nn.BatchNorm2d):  # timm's zeros would let a branch be dropped.
            torch.nn.init.ones_(block.weight)
    torch.onnx.export(resnet, (frame,), folder / "resnet.onnx", verbose=False, external_data=False)
    graph = nncf.quantize(
        core.read_model(folder / "resnet.onnx"), nncf.Dataset([frame.numpy()]), subset_size=1
    )
    backbone = core.compile_model(graph, "CPU")
    inputs = (torch.zeros(1, 320, 1024, 3), torch.ones(1, 4), False, False)
    ours = _gigaflop(recover_network(DEFAULT_MODEL), *inputs)
    print(f"GFLOP: ResNet34 {_gigaflop(resnet, frame):.1f}, ours {ours:.1f}")
    return {
        "Bare ResNet34, OpenVINO int8": each(lambda _: backbone(frame.numpy(), share_inputs=True)),
        "Bare SMOKE, ONNX Runtime float32": each(lambda _: session.run(None, {"image": pixels})),
        "Bare SMOKE, OpenVINO defaults": each(lambda _: default(pixels, share_inputs=True)),
        "Bare SMOKE, OpenVINO int8": each(lambda _: int8(pixels, share_inputs=True)),
    }


def main(root: Path) -> None:
    frames = list_frames(root, "val")[: ROUNDS * FRAMES_PER_ROUND]
    times = defaultdict(list)
    with (
        tempfile.TemporaryDirectory() as folder,
        serving() as server,
        Client(server.address) as client,
    ):
        contenders = ours(frames, client) | peers(Path(folder))
        # They take turns, so that a change in the machine's pace falls on all alike.
        for first in range(0, len(frames), FRAMES_PER_ROUND):
            indices = range(len(frames))[first : first + FRAMES_PER_ROUND]
            for name, contender in contenders.items():
                time.sleep(0.3)  # The last one's threads may still be spinning.
                contender(range(2))
                started = time.perf_counter()
                contender(indices)
                times[name].append(1000 * (time.perf_counter() - started) / len(indices))
    print("| What | ms a frame | Against the first row |\n|---|---|---|")
    medians = {name: statistics.median(rounds) for name, rounds in times.items()}
    for name, milliseconds in medians.items():
        print(f"| {name} | {milliseconds:.1f} | {milliseconds / medians[SERVICE]:.2f}x |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
