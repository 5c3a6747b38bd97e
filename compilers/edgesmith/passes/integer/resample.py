"""Moves a resize of integers from float32 into int32, where both give exactly the same result."""

import numpy as np

from edgesmith.ir import Graph, Node, Requant, Tensor, ops
from edgesmith.ir.rewrite import Rewriter
from edgesmith.ir.tensor import FLOAT, FLOAT_BITS, INT32, fraction_bits, limits


def resample_in_integers(graph: Graph) -> Graph:
    """Rewrites each chain of Cast, Resamples and Quantize. Every node keeps its index in the graph."""
    readers, rewriter = graph.sole_consumers(), Rewriter(graph)
    # For each node of a chain, the binary places of its sums.
    places = {member: bits for node in graph.nodes for member, bits in _exact_chain(node, readers).items()}

    def rule(node: Node) -> Tensor | None:
        if node not in places:
            return None
        op, x, y = node.op, rewriter[node.inputs[0]], node.output
        if isinstance(op, ops.Quantize):
            requant = Requant.of(2.0 ** -places[node], op.rounding, y.zero_point, *limits(y.dtype))
            return rewriter.like(node, ops.Rescale(requant, y.dtype), x)
        if isinstance(op, ops.Resample):
            weights = node.inputs[2].value
            whole = rewriter.constant(weights * 2 ** fraction_bits(weights), INT32)
            return rewriter.like(node, op, x, node.inputs[1], whole)
        return rewriter.like(node, ops.Cast(INT32), x)

    return rewriter.run(rule) if places else graph


def _exact_chain(cast: Node, readers: dict[Tensor, Node]) -> dict[Node, int]:
    """The chain that starts here, with each node's binary places. It is empty if float32 might round a sum."""
    if cast.op != ops.Cast(FLOAT) or cast.inputs[0].dtype.kind not in "iu":
        return {}
    chain, bits, largest = {cast: 0}, 0, float(max(map(abs, limits(cast.inputs[0].dtype))))
    node = readers.get(cast.output)
    while node and isinstance(node.op, ops.Resample) and node.inputs[2].is_constant:
        weights = node.inputs[2].value.astype(np.float64)
        if not np.isfinite(weights).all():
            return {}
        chain[node] = bits = bits + fraction_bits(weights)
        largest *= np.abs(weights).sum(axis=1).max(initial=1)
        node = readers.get(node.output)
    if not node or len(chain) == 1 or largest * 2**bits > 2**FLOAT_BITS:
        return {}
    only_rounds = isinstance(node.op, ops.Quantize) and tuple(node.output.q.scales) == (1,)
    return chain | {node: bits} if only_rounds else {}
