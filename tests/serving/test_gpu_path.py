"""The GPU repository on real Triton, with CPU models standing in for the engines."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from urllib.request import urlopen

import numpy as np
import onnx
import psutil
import pytest
from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2 as schema

from benchmarks.stand_in import serving_stand_ins
from monolift import Client, Detector, ServerError
from monolift.core.description import DEFAULT_MODEL
from monolift.core.engines import Engines, variants
from monolift.core.generated.street import STREET_CAMERA, generated_jpeg
from monolift.core.masks.labels import LabelSet
from monolift.export.files import describe, load
from monolift.serving.gpu import first_gpu
from monolift.serving.repository import write_repository
from tests.helpers import error_line, run

ONE_SIZE = ((1024, 320),)


def saved(path, change=lambda model: model, **fields):
    model, description = load(DEFAULT_MODEL)
    describe(model := change(model), replace(description, **fields))
    onnx.save(model, path)
    return path


def test_every_config_parses_and_asks_for_batches_and_cuda_graphs(detector, tmp_path):
    description = detector.description
    engines = Engines(description, dict.fromkeys(variants(description), DEFAULT_MODEL), "")
    write_repository(tmp_path, DEFAULT_MODEL, engines, 8, None)
    texts = (path.read_text() for path in sorted(tmp_path.glob("*/config.pbtxt")))
    front, *networks = (text_format.Parse(text, schema.ModelConfig()) for text in texts)
    assert (front.backend, front.instance_group[0].count) == ("python", 8)
    assert len(networks) == 2 * len(description.input_sizes)
    for config in networks:
        cuda = config.optimization.cuda
        assert config.backend == "tensorrt" and config.HasField("dynamic_batching") and cuda.graphs
        assert [x.batch_size for x in cuda.graph_spec] == list(range(1, config.max_batch_size + 1))
        assert (tmp_path / config.name / "1/model.plan").exists()


def test_workers_batch_their_calls_and_answer_them_all_before_stopping(tmp_path):
    graph = saved(tmp_path / "int8.onnx", input_sizes=ONE_SIZE, name="engine")
    frames = [(generated_jpeg(seed), STREET_CAMERA) for seed in range(100, 124)]
    with ThreadPoolExecutor(12) as pool:
        with serving_stand_ins(DEFAULT_MODEL, graph, workers=2) as server:
            client = Client(server.address, retry=False, in_flight=12)
            assert len(psutil.Process(server.process.pid).children()) == 2 + 2
            scenes = list(client.detect_many(frames[:12]))
            segmented = client.detect(*frames[0], masks=True)
            page = urlopen(f"http://{server.metrics_address}/metrics").read().decode()
            late = [pool.submit(client.detect, *frame) for frame in frames[12:]]
            late[0].result()
        assert all(call.result().model == "engine" for call in late)

    def count(name):
        return float(re.search(name + r'\{model="network_1024x320",.* (\S+)', page)[1])

    assert count("nv_inference_count") > 1.3 * count("nv_inference_exec_count")
    assert 'monolift_requests_total{outcome="answered",priority="live"} 13.0' in page
    local = Detector(graph)
    for scene, expected in zip(scenes, local.detect_many(frames), strict=False):
        np.testing.assert_array_equal(scene.center, expected.center)
    expected = local.detect(*frames[0], masks=True).panoptic
    np.testing.assert_array_equal(segmented.panoptic.segment_map, expected.segment_map)


def test_an_engine_that_disagrees_is_never_served(tmp_path):
    def farther(model):
        (bias,) = (x for x in model.graph.initializer if x.name == "head.predict.bias")
        bias.raw_data = (
            (onnx.numpy_helper.to_array(bias) + 0.2 * (np.arange(*bias.dims) == 4))
            .astype(np.float32)
            .tobytes()
        )
        return model

    graph = saved(tmp_path / "wrong.onnx", farther, input_sizes=ONE_SIZE, labels=LabelSet())
    with (
        pytest.raises(ServerError, match="network_1024x320 disagrees with the ONNX model"),
        serving_stand_ins(DEFAULT_MODEL, graph, workers=1),
    ):
        pass


@pytest.mark.skipif(first_gpu() is not None, reason="This machine has a GPU")
def test_asking_for_a_gpu_that_is_not_there_is_one_line(tmp_path):
    ports = ("--grpc-port", 0, "--metrics-port", 0)
    assert "no NVIDIA GPU is visible" in error_line(run("serve", "--device", "gpu", *ports))
    assert "No NVIDIA GPU" in error_line(run("export", "--engines", "fp16", "--out", tmp_path))
    assert os.listdir(tmp_path) == []
