"""Element-wise operators as ONNX nodes."""

import math

import numpy as np

from edgesmith.formats.onnx_export.emitter import Emitter, element_type, working_type
from edgesmith.ir import Tensor, ops
from edgesmith.ir.ops.elementwise import NARROW_FLOATS
from edgesmith.ir.tensor import BOOL, FLOAT, INT32, INT64

_BINARY = {"eq": "Equal", "lt": "Less", "le": "LessOrEqual"}


def unary(out: Emitter, op: ops.Unary, x: Tensor) -> str:
    match op.function:
        case "copy":
            return out[x]
        case "not":
            return out.emit("Not" if x.dtype == BOOL else "BitwiseNot", x)
        case "abs" | "sign" if x.dtype.kind == "u":
            return out.emit(op.title, x)
    return out.narrowed(out.emit(op.title, out.widened(x)), x)


def binary(out: Emitter, op: ops.Binary, a: Tensor, b: Tensor) -> str:
    match op.function:
        case "and" | "or" | "xor":
            return out.emit(op.title if a.dtype == BOOL else f"Bitwise{op.title}", a, b)
        case "shl" | "shr":
            return _shift(out, a, b, "LEFT" if op.function == "shl" else "RIGHT")
        case "eq" | "lt" | "le":
            return out.emit(_BINARY[op.function], ordered(out, a), ordered(out, b))
        case "rem" if a.dtype.kind == "u":
            return out.emit("Mod", a, b)
        case "rem" if a.dtype == INT64:
            # With fmod, runtimes go through double, which rounds past 2^53.
            return out.emit("Sub", a, out.emit("Mul", out.emit("Div", a, b), b))
        case "rem":
            return out.narrowed(out.emit("Mod", out.widened(a), out.widened(b), fmod=1), a)
        case "div" | "min" | "max" if a.dtype == np.uint64:
            return out.emit(op.title, a, b)
    return out.narrowed(out.emit(op.title, out.widened(a), out.widened(b)), a)


def ordered(out: Emitter, x: Tensor) -> str:
    """Converts to a working type and keeps the order of values, also for uint64 values that int64 cannot hold."""
    if x.dtype == np.uint64:
        return out.emit("Add", out.widened(x), out.literal(-(2**63)))
    return out.widened(x)


def unordered(out: Emitter, value: str, y: Tensor) -> str:
    """Undoes `ordered`."""
    return out.narrowed(out.emit("Add", value, out.literal(-(2**63))) if y.dtype == np.uint64 else value, y)


def _shift(out: Emitter, a: Tensor, b: Tensor, direction: str) -> str:
    """BitShift takes only unsigned types."""
    unsigned = np.dtype(np.uint64)
    places = out.typed(b, unsigned)
    if a.dtype.kind == "u" or direction == "LEFT":
        return out.cast(
            out.emit("BitShift", out.typed(a, unsigned), places, direction=direction), unsigned, a.dtype
        )
    # An arithmetic shift is a division that rounds down.
    one, places = out.literal(1, unsigned), out.emit("Min", places, out.literal(62, unsigned))
    divisor = out.cast(out.emit("BitShift", one, places, direction="LEFT"), unsigned, INT64)
    wide = out.typed(a, INT64)
    multiple = out.emit("Sub", wide, out.emit("Mod", wide, divisor))
    return out.cast(out.emit("Div", multiple, divisor), INT64, a.dtype)


def clamp(out: Emitter, op: ops.Clamp, x: Tensor) -> str:
    if x.is_float and (op.low, op.high) == (0, math.inf):
        return out.emit("Relu", x)
    dtype = x.dtype if x.dtype == np.uint64 else working_type(x.dtype)
    low, high = op.bounds(x.dtype)
    # An absent bound means the greatest finite float, so infinite ones are written out.
    bounds = out.literal(min(low, high), dtype, "min"), out.literal(high, dtype, "max")
    return out.cast(out.emit("Clip", out.typed(x, dtype), *bounds), dtype, x.dtype)


def cast(out: Emitter, op: ops.Cast, x: Tensor) -> str:
    if x.is_float and op.dtype.kind in "iu" and op.dtype not in (INT32, INT64, np.uint64):
        # Only a cast between integers is defined to wrap.
        return out.cast(out.typed(x, INT64), INT64, op.dtype)
    return out.typed(x, op.dtype)


def round_float(out: Emitter, op: ops.RoundFloat, x: Tensor) -> str:
    narrow = NARROW_FLOATS[op.format]
    options = {"saturate": 0} if op.info.bits == 8 else {}
    return out.cast(out.emit("Cast", x, outputs=1, to=element_type(narrow), **options), narrow, FLOAT)


def quantize(out: Emitter, x: Tensor, y: Tensor) -> str:
    axis = {} if y.q.axis is None else {"axis": y.q.axis}
    return out.emit("QuantizeLinear", x, *_scale_and_zero(out, y), outputs=1, **axis)


def dequantize(out: Emitter, x: Tensor) -> str:
    if x.dtype.itemsize <= 2 or (x.dtype == INT32 and not any(x.q.zero_points)):
        axis = {} if x.q.axis is None else {"axis": x.q.axis}
        return out.emit("DequantizeLinear", x, *_scale_and_zero(out, x), outputs=1, **axis)
    scales, zeros = x.q.arrays(x.rank)
    centred = out.emit("Sub", out.typed(x, INT64), out.literal(zeros))
    return out.emit("Mul", out.cast(centred, INT64, FLOAT), out.literal(scales, FLOAT, "scale"))


def _scale_and_zero(out: Emitter, x: Tensor) -> tuple[str, str]:
    scales, zeros = np.squeeze(x.q.scales), np.squeeze(x.q.zero_points)
    return out.literal(scales, FLOAT, "scale"), out.literal(zeros, x.dtype, "zero_point")
