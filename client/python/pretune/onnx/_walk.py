"""Goes through a model's nodes, and its subgraphs'."""

from dataclasses import dataclass, field

from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper

from pretune.onnx._inference import Value, subgraphs_of, values_of
from pretune.onnx._layer import Layer, NodeError
from pretune.onnx._listing import DTYPES, Listing, Unusable
from pretune.onnx._operators import OPERATORS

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

# An operator with one of these in its name holds a problem, which is not to go missing unnoticed.
KINDRED = ("Conv", "Gemm", "MatMul", "Einsum")


@dataclass
class Walk:
    dtype: str | None
    layout: str
    training: bool
    listing: Listing = field(default_factory=Listing)
    constant: set[str] = field(default_factory=set)
    trained: set[str] = field(default_factory=set)  # weights, and what is computed from them

    def graph(self, graph: GraphProto, outer: dict[str, Value]) -> None:
        values = outer | values_of(graph)
        self.constant.update(tensor.name for tensor in graph.initializer)
        self.trained.update(
            t.name for t in graph.initializer if ELEMENT_TYPES.get(t.data_type) in DTYPES
        )
        for node in graph.node:
            subgraphs = subgraphs_of(node)
            for subgraph in subgraphs:
                self.trained.update(value.name for value in subgraph.input)
                self.graph(subgraph, values)
            if not subgraphs and self.constant.issuperset(filter(None, node.input)):
                self.constant.update(node.output)
            is_layer = any(word in node.op_type for word in KINDRED)
            if is_layer or subgraphs or not self.trained.isdisjoint(node.input):
                self.trained.update(node.output)
            # A runtime transposes weights once, as it loads them.
            if is_layer or (
                node.op_type == "Transpose" and not self.constant.issuperset(node.input)
            ):
                self.node(node, values)

    def node(self, node: NodeProto, values: dict[str, Value]) -> None:
        try:
            if node.op_type not in OPERATORS or node.domain not in ("", "ai.onnx"):
                raise NodeError(f"only ONNX's own {', '.join(OPERATORS)} are read")
            layer = self.layer(node, values)
            if not layer.is_empty:
                self.listing.problems += OPERATORS[node.op_type](layer)
        except NodeError as error:
            name = node.name or next(iter(node.output), "")
            self.listing.unusable.append(Unusable(name, node.op_type, str(error)))

    def layer(self, node: NodeProto, values: dict[str, Value]) -> Layer:
        inputs = [name for name in node.input if name]
        needed = 1 if node.op_type == "Transpose" else 2
        if len(inputs) < needed:
            raise NodeError("it lacks an input")
        for name in inputs[:needed]:
            if name not in values:
                raise NodeError(f"the sizes of {name!r} cannot be inferred")
        elem_type = values[inputs[0]].elem_type
        dtype = ELEMENT_TYPES.get(elem_type)
        if dtype is None or (dtype not in DTYPES and node.op_type != "Transpose"):
            raise NodeError(f"no such problem has the type {TensorProto.DataType.Name(elem_type)}")
        return Layer(
            inputs=[values[name].sizes for name in inputs if name in values],
            attributes={each.name: helper.get_attribute_value(each) for each in node.attribute},
            dtype=self.dtype if self.dtype and dtype in DTYPES else dtype,
            layout=self.layout,
            trains_input=self.training and inputs[0] in self.trained and dtype in DTYPES,
            trains_weights=self.training,
        )


def list_model(model: ModelProto, dtype: str | None, layout: str, training: bool) -> Listing:
    walk = Walk(dtype, layout, training)
    walk.graph(model.graph, {})
    return Listing(list(dict.fromkeys(walk.listing.problems)), walk.listing.unusable)
