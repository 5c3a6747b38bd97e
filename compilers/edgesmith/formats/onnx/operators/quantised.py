"""Quantisation, in the QDQ and QOperator forms.

A QOperator node is written as dequantise, its float operator, quantise, so that one pass finds the integer
operators in both forms. Where scales are computed in a run or go by block, plain arithmetic stands in.
"""

from dataclasses import dataclass

import numpy as np

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.formats import compose
from edgesmith.formats.onnx.builder import ImportBuilder
from edgesmith.formats.onnx.call import OnnxCall, Typed
from edgesmith.formats.onnx.dynamic import Quantised, Sums, packed_matrix
from edgesmith.formats.onnx.operators.activations import along_axis
from edgesmith.formats.onnx.operators.convolution import convolve, seen_by
from edgesmith.formats.onnx.operators.pooling import average
from edgesmith.formats.onnx.operators.products import affine, multiply
from edgesmith.formats.onnx.registry import operator
from edgesmith.formats.onnx.types import dtype_of, held_type, type_name
from edgesmith.ir import DType, Quant, Tensor, ops
from edgesmith.ir.builder import axis_of
from edgesmith.ir.patches import patches
from edgesmith.ir.scaled_integers import ScaledIntegers
from edgesmith.ir.tensor import FLOAT, INT8, INT16, INT32, UINT8, limits, resized


