"""ONNX files with their descriptions, and the parts of their graphs. None of this needs torch."""

import copy
import hashlib
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from monolift.core.description import METADATA_KEY, Description
from monolift.core.files import read_bytes

_MAX_BYTES = 2**31


def load(path: Path) -> tuple[onnx.ModelProto, Description]:
    try:
        model = onnx.load_model_from_string(read_bytes(path, _MAX_BYTES))
    except DecodeError:
        model = onnx.ModelProto()
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    return model, Description.from_json(metadata.get(METADATA_KEY), path)


def describe(model: onnx.ModelProto, description: Description) -> None:
    onnx.helper.set_model_props(model, {METADATA_KEY: description.to_json()})


def named(description: Description, precision: str, model: onnx.ModelProto) -> Description:
    """Its name ends in a digest of the graph, so that two models never share one."""
    run = description.name.partition(f"-{description.precision}-")[0]
    digest = hashlib.sha256(model.graph.SerializeToString()).hexdigest()[:8]
    return replace(description, name=f"{run}-{precision}-{digest}", precision=precision, scores={})


def dense_nodes(graph: onnx.GraphProto) -> set[str]:
    """The convolutions and all that leads to them. The heat map's stays exact, to break ties."""
    nodes = _leading_to(graph, lambda node: node.op_type == "Conv")
    return {node.name for node in nodes} - {"heat.1"}


def with_outputs(model: onnx.ModelProto, names: Collection[str]) -> onnx.ModelProto:
    """A copy that computes nothing else."""
    model = copy.deepcopy(model)
    for output in [output for output in model.graph.output if output.name not in names]:
        model.graph.output.remove(output)
    drop_unused(model.graph)
    return model


def drop_unused(graph: onnx.GraphProto) -> None:
    outputs = {output.name for output in graph.output}
    nodes = _leading_to(graph, lambda node: not outputs.isdisjoint(node.output))
    used = {name for node in nodes for name in node.input}
    weights = [tensor for tensor in graph.initializer if tensor.name in used]
    for field in ("node", "initializer", "value_info"):
        graph.ClearField(field)
    graph.node.extend(nodes)
    graph.initializer.extend(weights)


def _leading_to(
    graph: onnx.GraphProto, is_end: Callable[[onnx.NodeProto], bool]
) -> list[onnx.NodeProto]:
    needed: set[str] = set()
    nodes = []
    for node in reversed(graph.node):
        if is_end(node) or needed.intersection(node.output):
            needed.update(node.input)
            nodes.append(node)
    return nodes[::-1]
