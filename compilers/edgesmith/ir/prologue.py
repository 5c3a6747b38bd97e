"""Loop-invariant code motion across runs.

An invariant input, such as the recording that a decoder transcribes, stays the same over many runs. The nodes that
depend on no other input and on no state are the prologue. A target that runs them first, and keeps what the other
nodes read of them, can leave them out of later runs. One that does not is only slower.
"""

from edgesmith.ir.graph import Graph, Node
from edgesmith.ir.tensor import Tensor


def prologue_nodes(graph: Graph) -> set[Node]:
    known = {port.tensor for port in graph.inputs if port.invariant}
    found: set[Node] = set()
    for node in graph.nodes if known else ():
        if all(x.is_constant or x in known for x in node.inputs):
            found.add(node)
            known.update(node.outputs)
    return found


def retained(graph: Graph) -> list[Tensor]:
    """The invariant tensors that a run without the prologue reads."""
    known = {port.tensor for port in graph.inputs if port.invariant}
    if not known:
        return []
    prologue = prologue_nodes(graph)
    known.update(y for node in prologue for y in node.outputs)
    read = [x for node in graph.nodes if node not in prologue for x in node.inputs]
    return [x for x in dict.fromkeys([*read, *graph.results]) if x in known]


def renewed(graph: Graph) -> list[Tensor]:
    """What a run without the prologue is given: the other inputs, and the state."""
    invariant = {port.tensor for port in graph.inputs if port.invariant}
    return [x for x in graph.given if x not in invariant]
