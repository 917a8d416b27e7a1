"""A node in the terms that its problems are made from."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pretune.onnx._listing import MAX_SIZE

MAX_TENSOR_BYTES = 2**48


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

    @property
    def is_for_onnx_runtime(self) -> bool:
        """ONNX Runtime runs inference, so a list with gradients is for PyTorch."""
        return not self.trains_weights

    @property
    def is_empty(self) -> bool:
        """An operand without elements leaves a runtime nothing to compute."""
        return any(0 in sizes for sizes in self.inputs[:2])

    def each(self, name: str, default: int, count: int, least: int) -> list[int]:
        values = self.attributes.get(name, [default] * count)
        if not isinstance(values, list) or len(values) != count or min(values) < least:
            raise NodeError(f"{name}={values} is not {count} numbers of at least {least}")
        return values


def joined(sizes: Iterable[int], separator: str = "x") -> str:
    return separator.join(map(str, sizes))


def check_limits(dtype: str, *tensors: Sequence[int]) -> None:
    """Refuses what pretune would refuse as too large."""
    element_bytes = 1 if dtype in ("e4m3", "e5m2") else int(dtype.lstrip("bcfiu")) // 8
    for sizes in tensors:
        if max(sizes) > MAX_SIZE or math.prod(sizes) * element_bytes > MAX_TENSOR_BYTES:
            raise NodeError(
                f"a tensor of {joined(sizes)} has a size over 2^40, or takes over 256 TiB"
            )
