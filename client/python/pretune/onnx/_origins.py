"""Traces sizes that are not known back to where they arise, and says how to give them.

An origin is a tensor with open sizes whose node had all the sizes that it could use. So its own
depend on the data, as after NonZero, or come from an operator that onnx does not know.
"""

import shlex
from collections.abc import Iterable

from onnx import GraphProto, NodeProto, TypeProto

from pretune.onnx._inference import Value, declared_values, is_known, subgraphs_of, values_of

# onnx makes up such names as it infers. They tell a user nothing, and need not be in the file.
MADE_UP = "unk__"


class Origins:
    def __init__(self, graph: GraphProto) -> None:
        self._types = {value.name: value.type for value in declared_values(graph)}
        # For a tensor, the origins that its sizes follow from, or else its elements.
        self._behind: dict[str, list[str]] = {}
        self._lists_of_sizes: set[str] = set()
        self._trace(graph, {})

    def __contains__(self, tensor: str) -> bool:
        return self._behind.get(tensor) == [tensor]

    def options_for(self, tensors: Iterable[str]) -> str:
        """What to add to the command so that these tensors get their sizes."""
        options = (
            option
            for origin in self._origins_of(tensors)
            for option in options_for(origin, self._types.get(origin, TypeProto()))
        )
        return " ".join(dict.fromkeys(options))

    def _origins_of(self, tensors: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(each for name in tensors for each in self._behind.get(name, [])))

    def _trace(self, graph: GraphProto, outer: dict[str, Value]) -> None:
        values = outer | values_of(graph)
        for value in graph.input:
            if value.name not in values:
                self._note_open(value.name, [])
        for node in graph.node:
            for subgraph in subgraphs_of(node):
                self._trace(subgraph, values)
            self._trace_node(node, values)

    def _trace_node(self, node: NodeProto, values: dict[str, Value]) -> None:
        used = [*node.input, *(out.name for graph in subgraphs_of(node) for out in graph.output)]
        opened = {name for name in used if name and name not in values}
        # Otherwise an output with known sizes owes nothing to an input with open ones.
        holds_sizes = node.op_type in ("Shape", "Size") or opened <= self._lists_of_sizes
        if holds_sizes and opened:
            self._lists_of_sizes.update(node.output)
        passed_on = [name for name in used if holds_sizes or name in values]
        for output in filter(None, node.output):
            if output in values:
                self._behind[output] = self._origins_of(passed_on)
            else:
                self._note_open(output, self._origins_of(used))

    def _note_open(self, name: str, inherited: list[str]) -> None:
        """A sequence cannot be given sizes, so the tensor that is taken from it is the origin."""
        own = [name] if is_tensor(self._types.get(name, TypeProto())) else []
        self._behind[name] = inherited or own


def is_tensor(declared: TypeProto) -> bool:
    return declared.WhichOneof("value") in ("tensor_type", None)


def pattern_of(declared: TypeProto) -> str:
    """The sizes as --shape takes them, with N for each that is open."""
    if not declared.tensor_type.HasField("shape"):
        return "AxB..."
    return "x".join(
        str(d.dim_value) if is_known(d) else "N" for d in declared.tensor_type.shape.dim
    )


def options_for(tensor: str, declared: TypeProto) -> list[str]:
    symbols = [dim.dim_param for dim in declared.tensor_type.shape.dim if not is_known(dim)]
    if symbols and all(symbol and MADE_UP not in symbol for symbol in symbols):
        return [typed("--dim", f"{symbol}=N") for symbol in symbols]
    return [typed("--shape", f"{tensor}={pattern_of(declared)}")]


def typed(option: str, value: str) -> str:
    """The option as it is typed into a shell. Bash's $'...' spells what cannot be printed."""
    if value.isprintable():
        word = shlex.quote(value)
    else:
        plain = {byte for byte in range(32, 127) if chr(byte) not in "'\\"}
        word = "$'" + "".join(chr(b) if b in plain else f"\\x{b:02x}" for b in value.encode()) + "'"
    return f"{option}{'=' if value.startswith('-') else ' '}{word}"
