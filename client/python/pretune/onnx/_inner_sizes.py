"""Applies the sizes that the user gives for tensors inside the graph.

They are used only where inference leaves a size open. So one that the model contradicts is
refused, and cannot change the problems unnoticed.
"""

from collections.abc import Mapping, Sequence

from onnx import GraphProto, ModelProto, TensorProto, ValueInfoProto

from pretune.onnx._inference import (
    declaration_of,
    declared_values,
    graphs_in,
    infer_sizes,
    is_known,
    set_sizes,
)
from pretune.onnx._layer import joined
from pretune.onnx._listing import ModelError
from pretune.onnx._origins import Origins, is_tensor, pattern_of

FLOATS = (TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE)


def inner_tensors(graph: GraphProto) -> set[str]:
    names = {name for each in graphs_in(graph) for name in made_in(each)}
    return names - {value.name for value in graph.input}


def made_in(graph: GraphProto) -> list[str]:
    outputs = [name for node in graph.node for name in node.output if name]
    return [value.name for value in graph.input] + outputs


def infer_with(
    model: ModelProto, dims: Mapping[str, int], shapes: Mapping[str, Sequence[int]]
) -> ModelProto:
    """A copy with every size inferred that follows from the model and from those given."""
    sized = infer_sizes(model)
    while apply_next(sized.graph, dims, shapes):
        sized = infer_sizes(sized)
    for value in given_tensors(sized.graph, shapes):
        check_shape(value, shapes[value.name])
    for symbol, size in dims.items():
        check_symbol(model.graph, sized.graph, symbol, size)
    return sized


def given_tensors(graph: GraphProto, shapes: Mapping[str, object]) -> list[ValueInfoProto]:
    return [
        declaration_of(each, name)
        for each in graphs_in(graph)
        for name in made_in(each)
        if name in shapes
    ]


def apply_next(
    graph: GraphProto, dims: Mapping[str, int], shapes: Mapping[str, Sequence[int]]
) -> bool:
    """Origins go first, since the other sizes may follow from theirs. True if any was open."""
    waiting = [value for value in given_tensors(graph, shapes) if is_open(value)] + [
        value
        for value in declared_values(graph)
        if any(dim.dim_param in dims for dim in value.type.tensor_type.shape.dim)
    ]
    if not waiting:
        return False
    origins = Origins(graph)
    for value in [value for value in waiting if value.name in origins] or waiting:
        if value.name in shapes:
            check_shape(value, shapes[value.name])
            elem_type = value.type.tensor_type.elem_type or likely_type(graph, value.name)
            set_sizes(value, elem_type, shapes[value.name])
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param in dims:
                dim.dim_value = dims[dim.dim_param]
    return True


def is_open(value: ValueInfoProto) -> bool:
    tensor = value.type.tensor_type
    return not tensor.HasField("shape") or not all(map(is_known, tensor.shape.dim))


def likely_type(graph: GraphProto, name: str) -> int:
    """An unknown operator's output is taken to have the type of its first floating-point input."""
    graphs = list(graphs_in(graph))
    types = {value.name: value.type.tensor_type.elem_type for value in declared_values(graph)}
    types |= {tensor.name: tensor.data_type for each in graphs for tensor in each.initializer}
    makers = [node for each in graphs for node in each.node if name in node.output]
    inputs = [types.get(each, TensorProto.UNDEFINED) for node in makers for each in node.input]
    return int(next((each for each in inputs if each in FLOATS), TensorProto.FLOAT))


def check_shape(value: ValueInfoProto, sizes: Sequence[int]) -> None:
    if not is_tensor(value.type):
        raise ModelError(f"{value.name!r} is not a tensor, so it takes no sizes")
    dims = value.type.tensor_type.shape.dim
    fits = len(dims) == len(sizes) and all(
        dim.dim_value == size for dim, size in zip(dims, sizes, strict=True) if is_known(dim)
    )
    if value.type.tensor_type.HasField("shape") and not fits:
        raise ModelError(
            f"{value.name!r} is given as {joined(sizes)}, "
            f"but the model makes it {pattern_of(value.type) or 'a scalar'}"
        )


def check_symbol(declared: GraphProto, sized: GraphProto, symbol: str, size: int) -> None:
    """Exporters use one name for different sizes, so it is enough that one of them agrees."""
    shapes = {value.name: value.type.tensor_type.shape.dim for value in declared_values(sized)}
    found = [
        after.dim_value
        for value in declared_values(declared)
        for before, after in zip(value.type.tensor_type.shape.dim, shapes[value.name], strict=False)
        if before.dim_param == symbol
    ]
    if found and size not in found:
        raise ModelError(f"{symbol!r} is given as {size}, but the model makes it {found[0]}")
