"""The lines of Conv and ConvTranspose."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from pretune.onnx._layer import Layer, NodeError, check_limits, joined

MAX_SPATIAL = 3
MAX_STEP = 2**20
FRONTEND_ALIGNMENT = 16  # cudnn-frontend's default, which ONNX Runtime keeps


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
    if tuple(layer.attributes.get("kernel_shape", w[2:])) != w[2:]:
        raise NodeError(f"its kernel_shape is not that of its filter, {joined(w[2:])}")
    pads = layer.each("pads", 0, 2 * count, 0)
    if any(pads) and auto_pad != b"NOTSET":
        raise NodeError("it has both pads and auto_pad, and ONNX allows only one of them")
    steps = (layer.each(name, 1, count, 1) for name in ("strides", "dilations"))
    return list(map(Axis, x[2:], w[2:], *steps, pads[:count], pads[count:])), auto_pad


def check_conv(layer: Layer, channels: int, groups: int, axes: list[Axis]) -> None:
    x, w = layer.inputs[:2]
    if groups < 1 or w[0] % groups or channels != w[1] * groups:
        raise NodeError(
            f"the filter {joined(w)} in {groups} groups does not suit the input {joined(x)}"
        )
    if any(axis.output < 1 for axis in axes):
        raise NodeError(f"the filter {joined(w)} is larger than the padded input {joined(x)}")
    if any(max(a.before, a.after, a.stride, a.dilation) > MAX_STEP for a in axes):
        raise NodeError("a padding, a stride or a dilation is over the limit of 2^20")
    sizes, outputs = [axis.size for axis in axes], [axis.output for axis in axes]
    check_limits(layer.dtype, [x[0], channels, *sizes], w, [x[0], w[0], *outputs])


def conv_lines(
    layer: Layer, channels: int, axes: list[Axis], directions: tuple[str, str]
) -> list[str]:
    """`directions` are those of the layer itself and of its input's gradient."""
    x, w = layer.inputs[:2]
    groups = layer.attributes.get("group", 1)
    check_conv(layer, channels, groups, axes)
    if layer.is_for_onnx_runtime and len(axes) == 1:
        # It runs a 1-D convolution at a width of 1, where the canonical form has a height of 1.
        axes = [*axes, Axis(size=1, taps=1, stride=1, dilation=1, before=0, after=0)]
    before, after = [axis.before for axis in axes], [axis.after for axis in axes]
    words = (
        f"x={x[0]}x{channels}x{joined(axis.size for axis in axes)} k={w[0]}"
        f" filter={joined(axis.taps for axis in axes)}"
        f" pad={one_or_each(before)}{f' post_pad={one_or_each(after)}' if after != before else ''}"
        f" stride={one_or_each([axis.stride for axis in axes])}"
        f" dilation={one_or_each([axis.dilation for axis in axes])}"
        f" groups={groups} dtype={layer.dtype} layout={layer.layout}"
    )
    if layer.is_for_onnx_runtime:
        words += f" align={FRONTEND_ALIGNMENT}"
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
    sizes = layer.attributes.get("output_shape", [])
    if len(sizes) not in (0, len(given), len(x)):
        raise NodeError(f"output_shape={sizes} is not {len(given)} numbers")
    sizes = sizes[-len(given) :]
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
