"""Writes attention and rotary embeddings out, for the formats and devices that have no such operators."""

import math
from collections.abc import Collection

import numpy as np

from edgesmith.ir import Graph, Node, Port, Tensor, ops
from edgesmith.ir.cache_encoding import CacheEncoding
from edgesmith.ir.ops.attention import Heads
from edgesmith.ir.rewrite import Rewriter
from edgesmith.ir.tensor import INT8, INT32, limits


def expand_attention(graph: Graph, kept: Collection[Node] = ()) -> Graph:
    """The int8 form becomes float arithmetic between Dequantize and Quantize: close, but not bit for bit.

    Attention on an encoded cache stays.
    """
    if not any(isinstance(node.op, ops.Attention | ops.Rotary) for node in graph.nodes):
        return graph
    b = Rewriter(graph)

    def rule(node: Node) -> Tensor | None:
        op = node.op
        if isinstance(op, ops.Rotary):
            return b.like(node, ops.Reshape(node.output.shape), _rotated(b, op, *(b[x] for x in node.inputs)))
        if not isinstance(op, ops.Attention) or node in kept or op.encoding is not CacheEncoding.FLOAT32:
            return None
        y = _attend(b, op, *(b[x] for x in node.inputs))
        if op.integer:
            y, requant = b.add(ops.Quantize(), y, quant=node.output.quant), op.integer.requant
            y = y if (requant.low, requant.high) == limits(INT8) else b.clamp(y, requant.low, requant.high)
        return b.like(node, ops.Reshape(node.output.shape), b.transpose(y, (0, 2, 1, 3)))

    return b.run(rule)


def written_out(node: Node) -> list[Node]:
    """The nodes that compute an Attention's output from its inputs."""
    inputs = [Port.of(x.name, x) for x in dict.fromkeys(node.inputs) if not x.is_constant]
    *steps, last = expand_attention(Graph([node], inputs, [Port.of("", node.output)])).nodes
    return [*steps, Node(last.op, last.inputs, node.output, last.sources)]


def _attend(b: Rewriter, op: ops.Attention, *inputs: Tensor) -> Tensor:
    """[batch, head, query, depth]"""
    (q, k, v), count = inputs[:3], op.query.count
    seen = _seen(b, op, inputs)

    def real(x: Tensor) -> Tensor:
        if x.is_float:
            return x
        return b.constant(x.centred(x.value) * x.q.scale) if x.is_constant else b.add(ops.Dequantize(), x)

    def matrices(x: Tensor, heads: Heads, *order: int) -> Tensor:
        return real(b.transpose(_split(b, x, heads, count), (0, 2, *order)))

    queries = matrices(q, op.query, 1, 3)
    queries = queries if op.scale == 1 else b.binary("mul", queries, op.scale)
    scores = b.add(ops.MatMul(), queries, matrices(k, op.key, 3, 1))
    for bias in map(real, op.biases(inputs)):
        repeats = q.shape[0] // bias.shape[0] if bias.shape[0] > 1 else 1
        scores = b.binary("add", scores, b.concat([bias] * repeats, 0))
    weights = b.add(ops.Softmax(), b.select(seen, scores, -math.inf) if seen else scores)
    if op.zeroes_nan:
        weights = b.select(b.binary("eq", weights, weights), weights, 0)
    values = matrices(v, op.value, 1, 3)
    if seen and not (seen.is_constant and seen.value.any(-1).all()):
        weights = b.select(seen, weights, 0)
    if op.is_sized(inputs):
        keys = b.constant(np.arange(v.shape[-2])[:, None], INT32)
        values = b.select(b.binary("lt", keys, b.slice(inputs[-1], {0: slice(1, 2)})), values, 0)
    return b.add(ops.MatMul(), weights, values)


def _seen(b: Rewriter, op: ops.Attention, inputs: tuple[Tensor, ...]) -> Tensor | None:
    """[query, key], unless every query sees every key."""
    bounds = inputs[0].shape[1], inputs[1].shape[-2]
    if not op.is_sized(inputs):
        return b.constant(op.visible(*bounds)) if op.causal else None
    query, key = b.constant(np.arange(bounds[0])[:, None], INT32), b.constant(np.arange(bounds[1]), INT32)
    queries, keys = (b.clamp(b.slice(inputs[-1], {0: slice(at, at + 1)}), 0, bounds[at]) for at in range(2))
    if op.causal:
        keys = b.binary("add", b.binary("sub", keys, queries), b.binary("add", query, 1))
    seen = b.binary("and", b.binary("lt", query, queries), b.binary("lt", key, keys))
    return b.binary("and", seen, b.binary("le", b.binary("sub", keys, op.window), key)) if op.window else seen


def _rotated(b: Rewriter, op: ops.Rotary, x: Tensor, *angles: Tensor) -> Tensor:
    """[batch, token, head, depth]"""
    x = _split(b, x, op.heads, op.heads.count)

    def turned(own: slice, other: slice) -> Tensor:
        cos, sin = (b.slice(each, {2: own}) if each.shape[2] == op.rotated else each for each in angles)
        along, across = (
            b.binary("mul", b.slice(x, {3: side}), b.reshape(factor, (*factor.shape[:2], 1, -1)))
            for side, factor in ((own, cos), (other, sin))
        )
        y = b.binary("add" if own.start else "sub", along, across)
        return b.reshape(y, (*y.shape, 1)) if op.interleaved else y

    pairs = b.concat([turned(*op.pairs), turned(*op.pairs[::-1])], -1)
    return b.concat([b.reshape(pairs, (*x.shape[:3], -1)), b.slice(x, {3: slice(op.rotated, None)})], 3)


def _split(b: Rewriter, x: Tensor, heads: Heads, count: int) -> Tensor:
    """[batch, token, head, depth], with each head repeated to make `count`."""
    if x.rank == 4:
        x = b.reshape(b.transpose(x, (0, 2, 1, 3)), (x.shape[0], x.shape[2], -1))
    starts = [int(start) for start in heads.channels[:, 0].repeat(count // heads.count)]
    is_packed = heads.count == count and heads.stride == heads.depth
    runs = [(heads.start, count * heads.depth)] if is_packed else [(start, heads.depth) for start in starts]
    parts = [b.slice(x, {2: slice(start, start + length)}) for start, length in runs]
    return b.reshape(b.concat(parts, 2), (*x.shape[:2], count, heads.depth))
