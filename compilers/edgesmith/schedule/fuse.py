"""Groups nodes into layers: epilogues onto their producers, and element-wise nodes onto each other."""

from collections.abc import Callable, Collection

from edgesmith.ir import Graph, Node, Tensor, ops
from edgesmith.ir.prologue import retained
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
    consumers, results = graph.consumers(), {*graph.results, *retained(graph)}
    places = {node: at for at, node in enumerate(graph.nodes)}

    def following(y: Tensor, most: int) -> list[Node]:
        """The fewest element-wise nodes that hold all readers of `y` and give one tensor, as in x * sigmoid(x)."""
        members: list[Node] = []
        waiting: set[Node] = set()
        while y not in results and consumers[y] and len(members) < most:
            waiting.update(consumers[y])
            node = min(waiting, key=places.__getitem__)
            if node in group or not isinstance(node.op, ops.Elementwise) or node.output.shape != y.shape:
                break
            members.append(node)
            waiting.remove(node)
            if not waiting:
                return members
            y = node.output
        return []

    # Backwards, so that a residual add goes to the later of its two producers.
    for head in reversed(nodes):
        if isinstance(head.op, ops.Elementwise):
            continue
        chain = group[head] = [head]
        while (
            len(head.outputs) == 1
            and (more := following(chain[-1].output, MAX_FUSED_NODES - len(chain)))
            and fuses(Layer((*chain, *more)))
        ):
            chain += more
            group.update(dict.fromkeys(more, chain))


def _merge_elementwise(graph: Graph, nodes: list[Node], group: dict[Node, list[Node]], fuses: Fuses) -> None:
    """A node joins the layer that holds all its readers, so x * sigmoid(x) and the like become one loop."""
    consumers, results = graph.consumers(), {*graph.results, *retained(graph)}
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
