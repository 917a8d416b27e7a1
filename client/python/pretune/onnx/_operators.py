"""From one ONNX operator to the lines of its problems."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

MAX_SPATIAL = 3
MAX_RANK = 8


class NodeError(Exception):
    """The cause for which a node gives no problem."""


@dataclass(frozen=True)
class Layer:
    inputs: list[tuple[int, ...]]
    attributes: dict[str, Any]
    dtype: str
    layout: str
    trains_input: bool
    trains_weights: bool

    def each(self, name: str, default: int, count: int, least: int) -> list[int]:
        values = self.attributes.get(name, [default] * count)
        if not isinstance(values, list) or len(values) != count or min(values) < least:
            raise NodeError(f"{name}={values} is not {count} numbers of at least {least}")
        return values


def joined(sizes: Iterable[int], separator: str = "x") -> str:
    return separator.join(map(str, sizes))


def one_or_each(sizes: Sequence[int]) -> str:
    return joined(sizes[:1] if len(set(sizes)) == 1 else sizes)


@dataclass(frozen=True)
class Axis:
    """One spatial dimension of a forward convolution."""

    size: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def reach(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def output(self) -> int:
        return (self.before + self.size + self.after - self.reach) // self.stride + 1

    def padded_for(self, span: int, auto_pad: bytes) -> "Axis":
        """With the padding that makes it `span` long. SAME_UPPER has the odd one at the end."""
        total = max(span - self.size, 0)
        before = total // 2 if auto_pad == b"SAME_UPPER" else total - total // 2
        return replace(self, before=before, after=total - before)


def read_axes(layer: Layer) -> tuple[list[Axis], bytes]:
    x, w = layer.inputs[:2]
    count = len(x) - 2
    if not 1 <= count <= MAX_SPATIAL or len(w) != len(x):
        raise NodeError(
            f"its input is {joined(x)} and its filter {joined(w)}; "
            "a problem's both have one to three spatial sizes"
        )
    auto_pad = layer.attributes.get("auto_pad") or b"NOTSET"
    if auto_pad not in (b"NOTSET", b"VALID", b"SAME_UPPER", b"SAME_LOWER"):
        raise NodeError(f"auto_pad={auto_pad!r} is not known")
    pads = layer.each("pads", 0, 2 * count, 0) if auto_pad == b"NOTSET" else [0] * 2 * count
    steps = (layer.each(name, 1, count, 1) for name in ("strides", "dilations"))
    return list(map(Axis, x[2:], w[2:], *steps, pads[:count], pads[count:])), auto_pad


def conv_lines(
    layer: Layer, channels: int, axes: list[Axis], directions: tuple[str, str]
) -> list[str]:
    """`directions` are those of the layer itself and of its input's gradient."""
    x, w = layer.inputs[:2]
    groups = layer.attributes.get("group", 1)
    if groups < 1 or w[0] % groups or channels != w[1] * groups:
        raise NodeError(
            f"the filter {joined(w)} in {groups} groups does not suit the input {joined(x)}"
        )
    if any(axis.output < 1 for axis in axes):
        raise NodeError(f"the filter {joined(w)} is larger than the padded input {joined(x)}")
    before, after = [axis.before for axis in axes], [axis.after for axis in axes]
    words = (
        f"x={x[0]}x{channels}x{joined(axis.size for axis in axes)} k={w[0]} filter={joined(w[2:])}"
        f" pad={one_or_each(before)}{f' post_pad={one_or_each(after)}' if after != before else ''}"
        f" stride={one_or_each([axis.stride for axis in axes])}"
        f" dilation={one_or_each([axis.dilation for axis in axes])}"
        f" groups={groups} dtype={layer.dtype} layout={layer.layout}"
    )
    wanted = {
        directions[0]: True,
        directions[1]: layer.trains_input,
        "backward_filter": layer.trains_weights,
    }
    return [f"conv_{direction} {words}" for direction in wanted if wanted[direction]]


