"""An exported model, run by OpenVINO on the CPU."""

import threading
from collections.abc import Mapping
from pathlib import Path

import openvino
from openvino.frontend import FrontEndManager, GeneralFailure, OpConversionFailure

from monolift.core.boxes import Array
from monolift.core.description import METADATA_KEY, Description
from monolift.core.errors import InputError

# Left to itself, OpenVINO would lift boxes in bfloat16, which rounds 40 m to a quarter of a metre.
_SETTINGS = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}


class Runtime:
    """Each input shape is compiled when it is first used. Calls take turns: one uses every core."""

    def __init__(self, path: Path, cores: int = 0) -> None:
        """With `cores` at 0, it uses them all."""
        if not path.is_file():
            raise InputError(f"There is no model at {path}. Give a file from `monolift export`.")
        self._core = openvino.Core()
        # Pinned, every server on a machine would take the same cores.
        self._settings = _SETTINGS | {"INFERENCE_NUM_THREADS": cores, "ENABLE_CPU_PINNING": False}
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
        self._requests: dict[tuple[tuple[int, ...], bool], openvino.InferRequest] = {}
        self._turn = threading.Lock()

    def __call__(self, inputs: Mapping[str, Array], masks: bool = False) -> dict[str, Array]:
        """Without `masks`, the graph is cut down to what the boxes need."""
        key, names = (inputs["image"].shape, masks), self.description.outputs(masks)
        with self._turn:
            if key not in self._requests:
                graph = self._graph.clone()
                for result in graph.get_results():
                    if result.output(0).get_names().isdisjoint(names):
                        graph.remove_result(result)
                graph.reshape({name: list(value.shape) for name, value in inputs.items()})
                compiled = self._core.compile_model(graph, "CPU", self._settings)
                self._requests[key] = compiled.create_infer_request()
            outputs = self._requests[key].infer(dict(inputs), share_inputs=True)
        return {name: outputs[name] for name in names}
