"""Reads a model without its weights, and gives its inputs their sizes."""

import contextlib
import math
import os
from collections.abc import Mapping, Sequence

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError, Message
from onnx import GraphProto, ModelProto, TensorProto, ValueInfoProto
from onnx.external_data_helper import load_external_data_for_tensor, uses_external_data

from pretune.onnx._inference import MAX_FOLDED_ELEMENTS, graphs_in, infer_sizes
from pretune.onnx._listing import MAX_SIZE, ModelError

ONNX_ERRORS = (
    onnx.shape_inference.InferenceError,
    onnx.checker.ValidationError,
    RuntimeError,
    ValueError,
)
REMARKS = ("doc_string", "metadata_props")


def sized_model(
    source: str | os.PathLike[str] | ModelProto,
    batch: int | None,
    dims: Mapping[str, int],
    shapes: Mapping[str, Sequence[int]],
) -> ModelProto:
    """A copy with its functions inlined, and every size that can be known inferred."""
    check_ranges(batch, dims, shapes)
    model = load(source)
    try:
        if model.functions:
            model = onnx.inliner.inline_local_functions(model, convert_version=True)
        size_inputs(model.graph, batch, dims, shapes)
        return infer_sizes(model)
    except ModelError:
        raise
    except ONNX_ERRORS as error:
        raise ModelError(f"onnx finds it invalid: {str(error).strip()}") from error


def check_ranges(
    batch: int | None, dims: Mapping[str, int], shapes: Mapping[str, Sequence[int]]
) -> None:
    if batch is not None and not 1 <= batch <= MAX_SIZE:
        raise ModelError(f"a batch of {batch} is not from 1 to 2^40")
    for name, sizes in [*((name, [size]) for name, size in dims.items()), *shapes.items()]:
        for size in sizes:
            if not 0 <= size <= MAX_SIZE:
                raise ModelError(f"a size of {size} for {name!r} is not from 0 to 2^40")


def load(source: str | os.PathLike[str] | ModelProto) -> ModelProto:
    model = ModelProto()
    folder = None
    if isinstance(source, ModelProto):
        model.CopyFrom(source)
    else:
        folder = os.path.dirname(source)
        try:
            model = onnx.load(source, format="protobuf", load_external_data=False)
        except OSError as error:
            raise ModelError(f"cannot read: {error.strerror}") from error
        except DecodeError as error:
            raise ModelError("it is not an ONNX model, or it is cut short") from error
    if not model.HasField("graph") or not model.opset_import:
        raise ModelError("it is not an ONNX model: it has no graph, or no operator set")
    check_text(model)
    for opset in model.opset_import:
        opset.domain = "" if opset.domain == "ai.onnx" else opset.domain
    for graph in graphs_in(model.graph):
        simplify(graph, folder)
    return model


def check_text(message: Message) -> None:
    """Protobuf gives bytes for a name that is not UTF-8, and onnx then fails in many ways."""
    for field, content in message.ListFields():
        if field.type not in (field.TYPE_STRING, field.TYPE_MESSAGE) or field.name in REMARKS:
            continue
        for each in [content] if isinstance(content, str | bytes | Message) else content:
            if isinstance(each, Message):
                check_text(each)
            elif isinstance(each, bytes):
                raise ModelError(f"it is damaged: the {field.name} {each[:80]!r} is not UTF-8")


def simplify(graph: GraphProto, folder: str | None) -> None:
    """Leaves one spelling of ONNX's own domain, one kind of initializer, and no weights' data."""
    for node in graph.node:
        node.domain = "" if node.domain == "ai.onnx" else node.domain
    for tensor in graph.initializer:
        drop_weights(tensor, folder)
    graph.initializer.extend(without_data(s.values, s.dims) for s in graph.sparse_initializer)
    del graph.sparse_initializer[:]


def without_data(tensor: TensorProto, sizes: Sequence[int]) -> TensorProto:
    return TensorProto(
        name=tensor.name, dims=sizes, data_type=tensor.data_type, data_location=TensorProto.EXTERNAL
    )


def drop_weights(tensor: TensorProto, folder: str | None) -> None:
    """Keeps the data of small tensors alone, since they may hold sizes."""
    if math.prod(tensor.dims) > MAX_FOLDED_ELEMENTS:
        tensor.CopyFrom(without_data(tensor, tensor.dims))
    elif uses_external_data(tensor) and folder is not None:
        # Without the file, the nodes that need these values are named.
        with contextlib.suppress(OSError, ValueError, onnx.checker.ValidationError):
            load_external_data_for_tensor(tensor, folder)
            tensor.data_location = TensorProto.DEFAULT


def declared_values(graph: GraphProto) -> list[ValueInfoProto]:
    return [v for g in graphs_in(graph) for v in (*g.input, *g.value_info, *g.output)]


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
    symbols = {d.dim_param for v in inputs.values() for d in v.type.tensor_type.shape.dim} - {""}
    check_names(dims, symbols, "symbolic size")
    check_names(shapes, set(inputs), "input")

    wanted = dict(shapes)
    if batch is not None:
        wanted = {**{name: [batch] for name in batched(list(inputs.values()))}, **wanted}
    bound = dict(dims)
    changed = [name for name in wanted if resize(inputs[name], wanted[name], name in shapes, bound)]
    if changed:
        forget_sizes(graph, changed[0])
    for value in declared_values(graph):
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param in bound:
                dim.dim_value = bound[dim.dim_param]
            elif dim.dim_value < 0:
                dim.Clear()
    for value in inputs.values():
        check_sized(value)


def check_names(given: Mapping[str, object], known: set[str], what: str) -> None:
    for name in given:
        if name not in known:
            raise ModelError(
                f"it has no {what} {name!r}; it has {', '.join(sorted(known)) or 'none'}"
            )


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
    ways = [
        "--batch N" if i == 0 else f"--dim {symbol}=N" if symbol else f"--shape {value.name}=AxB..."
        for i, symbol in unknown
    ]
    if not tensor.HasField("shape"):
        ways = [f"--shape {value.name}=AxB..."]
    if ways:
        names = ", ".join(symbol or f"number {i}" for i, symbol in unknown) or "all"
        raise ModelError(
            f"input {value.name!r} has open sizes ({names}); give {' '.join(dict.fromkeys(ways))}"
        )
