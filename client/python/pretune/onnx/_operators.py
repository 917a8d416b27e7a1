"""The operators that are read, and the checks that all of such a node is understood."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import onnx
from onnx import AttributeProto, NodeProto

from pretune.onnx._catalog import MICROSOFT, why_not_read
from pretune.onnx._convolutions import conv, conv_transpose
from pretune.onnx._layer import Layer, NodeError
from pretune.onnx._products import gemm, matmul
from pretune.onnx._transposes import transpose

# For each domain, the newest operator set whose definitions the functions below follow.
NEWEST_OPSETS = {"": 29, MICROSOFT: 1}

FLOAT, INT, INTS = AttributeProto.FLOAT, AttributeProto.INT, AttributeProto.INTS
CONV_ATTRIBUTES = {
    "auto_pad": AttributeProto.STRING,
    "dilations": INTS,
    "group": INT,
    "kernel_shape": INTS,
    "pads": INTS,
    "strides": INTS,
}
CONV_TRANSPOSE_ATTRIBUTES = CONV_ATTRIBUTES | {"output_padding": INTS, "output_shape": INTS}
GEMM_ATTRIBUTES = {"alpha": FLOAT, "beta": FLOAT, "broadcast": INT, "transA": INT, "transB": INT}
FUSED_MATMUL_ATTRIBUTES = {"alpha": FLOAT} | dict.fromkeys(
    ("transA", "transB", "transBatchA", "transBatchB"), INT
)


@dataclass(frozen=True)
class Operator:
    lines: Callable[[Layer], list[str]]
    attribute_types: Mapping[str, int]
    operand_count: int = 2
    takes_bias: bool = False

    def operands(self, node: NodeProto) -> list[str]:
        """The inputs that decide the problem."""
        names = list(node.input[: self.operand_count])
        if len(names) < self.operand_count or not all(names):
            raise NodeError("it lacks an input")
        most = self.operand_count + self.takes_bias
        if any(node.input[most:]):
            raise NodeError(f"it has {len(node.input)} inputs, and only {most} are known")
        return names

    def attributes(self, node: NodeProto) -> dict[str, Any]:
        values = {}
        for each in node.attribute:
            if each.name not in self.attribute_types:
                known = ", ".join(self.attribute_types) or "none"
                raise NodeError(f"its attribute {each.name!r} is not known; those read are {known}")
            if each.type != self.attribute_types[each.name] or each.ref_attr_name:
                wanted = AttributeProto.AttributeType.Name(self.attribute_types[each.name])
                raise NodeError(f"its attribute {each.name!r} holds no value of the type {wanted}")
            if each.name in values:
                raise NodeError(f"it has the attribute {each.name!r} twice")
            values[each.name] = onnx.helper.get_attribute_value(each)
        return values


OPERATORS = {
    ("", "Conv"): Operator(conv, CONV_ATTRIBUTES, takes_bias=True),
    ("", "ConvTranspose"): Operator(conv_transpose, CONV_TRANSPOSE_ATTRIBUTES, takes_bias=True),
    ("", "Gemm"): Operator(gemm, GEMM_ATTRIBUTES, takes_bias=True),
    ("", "MatMul"): Operator(matmul, {}),
    ("", "Transpose"): Operator(transpose, {"perm": INTS}, operand_count=1),
    (MICROSOFT, "FusedMatMul"): Operator(matmul, FUSED_MATMUL_ATTRIBUTES),
}


def operator_of(node: NodeProto, opsets: Mapping[str, int]) -> Operator:
    if (node.domain, node.op_type) not in OPERATORS:
        raise NodeError(why_not_read(node))
    opset, newest = opsets.get(node.domain, 1), NEWEST_OPSETS[node.domain]
    if opset > newest and not is_unchanged(node, newest, opset):
        raise NodeError(
            f"its operator set is {opset}, and its definition is known up to {newest}; "
            "upgrade onnx and pretune, or export the model for an older set"
        )
    return OPERATORS[node.domain, node.op_type]


def is_unchanged(node: NodeProto, since: int, opset: int) -> bool:
    """Only an onnx that has the later operator set can tell."""
    if node.domain or opset > onnx.defs.onnx_opset_version():
        return False
    return onnx.defs.get_schema(node.op_type, opset).since_version <= since
