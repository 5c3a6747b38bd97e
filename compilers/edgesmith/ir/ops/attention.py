"""Scaled dot-product attention, on tensors as dense layers write them: [batch, token, channel]."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from edgesmith.ir.cache_encoding import CacheEncoding
from edgesmith.ir.fixedpoint import Requant, Rounding, multiply_high, shift_away, softmax_reciprocal
from edgesmith.ir.graph import Node, Op
from edgesmith.ir.ops.rules import common_dtype, require, require_requant
from edgesmith.ir.tensor import FLOAT, INT8, INT16, INT32, INT64, Array, DType, Quant, Shape, Tensor, limits
from edgesmith.ir.window import Span

# Integer scores and biases are int16, in steps of a sixteenth of an octave.
STEPS_PER_OCTAVE = 16
SCORE_QUANT = Quant.of(math.log(2) / STEPS_PER_OCTAVE)
# A key this many steps below the best, or more, has no weight.
FARTHEST = 255
# Weights are bytes up to this many keys. Past it, those that round to zero could add up to much of the sum.
MOST_KEYS_FOR_BYTES = 320
# The scores' factor keeps this many bits at least.
_LEAST_FACTOR_BITS = 6


@dataclass(frozen=True)
class Heads:
    """`count` heads of `depth` channels each. Head h starts at channel start + h * stride."""

    count: int
    depth: int
    start: int
    stride: int

    @classmethod
    def packed(cls, count: int, depth: int, start: int = 0) -> Self:
        return cls(count, depth, start, depth)

    @property
    def channels(self) -> Array:
        """[head, depth]"""
        return self.start + self.stride * np.arange(self.count)[:, None] + np.arange(self.depth)

    def fit(self, x: Tensor) -> bool:
        """Whether they lie within a tensor of [batch, token, channel]."""
        return bool(x.rank == 3 and x.size and self.start >= 0 and self.channels.max() < x.shape[2])

    def of(self, x: Array, count: int) -> Array:
        """[batch, head, token, depth], with each head repeated to make `count`."""
        by_head = x if x.ndim == 4 else x[..., self.channels].swapaxes(1, 2)
        return np.repeat(by_head, count // self.count, axis=1)


@dataclass(frozen=True)
class IntegerAttention:
    """The constants of the int8 form.

    score  = int16((sum((q - q's zero point) * k) * multiplier + 2^shift / 2) >> shift), saturated
    score  = int16(score + bias), saturated
    weight = weights[min(the row's greatest score - score, FARTHEST)]
    y      = requant(sum(weight * (v - v's zero point)) / sum(weight))

    K's zero point would add the same to a whole row, so it is left out. Nothing overflows 32 bits, and the
    division is a mantissa of the row's own.
    """

    multiplier: int  # below 2^15
    shift: int
    peak: int  # the weight of the greatest score
    requant: Requant  # from v's scale to the output's; it rounds twice

    @property
    def weights(self) -> Array:
        """peak * 2^(-distance / 16), rounded."""
        distance = np.arange(FARTHEST + 1)
        return np.asarray((self.first_octave[distance % 16] >> (distance // 16)) + 1 >> 1).astype(INT16)

    @property
    def first_octave(self) -> Array:
        """Twice the first 16 weights, rounded down. A vector unit shifts these to get the others."""
        return np.asarray(2 * self.peak * 2 ** (-np.arange(16) / STEPS_PER_OCTAVE)).astype(INT64)

    @property
    def peak_bits(self) -> int:
        return self.peak.bit_length() - 1

    def mantissas(self, totals: Array) -> Array:
        """requant's mantissa * 2^peak_bits / total, for each row's sum of weights."""
        length = np.frexp(totals)[1].astype(INT64)
        quotient = multiply_high(softmax_reciprocal(totals, length), self.requant.mantissas[0])
        return np.asarray(quotient >> (length - 1 - self.peak_bits))

    @property
    def exponent(self) -> int:
        """Goes with each row's mantissa. It is never positive."""
        return self.requant.exponents[0] - self.peak_bits


@dataclass(frozen=True)
class Attention(Op):
    """softmax(scale * Q K' + bias) V for each head, as [batch, query, head * V's depth].

    Inputs: q [batch, query, channel], k and v [batch, key, channel], which may all be one tensor, and optionally
    a bias [batch, head, query, key]. Its head and query axes may have size 1, and its batch repeats: sample b
    takes entry b modulo their number. K and V may have fewer heads, of which each serves consecutive ones of Q.
    Either may also be [batch, head, key, depth], as a cache is; its `Heads` are then packed.

    An optional last input, int32[2], has the true numbers of queries and keys. Nothing past them is read, and a query
    that is past them, or sees no key, gives zeros.
    """

    query: Heads
    key: Heads
    value: Heads
    scale: float
    # A row whose softmax is NaN, as when all its keys are masked with -inf, gives zeros.
    zeroes_nan: bool = False
    integer: IntegerAttention | None = None
    causal: bool = False  # query i sees the keys up to its own, which is number keys - queries + i
    window: int | None = None  # and then only so many, its own included
    # Of K and V in the float form. Their `Heads` have the depth of the values, and the start and stride of the entries.
    encoding: CacheEncoding = CacheEncoding.FLOAT32

    @staticmethod
    def is_sized(inputs: Sequence[Tensor]) -> bool:
        """Whether the last input has the true sizes."""
        return inputs[-1].dtype == INT32

    @classmethod
    def biases(cls, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """None or one."""
        return inputs[3 : len(inputs) - cls.is_sized(inputs)]

    def decoder_feature(self, inputs: Sequence[Tensor]) -> str | None:
        """What it has beyond every query against every key of [batch, key, channel], if anything."""
        if self.is_sized(inputs):
            return "sizes that are given at run time"
        if self.causal:
            return "a causal mask"
        if self.encoding is not CacheEncoding.FLOAT32:
            return f"a cache in {self.encoding}"
        return "K or V in a cache's layout" if any(x.rank == 4 for x in inputs[1:3]) else None

    @property
    def stored_heads(self) -> tuple[Heads, Heads, Heads]:
        """Of Q, K and V, each as deep as its entries are wide."""
        key, value = (replace(x, depth=self.encoding.width(x.depth)) for x in (self.key, self.value))
        return self.query, key, value

    def visible(self, queries: int, keys: int) -> Array:
        """[query, key], at the true sizes."""
        if not self.causal:
            return np.ones((queries, keys), bool)
        age = np.arange(keys - queries, keys)[:, None] - np.arange(keys)
        return np.asarray((age >= 0) & (age < (self.window or keys)))

    @classmethod
    def true_sizes(cls, node: Node, values: Sequence[Array]) -> tuple[int, int]:
        """The queries and the keys."""
        bounds = node.output.shape[1], node.inputs[1].shape[-2]
        queries, keys = np.clip(values[-1], 0, bounds) if cls.is_sized(node.inputs) else bounds
        return int(queries), int(keys)

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        q, k, v = inputs[:3]
        dtype, stored = (INT8, INT8) if self.integer else (FLOAT, self.encoding.dtype)
        require(q.dtype == dtype and common_dtype(k, v) == stored, f"it cannot take {q} and {k}")
        for x, heads in zip((q, k, v), self.stored_heads, strict=True):
            is_by_head = x is not q and x.rank == 4 and x.size and heads == Heads.packed(*x.shape[1::2])
            fits = (is_by_head or heads.fit(x)) and not self.query.count % heads.count
            require(fits, f"its heads do not fit {x}")
        (batch, queries, _), keys, count = q.shape, k.shape[-2], self.query.count
        fits = batch == k.shape[0] == v.shape[0] and keys == v.shape[-2]
        require(fits and self.query.depth == self.key.depth, f"{q}, {k} and {v} do not fit each other")
        require(not self.is_sized(inputs) or inputs[-1].shape == (2,), f"{inputs[-1]} is not two sizes")
        require(self.window is None or (self.causal and self.window > 0), "its window is not a causal one")
        for x in self.biases(inputs):
            fits = x.rank == 4 and x.shape[1] in (1, count) and x.shape[2] in (1, queries)
            fits = fits and x.shape[3] == keys and not batch % x.shape[0]
            require(fits and x.dtype == (INT16 if self.integer else FLOAT), f"its bias {x} does not fit")
        if self.integer:
            require_requant(self.integer.requant, dtype)
        return (batch, queries, count * self.value.depth), dtype

    def in_integers(
        self, q: Tensor, k: Tensor, v: Tensor, output: Quant, low: int = -128, high: int = 127
    ) -> Self | None:
        """For int8 inputs, and a bias in `SCORE_QUANT`. None where 32 bits are too few."""
        keys = k.shape[-2]
        peak = 255 if keys <= MOST_KEYS_FOR_BYTES else min(2**14 - 1, (2**31 - 1) // (255 * keys))
        factor, ratio = self.scale * q.q.scale * k.q.scale / SCORE_QUANT.scale, v.q.scale / output.scale
        if peak < 255 or factor <= 0 or not 2**-16 < ratio < 2 ** (peak.bit_length() - 1) - 1:
            return None
        largest = self.query.depth * 128 * max(127 - q.zero_point, 128 + q.zero_point)
        for shift in range(30, 0, -1):
            multiplier = round(factor * 2**shift)
            if multiplier < 2**15 and largest * multiplier + 2 ** (shift - 1) < 2**31:
                # The second case has scores so small that the factor's rounding moves none by a step.
                if multiplier < 2**_LEAST_FACTOR_BITS and largest > 2**shift:
                    return None
                requant = Requant.of(ratio, Rounding.TWICE, output.zero_point, low, high)
                return replace(self, integer=IntegerAttention(multiplier, shift, peak, requant))
        return None

    def evaluate(self, node: Node, *values: Array) -> Array:
        count, (queries, keys) = self.query.count, self.true_sizes(node, values)
        parts = zip(self.stored_heads, values[:3], (queries, keys, keys), strict=True)
        q, k, v = (heads.of(x[..., :tokens, :], count) for heads, x, tokens in parts)
        q, k, v = (x.astype(np.float64) for x in (q, self.encoding.values_of(k), self.encoding.values_of(v)))
        zero = self.integer.requant.zero_point if self.integer else 0.0
        y = np.full((*node.output.shape[:2], count, self.value.depth), zero, np.float64)
        seen = self.visible(queries, keys)
        live = np.flatnonzero(seen.any(-1))
        row = self._integer_rows if self.integer else self._float_rows
        bias = values[3] if self.biases(node.inputs) else np.zeros((1, 1, 1, 1), INT8)
        for sample, head in np.ndindex(len(y), count * bool(live.size)):
            at, own = (sample, head), bias[sample % len(bias), head % bias.shape[1], :, :keys]
            own = own[live] if len(own) > 1 else own
            y[sample, live, head] = row(node, q[at][live], k[at], v[at], own, seen[live])
        return y.reshape(node.output.shape)

    def _float_rows(self, node: Node, q: Array, k: Array, v: Array, bias: Array, seen: Array) -> Array:
        # The sum is rounded to float32, so that a huge mask absorbs the scores as it does in the source.
        scores = np.where(seen, (q @ k.T * self.scale).astype(FLOAT) + bias, -np.inf)
        powers = np.exp(scores - scores.max(-1, keepdims=True))
        total = powers.sum(-1, keepdims=True, dtype=np.float64)
        return np.where(self.zeroes_nan & np.isnan(total), 0, powers @ v / total)

    def _integer_rows(self, node: Node, q: Array, k: Array, v: Array, bias: Array, seen: Array) -> Array:
        assert self.integer
        form, requant = self.integer, self.integer.requant
        sums = ((q - node.inputs[0].zero_point) @ k.T).astype(INT64)
        scores = np.clip((sums * form.multiplier + (1 << form.shift - 1)) >> form.shift, *limits(INT16))
        scores = np.where(seen, np.clip(scores + bias, *limits(INT16)), limits(INT32)[0])
        weights = form.weights[np.minimum(scores.max(-1, keepdims=True) - scores, FARTHEST)]
        mantissa = form.mantissas(weights.sum(-1, keepdims=True, dtype=INT64))
        mean = shift_away(multiply_high(weights @ (v - node.inputs[2].zero_point), mantissa), -form.exponent)
        return np.asarray(np.clip(mean + requant.zero_point, requant.low, requant.high))

    def macs(self, node: Node) -> int:
        batch, queries, _ = node.output.shape
        pairs = batch * self.query.count * queries * node.inputs[1].shape[-2]
        return pairs * (self.query.depth + self.value.depth)

    def spans(self, node: Node, axis: int) -> dict[int, Span]:
        """A tile is some samples or, with one sample, some queries."""
        spans = dict.fromkeys((0, 1, 2) if axis == 0 else (0,), Span(axis))
        if self.biases(node.inputs) and node.inputs[3].shape[2 * axis] == node.output.shape[axis]:
            spans[3] = Span(2 * axis)
        return spans
