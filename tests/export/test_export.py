from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from monolift import InputError
from monolift.core.description import DEFAULT_MODEL
from monolift.core.errors import ParityError
from monolift.core.parity import agreement
from monolift.export.exporter import export_network
from monolift.export.files import load
from monolift.export.recover import recover_network
from monolift.model.examples import Example
from monolift.model.inference import network_inputs, run_network
from monolift.serving.runtime import Runtime
from tests.helpers import run


@pytest.fixture(scope="module")
def network():
    return recover_network(DEFAULT_MODEL)


@pytest.fixture(scope="module")
def samples(network, frames):
    return [
        network_inputs(Example(frame.image, frame), network.description)[1] for frame in frames[:4]
    ]


@pytest.fixture(scope="module")
def exported(streets, tmp_path_factory):
    out = tmp_path_factory.mktemp("exported")
    (few := out / "few.txt").write_text("0\n1\n2\n3\n")
    (val := out / "val.txt").write_text("".join(f"{seed}\n" for seed in range(100, 108)))
    result = run("export", "--out", out, "--data", streets, "--split", few, "--measure", val)
    assert result.returncode == 0, result.stderr
    return out


def test_all_files_carry_their_measured_scores(exported):
    for precision in ("float32", "int8", "tensorrt-fp16", "tensorrt-int8"):
        description = load(exported / f"{precision}.onnx")[1]
        assert description.precision == precision
        assert description.scores["Car AP2D|R40 (val, 8 frames, moderate)"] > 20


def test_a_float_file_gives_back_its_weights(exported, network):
    again, first = (
        {name: value for name, value in each.state_dict().items() if "corners" not in name}
        for each in (recover_network(exported / "float32.onnx"), network)
    )
    torch.testing.assert_close(again, first)


def test_a_batch_in_onnx_runtime_equals_single_frames_in_pytorch(exported, network, samples):
    session = onnxruntime.InferenceSession(exported / "float32.onnx")
    batch = {name: np.concatenate([inputs[name] for inputs in samples]) for name in samples[0]}
    outputs = dict(
        zip((o.name for o in session.get_outputs()), session.run(None, batch), strict=True)
    )
    assert {value.shape[:2] for name, value in outputs.items() if name != "semantic"} == {
        (4, network.description.top_k)
    }
    singles = [{name: value[row, None] for name, value in outputs.items()} for row in range(4)]
    assert agreement([run_network(network, x) for x in samples], singles, 0.2).is_within("float32")


def test_the_shipped_graph_is_small_int8_and_plain():
    assert DEFAULT_MODEL.stat().st_size <= 32_000_000
    model = onnx.load(DEFAULT_MODEL)
    onnx.checker.check_model(model)
    operations = {node.op_type for node in model.graph.node}
    assert "DequantizeLinear" in operations
    assert operations.isdisjoint({"NonMaxSuppression", "NonZero", "If", "Loop"})
    assert {node.domain for node in model.graph.node} == {""}
    assert [
        node.op_type
        for node in model.graph.node
        if "image" in node.input and node.op_type != "Shape"
    ] == ["Cast"]
    assert b"site-packages" not in model.SerializeToString()


@pytest.mark.parametrize("column", ["center", "score", "depth_sigma", "box2d", "semantic", "masks"])
def test_parity_notices_a_wrong_column(network, samples, column):
    reference = [run_network(network, inputs) for inputs in samples]
    runtime, factor = Runtime(DEFAULT_MODEL), -1 if column in ("semantic", "masks") else 1.2
    outputs = [runtime(inputs, masks=True) for inputs in samples]
    assert agreement(reference, outputs, 0.2).is_within("int8")
    wrong = [batch | {column: batch[column] * factor} for batch in outputs]
    assert not agreement(reference, wrong, 0.2).is_within("int8")


def test_an_export_that_disagrees_leaves_no_file(network, tmp_path):
    stretched = network.adapted(
        replace(network.description, mean_sizes=((9.0, 9.0, 9.0),) * 5, input_sizes=((512, 256),))
    )
    with pytest.raises(ParityError, match="float32 graph disagrees"):
        list(export_network(stretched, tmp_path, lambda path: Runtime(DEFAULT_MODEL)))
    assert list(tmp_path.iterdir()) == []


def test_an_earlier_export_is_not_written_over(network, exported):
    with pytest.raises(InputError, match="exists"):
        list(export_network(network, exported, Runtime))
