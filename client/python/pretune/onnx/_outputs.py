"""The sizes of the outputs that onnx does not infer, though they do not depend on the data.

Each rule gets a node, the sizes of its inputs, and the elements of those that are constant.
"""

from collections.abc import Callable, Mapping
from typing import Any

from onnx import NodeProto

from pretune.onnx._catalog import MICROSOFT, SIZE_KEEPING, operators_in
from pretune.onnx._products import batch_sizes, operand_of

Sizes = Mapping[str, tuple[int, ...]]


def like_first_input(node: NodeProto, sizes: Sizes, _: Mapping[str, Any]) -> Sizes:
    """A Skip*Normalization has a fourth output, the sum of its inputs, with those sizes too."""
    return dict.fromkeys([*node.output[:1], *node.output[3:4]], sizes[node.input[0]])


def stft(node: NodeProto, sizes: Sizes, known: Mapping[str, Any]) -> Sizes:
    """PyTorch exports a signal of rank 2, which ONNX Runtime takes and onnx does not."""
    signal, step, window, length = [*node.input, "", "", ""][:4]
    if len(sizes[signal]) != 2 or step not in known:
        return {}
    given = known[length].ravel().tolist() if length in known else sizes.get(window, ())
    numbers = [*known[step].ravel().tolist(), *given]
    if len(numbers) != 2 or not all(isinstance(each, int) and each > 0 for each in numbers):
        return {}
    (batch, samples), (hop, width) = sizes[signal], numbers
    is_onesided = all(each.i for each in node.attribute if each.name == "onesided")
    bins = width // 2 + 1 if is_onesided else width
    return {node.output[0]: (batch, max((samples - width) // hop + 1, 0), bins, 2)}


def fused_matmul(node: NodeProto, sizes: Sizes, _: Mapping[str, Any]) -> Sizes:
    stored = [sizes.get(name, ()) for name in node.input]
    if len(stored) != 2 or not all(stored):
        return {}
    flags = {each.name: each.i for each in node.attribute}
    left, right = (operand_of(stored[side], side, flags) for side in (0, 1))
    batch = batch_sizes(left, right)
    rows = left.sizes[-2:-1] if len(stored[0]) > 1 else []
    columns = right.sizes[-1:] if len(stored[1]) > 1 else []
    return {} if batch is None else {node.output[0]: (*batch, *rows, *columns)}


RULES: dict[tuple[str, str], Callable[[NodeProto, Sizes, Mapping[str, Any]], Sizes]] = {
    **dict.fromkeys(operators_in(SIZE_KEEPING), like_first_input),
    ("", "LayerNormalization"): like_first_input,  # ONNX Runtime has it before opset 17 too
    ("", "STFT"): stft,
    (MICROSOFT, "FusedMatMul"): fused_matmul,
}
