"""Divides a float graph into layers: the nodes that int8 fuses, and that so take one precision together."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import TypeVar

from edgesmith.ir import Graph, Node, Tensor, ops
from edgesmith.ir.tensor import BOOL, FLOAT
from edgesmith.passes.integer.demand import data_inputs, selects
from edgesmith.quantize.layers import is_embedding, is_product

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Layer:
    nodes: tuple[Node, ...]

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        return self.nodes[-1].outputs

    @property
    def head(self) -> Node:
        return max(self.nodes, key=lambda node: node.macs)

    @property
    def has_weights(self) -> bool:
        return any(isinstance(node.op, ops.Conv | ops.Dense) or is_embedding(node) for node in self.nodes)

    @property
    def has_products(self) -> bool:
        return any(is_product(each) for node in self.nodes for each in ops.with_inner(node))

    @property
    def has_int16_form(self) -> bool:
        return not any(isinstance(node.op, ops.Attention) for node in self.nodes)


def find_layers(floats: Graph, integers: Graph, rounded: Collection[Tensor]) -> list[Layer]:
    """Those that are not float, in order. `rounded` are the tensors that `integers` holds as integers."""
    computing = (node for node in integers.nodes if not isinstance(node.op, ops.Dequantize))
    unchanged = {y.name for node in computing for y in node.outputs if not y.quant}
    changed = {y for y in floats.producers() if y.dtype in (FLOAT, BOOL) and y.name not in unchanged}
    nodes = [node for node in floats.nodes if not changed.isdisjoint(node.outputs)]
    makers = {y: node for node in nodes for y in node.outputs if y in changed and y not in rounded}
    links = [(makers[x], node) for node in nodes for x in node.inputs if x in makers]
    return [Layer(tuple(each)) for each in connected(nodes, links)]


def sharing_a_range(graph: Graph, rounded: Collection[Tensor]) -> list[list[Tensor]]:
    """Groups the tensors that are only rearranged or joined into each other, and so are rounded once."""
    tensors = [*graph.given, *graph.producers()]
    moves = (node for node in graph.nodes if len(node.outputs) == 1 and selects(node.op))
    links = [(x, node.output) for node in moves for x in data_inputs(node) if not x.is_constant]
    groups = ([x for x in group if x in rounded] for group in connected(tensors, links))
    return [group for group in groups if group]


def connected(items: list[T], links: Iterable[tuple[T, T]]) -> list[list[T]]:
    """The connected components, each in the order of `items`."""
    parents = {item: item for item in items}

    def root(item: T) -> T:
        while parents[item] is not item:
            parents[item] = parents[parents[item]]
            item = parents[item]
        return item

    for a, b in links:
        parents[root(b)] = root(a)
    groups: dict[T, list[T]] = defaultdict(list)
    for item in items:
        groups[root(item)].append(item)
    return list(groups.values())
