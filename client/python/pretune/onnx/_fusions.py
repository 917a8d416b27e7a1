"""Joins a node with its neighbours, where ONNX Runtime does so and the problem changes by it."""

from dataclasses import dataclass, replace
from typing import Any

from onnx import NodeProto, helper

from pretune.onnx._inference import Value
from pretune.onnx._layer import Layer
from pretune.onnx._products import operand_order
from pretune.onnx._wiring import Wiring

ZERO = (0, [0])  # as an attribute, and as an input
FORMS = ((True, False), (False, True), (True, True))  # whether turned, and whether interleaved


@dataclass(frozen=True)
class Scope:
    """What is known around the nodes of one graph."""

    wiring: Wiring
    has_fixed_inputs: bool
    values: dict[str, Value]
    known: dict[str, Any]  # the elements of the small constants

    def fused(self, node: NodeProto, layer: Layer) -> Layer:
        if node.op_type == "Conv":
            return self.with_pad(node, layer)
        if node.op_type == "MatMul":
            layer = self.with_addend(node, layer)
        if node.op_type in ("Gemm", "MatMul"):
            layer = self.with_transpose(node, 1, self.with_transpose(node, 0, layer))
        return layer

    def sizes(self, tensor: str) -> tuple[int, ...] | None:
        return self.values[tensor].sizes if tensor in self.values else None

    def with_pad(self, node: NodeProto, layer: Layer) -> Layer:
        """A Pad that adds zeros around the spatial dimensions becomes the convolution's padding."""
        pad = self.wiring.maker(node.input[0], "Pad")
        is_explicit = layer.attributes.get("auto_pad", b"") in (b"", b"NOTSET")
        if pad is None or not is_explicit or not self.wiring.only_reader(node.input[0]):
            return layer
        x, added = self.sizes(pad.input[0]), self.zeros_added(pad)
        if not x or len(added) != 2 * len(x) or min(added) < 0:
            return layer
        before, after = added[: len(x)], added[len(x) :]
        if any(before[:2] + after[:2]):
            return layer
        spatial = before[2:] + after[2:]
        pads = [a + b for a, b in zip(layer.each("pads", 0, len(spatial), 0), spatial, strict=True)]
        attributes = layer.attributes | {"pads": pads}
        return replace(layer, inputs=[x, *layer.inputs[1:]], attributes=attributes)

    def zeros_added(self, pad: NodeProto) -> list[int]:
        """The pads, or none if they vary from run to run or are not filled with zeros."""
        given = {each.name: helper.get_attribute_value(each) for each in pad.attribute}
        for role, name in zip(("pads", "value", "axes"), pad.input[1:], strict=False):
            # ONNX Runtime also gives up on an input that is left out by an empty name.
            if name not in self.known or name not in self.wiring.constants:
                return []
            given[role] = self.known[name].ravel().tolist()
        is_zero = given.get("mode", b"constant") == b"constant" and given.get("value", 0) in ZERO
        pads = given.get("pads") if is_zero and "axes" not in given else None
        return [int(each) for each in pads] if isinstance(pads, list) else []

    def with_addend(self, node: NodeProto, layer: Layer) -> Layer:
        """MatMul and Add become a Gemm. For a batch, that takes sizes that the model fixes."""
        add = self.wiring.only_reader(node.output[0]) if node.output else None
        left, right = layer.inputs
        if add is None or add.op_type != "Add" or len(right) != 2 or layer.dtype == "f64":
            return layer
        fitting: list[tuple[int, ...]] = [right[1:]] if self.has_fixed_inputs else []
        if len(left) == 2:
            fitting = [right[1:], (1, right[1]), (left[0], 1), (left[0], right[1])]
        addend = self.sizes(next((name for name in add.input if name != node.output[0]), ""))
        return replace(layer, inputs=[left, right, addend]) if addend in fitting else layer

    def with_transpose(self, node: NodeProto, side: int, layer: Layer) -> Layer:
        """A Transpose before a product is left to cuBLAS, if strides can express it."""
        is_gemm = node.op_type == "Gemm" or len(layer.inputs) > 2
        tensor = node.input[side] if is_gemm else self.before_scaling(node.input[side])
        transpose = self.wiring.maker(tensor, "Transpose")
        x = self.sizes(transpose.input[0]) if transpose else None
        if transpose is None or not x or len(x) < 2:
            return layer
        if is_gemm and (len(x) > 2 or not self.wiring.only_reader(tensor)):
            return layer
        perms = (list(each.ints) for each in transpose.attribute if each.name == "perm")
        perm = next(perms, list(range(len(x)))[::-1])
        may_interleave = len(x) > 2 and len(layer.inputs[0]) == len(layer.inputs[1])
        for turned, interleaved in FORMS if may_interleave else FORMS[:1]:
            if perm == operand_order(len(x), turned, interleaved):
                return with_operand(layer, side, x, turned, interleaved)
        return layer

    def before_scaling(self, tensor: str) -> str:
        """A Cast changes places with a Transpose, and a constant factor becomes cuBLAS's alpha."""
        node = self.wiring.maker(tensor, "Cast", "Mul", "Div")
        if node is None:
            return tensor
        if node.op_type == "Cast":
            return str(node.input[0])
        orders = [node.input] if node.op_type == "Div" else [node.input, node.input[::-1]]
        for scaled, *factors in orders:
            if all(f in self.wiring.constants and self.sizes(f) in ((), (1,)) for f in factors):
                return str(scaled)
        return tensor


def with_operand(
    layer: Layer, side: int, sizes: tuple[int, ...], turned: bool, interleaved: bool
) -> Layer:
    letter = "AB"[side]
    flags = {
        f"trans{letter}": turned != bool(layer.attributes.get(f"trans{letter}")),
        f"transBatch{letter}": interleaved,
    }
    inputs = [sizes if i == side else each for i, each in enumerate(layer.inputs)]
    return replace(layer, inputs=inputs, attributes=layer.attributes | flags)
