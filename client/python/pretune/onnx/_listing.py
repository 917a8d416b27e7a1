"""What pretune.onnx takes and gives."""

from dataclasses import dataclass, field

DTYPES = ("f16", "bf16", "f32", "f64")
LAYOUTS = ("nchw", "nhwc")
MAX_SIZE = 2**40


def printable(text: str) -> str:
    """Escapes what a terminal would act on, since a model's names may hold anything."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


class ModelError(ValueError):
    """The model as a whole cannot be listed."""

    def __str__(self) -> str:
        return printable(super().__str__())


@dataclass(frozen=True)
class Unusable:
    """A node that gives no problem, though one of its kind should."""

    node: str
    op_type: str
    cause: str

    def __str__(self) -> str:
        return printable(f"{self.op_type} node {self.node!r}: {self.cause}")


@dataclass
class Listing:
    """Each distinct problem once, as a line of a list, in the order of the nodes."""

    problems: list[str] = field(default_factory=list)
    unusable: list[Unusable] = field(default_factory=list)
