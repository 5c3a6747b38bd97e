"""Computes only the tokens that are read, as when a classifier takes one token of a transformer's last layer."""

import math
from dataclasses import replace
from typing import NamedTuple

from edgesmith.ir import Builder, Graph, Node, Op, Span, Tensor, ops
from edgesmith.ir.ops.normalise import AlongLastAxis
from edgesmith.ir.rewrite import Rewriter

_ROW_WISE = (ops.Elementwise, ops.Dense, ops.PackedDense, ops.Rotary, AlongLastAxis, ops.QuantNormalise)


class Cut(NamedTuple):
    """A range of indices along an axis that is not the last."""

    axis: int
    start: int
    size: int

    def of(self, b: Builder, x: Tensor) -> Tensor:
        return b.slice(x, {self.axis: slice(self.start, self.start + self.size)})


def hoist_slices(graph: Graph) -> Graph:
    cuts = _needed_cuts(graph)
    if not cuts:
        return graph
    b = Rewriter(graph)

    def part(x: Tensor, cut: Cut) -> Tensor:
        return b[x] if x in cuts else cut.of(b, b[x])

    def rule(node: Node) -> Tensor | None:
        op, x = node.op, node.inputs[0]
        if isinstance(op, ops.Slice) and (cut := cuts.get(x)):
            starts = tuple(0 if axis == cut.axis else start for axis, start in enumerate(op.starts))
            whole = op.shape == b[x].shape and set(op.steps) == {1}
            return b.like(node, ops.Reshape(op.shape) if whole else replace(op, starts=starts), b[x])
        if not (cut := cuts.get(node.output)):
            return None
        asked = input_cuts(node, cut) or {}
        inputs = (part(x, asked[at]) if at in asked else b[x] for at, x in enumerate(node.inputs))
        return b.like(node, narrowed(op, cut), *inputs)

    return b.run(rule)


def narrowed(op: Op, cut: Cut) -> Op:
    """The operator that gives that part of the output."""
    if isinstance(op, ops.Reshape):
        return ops.Reshape((*op.shape[: cut.axis], cut.size, *op.shape[cut.axis + 1 :]))
    return op


def _needed_cuts(graph: Graph) -> dict[Tensor, Cut]:
    """The tensors of which all readers need the same part, and whose nodes can compute just that."""
    asked: dict[Tensor, Cut | None] = dict.fromkeys(graph.results)
    cuts = {}
    for node in reversed(graph.nodes):
        cut = asked.get(node.output) if len(node.outputs) == 1 else None
        wanted = input_cuts(node, cut) if cut else None
        if cut and wanted is not None:
            cuts[node.output] = cut
        elif isinstance(node.op, ops.Slice):
            wanted = _sliced_cuts(node.op, node.inputs[0])
        for at, x in enumerate(node.inputs):
            part = (wanted or {}).get(at)
            asked[x] = part if asked.get(x, part) == part else None
    return cuts


def _sliced_cuts(op: ops.Slice, x: Tensor) -> dict[int, Cut]:
    for axis in range(x.rank - 1):
        if op.shape[axis] < x.shape[axis] and op.steps[axis] == 1:
            return {0: Cut(axis, op.starts[axis], op.shape[axis])}
    return {}


def input_cuts(node: Node, cut: Cut) -> dict[int, Cut] | None:
    """By input position, for that part of the output. None if the node must be computed whole."""
    op = node.op
    if any(x.quant and x.quant.axis is not None and not x.is_constant for x in (*node.inputs, node.output)):
        return None
    if isinstance(op, ops.Reshape):
        shape, wanted = node.inputs[0].shape, (math.prod(op.shape[: cut.axis]), op.shape[cut.axis])
        axes = [axis for axis in range(len(shape) - 1) if (math.prod(shape[:axis]), shape[axis]) == wanted]
        return {0: cut._replace(axis=axes[0])} if axes else None
    if isinstance(op, ops.MatMul) and cut.axis == node.output.rank - 2:
        return {0: cut._replace(axis=node.inputs[0].rank - 2)}
    is_queries = (
        isinstance(op, ops.Attention) and cut.axis == 1 and not (op.causal or op.is_sized(node.inputs))
    )
    is_of_rows = isinstance(op, ops.Reduce) and all(axis > cut.axis for axis in op.axes)
    if not (is_queries or is_of_rows or isinstance(op, _ROW_WISE)):
        return None
    spans: dict[int, Span] = op.spans(node, cut.axis) or {}
    if isinstance(op, ops.Lookup | ops.Interpolate):
        spans = {0: spans[0]}
    if any((quant := node.inputs[at].quant) and quant.axis is not None for at in spans):
        return None
    return {at: cut._replace(axis=span.axis) for at, span in spans.items()}
