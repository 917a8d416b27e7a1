"""Goes through a model's nodes, and its subgraphs'."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from onnx import GraphProto, NodeProto, TensorProto

from pretune.onnx._catalog import is_passed_over
from pretune.onnx._fusions import Scope
from pretune.onnx._inference import Value, opsets_of, small_constants, subgraphs_of, values_of
from pretune.onnx._layer import Layer, NodeError
from pretune.onnx._listing import DTYPES, Listing, Unusable
from pretune.onnx._model import SizedModel
from pretune.onnx._operators import Operator, operator_of
from pretune.onnx._origins import Origins
from pretune.onnx._wiring import Wiring

ELEMENT_TYPES: dict[int, str] = {
    TensorProto.FLOAT16: "f16",
    TensorProto.BFLOAT16: "bf16",
    TensorProto.FLOAT: "f32",
    TensorProto.DOUBLE: "f64",
    TensorProto.FLOAT8E4M3FN: "e4m3",
    TensorProto.FLOAT8E5M2: "e5m2",
    TensorProto.BOOL: "u8",
    TensorProto.INT8: "i8",
    TensorProto.UINT8: "u8",
    TensorProto.INT16: "i16",
    TensorProto.INT32: "i32",
    TensorProto.INT64: "i64",
    TensorProto.COMPLEX64: "c64",
    TensorProto.COMPLEX128: "c128",
}


@dataclass
class Walk:
    opsets: dict[str, int]
    origins: Origins
    dtype: str | None
    layout: str
    training: bool
    listing: Listing = field(default_factory=Listing)
    trained: set[str] = field(default_factory=set)  # weights, and what is computed from them

    def graph(self, graph: GraphProto, wiring: Wiring, outer: Scope) -> None:
        values = outer.values | values_of(graph)
        known = outer.known | small_constants(graph, self.opsets)
        scope = replace(outer, wiring=wiring, values=values, known=known)
        self.trained.update(
            t.name for t in graph.initializer if ELEMENT_TYPES.get(t.data_type) in DTYPES
        )
        wirings = iter(wiring.subgraphs)
        for node in graph.node:
            subgraphs = subgraphs_of(node)
            for subgraph in subgraphs:
                self.trained.update(value.name for value in subgraph.input)
                self.graph(subgraph, next(wirings), scope)
            is_transpose = (node.domain, node.op_type) == ("", "Transpose")
            is_layer = not is_transpose and not is_passed_over(node)
            if is_layer or subgraphs or not self.trained.isdisjoint(node.input):
                self.trained.update(node.output)
            # A runtime transposes weights once, as it loads them.
            if is_layer or (is_transpose and not wiring.constants.issuperset(node.input)):
                self.node(node, scope)

    def node(self, node: NodeProto, scope: Scope) -> None:
        try:
            operator = operator_of(node, self.opsets)
            layer = self.layer(node, operator, scope.values)
            if layer.is_for_onnx_runtime:
                layer = scope.fused(node, layer)
            if not layer.is_empty:
                self.listing.problems += operator.lines(layer)
        except NodeError as error:
            name = node.name or next(iter(node.output), "")
            self.listing.unusable.append(Unusable(name, node.op_type, str(error)))

    def check_sized(self, inputs: Iterable[str], values: dict[str, Value]) -> None:
        unknown = [name for name in inputs if name and name not in values]
        if not unknown:
            return
        options = self.origins.options_for(unknown)
        if not options:
            raise NodeError(f"its input {unknown[0]!r} is no tensor that the graph makes")
        raise NodeError(f"the sizes of {unknown[0]!r} cannot be inferred; give {options}")

    def layer(self, node: NodeProto, operator: Operator, values: dict[str, Value]) -> Layer:
        operands, attributes = operator.operands(node), operator.attributes(node)
        self.check_sized(node.input, values)
        dtype = dtype_of(node, [values[name] for name in operands])
        return Layer(
            inputs=[values[name].sizes for name in node.input if name],
            attributes=attributes,
            dtype=self.dtype if self.dtype and dtype in DTYPES else dtype,
            layout=self.layout,
            trains_input=self.training and operands[0] in self.trained and dtype in DTYPES,
            trains_weights=self.training,
        )


def type_name(elem_type: int) -> str:
    is_known = elem_type in TensorProto.DataType.values()
    return TensorProto.DataType.Name(elem_type) if is_known else f"number {elem_type}"


def dtype_of(node: NodeProto, operands: list[Value]) -> str:
    first, last = operands[0].elem_type, operands[-1].elem_type
    dtype = ELEMENT_TYPES.get(first)
    if dtype is None or (dtype not in DTYPES and node.op_type != "Transpose"):
        raise NodeError(f"no such problem has the type {type_name(first)}")
    if first != last:
        raise NodeError(f"its inputs have two types, {type_name(first)} and {type_name(last)}")
    return dtype


def list_model(sized: SizedModel, dtype: str | None, layout: str, training: bool) -> Listing:
    model = sized.proto
    walk = Walk(opsets_of(model), Origins(model.graph), dtype, layout, training)
    walk.graph(model.graph, sized.wiring, Scope(sized.wiring, sized.has_fixed_inputs, {}, {}))
    cause = "a model's own training step is not read; --training adds the main graph's gradients"
    steps = [Unusable(step.algorithm.name, "TrainingInfo", cause) for step in model.training_info]
    return Listing(list(dict.fromkeys(walk.listing.problems)), walk.listing.unusable + steps)
