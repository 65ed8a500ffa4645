"""An exported model as a PyTorch network again, so that work can go on from the shipped file."""

from pathlib import Path

import numpy as np
import onnx
import torch
from google.protobuf.message import DecodeError

from monolift.core.boxes import Array
from monolift.core.description import METADATA_KEY, Description
from monolift.core.errors import InputError
from monolift.core.files import read_bytes
from monolift.model.backbone import is_resnet
from monolift.model.network import Network

_MAX_BYTES = 2**31


def recover_network(path: Path) -> Network:
    """Batch norms stay folded, and int8 weights come back as the floats that they stand for."""
    try:
        model = onnx.load_model_from_string(read_bytes(path, _MAX_BYTES))
    except DecodeError:
        model = onnx.ModelProto()
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    description = Description.from_json(metadata.get(METADATA_KEY), path)

    values = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    if not is_resnet(description.backbone):
        raise InputError(f"Only a ResNet can be read back from {path}. Give its checkpoint.")
    names = Network(description).state_dict()
    weights = {n: values[n] for n in names if n.startswith(("head.", "masks.")) and n in values}
    for node in model.graph.node:
        if node.op_type == "DequantizeLinear" and node.input[0] in values:
            values[node.output[0]] = _dequantise(*(values[name] for name in node.input))
        elif node.op_type == "Conv":
            weight = weights[f"{node.name}.weight"] = values[node.input[1]]
            has_bias = len(node.input) > 2  # The exporter drops one that is all zero.
            weights[f"{node.name}.bias"] = (
                values[node.input[2]] if has_bias else np.zeros(len(weight))
            )
    return Network.from_weights(description, {name: torch.tensor(w) for name, w in weights.items()})


def _dequantise(steps: Array, scale: Array, zero: Array) -> Array:
    per_output = (-1, 1, 1, 1)
    return (steps.astype(np.float32) - zero.reshape(per_output)) * scale.reshape(per_output)
