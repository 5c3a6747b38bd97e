"""Prepares attention for int16, in which it is two products and a softmax."""

from dataclasses import replace

from edgesmith.ir import Graph, Node, Tensor, ops
from edgesmith.ir.regions import rewrite_regions
from edgesmith.ir.rewrite import Rewriter
from edgesmith.passes.attention import expand_attention

# A mask this low hides a key as well as -inf does, and leaves steps of about 0.01 for the scores.
LOWEST_BIAS = -128.0


def without_attention(graph: Graph) -> tuple[Graph, set[str]]:
    """Also names the masks, which are raised to where int16 holds them."""
    b = Rewriter(graph)
    masks: dict[Tensor, Tensor] = {}

    def rule(node: Node) -> Tensor | None:
        if not isinstance(node.op, ops.Attention):
            return None
        for x in (x for x in node.op.biases(node.inputs) if x not in masks):
            masks[x] = b.add(ops.Clamp(LOWEST_BIAS), b[x], name=f"{x.name}/raised")
        return b.like(node, replace(node.op, zeroes_nan=False), *(masks.get(x) or b[x] for x in node.inputs))

    def in_region(region: Graph) -> Graph:
        result, inner = without_attention(region)
        names.update(inner)
        return result

    expanded, names = expand_attention(b.run(rule)), {x.name for x in masks.values()}
    return rewrite_regions(expanded, in_region), names
