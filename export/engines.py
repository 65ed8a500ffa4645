"""Builds TensorRT engines, and keeps them by model, GPU and TensorRT version."""

import fcntl
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import onnx

from monolift.core.engines import Engines, Variant, variants
from monolift.core.errors import MonoliftError
from monolift.core.files import replacing
from monolift.export.files import load, named, with_outputs
from monolift.export.precisions import FOR_TENSORRT


class EngineBuilder:
    """`tensorrt` is that package, or one with its interface. `gpu` names what it builds for."""

    def __init__(self, tensorrt: ModuleType, gpu: str) -> None:
        self.tensorrt, self.gpu = tensorrt, gpu
        self._logger = tensorrt.Logger(tensorrt.Logger.ERROR)
        self._timings = b""

    def engines(self, source: Path, precision: str, cache: Path) -> Engines:
        """Builds those that `cache` lacks. `precision` is fp16 or int8."""
        model, description = load(source)
        kind = f"tensorrt-{precision}"
        model = FOR_TENSORRT[kind](model)
        description = named(description, kind, model)
        runtime = f"TensorRT {self.tensorrt.__version__}, {self.gpu}"
        folder = cache / _plain(description.name) / _plain(runtime)
        plans = {variant: folder / f"{variant.name}.plan" for variant in variants(description)}
        if not all(path.exists() for path in plans.values()):
            folder.mkdir(parents=True, exist_ok=True)
            with (folder / "lock").open("w") as lock:  # Replicas may share the cache.
                fcntl.flock(lock, fcntl.LOCK_EX)
                for variant, path in plans.items():
                    if not path.exists():
                        print(f"Building {path}", file=sys.stderr)
                        graph = with_outputs(model, description.outputs(variant.masks))
                        plan = self.build(graph, variant, variant.max_batch(description))
                        with replacing(path) as scratch:
                            scratch.write_bytes(plan)
        return Engines(description, plans, runtime)

    def build(self, model: onnx.ModelProto, variant: Variant, max_batch: int) -> bytes:
        tensorrt = self.tensorrt
        builder = tensorrt.Builder(self._logger)
        network = builder.create_network(
            1 << int(tensorrt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
        )
        parser = tensorrt.OnnxParser(network, self._logger)
        if not parser.parse(_at_size(model, variant).SerializeToString()):
            raise MonoliftError(
                f"TensorRT cannot read the model ({parser.get_error(0).desc()}). Use --device cpu."
            )
        profile = builder.create_optimization_profile()
        for name, (_, shape) in variant.inputs.items():
            profile.set_shape(name, *((batch, *shape) for batch in (1, max_batch // 2, max_batch)))
        config = builder.create_builder_config()
        config.add_optimization_profile(profile)
        self.configure(config)
        # Engines of one size share most layers, so the kernels are timed only once.
        timings = config.create_timing_cache(self._timings)
        config.set_timing_cache(timings, ignore_mismatch=False)
        plan = builder.build_serialized_network(network, config)
        if plan is None:
            raise MonoliftError(f"TensorRT could not build {variant.name}. See its log above.")
        self._timings = bytes(timings.serialize())
        return bytes(plan)

    def configure(self, config: Any) -> None:
        # TF32 would round the float32 lifting as coarsely as float16 does.
        config.clear_flag(self.tensorrt.BuilderFlag.TF32)


def _at_size(model: onnx.ModelProto, variant: Variant) -> onnx.ModelProto:
    """With only the batch left free, TensorRT folds every computation on shapes."""
    for tensor in model.graph.input:
        axes = tensor.type.tensor_type.shape.dim[1:]
        for axis, length in zip(axes, variant.inputs[tensor.name][1], strict=True):
            axis.dim_value = length
    return model


def _plain(name: str) -> str:
    return re.sub(r"[^\w.]+", "-", name).strip(".")
