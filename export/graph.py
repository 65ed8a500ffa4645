"""The network as one ONNX graph, from pixels and intrinsics to final boxes and mask logits."""

import copy
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import onnx
import torch
from torch.export import Dim

from monolift.core.description import Description
from monolift.core.errors import InputError
from monolift.model.network import Network

OPSET = 18


def to_onnx(network: Network) -> onnx.ModelProto:
    """Batch, height and width stay free, so one copy of the weights serves every input size."""
    network = copy.deepcopy(network)
    network.fold_norms()
    width, height = network.description.input_sizes[0]
    batch = Dim("batch")
    with warnings.catch_warnings(), _naming_failure(network.description):
        # The exporter's notices are about its own internals. The parity check judges its work.
        warnings.simplefilter("ignore")
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        program = torch.onnx.export(
            network,
            (torch.zeros(2, height, width, 3, dtype=torch.uint8), torch.ones(2, 4)),
            output_names=list(network.description.outputs()),
            dynamic_shapes=(
                {0: batch, 1: 32 * Dim("rows", min=2), 2: 32 * Dim("columns", min=2)},
                {0: batch},
            ),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        if node.op_type == "Conv":  # Quantising renames the weights, but not their nodes.
            node.name = node.input[1].removesuffix(".weight")
    # The exporter's notes hold stack traces, with the paths of whoever ran it.
    for part in (
        model.graph,
        *model.graph.node,
        *model.graph.initializer,
        *model.graph.value_info,
        *model.graph.input,
        *model.graph.output,
    ):
        part.ClearField("metadata_props")
    return model


@contextmanager
def _naming_failure(description: Description) -> Iterator[None]:
    try:
        yield
    except torch.onnx.OnnxExporterError:
        raise InputError(
            f"{description.backbone} with the {description.semantic_head} head does not export for "
            "free input sizes. Use it as a teacher, with `monolift label`."
        ) from None
