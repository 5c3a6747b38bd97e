"""Rebuilds a graph with some nodes replaced. Every pass is written on this."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from edgesmith.ir.builder import Builder
from edgesmith.ir.graph import Graph, Node, Op
from edgesmith.ir.ops import Unary
from edgesmith.ir.tensor import Quant, Tensor


class Rewriter(Builder):
    """A builder that maps each tensor of the old graph to its replacement: `rewriter[old]`."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.graph = graph
        self.notes = list(graph.notes)
        self.made: dict[Tensor, Node] = {}  # the new graph's producers, so far
        self._moved: dict[Tensor, Tensor] = {}

    def __getitem__(self, old: Tensor) -> Tensor:
        return self._moved.get(old, old)

    def substitute(self, replacements: Mapping[Tensor, Tensor]) -> None:
        """For tensors that no node of the old graph makes."""
        self._moved.update(replacements)

    def add_outputs(
        self, op: Op, *inputs: Tensor, quants: Sequence[Quant | None] = (), names: Sequence[str] = ()
    ) -> tuple[Tensor, ...]:
        outputs = super().add_outputs(op, *inputs, quants=quants, names=names)
        self.made.update({output: self.nodes[-1] for output in outputs if not output.is_constant})
        return outputs

    def copy(self, node: Node) -> tuple[Tensor, ...]:
        """Add an old node unchanged, with its inputs replaced by their new tensors."""
        if node.op == Unary("copy") and node.inputs[0].is_constant:  # it gives a constant result its buffer
            self.nodes.append(node)
            return node.outputs
        quants, names = [y.quant for y in node.outputs], [y.name for y in node.outputs]
        return self.add_outputs(node.op, *(self[x] for x in node.inputs), quants=quants, names=names)

    def like(self, node: Node, op: Op, *inputs: Tensor) -> Tensor:
        """Add a node whose output takes the place of `node`'s, with its name and quantisation."""
        return self.add(op, *inputs, quant=node.output.quant, name=node.output.name)

    def absorb(self, *nodes: Node) -> None:
        """Add the sources of these fused nodes to those of the nodes that are added next."""
        self.sources = joined_sources([*(node.sources for node in nodes), self.sources])

    def run(self, rule: Callable[[Node], Tensor | None]) -> Graph:
        """Offer each old node to `rule`, which returns its new output, or None to keep the node.

        A node with several outputs goes straight to `copy`, which a pass that rewrites such nodes overrides.
        """
        for node in self.graph.nodes:
            self.sources = node.sources
            output = rule(node) if len(node.outputs) == 1 else None
            self._moved.update(zip(node.outputs, (output,) if output else self.copy(node), strict=True))
        graph = self.graph
        outputs = [replace(port, tensor=self[port.tensor]) for port in graph.outputs]
        states = [replace(state, following=self[state.following]) for state in graph.states]
        return without_dead_nodes(
            replace(graph, nodes=self.nodes, outputs=outputs, states=states, notes=self.notes)
        )


def joined_sources(groups: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for group in groups for name in group))


def without_dead_nodes(graph: Graph) -> Graph:
    needed = set(graph.results)
    kept = []
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
            kept.append(node)
    return replace(graph, nodes=kept[::-1])
