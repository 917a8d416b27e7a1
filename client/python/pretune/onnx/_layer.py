"""A node in the terms that its problems are made from."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any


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
