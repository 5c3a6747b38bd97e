"""Turns each integer operator into its float form between Dequantize and Quantize.

A node's `requant` is the truth about its arithmetic. Where the tensors' scales do not explain it (inside
an integer LSTM, say), a multiplication makes up the difference.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from edgesmith.formats.compose import hard_swish
from edgesmith.formats.export.standard_ops import average
from edgesmith.ir import Array, Builder, Graph, Node, Quant, Requant, Tensor, ops
from edgesmith.ir.ops.fixed_sigmoid_tanh import ONE
from edgesmith.ir.rewrite import Rewriter
from edgesmith.ir.tensor import FLOAT, INT16, INT32, limits

_KEEP_STORED_VALUES = (ops.MaxPool, ops.Reshape, ops.Slice, ops.Concat, ops.Pad, ops.Clamp)

# What a lookup table may stand for.
_TABULATED: list[Callable[[Builder, Tensor], Tensor]] = [
    lambda builder, x: builder.unary("sigmoid", x),
    lambda builder, x: builder.unary("tanh", x),
    lambda builder, x: builder.unary("exp", x),
    lambda builder, x: builder.binary("mul", x, builder.unary("sigmoid", x)),
    hard_swish,
]


def as_qdq(graph: Graph) -> Graph:
    expander = _Expander(graph)
    return expander.run(expander.expand)


def _scales(x: Tensor) -> Array:
    return np.array(x.quant.scales if x.quant else [1.0])


class _Expander(Rewriter):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self._reals: dict[Tensor, Tensor] = {}

    def expand(self, node: Node) -> Tensor | None:
        op, y = node.op, node.output
        inputs = [self[tensor] for tensor in node.inputs]
        x = inputs[0]
        match op:
            case ops.Conv() | ops.Dense() | ops.MatMul() if op.requant:
                scale = _scales(x) * _scales(inputs[1])
                factors = [self._real(tensor) for tensor in inputs[:2]]
                bias = [self._real(self._labelled(b, Quant.of(scale, 0, 0))) for b in inputs[2:]]
                return self._rescaled(
                    self.add(replace(op, requant=None), *factors, *bias), scale, op.requant, y
                )
            case ops.QuantMul():
                product = self.binary("mul", *map(self._real, inputs))
                return self._rescaled(product, _scales(x) * _scales(inputs[1]), op.requant, y)
            case ops.QuantAdd():
                unit = 2**op.shift * op.requant.factors * _scales(y)
                left, right = (
                    self._times(self._real(side), requant.factors * unit / _scales(side))
                    for side, requant in zip(inputs, (op.left, op.right), strict=True)
                )
                return self._stored(self.binary("sub" if op.subtract else "add", left, right), y, op.requant)
            case ops.Rescale():
                return self._rescaled(self._real(x), _scales(x), op.requant, y)
            case ops.AveragePool() if op.requant:
                whole = ops.AveragePool(op.window, (op.window.before, op.window.after))
                mean = average(self, whole, self._real(x))
                return self._rescaled(mean, _scales(x) / op.window.taps, op.requant, y)
            case ops.AveragePool() if not x.is_float:
                mean = average(self, ops.AveragePool(op.window), self._real(x))
                return self._labelled(self._stored(mean, replace(y, quant=x.quant)), y.quant)
            case ops.Reduce() if op.requant:
                if np.allclose(op.requant.factors * _scales(y), _scales(x), rtol=1e-3, atol=0):
                    return self._rescaled(
                        self.reduce("sum", self._real(x), op.axes), _scales(x), op.requant, y
                    )
                mean = self.reduce("mean", self._real(x), op.axes)
                return self._rescaled(mean, _scales(x) * y.size / x.size, op.requant, y)
            case ops.QuantSoftmax():
                shares = self.add(ops.Softmax(), self._times(self._real(x), op.beta))
                return self._labelled(
                    self._stored(shares, replace(y, quant=Quant.of(1 / 256, -128))), y.quant
                )
            case ops.FixedSquash(function, integer_bits):
                argument = self._times(
                    self.clamp(self.cast(x, FLOAT), *limits(INT16)), 2.0 ** (integer_bits - 15)
                )
                return self._whole(self._times(self.unary(function, argument), 2**15), y, 0, -ONE, ONE)
            case ops.Lookup():
                return self._lookup(node, x, inputs[1])
        return self._moved_as_reals(node, inputs) if isinstance(op, _KEEP_STORED_VALUES) else None

    def _moved_as_reals(self, node: Node, inputs: list[Tensor]) -> Tensor | None:
        """Wraps a quantised pool or movement in Dequantize and Quantize. That is exact, and what other tools expect."""
        op, y = node.op, node.output
        if y.dtype.itemsize > 2 or not y.quant or y.quant.axis is not None:
            return None
        if any(x.quant != y.quant for x in inputs):
            return None
        if isinstance(op, ops.Clamp):
            return self._stored(self._clamped(self._real(inputs[0]), y, *op.bounds(y.dtype)), y)
        if isinstance(op, ops.Pad):
            op = replace(op, value=(op.value - y.zero_point) * y.q.scale)
        return self._stored(self.add(op, *map(self._real, inputs)), y)

    def _lookup(self, node: Node, x: Tensor, table: Tensor) -> Tensor:
        y = node.output
        least = limits(x.dtype)[0]
        if x.quant and y.quant and x.quant.axis is None and y.quant.axis is None and y.dtype.itemsize == 1:
            scratch = Builder()
            points = scratch.constant((np.arange(256) + least - x.zero_point) * x.quant.scale)
            for function in _TABULATED:
                steps = scratch.add(ops.Quantize(y.dtype), function(scratch, points), quant=y.quant)
                if np.abs(steps.value.astype(INT32) - table.value).max() <= 1:
                    return self._stored(function(self, self._real(x)), y)
        return self.like(node, ops.Gather(0), table, self.binary("sub", self.cast(x, INT32), least))

    def _real(self, x: Tensor) -> Tensor:
        """(x - zero point) * scale. A tensor without quantisation has a scale of 1."""
        if x not in self._reals:
            self._reals[x] = self.add(ops.Dequantize(), x) if x.quant else self.cast(x, FLOAT)
        return self._reals[x]

    def _labelled(self, x: Tensor, quant: Quant | None) -> Tensor:
        if x.quant == quant:
            return x
        if x.is_constant:
            return replace(x, quant=quant)
        y = self.add(ops.Reshape(x.shape), x, name=x.name)
        y.quant = quant
        return y

    def _times(self, x: Tensor, factor: ArrayLike) -> Tensor:
        if np.allclose(factor, 1, rtol=1e-5, atol=0):
            return x
        return self.binary("mul", x, self.constant(np.squeeze(factor), FLOAT))

    def _rescaled(self, real: Tensor, scale: Array, requant: Requant, y: Tensor) -> Tensor:
        """`real` is `scale` times the integer to which `requant` applies."""
        # A channel whose factor is too small for a Requant gives zero with or without a correction.
        vanished = (requant.factors == 0) & (scale < 2.0**-31 * _scales(y))
        correction = np.where(vanished, 1, requant.factors * _scales(y) / scale)
        return self._stored(self._times(real, correction), y, requant)

    def _stored(self, real: Tensor, y: Tensor, requant: Requant | None = None) -> Tensor:
        """Quantise `real` by the scale of `y`, into a tensor that takes its place."""
        zero_point = requant.zero_point if requant else y.zero_point
        quant = Quant.of(_scales(y), zero_point)
        least, greatest = limits(y.dtype)
        low, high = (requant.low, requant.high) if requant else (least, greatest)
        if y.dtype.itemsize <= 2 and least <= zero_point <= greatest:
            clamped = self._clamped(real, replace(y, quant=quant), low, high)
            stored = self.add(ops.Quantize(y.dtype), clamped, quant=quant, name=y.name)
        else:
            stored = self._whole(self._times(real, 1 / quant.scale), y, zero_point, low, high)
        return self._labelled(stored, y.quant)

    def _whole(self, steps: Tensor, y: Tensor, zero_point: int, low: int, high: int) -> Tensor:
        """Rounds to the integer type of `y`, for types that are too wide for Quantize."""
        # 2^31 - 128 is the greatest float32 that an int32 holds.
        bounded = self.clamp(self.binary("add", steps, zero_point + 0.5), low, min(high, 2**31 - 128))
        rounded = self.unary("floor", bounded)
        stored = self.add(ops.Cast(y.dtype), rounded, name=y.name)
        self._reals[stored] = rounded
        return stored

    def _clamped(self, real: Tensor, y: Tensor, low: float, high: float) -> Tensor:
        """Apply stored bounds, except those that quantising to `y` applies anyway."""
        least, greatest = limits(y.dtype)
        lower = (low - y.zero_point) * y.q.scale if low > least else -math.inf
        upper = (high - y.zero_point) * y.q.scale if high < greatest else math.inf
        return real if (lower, upper) == (-math.inf, math.inf) else self.clamp(real, lower, upper)
