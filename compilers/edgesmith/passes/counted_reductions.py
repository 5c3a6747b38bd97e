"""Fuses the masks before a reduction into it, so that it reads only the true entries."""

from edgesmith.ir import Graph, Node, Tensor, ops
from edgesmith.ir.rewrite import Rewriter


def count_reductions(graph: Graph) -> Graph:
    """Not along the last axis, where a loop of a fixed length has vectors."""
    rewriter, producers = Rewriter(graph), graph.producers()

    def rule(node: Node) -> Tensor | None:
        op, x = node.op, node.inputs[0]
        if not isinstance(op, ops.Reduce) or op.kind == "mean":
            return None
        counts: dict[int, Tensor] = {}
        neutral = x.zero_point if op.requant else op.identity(x.dtype)
        while (mask := producers.get(x)) and isinstance(mask.op, ops.MaskPadding) and mask.op.fill == neutral:
            if (
                mask.op.axis not in op.axes
                or mask.op.axis in (x.rank - 1, *counts)
                or mask.inputs[0].quant != x.quant
            ):
                break
            x, counts[mask.op.axis] = mask.inputs
        inputs = (rewriter[each] for each in (x, *counts.values()))
        return rewriter.like(node, ops.CountedReduce(op, tuple(counts)), *inputs) if counts else None

    return rewriter.run(rule)
