"""Runs TensorRT's graphs on the CPU with the rounding that they ask for, to check their numbers."""

from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path

import onnx
import onnxruntime

from monolift.core.boxes import Array
from monolift.export.files import load, with_outputs
from monolift.export.precisions import with_rounding


class LiteralRuntime:
    def __init__(self, path: Path) -> None:
        model, self.description = load(path)
        is_half = self.description.precision != "tensorrt-int8"
        self._session = cache(partial(_session, with_rounding(model) if is_half else model))

    def __call__(self, inputs: Mapping[str, Array], masks: bool = False) -> dict[str, Array]:
        names = self.description.outputs(masks)
        return dict(zip(names, self._session(names).run(names, inputs), strict=True))


def _session(model: onnx.ModelProto, outputs: tuple[str, ...]) -> onnxruntime.InferenceSession:
    graph = with_outputs(model, outputs).SerializeToString()
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