@dataclass(frozen=True)
class Scaling:
    """A scale and a zero point: one, one per index of `axis`, or one per `block` of indices."""

    scale: Tensor
    zero: Tensor | None
    axis: int = 1
    block: int = 0

    def quant(self, x: Tensor) -> Quant | None:
        """The same scaling as the IR's `Quant`, if that can express it."""
        scale, zero = self.scale, self.zero
        if self.block or scale.rank > 1 or not scale.is_constant or (zero and not zero.is_constant):
            return None
        if scale.dtype != FLOAT:
            raise ModelError(f"its scale {scale} must be floats")
        if not np.isfinite(scale.value).all():
            raise ModelError(
                f"its scale {scale} is not finite, as when a quantiser is given an attention mask of -inf. "
                "Quantise the model again without the nodes that read it, or give the float model and "
                "--quantize int8"
            )
        # A `Quant` needs positive scales, but a channel of zeros is sometimes given a scale of zero.
        if not (scale.value > 0).all() or not scale.size:
            return None
        many = max(self._checked(x, part).size for part in (scale, zero or scale)) > 1
        return Quant.of(scale.value, zero.value if zero else 0, axis_of(x, self.axis) if many else None)

    def stored(self, x: Tensor) -> ScaledIntegers | None:
        """Constant weights of bytes with this scaling."""
        scale, parts = self.scale, [x, self.scale, *filter(None, [self.zero])]
        if not all(part.is_constant and part.size for part in parts) or x.rank < 2:
            return None
        if x.dtype not in (INT8, UINT8) or (scale.rank > 1 and not self.block):
            return None
        axis = axis_of(x, self.axis) if any(part.size > 1 for part in parts[1:]) else 0
        wanted = (
            resized(x.shape, axis, -(-x.shape[axis] // self.block)) if self.block > 0 else x.shape[axis:][:1]
        )
        if misfit := next((part for part in parts[1:] if part.size > 1 and part.shape != wanted), None):
            raise ModelError(f"{misfit} should have the shape {list(wanted)}, to scale {x}")
        return ScaledIntegers.along(
            x.value, scale.value, self.zero.value if self.zero else 0, axis, self.block
        )

    def broadcast(self, b: ImportBuilder, x: Tensor, part: Tensor) -> Tensor:
        """The scale or the zero point, shaped to broadcast against x."""
        if part.size == 1:
            return b.reshape(part, ())
        axis = axis_of(x, self.axis)
        if self.block:
            return compose.take(b, part, axis, np.arange(x.shape[axis]) // self.block)
        if part.rank > 1:
            return part
        return b.reshape(self._checked(x, part), (part.size,) + (1,) * (x.rank - axis - 1))

    def _checked(self, x: Tensor, part: Tensor) -> Tensor:
        if part.size != 1 and part.size != x.shape[axis_of(x, self.axis)]:
            raise ModelError(f"{part} does not have one value per index of axis {self.axis} of {x}")
        return part


def _labelled(b: ImportBuilder, x: Tensor, quant: Quant) -> Tensor:
    return x if x.quant == quant else b.add(ops.Reshape(x.shape), x, quant=quant, name=x.name)


def dequantise(b: ImportBuilder, x: Tensor, scaling: Scaling) -> Tensor:
    if x.dtype.kind in "iu" and (quant := scaling.quant(x)):
        return b.add(ops.Dequantize(), _labelled(b, x, quant))
    if stored := scaling.stored(x):
        return b.scaled(stored)
    steps = b.cast(x, FLOAT)
    if scaling.zero:
        steps = b.binary("sub", steps, b.cast(scaling.broadcast(b, x, scaling.zero), FLOAT))
    return b.binary("mul", steps, scaling.broadcast(b, x, scaling.scale))


def quantise(b: ImportBuilder, x: Tensor, scaling: Scaling, dtype: DType) -> Tensor:
    if dtype.kind not in "iu" or dtype.itemsize > 2:
        raise UnsupportedError(f"it quantises to {type_name(dtype)}, not to an 8- or 16-bit integer")
    x = b.cast(x, FLOAT)
    if quant := scaling.quant(x):
        return b.add(ops.Quantize(dtype), x, quant=quant)
    steps = b.unary("round", b.binary("div", x, scaling.broadcast(b, x, scaling.scale)))
    if scaling.zero:
        steps = b.binary("add", steps, b.cast(scaling.broadcast(b, x, scaling.zero), FLOAT))
    return b.cast(b.clamp(steps, *limits(dtype)), dtype)


def _stated(node: OnnxCall) -> Scaling:
    return Scaling(node[1], node.optional(2), node.integer("axis", 1), node.integer("block_size", 0))


@operator("QuantizeLinear", "com.microsoft.QuantizeLinear", limits="To 8- and 16-bit integers")
def quantize_linear(b: ImportBuilder, node: OnnxCall) -> Tensor:
    code = node.integer("output_dtype", 0)
    dtype = node.typed(2).dtype if node.has_input(2) else dtype_of(code) if code else UINT8
    return quantise(b, node[0], _stated(node), dtype)


@operator(
    "DequantizeLinear",
    "com.microsoft.DequantizeLinear",
    limits="Types under 8 bits and 8-bit floats as weights only",
)
def dequantize_linear(b: ImportBuilder, node: OnnxCall) -> Typed:
    code = node.integer("output_dtype", 0)
    dtype = dtype_of(code) if code else node.typed(1).dtype
    return Typed(b.cast(dequantise(b, node[0], _stated(node)), held_type(dtype)), dtype)


@operator("DynamicQuantizeLinear")
def dynamic_quantize_linear(b: ImportBuilder, node: OnnxCall) -> list[Tensor]:
    steps, scale, zero = quantise_by_range(b, node[0])
    b.dynamic.quantised[steps] = Quantised(node[0], scale, zero)
    return [steps, scale, zero]


def quantise_by_range(b: ImportBuilder, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """x as uint8 over the range that it has in this run, then the scale and the zero point."""

    def extreme(kind: ops.ReduceKind) -> Tensor:
        # Each row first, so that padding is masked among those results, and its rows need not be computed.
        rows = b.reduce(kind, x, [-1]) if x.rank and b.varies(x) else x
        return b.reduce(kind, rows, range(x.rank), keep=False)

    low, high = b.clamp(extreme("min"), high=0), b.clamp(extreme("max"), low=0)
    scale = b.select(b.binary("eq", low, high), 1, b.binary("div", b.binary("sub", high, low), 255))
    zero = b.cast(b.unary("round", b.clamp(b.binary("div", b.unary("neg", low), scale), 0, 255)), UINT8)
    return quantise(b, x, Scaling(scale, zero), UINT8), scale, zero


def rounded_by_range(b: ImportBuilder, x: Tensor) -> Tensor:
    """The floats that dynamic quantisation leaves of x."""
    steps, scale, zero = quantise_by_range(b, x)
    return dequantise(b, steps, Scaling(scale, zero))


def _real(b: ImportBuilder, node: OnnxCall, at: int, axis: int = 1) -> Tensor:
    """The input at `at` as floats, by the scale and zero point that follow it."""
    return dequantise(b, node[at], Scaling(node[at + 1], node.optional(at + 2), axis))


def _coded(b: ImportBuilder, node: OnnxCall, y: Tensor, at: int, like: int = 0) -> Tensor:
    """Quantises y by the scale at input `at` and the zero point after it, or else to the type of input `like`."""
    zero = node.optional(at + 1)
    return quantise(b, y, Scaling(node[at], zero), (zero or node[like]).dtype)


def _real_bias(b: ImportBuilder, node: OnnxCall, at: int, factor: float = 1) -> Tensor | None:
    """An int32 bias is in steps of the input's scale times the weights'."""
    if not node.has_input(at):
        return None
    scale = b.binary("mul", b.binary("mul", node[1], node[4]), factor)
    return dequantise(b, node[at], Scaling(scale, None, -1))


@operator("QLinearConv")
def quantised_conv(b: ImportBuilder, node: OnnxCall) -> Tensor:
    y = convolve(b, node, _real(b, node, 0), _real(b, node, 3, axis=0), _real_bias(b, node, 8))
    return _coded(b, node, y, 6)


@operator("QLinearMatMul", limits="Integer types")
def quantised_matmul(b: ImportBuilder, node: OnnxCall) -> Tensor:
    return _coded(b, node, multiply(b, _real(b, node, 0, axis=-2), _real(b, node, 3, axis=-1)), 6)


@operator("com.microsoft.QGemm")
def quantised_gemm(b: ImportBuilder, node: OnnxCall) -> Tensor:
    alpha, matrix = node.real("alpha", 1), _real(b, node, 3, axis=0 if node.flag("transB") else 1)
    y = affine(b, node, _real(b, node, 0), matrix, _real_bias(b, node, 6, alpha), alpha, 1.0)
    return _coded(b, node, y, 7) if node.has_input(7) else y


@operator("com.microsoft.QLinearAdd", "com.microsoft.QLinearMul")
def quantised_binary(b: ImportBuilder, node: OnnxCall) -> Tensor:
    y = b.binary("add" if node.source.kind == "QLinearAdd" else "mul", _real(b, node, 0), _real(b, node, 3))
    return _coded(b, node, y, 6)


@operator("com.microsoft.QLinearSigmoid")
def quantised_sigmoid(b: ImportBuilder, node: OnnxCall) -> Tensor:
    return _coded(b, node, b.unary("sigmoid", _real(b, node, 0)), 3)


@operator("com.microsoft.QLinearLeakyRelu")
def quantised_leaky_relu(b: ImportBuilder, node: OnnxCall) -> Tensor:
    return _coded(b, node, compose.leaky_relu(b, _real(b, node, 0), node.real("alpha", 0.01)), 3)


@operator("com.microsoft.QLinearSoftmax")
def quantised_softmax(b: ImportBuilder, node: OnnxCall) -> Tensor:
    y = along_axis(b, "Softmax", _real(b, node, 0), node.integer("axis", -1), node.integer("opset"))
    return _coded(b, node, y, 3)


@operator("com.microsoft.QLinearAveragePool", "com.microsoft.QLinearGlobalAveragePool")
def quantised_average(b: ImportBuilder, node: OnnxCall) -> Tensor:
    channels = -1 if node.flag("channels_last") else 1
    x = b.move_axis(_real(b, node, 0), channels, -1)
    is_global = node.source.kind == "QLinearGlobalAveragePool"
    y = b.reduce("mean", x, range(1, x.rank - 1)) if is_global else average(b, node, x)
    return _coded(b, node, b.move_axis(y, -1, channels), 3)


@operator("com.microsoft.QLinearConcat")
def quantised_concat(b: ImportBuilder, node: OnnxCall) -> Tensor:
    parts = [_real(b, node, at) for at in range(2, len(node.inputs), 3)]
    return _coded(b, node, b.concat(parts, node.integer("axis")), 0, like=2)


@operator("com.microsoft.QLinearWhere")
def quantised_where(b: ImportBuilder, node: OnnxCall) -> Tensor:
    return _coded(b, node, b.select(node[0], _real(b, node, 1), _real(b, node, 4)), 7, like=1)


def _centred(b: ImportBuilder, node: OnnxCall, at: int, axis: int) -> Tensor:
    """An operand of an integer product, with its zero point either recorded in its `Quant` or subtracted."""
    x = node[at]
    if x.dtype.kind not in "iu" or x.dtype.itemsize != 1:
        raise ModelError(f"its input {x} must be 8-bit integers")
    scaling = Scaling(b.constant(1.0), node.optional(at + 2), axis)
    quant = scaling.quant(x)
    if quant and len(set(quant.zero_points)) == 1:
        return _labelled(b, x, Quant.of(1, quant.zero_points[0]))
    assert scaling.zero
    return b.binary("sub", b.cast(x, INT16), b.cast(scaling.broadcast(b, x, scaling.zero), INT16))


@operator("ConvInteger")
def integer_conv(b: ImportBuilder, node: OnnxCall) -> Tensor:
    y = convolve(b, node, _centred(b, node, 0, 1), _centred(b, node, 1, 0), None)
    if (
        (factor := b.dynamic.found(node[0], node.optional(2)))
        and node.integer("group", 1) == 1
        and not b.varies(y)
    ):

        def scaled(scales: Tensor) -> Tensor | None:
            weights = packed_matrix(b.move_axis(node[1], 1, -1), scales, node.optional(3), 0)
            if not weights or scales.size > 1:
                return None
            return b.move_axis(
                factor.times(b, patches(b, *seen_by(b, node, factor.x, node[1])), weights), -1, 1
            )

        b.dynamic.sums[y] = Sums(factor, b.sources, scaled)
    return y


@operator("MatMulInteger")
def integer_matmul(b: ImportBuilder, node: OnnxCall) -> Tensor:
    y = b.cast(compose.matmul(b, _centred(b, node, 0, -2), _centred(b, node, 1, -1)), INT32)
    if factor := b.dynamic.found(node[0], node.optional(2)):
        b.dynamic.sums[y] = Sums(
            factor, b.sources, lambda scales: dynamic_product(b, factor, node[1], scales, node.optional(3))
        )
    return y


def dynamic_product(
    b: ImportBuilder, factor: Quantised, steps: Tensor, scales: Tensor, zero: Tensor | None
) -> Tensor | None:
    """None unless the weights [K, N] can be packed."""
    weights = packed_matrix(steps, scales, zero, 1) if steps.rank == 2 else None
    return factor.times(b, factor.x, weights) if weights else None
