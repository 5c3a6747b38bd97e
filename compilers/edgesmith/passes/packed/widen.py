"""Writes packed operators out as float ones, for the quantiser and for formats that have no packed weights."""

import functools
from dataclasses import replace

from edgesmith.ir import Builder, Graph, Node, Tensor, ops
from edgesmith.ir.encoding import PackedWeights
from edgesmith.ir.ops.packed import Activations
from edgesmith.ir.regions import rewrite_regions
from edgesmith.ir.rewrite import Rewriter
from edgesmith.passes.packed.steps import steps_of


def has_packed_weights(graph: Graph) -> bool:
    return any(isinstance(node.op, ops.PackedOp) for node in ops.all_nodes(graph))


def widen_packed(graph: Graph) -> Graph:
    """Activations are no longer quantised. `with_float_activations`, run first, keeps their rounding."""
    if not has_packed_weights(graph):
        return graph
    b = Rewriter(graph)

    @functools.cache
    def floats(op: ops.PackedOp, *constants: Tensor) -> Tensor:
        return b.constant(PackedWeights(op.encoding, *(x.value for x in constants)).decoded())

    def rule(node: Node) -> Tensor | None:
        op, x = node.op, b[node.inputs[0]]
        if not isinstance(op, ops.PackedOp):
            return None
        weights = floats(ops.PackedGather(op.encoding), *op.constants(node.inputs))
        if isinstance(op, ops.PackedDense):
            return b.like(node, ops.Dense(), x, weights, b[node.inputs[op.bias_position]])
        return b.like(node, ops.Gather(0), weights, x)

    return rewrite_regions(b.run(rule), widen_packed)


def widen_for(graph: Graph, format_name: str) -> Graph:
    """With a note, for a format that has no packed weights."""
    if not has_packed_weights(graph):
        return graph
    note = (
        f"{format_name} has no packed weights, so they are written as float32. ONNX would keep them packed."
    )
    return widen_packed(replace(graph, notes=[*graph.notes, note]))


def with_float_activations(graph: Graph) -> Graph:
    """Packed products take floats, which plain operators have rounded as the products would."""
    b = Rewriter(graph)

    def rule(node: Node) -> Tensor | None:
        op = node.op
        if not isinstance(op, ops.PackedDense) or op.activations == Activations.FLOAT:
            return None
        x, *parameters = (b[each] for each in node.inputs)
        given = parameters.pop() if op.activations == Activations.GIVEN else None
        return b.like(node, ops.PackedDense(op.encoding), _rounded(b, op, x, given), *parameters)

    return b.run(rule) if has_packed_weights(graph) else graph


def _rounded(b: Builder, op: ops.PackedDense, x: Tensor, given: Tensor | None) -> Tensor:
    steps, scales, zero_points = steps_of(b, op.activations, op.activation_block, x, given)
    blocks = b.binary("mul", b.binary("sub", steps, zero_points) if zero_points else steps, scales)
    return b.slice(b.reshape(blocks, (*x.shape[:-1], -1)), {-1: slice(x.shape[-1])})
