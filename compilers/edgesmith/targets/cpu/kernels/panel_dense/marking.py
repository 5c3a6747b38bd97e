"""Chooses the float products that run on panels. That depends on the graph around a layer, which no kernel sees."""

from dataclasses import dataclass

from edgesmith.ir import Graph, Node, Tensor, ops
from edgesmith.ir.prologue import prologue_nodes
from edgesmith.ir.rewrite import Rewriter
from edgesmith.ir.tensor import FLOAT

# Smaller weights may stay in a cache from one run to the next.
_LEAST_BYTES = 256 * 1024


@dataclass(frozen=True)
class PanelDense(ops.Dense):
    is_required: bool = False  # it is tied or of a ranged model, so no kernel with another layout may take it

    @property
    def title(self) -> str:
        return "Dense"


@dataclass(frozen=True)
class PanelGather(ops.Gather):
    """Rows of the weights of a `PanelDense`."""

    @property
    def title(self) -> str:
        return "Gather"


def mark_float_products(graph: Graph, gemm_pairs: bool) -> Graph:
    """Large products of one row, those whose rows a run chooses, and a tied embedding's product and gathers.

    Where the gemm kernel pairs its products it is quicker on many rows, and only a decoder leaves it.
    """
    is_ranged = bool(graph.ranges) and (bool(graph.states) or not gemm_pairs)
    of_any_rows = set(graph.nodes) - prologue_nodes(graph) if is_ranged else set()
    tables = {node.inputs[0] for node in graph.nodes if _gathers_rows(node)}
    products = list(filter(_is_float_product, graph.nodes))
    required = {node for node in products if node in of_any_rows or node.inputs[1] in tables}
    marked = required.union(filter(_waits_for_weights, products))
    if not marked:
        return graph
    shared, rewriter = {node.inputs[1] for node in marked}, Rewriter(graph)

    def rule(node: Node) -> Tensor | None:
        is_tied = _gathers_rows(node) and node.inputs[0] in shared
        if node not in marked and not is_tied:
            return None
        op = PanelGather(0) if is_tied else PanelDense(is_required=node in required)
        return rewriter.like(node, op, *(rewriter[x] for x in node.inputs))

    return rewriter.run(rule)


def _gathers_rows(node: Node) -> bool:
    return node.op == ops.Gather(0) and node.inputs[0].is_constant and not node.inputs[1].is_constant


def _is_float_product(node: Node) -> bool:
    if node.op != ops.Dense():
        return False
    x, weights, bias = node.inputs
    is_stored = weights.is_constant and bias.is_constant and not x.is_constant
    return is_stored and x.dtype == weights.dtype == FLOAT and weights.size > 0 and x.size > 0


def _waits_for_weights(node: Node) -> bool:
    return node.output.size == node.output.shape[-1] and node.inputs[1].nbytes >= _LEAST_BYTES
