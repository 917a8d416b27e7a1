"""Gives a model's inputs their sizes."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import onnx
from onnx import GraphProto, ValueInfoProto

from pretune.onnx._inference import declared_values, graphs_in
from pretune.onnx._inner_sizes import inner_tensors, is_open
from pretune.onnx._listing import ModelError
from pretune.onnx._origins import MADE_UP, typed

MAX_SHOWN_NAMES = 20


def has_fixed_inputs(graph: GraphProto) -> bool:
    return not any(map(is_open, graph.input))


def size_inputs(
    graph: GraphProto,
    batch: int | None,
    dims: Mapping[str, int],
    shapes: Mapping[str, Sequence[int]],
) -> None:
    weights = {tensor.name for tensor in graph.initializer}
    inputs = {
        v.name: v for v in graph.input if v.name not in weights and v.type.tensor_type.elem_type
    }
    symbols = symbols_of(inputs.values())
    check_names(shapes, set(inputs), "input or other tensor", inner_tensors(graph))

    wanted = {name: sizes for name, sizes in shapes.items() if name in inputs}
    if batch is not None:
        wanted = {**{name: [batch] for name in batched(list(inputs.values()))}, **wanted}
    bound = {symbol: size for symbol, size in dims.items() if symbol in symbols}
    changed = [name for name in wanted if resize(inputs[name], wanted[name], name in shapes, bound)]
    if changed:
        forget_sizes(graph, changed[0])
    inner = symbols_of(declared_values(graph))
    check_names(dims, symbols | {s for s in inner if MADE_UP not in s}, "symbolic size", inner)
    bind(graph, bound)
    for value in inputs.values():
        check_sized(value)


def symbols_of(values: Iterable[ValueInfoProto]) -> set[str]:
    return {dim.dim_param for value in values for dim in value.type.tensor_type.shape.dim} - {""}


def bind(graph: GraphProto, bound: Mapping[str, int]) -> None:
    for value in declared_values(graph):
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param in bound:
                dim.dim_value = bound[dim.dim_param]
            elif dim.dim_value < 0:
                dim.Clear()


def check_names(given: Iterable[str], shown: set[str], what: str, others: Collection[str]) -> None:
    """`others` are valid too, but are too many to be shown."""
    names = sorted(shown)
    known = ", ".join(names[:MAX_SHOWN_NAMES]) + (" and more" if names[MAX_SHOWN_NAMES:] else "")
    for name in given:
        if name not in shown and name not in others:
            raise ModelError(f"it has no {what} {name!r}; it has {known or 'none'}")


def batched(inputs: list[ValueInfoProto]) -> list[str]:
    """The inputs whose first size is that of the first to leave it open, or else of the first."""
    firsts = {
        v.name: v.type.tensor_type.shape.dim[0] for v in inputs if v.type.tensor_type.shape.dim
    }
    models = [dim for dim in firsts.values() if dim.dim_value <= 0] or list(firsts.values())
    return [name for name, dim in firsts.items() if dim == models[0]]


def resize(
    value: ValueInfoProto, sizes: Sequence[int], is_whole: bool, bound: dict[str, int]
) -> bool:
    """Sets the leading sizes, and binds their symbols. True if it changes one that was fixed."""
    tensor = value.type.tensor_type
    if is_whole and not tensor.HasField("shape"):
        tensor.shape.dim.extend(onnx.TensorShapeProto.Dimension() for _ in sizes)
    if is_whole and len(sizes) != len(tensor.shape.dim):
        raise ModelError(
            f"input {value.name!r} has {len(tensor.shape.dim)} sizes, not {len(sizes)}"
        )
    changes = False
    for dim, size in zip(tensor.shape.dim, sizes, strict=False):
        if dim.dim_param and bound.setdefault(dim.dim_param, size) != size:
            raise ModelError(
                f"{dim.dim_param!r} is given as both {bound[dim.dim_param]} and {size}"
            )
        changes |= 0 < dim.dim_value != size
        dim.dim_value = size
    return changes


def forget_sizes(graph: GraphProto, changed: str) -> None:
    """A Reshape may hold the old sizes as constants, which would give wrong problems unnoticed."""
    for each in graphs_in(graph):
        for node in each.node:
            if node.op_type == "Reshape":
                raise ModelError(
                    f"the sizes of input {changed!r} are fixed, and a Reshape may rely on them; "
                    "export the model with the sizes that you need, or with symbolic ones"
                )
        del each.value_info[:]
        for output in each.output:
            if output.type.HasField("tensor_type"):
                output.type.tensor_type.ClearField("shape")


def check_sized(value: ValueInfoProto) -> None:
    tensor = value.type.tensor_type
    unknown = [
        (i, d.dim_param) for i, d in enumerate(tensor.shape.dim) if not d.HasField("dim_value")
    ]
    whole = typed("--shape", f"{value.name}=AxB...")
    ways = [
        "--batch N" if i == 0 else typed("--dim", f"{symbol}=N") if symbol else whole
        for i, symbol in unknown
    ]
    if not tensor.HasField("shape"):
        ways = [whole]
    if ways:
        names = ", ".join(symbol or f"number {i}" for i, symbol in unknown) or "all"
        raise ModelError(
            f"input {value.name!r} has open sizes ({names}); give {' '.join(dict.fromkeys(ways))}"
        )
