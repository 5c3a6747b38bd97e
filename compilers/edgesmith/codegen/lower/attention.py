"""Attention, one row of scores at a time."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial

from edgesmith.codegen.expr import Expr, Load, apply, call, clamp, number, select
from edgesmith.codegen.loops import Memory
from edgesmith.codegen.lower.cache_encoding import decoded
from edgesmith.codegen.lower.elementwise import requantised_by
from edgesmith.codegen.lower.layer_loops import LayerLoops, lower_head
from edgesmith.ir import Node, ops
from edgesmith.ir.ops.attention import FARTHEST, IntegerAttention
from edgesmith.ir.tensor import FLOAT, INT8, INT16, INT32, INT64, limits


@dataclass(frozen=True)
class Row:
    """One query of one head."""

    op: ops.Attention
    node: Node
    loops: LayerLoops
    scores: Memory  # and then their weights
    sample: Expr
    query: Expr
    head: Expr
    # The first key and the stop, where it does not see all.
    seen: tuple[Expr, Expr] | None = field(default=None, kw_only=True)

    @property
    def keys(self) -> int:
        return self.scores.shape[0]

    def stored(self, position: int, token: Expr, channel: Expr) -> Load:
        """Of q, k or v."""
        heads = (self.op.query, self.op.key, self.op.value)[position]
        x, head = self.loops.input(self.node, position), self.head / (self.op.query.count // heads.count)
        if len(x.shape) == 4:
            return x[[self.sample, head, token, channel]]
        return x[[self.sample, token, head * heads.stride + heads.start + channel]]

    def each_key(self, parallel: bool = False) -> AbstractContextManager[Expr]:
        return self.loops.search(*self.seen) if self.seen else self.loops.loop(0, self.keys, parallel)

    def element(self, position: int, token: Expr, channel: Expr) -> Expr:
        """An integer as int32."""
        op, entry = self.op, partial(self.stored, position, token)
        if position and not op.integer:
            return decoded(self.loops, op.encoding, entry, (op.key, op.value)[position - 1].depth, channel)
        return entry(channel).to(INT32) if op.integer else entry(channel)

    def biases(self, key: Expr) -> list[Expr]:
        """None or one."""
        if not self.op.biases(self.node.inputs):
            return []
        bias = self.loops.input(self.node, 3)
        axes = zip((self.sample, self.head, self.query), bias.shape, strict=False)
        outer = [at if at.bounds and at.bounds[1] < size else apply("rem", at, size) for at, size in axes]
        return [bias[[*outer, key]]]

    def summed(self, term: Callable[[Expr], Expr], depth: int | None = None) -> Expr:
        """Over the keys, or else over so many channels."""
        total = self.loops.mutable(number(0, INT32 if self.op.integer else FLOAT))
        with self.loops.loop(0, depth) if depth else self.each_key() as k:
            self.loops.assign(total, total + term(k))
        return total

    def greatest(self) -> Expr:
        best = self.loops.mutable(self.scores[self.seen[0] if self.seen else 0], "best")
        with self.each_key() as key:
            self.loops.assign(best, apply("max", best, self.scores[key]))
        return best

    def write(self, channel: Expr, value: Expr) -> None:
        self.loops.write([self.sample, self.query, self.head * self.op.value.depth + channel], value)


@lower_head.register
def _attention(op: ops.Attention, node: Node, loops: LayerLoops) -> None:
    scores = loops.reserve_scratch(node.inputs[1].shape[-2], INT16 if op.integer else FLOAT)
    with loops.each_output(skip=[2]) as (sample, query, _), loops.loop(0, op.query.count, True) as head:
        row = Row(op, node, loops, scores, sample, query, head)
        if not (op.causal or op.is_sized(node.inputs)):
            _attend(row)
            return
        first, stop = _seen_keys(row)
        with loops.when(first < stop):
            _attend(replace(row, seen=(first, stop)))
        with loops.when(first >= stop), loops.loop(0, op.value.depth, parallel=True) as channel:
            row.write(
                channel, number(op.integer.requant.zero_point, INT8) if op.integer else number(0, FLOAT)
            )


def _seen_keys(row: Row) -> tuple[Expr, Expr]:
    """The first and the stop. A query past the true ones sees none."""
    op, node, loops = row.op, row.node, row.loops
    bounds = node.output.shape[1], row.keys
    queries, keys = (
        loops.let(clamp(loops.input(node, len(node.inputs) - 1)[at], 0, bound), "size")
        if op.is_sized(node.inputs)
        else number(bound)
        for at, bound in enumerate(bounds)
    )
    stop = clamp(keys - queries + row.query + 1, 0, row.keys) if op.causal else keys
    stop = loops.let(select(row.query < queries, stop, 0), "end")
    return loops.let(clamp(stop - (op.window or row.keys), 0, row.keys - 1), "begin"), stop


def _attend(row: Row) -> None:
    if row.op.integer:
        _integer_row(row, row.op.integer)
    else:
        _float_row(row)


def _float_row(row: Row) -> None:
    op, loops, scores = row.op, row.loops, row.scores
    with row.each_key(parallel=True) as key:
        product = row.summed(lambda k: row.element(0, row.query, k) * row.element(1, key, k), op.query.depth)
        score = loops.let(product * op.scale, "score")
        loops.assign(scores[key], sum(row.biases(key), score))
    best = row.greatest()
    with row.each_key(parallel=True) as key:
        loops.assign(scores[key], apply("exp", scores[key] - best))
    factor = loops.let(number(1, FLOAT) / row.summed(lambda k: scores[k]), "factor")
    with loops.loop(0, op.value.depth, parallel=True) as channel:
        mean = row.summed(lambda k: scores[k] * row.element(2, k, channel)) * factor
        row.write(channel, select(apply("eq", factor, factor), mean, 0) if op.zeroes_nan else mean)


def _integer_row(row: Row, form: IntegerAttention) -> None:
    query_zero = row.node.inputs[0].zero_point

    def product(key: Expr) -> Expr:
        return row.summed(
            lambda k: (row.element(0, row.query, k) - query_zero) * row.element(1, key, k), row.op.query.depth
        )

    def weighted(channel: Expr) -> Expr:
        return row.summed(lambda k: row.scores[k].to(INT32) * row.element(2, k, channel))

    integer_means(row, form, *integer_weights(row, form, product), weighted)


def integer_weights(row: Row, form: IntegerAttention, product: Callable[[Expr], Expr]) -> tuple[Expr, Expr]:
    """Leaves the weights in `row.scores`, from the query's product with each key. Gives their total and mantissa."""
    loops, scores = row.loops, row.scores
    with row.each_key(parallel=True) as key:
        scaled = apply("shr", product(key) * form.multiplier + (1 << form.shift - 1), form.shift)
        score = clamp(replace(scaled, bounds=limits(INT32)), *limits(INT16))
        for bias in row.biases(key):
            score = clamp(score + bias.to(INT32), *limits(INT16))
        loops.assign(scores[key], score.to(INT16))
    best, weights = row.greatest().to(INT32), loops.table(form.weights)
    with row.each_key(parallel=True) as key:
        loops.assign(scores[key], weights[clamp(best - scores[key].to(INT32), 0, FARTHEST)])
    total = row.summed(lambda k: scores[k].to(INT32))
    length = loops.let(call("bit_length", INT32, total.to(INT64)), "length")
    reciprocal = call("softmax_reciprocal", INT32, total.to(INT64), length)
    quotient = call("multiply_high", INT32, reciprocal, form.requant.mantissas[0])
    return total, loops.let(apply("shr", quotient, length - (1 + form.peak_bits)), "mantissa")


def integer_means(
    row: Row, form: IntegerAttention, total: Expr, mantissa: Expr, weighted: Callable[[Expr], Expr]
) -> None:
    """Writes the row's output, from each channel's weighted sum of stored values."""
    with row.loops.loop(0, row.op.value.depth, parallel=True) as channel:
        centred = weighted(channel) - total * row.node.inputs[2].zero_point
        row.write(channel, requantised_by(form.requant, centred, mantissa, number(form.exponent)).to(INT8))
