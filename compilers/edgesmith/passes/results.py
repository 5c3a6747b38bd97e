"""Gives every result its own buffer in the arena."""

from dataclasses import replace

from edgesmith.ir import Graph, Node, Tensor, ops


def isolate_results(graph: Graph) -> Graph:
    """Copy the results that are constants, or parts of a state, which the end of a run overwrites."""
    borrowed = {state.current for state in graph.states}
    for node in graph.nodes:
        if isinstance(node.op, ops.Reshape | ops.Slice) and node.inputs[0] in borrowed:
            borrowed.add(node.output)
    nodes = list(graph.nodes)

    def own(tensor: Tensor) -> Tensor:
        if not tensor.is_constant and tensor not in borrowed:
            return tensor
        nodes.append(Node(ops.Unary("copy"), (tensor,), replace(tensor, data=None)))
        return nodes[-1].output

    outputs = [replace(port, tensor=own(port.tensor)) for port in graph.outputs]
    states = [replace(state, following=own(state.following)) for state in graph.states]
    return replace(graph, nodes=nodes, outputs=outputs, states=states)
