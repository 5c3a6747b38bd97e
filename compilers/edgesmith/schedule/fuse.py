"""Groups nodes into layers: epilogues onto their producers, and element-wise nodes onto each other."""

from collections.abc import Callable, Collection

from edgesmith.ir import Graph, Node, ops
from edgesmith.schedule.layer import Layer

# Fusing more nodes costs C compile time and registers, and saves no more memory traffic.
MAX_FUSED_NODES = 24

Fuses = Callable[[Layer], bool]


def fuse_layers(graph: Graph, views: Collection[Node], fuses: Fuses) -> list[Layer]:
    """Layers for all nodes but `views`, in a runnable order. `fuses` says if the target accepts a fusion."""
    nodes = [node for node in graph.nodes if node not in views]
    group: dict[Node, list[Node]] = {}
    _attach_epilogues(graph, nodes, group, fuses)
    _merge_elementwise(graph, nodes, group, fuses)
    return [Layer(tuple(group[node])) for node in nodes if group[node][-1] is node]


def _attach_epilogues(graph: Graph, nodes: list[Node], group: dict[Node, list[Node]], fuses: Fuses) -> None:
    sole = graph.sole_consumers()
    # Backwards, so that a residual add goes to the later of its two producers.
    for head in reversed(nodes):
        if isinstance(head.op, ops.Elementwise):
            continue
        chain = group[head] = [head]
        while (
            len(head.outputs) == 1
            and (reader := sole.get(chain[-1].output))
            and reader not in group
            and isinstance(reader.op, ops.Elementwise)
            and reader.output.shape == head.output.shape
            and len(chain) < MAX_FUSED_NODES
            and fuses(Layer((*chain, reader)))
        ):
            chain.append(reader)
            group[reader] = chain


def _merge_elementwise(graph: Graph, nodes: list[Node], group: dict[Node, list[Node]], fuses: Fuses) -> None:
    """A node joins the layer that holds all its readers, so x * sigmoid(x) and the like become one loop."""
    consumers, results = graph.consumers(), set(graph.results)
    for node in reversed(nodes):
        if node in group:
            continue
        group[node] = [node]
        readers = consumers[node.output]
        members = group.get(readers[0]) if readers else None
        if (
            members
            and node.output not in results
            and all(group.get(reader) is members for reader in readers)
            and isinstance(members[0].op, ops.Elementwise)
            and node.output.shape == members[-1].output.shape
            and len(members) < MAX_FUSED_NODES
            and fuses(Layer((node, *members)))
        ):
            members.insert(0, node)
            group[node] = members
