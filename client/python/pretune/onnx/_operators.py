"""The operators that are read."""

from collections.abc import Callable

from pretune.onnx._convolutions import conv, conv_transpose
from pretune.onnx._layer import Layer
from pretune.onnx._products import gemm, matmul
from pretune.onnx._transposes import transpose

OPERATORS: dict[str, Callable[[Layer], list[str]]] = {
    "Conv": conv,
    "ConvTranspose": conv_transpose,
    "Gemm": gemm,
    "MatMul": matmul,
    "Transpose": transpose,
}
