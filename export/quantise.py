"""int8 for the backbone and the pyramid. The heads and the lifting stay in float32."""

import logging
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

import nncf
import onnx

from monolift.core.boxes import Array


def quantise(model: onnx.ModelProto, samples: Sequence[dict[str, Array]]) -> onnx.ModelProto:
    nncf.set_log_level(logging.ERROR)
    dense = _dense_nodes(model.graph)
    floats = [node.name for node in model.graph.node if node.name not in dense]
    # NNCF draws its progress on stdout.
    with redirect_stdout(sys.stderr):
        return nncf.quantize(
            model,
            nncf.Dataset(samples),
            subset_size=len(samples),
            ignored_scope=nncf.IgnoredScope(names=floats, validate=False),
        )


def _dense_nodes(graph: onnx.GraphProto) -> set[str]:
    """The nodes that lead to the last convolution, which gives the heat map."""
    last = [node for node in graph.node if node.op_type == "Conv"][-1]
    needed, names = {last.input[0]}, set()
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(node.input)
            names.add(node.name)
    return names
