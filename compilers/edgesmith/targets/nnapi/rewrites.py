"""Changes to the whole graph that keep more of it on the accelerator. They change no result."""

from edgesmith.ir import Graph, Node, Tensor, ops
from edgesmith.ir.rewrite import Rewriter
from edgesmith.ir.tensor import FLOAT


def _slope(x: Tensor, product: Node | None) -> Tensor | None:
    """The constant by which `product` multiplies x."""
    if product is None or product.op != ops.Binary("mul") or product.output.shape != x.shape:
        return None
    a, b = product.inputs
    return b if a is x and b.is_constant else a if b is x and a.is_constant else None


def _leaky_relu(node: Node, made: dict[Tensor, Node]) -> tuple[Tensor, Tensor] | None:
    """Its input and slope, if the node is max(x, x * slope) or select(x < 0, x * slope, x)."""
    if node.op == ops.Binary("max"):
        for x, scaled in (node.inputs, node.inputs[::-1]):
            slope = _slope(x, made.get(scaled))
            if slope and slope.value.min() >= 0 and slope.value.max() <= 1:
                return x, slope
    if isinstance(node.op, ops.Select):
        condition, scaled, x = node.inputs
        test, slope = made.get(condition), _slope(x, made.get(scaled))
        if (
            slope
            and test
            and test.op == ops.Binary("lt")
            and test.inputs[0] is x
            and node.output.shape == x.shape
        ):
            return (x, slope) if test.inputs[1].is_constant and not test.inputs[1].value.any() else None
    return None


def leaky_as_relus(graph: Graph) -> Graph:
    """Before API 29 there is neither MAXIMUM nor SELECT: leaky ReLU is relu(x) - slope * relu(-x)."""
    made, new = graph.producers(), Rewriter(graph)

    def rewrite(node: Node) -> Tensor | None:
        found = _leaky_relu(node, made) if node.output.dtype == FLOAT else None
        if found is None:
            return None
        x, slope = new[found[0]], found[1]
        below = new.binary("mul", new.clamp(new.unary("neg", x), 0), new.constant(-slope.value))
        return new.like(node, ops.Binary("add"), new.clamp(x, 0), below)

    return new.run(rewrite)
