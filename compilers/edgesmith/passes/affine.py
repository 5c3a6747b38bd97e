"""Folds per-channel scales and shifts, such as batch norm and a separate bias, into the layer before them."""

from dataclasses import replace

import numpy as np

from edgesmith.ir import Array, Graph, Node, Op, Tensor, ops
from edgesmith.ir.rewrite import Rewriter
from edgesmith.passes.packed.tie import tied_tables


def fold_affine(graph: Graph) -> Graph:
    rewriter, read_once = Rewriter(graph), graph.sole_consumers()
    tied = tied_tables(graph)
    shared: set[Tensor] = set()  # of the new graph

    def rule(node: Node) -> Tensor:
        y = folded(node) or rewriter.copy(node)[0]
        if node.output not in read_once:
            shared.add(y)
        return y

    def folded(node: Node) -> Tensor | None:
        found = as_affine(node)
        if found is None or found[0] not in read_once:
            return None
        x, scale, shift = found
        layer = rewriter.made.get(rewriter[x])
        moves: list[Node] = []  # such as those that interleave a transposed convolution's phases
        while layer and _keeps_channels(layer, x.shape[-1]) and layer.inputs[0] not in shared:
            moves.insert(0, layer)
            layer = rewriter.made.get(layer.inputs[0])
        if layer and isinstance(layer.op, ops.PackedDense) and not moves and np.all(scale == 1):
            return _with_shift(rewriter, node, layer, layer.op.bias_position, shift)
        if layer is None or not isinstance(layer.op, ops.Conv if moves else (ops.Conv, ops.Dense)):
            return None
        source, weights, bias = layer.inputs
        if not (weights.is_constant and bias.is_constant) or (weights in tied and np.any(scale != 1)):
            return None
        scale, shift = np.resize(scale, bias.shape), np.resize(shift, bias.shape)
        if np.any(scale != 1):
            weights = replace(weights, data=weights.value * scale.reshape(-1, *(1,) * (weights.rank - 1)))
        rewriter.absorb(layer)
        op: Op = layer.op
        inputs = [source, weights, replace(bias, data=bias.value * scale + shift)]
        for move in moves:
            op, inputs = move.op, [rewriter.add(op, *inputs)]
        return rewriter.like(node, op, *inputs)

    return rewriter.run(rule)


def _with_shift(rewriter: Rewriter, node: Node, layer: Node, position: int, shift: Array) -> Tensor | None:
    inputs = list(layer.inputs)
    if not inputs[position].is_constant:
        return None
    inputs[position] = replace(inputs[position], data=inputs[position].value + shift)
    rewriter.absorb(layer)
    return rewriter.like(node, layer.op, *inputs)


def _keeps_channels(node: Node, channels: int) -> bool:
    """Whether it only moves whole runs of this many elements."""
    op, x = node.op, node.inputs[0]
    if not x.rank or x.shape[-1] % channels:
        return False
    if isinstance(op, ops.Transpose):
        return op.permutation[-1] == x.rank - 1
    if isinstance(op, ops.Slice):
        return (op.steps[-1], op.shape[-1]) == (1, x.shape[-1])
    return isinstance(op, ops.Reshape)


def as_affine(node: Node, by_row: bool = False) -> tuple[Tensor, Array, Array] | None:
    """(x, scale, shift) if the node is x * scale + shift, with finite values along the last axis.

    With `by_row` they lie along the other axes instead, and keep their shape.
    """
    y = node.output
    if not isinstance(node.op, ops.Binary) or not y.is_float or not y.rank:
        return None
    flipped = node.inputs[0].is_constant
    x, other = node.inputs[::-1] if flipped else node.inputs
    repeated = other.shape[-1:] if by_row else other.shape[:-1]
    if not other.is_constant or x.shape != y.shape or any(size != 1 for size in repeated):
        return None
    value = np.atleast_1d(other.value) if by_row else other.value.ravel()
    one, zero = np.ones(1, y.dtype), np.zeros(1, y.dtype)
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
