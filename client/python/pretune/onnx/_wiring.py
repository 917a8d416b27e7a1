"""Which nodes make and read each tensor of a graph, and which tensors are the same in every run."""

from collections import defaultdict
from collections.abc import Iterable

from onnx import GraphProto, NodeProto

from pretune.onnx._inference import RANDOM, subgraphs_of


class Wiring:
    """Each subgraph has its own, since two branches may use the same names."""

    def __init__(self, graph: GraphProto, outer_constants: Iterable[str] = ()) -> None:
        self.constants = {*outer_constants, *(tensor.name for tensor in graph.initializer)}
        self.subgraphs: list[Wiring] = []  # in the order of their nodes
        self._outputs = {value.name for value in graph.output}
        self._makers = {name: node for node in graph.node for name in node.output}
        self._readers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in graph.node:
            self._add(node)

    def maker(self, tensor: str, *op_types: str) -> NodeProto | None:
        """The node that computes it in each run, if that is of one of these types.

        The graph's outputs count as having none, since their nodes cannot be fused away.
        """
        node = self._makers.get(tensor)
        if node is None or tensor in self.constants or tensor in self._outputs:
            return None
        return node if node.op_type in op_types and not node.domain and node.input else None

    def only_reader(self, tensor: str) -> NodeProto | None:
        readers = self._readers[tensor]
        return readers[0] if len(readers) == 1 and tensor not in self._outputs else None

    def _add(self, node: NodeProto) -> None:
        inner = [Wiring(subgraph, self.constants) for subgraph in subgraphs_of(node)]
        self.subgraphs += inner
        varies = inner or node.op_type in RANDOM
        if not varies and self.constants.issuperset(filter(None, node.input)):
            self.constants.update(node.output)
        for name in [*node.input, *(name for each in inner for name in each._readers)]:
            self._readers[name].append(node)
