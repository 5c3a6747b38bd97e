"""Folds per-channel scales and shifts, such as batch norm and a separate bias, into the layer before them."""

from dataclasses import replace

import numpy as np

from edgesmith.ir import Array, Graph, Node, Tensor, ops
from edgesmith.ir.rewrite import Rewriter


def fold_affine(graph: Graph) -> Graph:
    rewriter, read_once = Rewriter(graph), graph.sole_consumers()

    def rule(node: Node) -> Tensor | None:
        found = as_affine(node)
        if found is None or found[0] not in read_once:
            return None
        x, scale, shift = found
        layer = rewriter.made.get(rewriter[x])
        if layer is None or not isinstance(layer.op, ops.Conv | ops.Dense):
            return None
        source, weights, bias = layer.inputs
        if not (weights.is_constant and bias.is_constant):
            return None
        if np.any(scale != 1):
            weights = replace(weights, data=weights.value * scale.reshape(-1, *(1,) * (weights.rank - 1)))
        rewriter.absorb(layer)
        return rewriter.like(node, layer.op, source, weights, replace(bias, data=bias.value * scale + shift))

    return rewriter.run(rule)


def as_affine(node: Node) -> tuple[Tensor, Array, Array] | None:
    """(x, scale, shift) if the node is x * scale + shift, with finite values along the last axis."""
    y = node.output
    if not isinstance(node.op, ops.Binary) or not y.is_float or not y.rank:
        return None
    flipped = node.inputs[0].is_constant
    x, other = node.inputs[::-1] if flipped else node.inputs
    if not other.is_constant or x.shape != y.shape or any(size != 1 for size in other.shape[:-1]):
        return None
    value, one, zero = other.value.ravel(), np.ones(1, y.dtype), np.zeros(1, y.dtype)
    with np.errstate(divide="ignore", over="ignore"):
        forms = {
            "add": (one, value),
            "mul": (value, zero),
            "sub": (-one, value) if flipped else (one, -value),
        }
        if not flipped:
            forms["div"] = (1 / value, zero)
    form = forms.get(node.op.function)
    return (x, *form) if form and all(np.isfinite(part).all() for part in form) else None
