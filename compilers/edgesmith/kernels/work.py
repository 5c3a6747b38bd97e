"""A measure of each node's time for a device that has no cost model."""

from edgesmith.ir import Graph, Node, ops

# A processor makes about this many products of a width in the time that it moves one value of it.
_PRODUCTS_PER_VALUE = 8


def counted_work(graph: Graph) -> dict[Node, float]:
    """In bytes moved. A product counts by the width of its operands."""

    def work(node: Node) -> float:
        width = node.inputs[0].dtype.itemsize
        moved = sum(x.nbytes for x in (*node.inputs, *node.outputs) if not x.is_constant)
        return 0 if isinstance(node.op, ops.Reshape) else moved + node.macs * width / _PRODUCTS_PER_VALUE

    return {node: work(node) for node in graph.nodes}
