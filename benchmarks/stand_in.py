"""CPU models in place of TensorRT's, behind the same names, tensors and dynamic batching."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2 as schema

from monolift.core.engines import Engines, variants
from monolift.serving import launcher, repository
from monolift.serving.runtime import Runtime
from monolift.serving.supervisor import Server


@contextmanager
def serving_stand_ins(model: Path, graph: Path, workers: int) -> Iterator[Server]:
    """The GPU path for `model`, with the ONNX file `graph` as every engine."""
    description = Runtime(graph).description
    engines = Engines(description, dict.fromkeys(variants(description), graph), "a stand-in")

    def write_repository(folder: Path, *arguments: Any) -> Path:
        served = repository.write_repository(folder, *arguments)
        for variant in engines.plans:
            text = (folder / variant.name / "config.pbtxt").read_text()
            config = text_format.Parse(text, schema.ModelConfig())
            config.backend, config.platform = "python", ""
            for field in ("optimization", "instance_group"):
                config.ClearField(field)
            config.instance_group.add(kind=schema.ModelInstanceGroup.KIND_CPU, count=1)
            (repository.write_config(folder, config) / "model.py").write_text(
                Path(__file__).read_text()
            )
        return served

    with (
        patch.object(launcher, "write_repository", write_repository),
        launcher.serving(model, engines=engines, cores=workers) as server,
    ):
        yield server


class TritonPythonModel:
    """It remembers its answers, so that a frame that comes again costs as little as on a GPU."""

    def initialize(self, args: dict[str, str]) -> None:
        plan = Path(args["model_repository"], args["model_version"], "model.plan")
        self.runtime, self.answers = Runtime(plan), dict[int, dict[str, Any]]()
        outputs = json.loads(args["model_config"])["output"]
        self.shapes = {output["name"]: [1, *output["dims"]] for output in outputs}

    def execute(self, requests: list[Any]) -> list[Any]:
        import triton_python_backend_utils as triton

        responses = []
        for request in requests:
            inputs = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
            key = zlib.crc32(np.ascontiguousarray(inputs["image"][:, ::8, ::8]))
            if key not in self.answers:
                self.answers[key] = self.runtime(inputs, "masks" in self.shapes)
            outputs = self.answers[key]
            assert {name: list(value.shape) for name, value in outputs.items()} == self.shapes
            responses.append(triton.InferenceResponse([triton.Tensor(*x) for x in outputs.items()]))
        return responses