def conv(layer: Layer) -> list[str]:
    axes, auto_pad = read_axes(layer)
    if auto_pad.startswith(b"SAME"):
        axes = [a.padded_for((a.size - 1) // a.stride * a.stride + a.reach, auto_pad) for a in axes]
    return conv_lines(layer, layer.inputs[0][1], axes, ("forward", "backward_data"))


def conv_transpose(layer: Layer) -> list[str]:
    """It is the data gradient of the convolution that leads from its output to its input."""
    given, auto_pad = read_axes(layer)
    x, w = layer.inputs[:2]
    extras = layer.each("output_padding", 0, len(given), 0)
    sizes = layer.attributes.get("output_shape", [])[-len(given) :]
    if not sizes and auto_pad.startswith(b"SAME"):
        sizes = [axis.size * axis.stride for axis in given]
    axes = []
    for axis, extra, size in zip_longest(given, extras, sizes):
        span = (axis.size - 1) * axis.stride + axis.reach + extra
        if size is None:
            axes.append(replace(axis, size=span - axis.before - axis.after))
        else:
            axes.append(replace(axis, size=size).padded_for(span, auto_pad))
    if x[1] != w[0]:
        raise NodeError(f"the filter {joined(w)} does not suit the input {joined(x)}")
    if any(axis.size < 1 or axis.output != size for axis, size in zip(axes, x[2:], strict=True)):
        raise NodeError(
            f"no convolution leads from its output of {joined(a.size for a in axes)} "
            f"back to {joined(x[2:])}"
        )
    channels = w[1] * layer.attributes.get("group", 1)
    return conv_lines(layer, channels, axes, ("backward_data", "forward"))


@dataclass(frozen=True)
class Product:
    """The row-major [rows, columns] = op(left) op(right)."""

    rows: int
    columns: int
    inner: int
    left_turned: bool = False
    right_turned: bool = False
    batch: int = 1

    def line(self, dtype: str) -> str:
        """BLAS is column-major, so its A is the right operand."""
        trans = "nt"[self.right_turned] + "nt"[self.left_turned]
        batch = f" batch={self.batch}" if self.batch != 1 else ""
        sizes = f"m={self.columns} n={self.rows} k={self.inner}"
        return f"matmul {sizes} trans={trans} dtype={dtype}{batch}"

    def left_gradient(self) -> "Product":
        if self.left_turned:
            return Product(self.inner, self.rows, self.columns, self.right_turned, True, self.batch)
        return Product(
            self.rows, self.inner, self.columns, False, not self.right_turned, self.batch
        )

    def right_gradient(self) -> "Product":
        if self.right_turned:
            return Product(self.columns, self.inner, self.rows, True, self.left_turned, self.batch)
        return Product(self.inner, self.columns, self.rows, not self.left_turned, False, self.batch)


def product_lines(layer: Layer, product: Product, words: str = "") -> list[str]:
    lines = [product.line(layer.dtype) + words]
    if layer.trains_input:
        lines.append(product.left_gradient().line(layer.dtype))
    if layer.trains_weights:
        lines.append(product.right_gradient().line(layer.dtype))
    return lines


def misfit(layer: Layer) -> NodeError:
    return NodeError(
        f"{joined(layer.inputs[0])} and {joined(layer.inputs[1])} cannot be multiplied"
    )


def gemm(layer: Layer) -> list[str]:
    turned = [bool(layer.attributes.get(name)) for name in ("transA", "transB")]
    left, right = (
        sizes[::-1] if turn else sizes for sizes, turn in zip(layer.inputs, turned, strict=False)
    )
    if len(left) != 2 or len(right) != 2 or left[1] != right[0]:
        raise misfit(layer)
    has_bias = (
        layer.inputs[2:] in ([right[1:]], [(1, right[1])]) and layer.attributes.get("beta", 1) == 1
    )
    product = Product(left[0], right[1], left[1], turned[0], turned[1])
    return product_lines(layer, product, " epilogue=bias" if has_bias else "")


def matmul(layer: Layer) -> list[str]:
    """One right matrix serves all of the left's rows. Any other broadcast is taken to be copied."""
    left, right = layer.inputs[:2]
    if not left or not right:
        raise misfit(layer)
    *left_batch, rows, inner = left if len(left) > 1 else (1, *left)
    *right_batch, right_inner, columns = right if len(right) > 1 else (*right, 1)
    pairs = list(zip_longest(left_batch[::-1], right_batch[::-1], fillvalue=1))
    if inner != right_inner or any(a != b and 1 not in (a, b) for a, b in pairs):
        raise misfit(layer)
    batch = math.prod(b if a == 1 else a for a, b in pairs)
    if math.prod(right_batch) == 1:
        return product_lines(layer, Product(batch * rows, columns, inner))
    shared = " stride_b=0" if math.prod(left_batch) == 1 else ""
    return product_lines(layer, Product(rows, columns, inner, batch=batch), shared)


def transpose(layer: Layer) -> list[str]:
    x = layer.inputs[0]
    same = list(range(len(x)))
    perm = layer.attributes.get("perm", same[::-1])
    if sorted(perm) != same:
        raise NodeError(f"perm={perm} does not name each of the {len(x)} dimensions once")
    if perm == same:
        return []
    if len(x) > MAX_RANK:
        raise NodeError(f"its rank is {len(x)}, and a problem's is at most {MAX_RANK}")
    moves = [(list(x), perm)]
    if layer.trains_input:
        moves.append(([x[d] for d in perm], [perm.index(d) for d in same]))
    return [
        f"transpose x={joined(sizes)} perm={joined(order, ',')} dtype={layer.dtype}"
        for sizes, order in moves
    ]


OPERATORS: dict[str, Callable[[Layer], list[str]]] = {
    "Conv": conv,
    "ConvTranspose": conv_transpose,
    "Gemm": gemm,
    "MatMul": matmul,
    "Transpose": transpose,
}
