"""TensorRT's graphs: their numbers on the CPU, and engines from NVIDIA's GPU-less builder."""

import copy
from dataclasses import replace

import numpy as np
import onnx
import pytest
import tensorrt_rtx
from onnx import TensorProto, numpy_helper

from monolift import InputError
from monolift.core.description import DEFAULT_MODEL
from monolift.core.engines import variants
from monolift.core.generated.street import STREET_CAMERA, generated_jpeg
from monolift.core.parity import agreement
from monolift.export.engines import EngineBuilder
from monolift.export.files import describe, load
from monolift.export.literal import LiteralRuntime
from monolift.export.precisions import dequantised, in_float16, in_symmetric_int8
from monolift.serving.preprocess import prepare
from monolift.serving.runtime import Runtime

SHIPPED, DESCRIPTION = load(DEFAULT_MODEL)


class OfflineBuilder(EngineBuilder):
    builds = 0

    def configure(self, config):
        super().configure(config)
        config.num_compute_capabilities = 1
        config.set_compute_capability(tensorrt_rtx.ComputeCapability.SM89, 0)
        self.builds += 1


def saved(model, path):
    onnx.save(model, path)
    return path


@pytest.fixture(scope="module")
def agreement_of(tmp_path_factory):
    exact = Runtime(saved(dequantised(SHIPPED), tmp_path_factory.mktemp("float") / "exact.onnx"))
    sizes = DESCRIPTION.input_sizes
    frames = [prepare(generated_jpeg(seed), STREET_CAMERA, sizes)[1] for seed in range(4)]
    expected = [exact(frame, True) for frame in frames]
    return lambda runtime: agreement(expected, [runtime(frame, True) for frame in frames], 0.1)


def test_float16_is_close_but_rounded_and_leaves_the_lifting_exact(agreement_of, tmp_path):
    model = onnx.shape_inference.infer_shapes(in_float16(SHIPPED), strict_mode=True)
    types = {value.name: value.type.tensor_type.elem_type for value in model.graph.value_info}
    halves = [node for node in model.graph.node if types.get(node.output[0]) == TensorProto.FLOAT16]
    kinds = [node.op_type for node in halves]
    assert kinds.count("Conv") == sum(node.op_type == "Conv" for node in model.graph.node) - 1
    assert {"LayerNormalization", "Gemm", "Sqrt", "Exp", "Div"}.isdisjoint(kinds)
    found = agreement_of(LiteralRuntime(saved(model, tmp_path / "half.onnx")))
    assert found.is_within("fp16") and found.corner_error > 2e-6


@pytest.mark.filterwarnings("ignore:overflow")
def test_the_cpu_check_sees_float16_overflow(agreement_of, tmp_path):
    """The same function in float32, since one layer is scaled up and the next down."""
    model = dequantised(SHIPPED)
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    first, second = (x for x in model.graph.node if x.name.startswith("backbone.layer1.0.conv"))
    for name, factor in ((first.input[1], 1e5), (first.input[2], 1e5), (second.input[1], 1e-5)):
        scaled = numpy_helper.to_array(tensors[name]) * np.float32(factor)
        tensors[name].CopyFrom(numpy_helper.from_array(scaled, name))
    half = saved(in_float16(copy.deepcopy(model)), tmp_path / "half.onnx")
    assert not agreement_of(LiteralRuntime(half)).is_within("fp16")


def test_int8_has_only_signed_steps_around_zero(agreement_of, tmp_path):
    model = in_symmetric_int8(SHIPPED)
    values = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    zeros = [values[x.input[2]] for x in model.graph.node if x.op_type.endswith("uantizeLinear")]
    assert zeros and all(zero.dtype == np.int8 and not zero.any() for zero in zeros)
    describe(model, replace(DESCRIPTION, precision="tensorrt-int8"))
    assert agreement_of(LiteralRuntime(saved(model, tmp_path / "int8.onnx"))).is_within("int8")
    with pytest.raises(InputError, match="for TensorRT"):
        Runtime(tmp_path / "int8.onnx")
    with pytest.raises(InputError, match="calibrated"):
        in_symmetric_int8(dequantised(SHIPPED))


@pytest.mark.filterwarnings("ignore:.*Timing cache")
@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_the_shipped_model_builds_for_every_size_and_is_cached(precision, tmp_path):
    builder = OfflineBuilder(tensorrt_rtx, "NVIDIA L4")
    engines = builder.engines(DEFAULT_MODEL, precision, tmp_path)
    assert list(engines.plans) == variants(DESCRIPTION)
    assert all(plan.stat().st_size > 5e6 for plan in engines.plans.values())
    lost = next(iter(engines.plans.values()))
    assert lost.parent.name == f"TensorRT-{tensorrt_rtx.__version__}-NVIDIA-L4"
    assert lost.parents[1].name == engines.description.name != DESCRIPTION.name
    lost.unlink()
    assert builder.engines(DEFAULT_MODEL, precision, tmp_path).plans == engines.plans
    assert builder.builds == len(engines.plans) + 1
