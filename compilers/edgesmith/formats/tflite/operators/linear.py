"""Convolutions and matrix products."""

from collections.abc import Callable

import numpy as np

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.formats import compose
from edgesmith.formats.tflite.arithmetic import (
    activate,
    as_float,
    like_double,
    output_requant,
    relabel,
    saturating,
)
from edgesmith.formats.tflite.call import TfliteCall, handles, one_scale
from edgesmith.formats.tflite.hybrid import hybrid_product
from edgesmith.formats.tflite.int64 import Int64, multiply_exactly, requantise_sum
from edgesmith.formats.tflite.operators.pooling import window_of, window_over
from edgesmith.formats.tflite.storage import require_modest
from edgesmith.ir import Array, Quant, Requant, Rounding, Tensor
from edgesmith.ir.tensor import FLOAT, INT8, INT16, INT32, INT64, UINT8

# Builds the product of an input, weights and a bias, given the rescaling and the result's quantisation.
Product = Callable[[Tensor, Tensor, Tensor | None, Requant | None, Quant | None], Tensor]


def _factors(call: TfliteCall, x: Tensor, weights: Tensor) -> Array:
    if weights.quant is None:
        raise ModelError(f"its weights {weights} have no scale")
    return np.asarray(np.array(weights.quant.scales) * one_scale(x).scale / call.quant.scale)


def _weighted(
    call: TfliteCall,
    product: Product,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    rounding: Rounding = Rounding.TWICE,
) -> Tensor:
    if not x.size or not weights.size:
        raise ModelError(f"it cannot multiply {x} by {weights}")
    if bias is not None:
        bias = call.builder.reshape(bias, (-1,)) if bias.size else None
    if x.dtype == FLOAT:
        return activate(call, product(x, as_float(call, weights), bias, None, None))
    if x.dtype not in (INT8, UINT8, INT16) or weights.dtype.itemsize != 1 or call.dtype != x.dtype:
        raise UnsupportedError(f"it cannot make {call.dtype} from {x} and the weights {weights}")
    factors = _factors(call, x, weights)
    needs_int64 = x.dtype == INT16 and (bias is None or bias.dtype == INT64)
    requant = output_requant(call, saturating(factors) if needs_int64 else factors, rounding)
    if x.dtype == INT16 and rounding == Rounding.AWAY:
        return multiply_exactly(_int64_sums(call, product, x, weights, bias), factors, requant, INT16)
    if needs_int64:
        return requantise_sum(_int64_sums(call, product, x, weights, bias), requant, INT16)
    if rounding == Rounding.AWAY:
        requant = like_double(requant, saturating(factors))
    return product(x, weights, bias, requant, call.quant)


def _int64_sums(call: TfliteCall, product: Product, x: Tensor, weights: Tensor, bias: Tensor | None) -> Int64:
    """16-bit activations sum in 64 bits. Where 32 might overflow, their two bytes are multiplied apart."""
    builder = call.builder

    def sums(part: Tensor) -> Int64:
        return Int64.of(builder, product(part, weights, None, None, None))

    rows = weights.centred(weights.value).reshape(weights.shape[0], -1) if weights.is_constant else None
    if rows is not None and np.abs(rows).sum(axis=1).max() < 2**16:
        total = sums(x)
    else:
        total = (sums(builder.binary("shr", x, 8)) << 8) + sums(builder.binary("and", x, 255))
    return total if bias is None else total + Int64.of(builder, bias)


@handles("CONV_2D", "DEPTHWISE_CONV_2D")
def conv_2d(call: TfliteCall) -> Tensor:
    x, weights = call.input(0, rank=4), call.input(1, rank=4)
    if call.kind == "DEPTHWISE_CONV_2D":
        # The stated depth multiplier is wrong in some files; LiteRT too goes by the shapes.
        weights, groups = call.builder.transpose(weights, (3, 1, 2, 0)), x.shape[3]
    else:
        groups = x.shape[3] // max(weights.shape[3], 1)
    x, window = window_over(call, weights.shape[1:3], x, x.zero_point)

    def product(
        x: Tensor, w: Tensor, b: Tensor | None, requant: Requant | None, quant: Quant | None
    ) -> Tensor:
        return compose.conv(call.builder, x, w, b, window, groups, requant=requant, quant=quant)

    return _weighted(call, product, x, weights, call.optional(2))


