"""NNEF's quantisation operations, in graph.quant or in the graph, as Quantize and Dequantize."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.formats.nnef.reading.call import NnefBuilder, NnefCall, Translation
from edgesmith.formats.nnef.reading.syntax import Operation
from edgesmith.ir import Array, DType, Quant, Shape, Tensor, ops
from edgesmith.ir.tensor import FLOAT, INT32, limits

_LINEAR = ("zero_point_linear_quantize", "min_max_linear_quantize", "linear_quantize")
# A minimum and maximum, printed as decimals, put zero this many steps from a stored value at most.
_ZERO_TOLERANCE = 1e-3


@dataclass(frozen=True)
class _Code:
    """real = (stored - zero) * scale, for stored values from `low` to `high`. `zero` need not be whole."""

    scale: Array
    zero: Array
    low: int
    high: int

    @classmethod
    def of(cls, kind: str, arguments: Mapping[str, Any], shape: Shape) -> "_Code":
        if kind not in _LINEAR:
            raise UnsupportedError(f"its quantisation {kind} is not supported; {', '.join(_LINEAR)} are")
        bits, signed = arguments["bits"], arguments.get("signed", False)
        if not 1 <= bits <= 32:
            raise ModelError(f"its quantisation has {bits} bits, but must have 1 to 32")
        low = int(arguments["symmetric"]) - 2 ** (bits - 1) if signed else 0
        high = 2 ** (bits - signed) - 1
        with np.errstate(all="ignore"):
            if kind == "zero_point_linear_quantize":
                scale, zero = (_aligned(arguments[key], shape) for key in ("scale", "zero_point"))
            else:
                least, greatest = (_aligned(arguments[key], shape) for key in ("min", "max"))
                scale = (greatest - least) / (high - low)
                zero = low - least / scale
        if not np.all(np.isfinite(zero) & (scale.astype(FLOAT) > 0) & np.isfinite(scale)):
            raise ModelError("its quantisation has a scale that is not positive, or an empty range")
        scale, zero = np.broadcast_arrays(scale, zero)
        return cls(scale, zero, low, high)

    @property
    def dtype(self) -> DType:
        types = (np.int8, np.int16, np.int32) if self.low < 0 else (np.uint8, np.uint16, np.uint32)
        return next(np.dtype(dtype) for dtype in types if self.high <= np.iinfo(dtype).max)

    def quant(self, dtype: DType) -> Quant | None:
        """As the IR has it, if zero is a value of this type and the scales lie along one axis at most."""
        zero, (least, greatest) = np.rint(self.zero), limits(dtype)
        axes = [axis for axis, size in enumerate(self.scale.shape) if size > 1]
        is_whole = np.abs(zero - self.zero).max() <= _ZERO_TOLERANCE
        if len(axes) > 1 or not is_whole or zero.min() < least or zero.max() > greatest:
            return None
        return Quant.of(self.scale, zero, axes[0] if axes else None)


def _aligned(values: Any, shape: Shape) -> Array:
    array = np.asarray(values, np.float64)
    if array.size == 1:
        return array.reshape(())
    padded = array.shape + (1,) * (len(shape) - array.ndim)
    if len(padded) > len(shape) or any(own not in (1, size) for own, size in zip(padded, shape, strict=True)):
        raise ModelError(f"its quantisation's parameters of {list(array.shape)} do not fit {list(shape)}")
    return array.reshape(padded)


def quantised(b: NnefBuilder, x: Tensor, kind: str, arguments: Mapping[str, Any]) -> Tensor:
    """`x`, moved to the nearest values that the quantisation can store."""
    if x.dtype != FLOAT:
        raise ModelError(f"{x} is quantised, but only scalar tensors can be")
    code = _Code.of(kind, arguments, x.shape)
    quant = code.quant(code.dtype)
    if quant is None or code.dtype.itemsize > 2:
        scale, zero = b.constant(code.scale), b.constant(code.zero)
        steps = b.unary("round", b.binary("add", b.binary("div", x, scale), zero))
        return b.binary("mul", b.binary("sub", b.clamp(steps, code.low, code.high), zero), scale)
    stored = b.add(ops.Quantize(code.dtype), x, quant=quant)
    if (code.low, code.high) != limits(code.dtype):
        stored = b.clamp(stored, code.low, code.high)
    return b.dequantised(stored) if stored.is_constant else b.add(ops.Dequantize(), stored)


def from_stored(b: NnefBuilder, name: str, values: Array, entry: Mapping[str, Any]) -> Tensor:
    """A variable whose file holds the stored values of its entry in graph.quant."""
    code = _Code.of(entry["op-name"], entry, values.shape)
    if values.min() < code.low - 1 or values.max() > code.high:
        raise ModelError(
            f"its file holds values from {values.min()} to {values.max()}, "
            f"but graph.quant allows {code.low} to {code.high}"
        )
    dtype = code.dtype if code.dtype.itemsize <= 2 else INT32
    quant = code.quant(dtype)
    if quant is None or values.max() > limits(dtype)[1] or values.min() < limits(dtype)[0]:
        return b.constant((values - code.zero) * code.scale, name=name)
    return b.dequantised(b.constant(values, dtype, quant=quant, name=name))


def scaled_weights(b: NnefBuilder, weights: Tensor, factors: Tensor) -> Tensor | None:
    """Quantised weights times positive constants along one axis are weights with a scale per channel."""
    stored = b.stored.get(weights)
    if not stored or stored.q.axis is not None or not factors.is_constant or factors.rank > weights.rank:
        return None
    axes = [axis for axis, size in enumerate(factors.shape) if size > 1]
    if len(axes) > 1 or any(factors.shape[axis] != weights.shape[axis] for axis in axes):
        return None
    if not np.all(np.isfinite(factors.value) & (factors.value > 0)):
        return None
    scales = factors.value.flat[:1] if np.ptp(factors.value) == 0 else factors.value
    quant = Quant.of(scales * stored.q.scale, stored.q.zero_point, axes[0] if axes else None)
    return b.dequantised(replace(stored, quant=quant))


def with_rounding_recognised(operations: list[Operation], annotated: Mapping[str, Any]) -> list[Operation]:
    """mul(min(max(round(div(x, s)), low), high), s) over 256 steps is 8-bit quantisation, written out."""
    makers = {name: operation for operation in operations for name in operation.outputs}

    def recognised(last: Operation) -> Operation:
        operation, literals = last, []
        for kind in ("mul", "min", "max", "round", "div"):
            if operation.kind != kind or (operation is not last and operation.outputs[0] in annotated):
                return last
            source, *rest = operation.inputs.values()
            if not isinstance(source, str) or not all(isinstance(value, float) for value in rest):
                return last
            literals += rest
            operation = makers[source]
        scale, high, low, divisor = literals
        if not (
            0 < scale == divisor < np.inf and high - low == 255 and low.is_integer() and low <= 0 <= high
        ):
            return last
        return replace(
            last,
            kind="zero_point_linear_quantize",
            inputs={"x": source, "zero_point": -128 - int(low), "scale": scale},
            attributes={"bits": 8, "signed": True, "symmetric": False},
        )

    return list(map(recognised, operations))


def _in_graph(call: NnefCall) -> Tensor:
    x, *parameters = call.inputs
    if not all(parameter.is_constant for parameter in parameters):
        raise UnsupportedError("its range must be constant")
    values = zip(list(call.operation.inputs)[1:], (parameter.value for parameter in parameters), strict=True)
    return quantised(call.builder, x, call.operation.kind, {**dict(values), **call.operation.attributes})


OPERATIONS: dict[str, Translation] = dict.fromkeys(_LINEAR, _in_graph)
