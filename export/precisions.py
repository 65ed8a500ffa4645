"""Graphs for TensorRT 11, which has no precision flags and takes every type from the ONNX file.

Only convolutions and what joins them change. The heads that work on objects, with their norms and
the lifting, stay in float32.
"""

import copy

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from monolift.core.boxes import Array
from monolift.core.errors import InputError
from monolift.export.files import dense_nodes, drop_unused

_JOINS = {"Relu", "LeakyRelu", "Add", "Concat", "MaxPool", "AveragePool", "Resize"}
_ROUNDING = {"Conv", "Add", "AveragePool", "Resize", "LeakyRelu"}
_QUANTISE, _DEQUANTISE = "QuantizeLinear", "DequantizeLinear"


def dequantised(model: onnx.ModelProto) -> onnx.ModelProto:
    """In float32 throughout. int8 weights become the floats that they stand for."""
    model = copy.deepcopy(model)
    graph, values = model.graph, _values(model.graph)
    for node in graph.node:
        if node.op_type == _DEQUANTISE and node.input[0] in values:
            steps, scale, zero = (values[name] for name in node.input)
            weight = (steps.T.astype(np.float32) - zero) * scale
            node.output[0] = _add(graph, node.output[0], weight.T) + ".unused"
    _bypass(graph, [node for node in graph.node if node.op_type == _QUANTISE])
    return model


def in_float16(model: onnx.ModelProto) -> onnx.ModelProto:
    if any(tensor.data_type == TensorProto.FLOAT16 for tensor in model.graph.initializer):
        return model
    model = dequantised(model)
    graph, values = model.graph, _values(model.graph)
    dense, nodes = dense_nodes(graph), []
    halves: set[str] = set()
    converted: set[str] = set()

    def as_type(name: str, is_half: bool) -> str:
        if not name or (name in halves) == is_half:
            return name
        other = f"{name}.float{16 if is_half else 32}"
        if other not in converted:
            converted.add(other)
            if name in values:
                _add(graph, other, values[name].astype(np.float16))
            else:
                nodes.append(_cast(name, other, is_half))
        return other

    for node in graph.node:
        is_join = node.op_type in _JOINS and not halves.isdisjoint(node.input)
        is_half = node.name in dense and (node.op_type == "Conv" or is_join)
        for index, name in enumerate(node.input):
            # The later inputs of a Resize are its scales.
            node.input[index] = as_type(name, is_half and not (node.op_type == "Resize" and index))
        halves.update(node.output if is_half else ())
        nodes.append(node)
    _set_nodes(graph, nodes)
    return model


def in_symmetric_int8(model: onnx.ModelProto) -> onnx.ModelProto:
    """TensorRT takes only signed steps around zero, so unsigned ones give up a bit."""
    model = copy.deepcopy(model)
    graph, values = model.graph, _values(model.graph)
    if not any(node.op_type == _QUANTISE for node in graph.node):
        raise InputError("int8 engines need a calibrated model. Give int8.onnx, or use fp16.")
    for node in graph.node:
        if node.op_type in (_QUANTISE, _DEQUANTISE):
            scale, zero = (values[name] for name in node.input[1:])
            if zero.dtype == np.uint8:
                reach = np.maximum(zero, 255 - zero.astype(int)) * scale
                node.input[1] = _add(graph, f"{node.name}.step", np.float32(reach / 127))
                node.input[2] = _add(graph, f"{node.name}.zero", np.zeros_like(zero, np.int8))
    # TensorRT fuses a convolution with the sum that follows, unless a quantiser stands between.
    makers = {name: node for node in graph.node for name in node.output}

    def maker(node: onnx.NodeProto | None, kind: str) -> onnx.NodeProto | None:
        found = makers.get(node.input[0]) if node else None
        return found if found and found.op_type == kind else None

    sums = (node for node in graph.node if node.op_type == "Add")
    quantisers = (maker(maker(node, _DEQUANTISE), _QUANTISE) for node in sums)
    _bypass(graph, [node for node in quantisers if node and maker(node, "Conv")])
    return model


def with_rounding(model: onnx.ModelProto) -> onnx.ModelProto:
    """A float16 graph as float32 steps, each rounded to float16, overflow included.

    A CPU runtime would otherwise widen the graph, and hide what a GPU does to its numbers.
    """
    model = copy.deepcopy(model)
    graph, dense, nodes = model.graph, dense_nodes(model.graph), []
    for tensor in graph.initializer:
        if tensor.data_type == TensorProto.FLOAT16:
            wide = numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(wide, tensor.name))
    for node in graph.node:
        nodes.append(node)
        is_cast = node.op_type == "Cast" and node.output[0].endswith(".float16")
        if is_cast or (node.name in dense and node.op_type in _ROUNDING):
            name, node.output[0] = node.output[0], f"{node.output[0]}.exact"
            nodes += [_cast(node.output[0], f"{name}.round", True), _cast(f"{name}.round", name)]
    _set_nodes(graph, nodes)
    return model


def _values(graph: onnx.GraphProto) -> dict[str, Array]:
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}


def _add(graph: onnx.GraphProto, name: str, value: Array | np.floating) -> str:
    graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return name


def _cast(source: str, target: str, to_half: bool = False) -> onnx.NodeProto:
    kind = TensorProto.FLOAT16 if to_half else TensorProto.FLOAT
    return helper.make_node("Cast", [source], [target], f"cast {source} to {target}", to=kind)


def _bypass(graph: onnx.GraphProto, quantisers: list[onnx.NodeProto]) -> None:
    """Those who read what these quantisers rounded get the exact tensor instead."""
    exact = {node.output[0]: node.input[0] for node in quantisers}
    for node in graph.node:
        for index, name in enumerate(node.input):
            node.input[index] = exact.get(name, name)
            if node.op_type == _DEQUANTISE and name in exact:
                exact[node.output[0]] = node.input[0]
    drop_unused(graph)


def _set_nodes(graph: onnx.GraphProto, nodes: list[onnx.NodeProto]) -> None:
    graph.ClearField("node")
    graph.node.extend(nodes)
    drop_unused(graph)


FOR_TENSORRT = {"tensorrt-fp16": in_float16, "tensorrt-int8": in_symmetric_int8}
