"""The lines of the matrix products."""

import math
from dataclasses import dataclass
from itertools import combinations, zip_longest

from pretune.onnx._layer import Layer, NodeError, check_limits, joined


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
