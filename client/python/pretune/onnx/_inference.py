"""Infers the sizes of a model's tensors.

Exporters compute sizes inside the graph, with more operators than onnx's inference follows. So
those nodes are evaluated as soon as their inputs are known, and the inference is run again.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import (
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    TensorShapeProto,
    ValueInfoProto,
    numpy_helper,
)
from onnx.reference import ReferenceEvaluator

from pretune.onnx._catalog import is_passed_over
from pretune.onnx._outputs import RULES

MAX_FOLDED_ELEMENTS = 64
RANDOM = {"Bernoulli", "Dropout", "Multinomial"} | {
    f"Random{kind}{like}" for kind in ("Normal", "Uniform") for like in ("", "Like")
}


@dataclass(frozen=True)
class Value:
    elem_type: int
    sizes: tuple[int, ...]


def subgraphs_of(node: NodeProto) -> list[GraphProto]:
    single = [attribute.g for attribute in node.attribute if attribute.HasField("g")]
    return single + [graph for attribute in node.attribute for graph in attribute.graphs]


def opsets_of(model: ModelProto) -> dict[str, int]:
    return {opset.domain: opset.version for opset in model.opset_import}


def graphs_in(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for node in graph.node:
        for subgraph in subgraphs_of(node):
            yield from graphs_in(subgraph)


def declared_values(graph: GraphProto) -> list[ValueInfoProto]:
    return [v for g in graphs_in(graph) for v in (*g.input, *g.value_info, *g.output)]


def declaration_of(graph: GraphProto, name: str) -> ValueInfoProto:
    """Adds an empty one if the graph has none."""
    declared: list[ValueInfoProto] = [*graph.output, *graph.value_info, *graph.input]
    found = [value for value in declared if value.name == name] or [graph.value_info.add(name=name)]
    return found[0]


def set_sizes(value: ValueInfoProto, elem_type: int, sizes: Sequence[int]) -> None:
    value.type.CopyFrom(onnx.helper.make_tensor_type_proto(elem_type, list(map(int, sizes))))


def is_known(dim: TensorShapeProto.Dimension) -> bool:
    """onnx infers a negative size after a node that cannot run, such as one that crops too much."""
    return bool(dim.HasField("dim_value") and dim.dim_value >= 0)


def values_of(graph: GraphProto) -> dict[str, Value]:
    """The graph's own tensors, where all of their sizes are known."""
    values = {}
    for value in (*graph.input, *graph.value_info, *graph.output):
        tensor = value.type.tensor_type
        if tensor.HasField("shape") and all(map(is_known, tensor.shape.dim)):
            values[value.name] = Value(
                tensor.elem_type, tuple(d.dim_value for d in tensor.shape.dim)
            )
    return values | {t.name: Value(t.data_type, tuple(t.dims)) for t in graph.initializer}


def small_initializers(graph: GraphProto) -> dict[str, Any]:
    """The large ones have lost their data, and count as external."""
    return {
        tensor.name: numpy_helper.to_array(tensor)
        for tensor in graph.initializer
        if tensor.data_location != TensorProto.EXTERNAL
    }


def small_constants(graph: GraphProto, opsets: dict[str, int]) -> dict[str, Any]:
    """The elements of the small initializers and Constant nodes."""
    values, known = values_of(graph), small_initializers(graph)
    for node in graph.node:
        result = evaluate(node, opsets, values, {}) if node.op_type == "Constant" else None
        if result is not None:
            known[node.output[0]] = result
    return known


def infer_sizes(model: ModelProto) -> ModelProto:
    opsets = opsets_of(model)
    while True:
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
        if not fold(model.graph, opsets, {}, {}):
            return model


def fold(
    graph: GraphProto, opsets: dict[str, int], values: dict[str, Value], known: dict[str, Any]
) -> bool:
    """Makes constants of the nodes that compute sizes, and applies RULES. True if it gained."""
    values = values | values_of(graph)
    known = known | small_initializers(graph)
    folded = False
    for node in graph.node:
        for subgraph in subgraphs_of(node):
            folded |= fold(subgraph, opsets, values, known)
        folded |= apply_rule(graph, node, values, known)
        result = evaluate(node, opsets, values, known)
        if result is None:
            continue
        known[node.output[0]] = result
        if node.op_type != "Constant":
            constant = numpy_helper.from_array(result)
            node.CopyFrom(onnx.helper.make_node("Constant", [], node.output, value=constant))
            folded = True
    return folded


def apply_rule(
    graph: GraphProto, node: NodeProto, values: dict[str, Value], known: dict[str, Any]
) -> bool:
    """True if it gave an output its sizes."""
    rule = RULES.get((node.domain, node.op_type))
    if not rule or not node.input or not node.output or node.input[0] not in values:
        return False
    outputs = rule(node, {name: values[name].sizes for name in node.input if name in values}, known)
    gained = [name for name in outputs if name and name not in values]
    for name in gained:
        values[name] = Value(values[node.input[0]].elem_type, outputs[name])
        set_sizes(declaration_of(graph, name), values[name].elem_type, outputs[name])
    return bool(gained)


def may_fold(node: NodeProto) -> bool:
    """A node that may hold a product stays, however small it is, to be listed or named."""
    if node.domain or node.op_type in RANDOM or subgraphs_of(node):
        return False
    return is_passed_over(node) or node.op_type == "Transpose"


def evaluate(
    node: NodeProto, opsets: dict[str, int], values: dict[str, Value], known: dict[str, Any]
) -> Any:
    """The node's one small output, or None."""
    inputs = [name for name in node.input if name]
    if len(node.output) != 1 or not may_fold(node):
        return None
    output = values.get(node.output[0])
    if not output or math.prod(output.sizes) > MAX_FOLDED_ELEMENTS:
        return None
    if node.op_type == "Shape" and inputs and inputs[0] in values:
        bounds = {attribute.name: attribute.i for attribute in node.attribute}
        return np.array(values[inputs[0]].sizes[bounds.get("start") : bounds.get("end")], np.int64)
    if not all(name in known for name in inputs):
        return None
    try:
        evaluator = ReferenceEvaluator(graph_around(node), opsets=opsets)
        results = evaluator.run(None, {name: known[name] for name in inputs})
        return np.asarray(list(results)[0])
    except Exception:  # Its operators raise what they like. The nodes that needed this are named.
        return None


def graph_around(node: NodeProto) -> GraphProto:
    """The evaluator keeps to the operator sets only for a graph. A bare node gets the newest."""
    inputs, outputs = (
        [ValueInfoProto(name=name) for name in dict.fromkeys(names) if name]
        for names in (node.input, node.output)
    )
    return onnx.helper.make_graph([node], "node", inputs, outputs)
