"""The lines of the matrix products."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations, zip_longest

from pretune.onnx._layer import Layer, NodeError, check_limits, joined
from pretune.onnx._listing import MAX_SIZE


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
        pairs = combinations((self.rows, self.inner, self.columns), 2)
        check_limits(dtype, *((self.batch, *pair) for pair in pairs))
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


def operand_order(rank: int, turned: bool, interleaved: bool) -> list[int]:
    """The dimensions of a stored tensor, in the order batch, rows and columns."""
    *batch, rows, columns = [*range(1, rank - 1), 0, rank - 1] if interleaved else range(rank)
    return [*batch, columns, rows] if turned else [*batch, rows, columns]


@dataclass(frozen=True)
class Operand:
    """A batch of matrices. An interleaved one is stored with the batch inside its first size."""

    stored: tuple[int, ...]
    turned: bool = False
    interleaved: bool = False

    @property
    def sizes(self) -> list[int]:
        order = operand_order(len(self.stored), self.turned, self.interleaved)
        return [self.stored[dimension] for dimension in order]

    @property
    def count(self) -> int:
        return math.prod(self.sizes[:-2])

    def stride_words(self, letter: str, batch: int) -> str:
        if self.count == 1:
            return f" stride_{letter}=0" if batch > 1 else ""
        if self.interleaved and self.count == batch:
            width = self.stored[-1]
            if width * batch > MAX_SIZE:
                raise NodeError(f"a leading dimension of {width * batch} is over 2^40")
            return f" ld{letter}={width * batch} stride_{letter}={width}"
        return ""


def operand_of(sizes: tuple[int, ...], side: int, attributes: Mapping[str, object]) -> Operand:
    """A vector is one row on the left, and one column on the right."""
    if len(sizes) == 1:
        return Operand((*sizes, 1) if side else (1, *sizes))
    flags = (bool(attributes.get(name + "AB"[side])) for name in ("trans", "transBatch"))
    return Operand(sizes, *flags)


def batch_sizes(left: Operand, right: Operand) -> list[int] | None:
    """None if the two cannot be multiplied."""
    pairs = list(zip_longest(left.sizes[-3::-1], right.sizes[-3::-1], fillvalue=1))
    if left.sizes[-1] != right.sizes[-2] or any(a != b and 1 not in (a, b) for a, b in pairs):
        return None
    return [b if a == 1 else a for a, b in reversed(pairs)]


def product_of(layer: Layer) -> tuple[Product, str]:
    """The product and the words for its strides. A partial broadcast is taken to be copied."""
    if not all(layer.inputs[:2]):
        raise misfit(layer)
    left, right = (operand_of(layer.inputs[side], side, layer.attributes) for side in (0, 1))
    sizes = batch_sizes(left, right)
    if sizes is None:
        raise misfit(layer)
    batch = math.prod(sizes)
    rows, (inner, columns) = left.sizes[-2], right.sizes[-2:]
    if right.count == 1 and not (left.turned or left.interleaved or right.interleaved):
        return Product(batch * rows, columns, inner, False, right.turned), ""
    product = Product(rows, columns, inner, left.turned, right.turned, batch)
    return product, right.stride_words("a", batch) + left.stride_words("b", batch)


def matmul(layer: Layer) -> list[str]:
    """Any third input is an addend, as for Gemm."""
    product, words = product_of(layer)
    beta = layer.attributes.get("beta", 1)
    addend = layer.inputs[2] if layer.inputs[2:] and beta != 0 else ()
    if not layer.is_for_onnx_runtime:
        has_bias = addend in ((product.columns,), (1, product.columns)) and beta == 1
        return product_lines(layer, product, words + " epilogue=bias" * has_bias)
    lines = product_lines(layer, product, words)
    # ONNX Runtime spreads a row or a column over the output by multiplying it with ones.
    if math.prod(addend) > 1 and (len(addend) == 1 or 1 in addend[-2:]):
        lines.insert(0, Product(product.batch * product.rows, product.columns, 1).line(layer.dtype))
    return lines


def gemm(layer: Layer) -> list[str]:
    """Since opset 29 the left input may have any rank."""
    if len(layer.inputs[1]) != 2:
        raise misfit(layer)
    return matmul(layer)
