"""int8 for the convolutions. The heads that work on objects, and the lifting, stay in float32."""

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
    """The convolutions and all that leads to them. The heat map's stays exact, to break ties."""
    needed: set[str] = set()
    names = set()
    for node in reversed(graph.node):
        if node.op_type == "Conv" or needed.intersection(node.output):
            needed.update(node.input)
            names.add(node.name)
    return names - {"heat.1"}
