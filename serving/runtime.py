"""An exported model, run by OpenVINO on the CPU."""

import os
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import openvino
from openvino.frontend import FrontEndManager, GeneralFailure, OpConversionFailure

from monolift.core.boxes import Array
from monolift.core.description import METADATA_KEY, Description
from monolift.core.errors import InputError

_SETTINGS = {
    # Left to itself, OpenVINO would lift boxes in bfloat16, which rounds 40 m to a quarter metre.
    "INFERENCE_PRECISION_HINT": "f32",
    # Pinned, every process on a machine would take the same cores.
    "ENABLE_CPU_PINNING": False,
}
_MOST_CALLS = 16


class Runtime:
    """Each input shape is compiled when it is first used.

    Attributes:
        calls: How many calls run at once. They share the cores, and any more wait their turn.
    """

    def __init__(self, path: Path, cores: int = 0, for_throughput: bool = False) -> None:
        """With `cores` at 0, it uses them all. A call for each core loses the least to waiting."""
        if not path.is_file():
            raise InputError(f"There is no model at {path}. Give a file from `monolift export`.")
        self._core = openvino.Core()
        self.calls = min(cores or usable_cores(), _MOST_CALLS) if for_throughput else 1
        self._settings = _SETTINGS | {"INFERENCE_NUM_THREADS": cores, "NUM_STREAMS": self.calls}
        # Core.read_model would try other formats on a bad file, and print its bytes.
        reader = FrontEndManager().load_by_framework("onnx")
        try:
            self._graph = reader.convert(reader.load(str(path)))
            text = self._graph.get_rt_info(["framework", METADATA_KEY]).astype(str)
        except (RuntimeError, GeneralFailure, OpConversionFailure):
            text = None
        self.description = Description.from_json(text, path)
        if self.description.precision == "tensorrt-int8":  # OpenVINO gets its numbers wrong.
            raise InputError(f"{path} is for TensorRT's own tools. Give the int8.onnx beside it.")
        self._idle: dict[tuple[tuple[int, ...], bool], SimpleQueue[openvino.InferRequest]] = {}
        self._compiling = threading.Lock()

    def __call__(self, inputs: Mapping[str, Array], masks: bool = False) -> dict[str, Array]:
        """Without `masks`, the graph is cut down to what the boxes need."""
        key, names = (inputs["image"].shape, masks), self.description.outputs(masks)
        if key not in self._idle:
            with self._compiling:
                if key not in self._idle:
                    idle = self._compile(inputs, names)
                    # OpenVINO's bindings deadlock if two threads make their first call at once.
                    outputs, self._idle[key] = _infer(idle, inputs, names), idle
                    return outputs
        return _infer(self._idle[key], inputs, names)

    def _compile(
        self, inputs: Mapping[str, Array], names: tuple[str, ...]
    ) -> "SimpleQueue[openvino.InferRequest]":
        graph = self._graph.clone()
        for result in graph.get_results():
            if result.output(0).get_names().isdisjoint(names):
                graph.remove_result(result)
        graph.reshape({name: list(value.shape) for name, value in inputs.items()})
        compiled, idle = self._core.compile_model(graph, "CPU", self._settings), SimpleQueue[Any]()
        for _ in range(self.calls):
            idle.put(compiled.create_infer_request())
        return idle


def _infer(
    idle: "SimpleQueue[openvino.InferRequest]", inputs: Mapping[str, Array], names: tuple[str, ...]
) -> dict[str, Array]:
    request = idle.get()
    try:
        outputs = request.infer(dict(inputs), share_inputs=True)
        return {name: outputs[name] for name in names}
    finally:
        idle.put(request)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