@handles("CONV_3D")
def conv_3d(call: TfliteCall) -> Tensor:
    x, weights = call.input(0, rank=5), call.builder.move_axis(call.input(1, rank=5), -1, 0)
    window = window_of(call, weights.shape[1:4], x.shape[1:4])
    return activate(call, compose.conv(call.builder, x, weights, call.optional(2), window))


@handles("TRANSPOSE_CONV")
def transpose_conv(call: TfliteCall) -> Tensor:
    x, weights = call.input(2, rank=4), call.input(1, rank=4)
    output = call.integers(0, "output shape", 4)[1:3]
    # Its padding is that of the convolution that goes the other way.
    window = window_of(call, weights.shape[1:3], output)
    require_modest("its weights", weights.size * window.strides[0] * window.strides[1], 1, 16 * weights.size)

    def product(
        x: Tensor, w: Tensor, b: Tensor | None, requant: Requant | None, quant: Quant | None
    ) -> Tensor:
        return compose.transposed_conv(
            call.builder, x, w, b, strides=window.strides, before=window.before, output=output,
            requant=requant, quant=quant,
        )  # fmt: skip

    return _weighted(call, product, x, weights, call.optional(3))


@handles("FULLY_CONNECTED")
def fully_connected(call: TfliteCall) -> Tensor:
    x, weights = call.input(0), call.input(1, rank=2)
    if call.option("WeightsFormat"):
        raise UnsupportedError("its weights are shuffled for one Arm kernel. Convert without that option")
    if not call.option("KeepNumDims"):
        x = call.builder.reshape(x, (-1, weights.shape[1]))
    if y := hybrid_product(call, x, by_columns=False, bias=call.optional(2)):
        return activate(call, y)

    def product(
        x: Tensor, w: Tensor, b: Tensor | None, requant: Requant | None, quant: Quant | None
    ) -> Tensor:
        return compose.dense(call.builder, x, w, b, requant=requant, quant=quant)

    return _weighted(call, product, x, weights, call.optional(2), Rounding.AWAY)


@handles("BATCH_MATMUL")
def batch_matmul(call: TfliteCall) -> Tensor:
    builder = call.builder
    a, b = call.input(0), call.input(1)
    if min(a.rank, b.rank) < 2 or not a.size or not b.size:
        raise ModelError(f"it cannot multiply {a} by {b}")
    a = builder.move_axis(a, -1, -2) if call.option("AdjX") else a
    if y := hybrid_product(call, a, by_columns=not call.option("AdjY")):
        return y
    if a.dtype == FLOAT:
        b = as_float(call, b)
    b = builder.move_axis(b, -1, -2) if call.option("AdjY") else b
    if a.dtype == FLOAT:
        return compose.matmul(builder, a, b)
    if a.dtype != b.dtype or (a.dtype, call.dtype) not in ((INT8, INT8), (INT8, INT32), (INT16, INT16)):
        raise UnsupportedError(f"it cannot make {call.dtype} from {a} and {b}")
    if call.dtype == INT32:  # that kernel multiplies stored values
        return compose.matmul(builder, *(relabel(builder, x, Quant.of(1)) for x in (a, b)))
    factor = one_scale(a).scale * one_scale(b).scale / call.quant.scale
    if a.dtype == INT8:
        return compose.matmul(builder, a, b, requant=output_requant(call, factor), quant=call.quant)
    return requantise_sum(_int64_matmul(call, a, b), output_requant(call, saturating(factor)), INT16)


def _int64_matmul(call: TfliteCall, a: Tensor, b: Tensor) -> Int64:
    """The exact product of 16-bit matrices, from the four products of their bytes."""
    builder = call.builder
    if a.shape[-1] > 2**15:
        raise UnsupportedError(f"it sums {a.shape[-1]:,} products of 16-bit values; the limit is 32,768")
    left, right = ({8: builder.binary("shr", x, 8), 0: builder.binary("and", x, 255)} for x in (a, b))
    parts = [
        Int64.of(builder, compose.matmul(builder, left[i], right[j])) << (i + j) for i in left for j in right
    ]
    return sum(parts[1:], parts[0])
