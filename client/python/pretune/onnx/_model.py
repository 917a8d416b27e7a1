"""Reads a model without its weights, and gives its tensors their sizes."""

import contextlib
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError, Message
from onnx import GraphProto, ModelProto, TensorProto
from onnx.external_data_helper import load_external_data_for_tensor, uses_external_data

from pretune.onnx._inference import MAX_FOLDED_ELEMENTS, graphs_in
from pretune.onnx._inner_sizes import infer_with
from pretune.onnx._input_sizes import has_fixed_inputs, size_inputs
from pretune.onnx._listing import MAX_SIZE, ModelError
from pretune.onnx._wiring import Wiring

ONNX_ERRORS = (
    onnx.shape_inference.InferenceError,
    onnx.checker.ValidationError,
    RuntimeError,
    ValueError,
)
REMARKS = ("doc_string", "metadata_props")


@dataclass(frozen=True)
class SizedModel:
    proto: ModelProto
    has_fixed_inputs: bool
    # As a runtime sees the graph when it loads it. With open inputs it cannot yet compute sizes.
    wiring: Wiring


def sized_model(
    source: str | os.PathLike[str] | ModelProto,
    batch: int | None,
    dims: Mapping[str, int],
    shapes: Mapping[str, Sequence[int]],
) -> SizedModel:
    """A copy with its functions inlined, and every size that can be known inferred."""
    check_ranges(batch, dims, shapes)
    model = load(source)
    try:
        if model.functions:
            model = onnx.inliner.inline_local_functions(model, convert_version=True)
        is_fixed = has_fixed_inputs(model.graph)
        size_inputs(model.graph, batch, dims, shapes)
        sized = infer_with(model, dims, shapes)
        return SizedModel(sized, is_fixed, Wiring((sized if is_fixed else model).graph))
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
    has_known_type = tensor.data_type in onnx.helper.get_all_tensor_dtypes()
    if math.prod(tensor.dims) > MAX_FOLDED_ELEMENTS or not has_known_type:
        tensor.CopyFrom(without_data(tensor, tensor.dims))
    elif uses_external_data(tensor) and folder is not None:
        # Without the file, the nodes that need these values are named.
        with contextlib.suppress(OSError, ValueError, onnx.checker.ValidationError):
            load_external_data_for_tensor(tensor, folder)
            tensor.data_location = TensorProto.DEFAULT
