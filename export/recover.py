"""An exported model as a PyTorch network again, so that work can go on from the shipped file."""

from pathlib import Path

import numpy as np
import onnx
import torch

from monolift.core.errors import InputError
from monolift.export.files import load
from monolift.export.precisions import dequantised
from monolift.model.backbone import is_resnet
from monolift.model.network import Network


def recover_network(path: Path) -> Network:
    """Batch norms stay folded, and int8 weights come back as the floats that they stand for."""
    model, description = load(path)
    graph = dequantised(model).graph
    values = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    if not is_resnet(description.backbone):
        raise InputError(f"Only a ResNet can be read back from {path}. Give its checkpoint.")
    names = Network(description).state_dict()
    weights = {n: values[n] for n in names if n.startswith(("head.", "masks.")) and n in values}
    for node in graph.node:
        if node.op_type == "Conv":
            weight = weights[f"{node.name}.weight"] = values[node.input[1]]
            has_bias = len(node.input) > 2  # The exporter drops one that is all zero.
            weights[f"{node.name}.bias"] = (
                values[node.input[2]] if has_bias else np.zeros(len(weight))
            )
    return Network.from_weights(description, {name: torch.tensor(w) for name, w in weights.items()})
