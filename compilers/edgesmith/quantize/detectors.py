"""What a detector's last steps ask of quantisation."""

from edgesmith.ir import Graph, Node, Op, Tensor, ops

_SUPPRESSING = (ops.DetectBoxes, ops.NonMaxSuppression, ops.SoftSuppression)
_CHOOSING = (ops.ArgSort, *_SUPPRESSING)


def chosen_from(graph: Graph) -> set[Tensor]:
    """The scores and boxes between the last products and a choice of the best.

    Their rare extremes are the detections, which a range of least squared error would clip into ties.
    """
    found: set[Tensor] = set()
    for node in reversed(graph.nodes):
        if isinstance(node.op, _CHOOSING) or not (node.macs or found.isdisjoint(node.outputs)):
            found.update(node.inputs)
    return found


def after_suppression(graph: Graph) -> set[Node]:
    """The nodes that gather and arrange the chosen boxes. Eight bits would save nothing there, and move corners."""
    before_products: set[Tensor] = set()
    for node in reversed(graph.nodes):
        if node.macs or not before_products.isdisjoint(node.outputs):
            before_products.update((*node.inputs, *node.outputs))
    last = _following(graph, _SUPPRESSING) - before_products
    return {node for node in graph.nodes if node.outputs[0] in last}


def in_order_of_score(graph: Graph) -> set[Tensor]:
    """The tensors after a choice of the best. Two near scores that swap make them wholly different."""
    return _following(graph, _CHOOSING)


def _following(graph: Graph, kinds: tuple[type[Op], ...]) -> set[Tensor]:
    found: set[Tensor] = set()
    for node in graph.nodes:
        if isinstance(node.op, kinds) or not found.isdisjoint(node.inputs):
            found.update(node.outputs)
    return found


def read_as_stored(graph: Graph) -> set[Tensor]:
    """The inputs of a step that takes integers as well as floats, so that they need no float copy."""
    return {x for node in graph.nodes if isinstance(node.op, ops.DetectBoxes) for x in node.inputs}
