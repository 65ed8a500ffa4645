"""int8 for the convolutions. The heads that work on objects, and the lifting, stay in float32."""

import logging
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

import nncf
import onnx

from monolift.core.boxes import Array
from monolift.export.files import dense_nodes


def quantise(model: onnx.ModelProto, samples: Sequence[dict[str, Array]]) -> onnx.ModelProto:
    nncf.set_log_level(logging.ERROR)
    dense = dense_nodes(model.graph)
    floats = [node.name for node in model.graph.node if node.name not in dense]
    # NNCF draws its progress on stdout.
    with redirect_stdout(sys.stderr):
        return nncf.quantize(
            model,
            nncf.Dataset(samples),
            subset_size=len(samples),
            ignored_scope=nncf.IgnoredScope(names=floats, validate=False),
        )
