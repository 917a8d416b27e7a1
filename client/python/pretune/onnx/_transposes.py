"""The lines of Transpose."""

from pretune.onnx._layer import Layer, NodeError, check_limits, joined

MAX_RANK = 8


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
    check_limits(layer.dtype, x)
    moves = [(list(x), perm)]
    if layer.trains_input:
        moves.append(([x[d] for d in perm], [perm.index(d) for d in same]))
    return [
        f"transpose x={joined(sizes)} perm={joined(order, ',')} dtype={layer.dtype}"
        for sizes, order in moves
    ]
