"""Writes the model repository that Triton serves."""

import shutil
from pathlib import Path

import numpy as np
from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2 as schema

from monolift.core import wire

MODEL_FILE = "network.onnx"
_TYPES: dict[type, int] = {
    np.bool_: schema.TYPE_BOOL,
    np.uint8: schema.TYPE_UINT8,
    np.int32: schema.TYPE_INT32,
    np.float32: schema.TYPE_FP32,
    object: schema.TYPE_STRING,
}


def write_repository(folder: Path, model: Path) -> Path:
    """Returns the copy of `model` that is served."""
    version = folder / wire.MODEL_NAME / "1"
    version.mkdir(parents=True)
    shutil.copyfile(model, version / MODEL_FILE)
    (version / "model.py").write_text(
        "from monolift.serving.triton_model import TritonPythonModel\n"
    )
    # No dynamic batching: a CPU gains nothing from batches, and the model keeps its own queue.
    config = schema.ModelConfig(name=wire.MODEL_NAME, backend="python", max_batch_size=0)
    config.instance_group.add(kind=schema.ModelInstanceGroup.KIND_CPU, count=1)
    for name, (dtype, shape) in wire.INPUTS.items():
        optional = name in wire.OPTIONAL_INPUTS
        config.input.add(name=name, data_type=_TYPES[dtype], dims=shape, optional=optional)
    for name, (dtype, shape) in wire.OUTPUTS.items():
        config.output.add(name=name, data_type=_TYPES[dtype], dims=shape)
    (version.parent / "config.pbtxt").write_text(text_format.MessageToString(config))
    return version / MODEL_FILE
