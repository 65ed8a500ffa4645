"""The network as models on Triton's TensorRT backend. Only Triton can import this module."""

from collections.abc import Mapping
from pathlib import Path

import triton_python_backend_utils as triton

from monolift.core.boxes import Array
from monolift.core.description import Description
from monolift.core.engines import Variant


class EngineRuntime:
    """Many threads call it at once, and Triton batches them."""

    def __init__(self, path: Path) -> None:
        self.description = Description.from_json(path.read_text(), path)

    def __call__(self, inputs: Mapping[str, Array], masks: bool = False) -> dict[str, Array]:
        height, width = inputs["image"].shape[1:3]
        response = triton.InferenceRequest(
            model_name=Variant(width, height, masks).name,
            requested_output_names=list(self.description.outputs(masks)),
            inputs=[triton.Tensor(*item) for item in inputs.items()],
            preferred_memory=triton.PreferredMemory(triton.TRITONSERVER_MEMORY_CPU, 0),
        ).exec()
        if response.has_error():
            triton.Logger.log_error(response.error().message())
            raise RuntimeError
        # The tensors lie in shared memory, which is freed with the response.
        return {tensor.name(): tensor.as_numpy().copy() for tensor in response.output_tensors()}
