"""Writes the model repository that Triton serves, for a CPU or for a GPU."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2 as schema

from monolift.core import wire
from monolift.core.engines import Engines, Tensors, Variant

MODEL_FILE = "network.onnx"
# Only where the network runs in engines: the description of their graph.
ENGINES_FILE = "engines.json"
_TYPES: dict[type, int] = {
    np.bool_: schema.TYPE_BOOL,
    np.uint8: schema.TYPE_UINT8,
    np.int32: schema.TYPE_INT32,
    np.float32: schema.TYPE_FP32,
    object: schema.TYPE_STRING,
}


def write_repository(
    folder: Path, model: Path, engines: Engines | None, workers: int, cores: int | None
) -> Path:
    """Returns the copy of `model`, which a CPU serves, and which engines are checked against."""
    # No dynamic batching here: the model keeps its own queue.
    config = _config(wire.MODEL_NAME, "python", wire.INPUTS, wire.OUTPUTS)
    config.instance_group.add(kind=schema.ModelInstanceGroup.KIND_CPU, count=workers)
    config.parameters["cores"].string_value = str(cores or 0)
    version = write_config(folder, config)
    shutil.copyfile(model, version / MODEL_FILE)
    (version / "model.py").write_text(
        "from monolift.serving.triton_model import TritonPythonModel\n"
    )
    if engines:
        (version / ENGINES_FILE).write_text(engines.description.to_json())
        for variant, plan in engines.plans.items():
            link = write_config(folder, _engine_config(variant, engines)) / "model.plan"
            link.symlink_to(plan.resolve())
    return version / MODEL_FILE


def write_config(folder: Path, config: Any) -> Path:
    """Returns the folder of the model's one version."""
    version = folder / config.name / "1"
    version.mkdir(parents=True, exist_ok=True)
    (version.parent / "config.pbtxt").write_text(text_format.MessageToString(config))
    return version


def _engine_config(variant: Variant, engines: Engines) -> Any:
    config = _config(variant.name, "tensorrt", variant.inputs, variant.outputs(engines.description))
    config.platform, config.max_batch_size = "tensorrt_plan", variant.max_batch(engines.description)
    config.instance_group.add(kind=schema.ModelInstanceGroup.KIND_GPU, count=1, gpus=[0])
    # With no delay, a batch is whatever came while the last one ran.
    config.dynamic_batching.SetInParent()
    config.optimization.cuda.graphs = True
    # Left to itself, Triton captures a graph only for one image and for a full batch.
    for batch in range(1, config.max_batch_size + 1):
        graph = config.optimization.cuda.graph_spec.add(batch_size=batch)
        for name, (_, shape) in variant.inputs.items():
            graph.input[name].dim.extend(shape)
    return config


def _config(name: str, backend: str, inputs: Tensors, outputs: Tensors) -> Any:
    config = schema.ModelConfig(name=name, backend=backend)
    for key, (dtype, shape) in inputs.items():
        optional = key in wire.OPTIONAL_INPUTS
        config.input.add(name=key, data_type=_TYPES[dtype], dims=shape, optional=optional)
    for key, (dtype, shape) in outputs.items():
        config.output.add(name=key, data_type=_TYPES[dtype], dims=shape)
    return config
