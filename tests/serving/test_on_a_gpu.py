import numpy as np
import pytest
import torch

from monolift import Client, Detector
from monolift.commands.engines import Precision, built_here
from monolift.core.description import DEFAULT_MODEL
from monolift.core.generated.street import STREET_CAMERA, generated_jpeg
from monolift.core.parity import agreement
from monolift.export.recover import recover_network
from monolift.model.graphed import in_float16
from monolift.model.inference import run_network
from monolift.serving import gpu
from monolift.serving.launcher import serving
from monolift.serving.preprocess import prepare
from tests.helpers import recall

FRAMES = [(generated_jpeg(seed), STREET_CAMERA) for seed in range(100, 108)]


def test_the_cuda_routes_network_keeps_its_boxes_in_float16_on_the_cpu():
    network = recover_network(DEFAULT_MODEL)
    inputs = prepare(*FRAMES[1], ((512, 160),))[1]
    exact = run_network(network, inputs)
    half = run_network(in_float16(network), inputs, bfloat16=True)
    assert half["center"].dtype == np.float32
    assert agreement([exact], [half], 0.1).is_within("fp16")


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no CUDA GPU")
def test_cuda_graphs_give_each_frame_its_own_boxes():
    runtime, network = Detector(device="cuda").runtime, recover_network(DEFAULT_MODEL)
    frames = [prepare(*frame, network.description.input_sizes)[1] for frame in FRAMES]
    expected = [run_network(network, frame) for frame in frames]
    assert agreement(expected, [runtime(frame, True) for frame in frames], 0.1).is_within("fp16")


@pytest.mark.gpu
@pytest.mark.skipif(gpu.obstacle() is not None, reason=f"No GPU path: {gpu.obstacle()}")
@pytest.mark.parametrize("precision", Precision)
def test_engines_are_built_checked_and_served(precision, detector, tmp_path):
    engines = built_here(None, precision, tmp_path)
    with serving(engines=engines, cores=2) as server, Client(server.address) as client:
        for frame, scene in zip(FRAMES, client.detect_many(FRAMES, 0, masks=True), strict=True):
            assert scene.model == engines.description.name
            assert recall(detector.detect(*frame, 0.3), scene, 1.0) > 0.8
