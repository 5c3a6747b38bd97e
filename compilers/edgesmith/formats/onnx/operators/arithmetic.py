"""Element-wise arithmetic, comparisons and casts."""

import functools
import math

import numpy as np

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.formats import compose
from edgesmith.formats.onnx.builder import ImportBuilder
from edgesmith.formats.onnx.call import OnnxCall, Typed
from edgesmith.formats.onnx.registry import operator
from edgesmith.formats.onnx.types import dtype_of, held_type, require_supported
from edgesmith.ir import Tensor, ops
from edgesmith.ir.extents import movement
from edgesmith.ir.tensor import BOOL, DOUBLE, INT64

_UNARY: dict[str, ops.UnaryFunction] = {
    "Abs": "abs", "Neg": "neg", "Sign": "sign", "Not": "not", "BitwiseNot": "not", "Floor": "floor",
    "Ceil": "ceil", "Round": "round", "Sqrt": "sqrt", "Exp": "exp", "Expm1": "expm1",
    "Log1p": "log1p", "Sin": "sin", "Cos": "cos", "Atan": "atan", "Tanh": "tanh", "Sigmoid": "sigmoid",
    "Erf": "erf",
}  # fmt: skip
_BINARY: dict[str, ops.BinaryFunction] = {
    "Add": "add", "Sub": "sub", "Mul": "mul", "Div": "div", "Sum": "add", "Min": "min", "Max": "max",
    "And": "and", "Or": "or", "Xor": "xor", "BitwiseAnd": "and", "BitwiseOr": "or", "BitwiseXor": "xor",
    "Equal": "eq", "Less": "lt", "LessOrEqual": "le",
}  # fmt: skip


@operator(*_UNARY)
def unary(b: ImportBuilder, node: OnnxCall) -> Tensor:
    return b.unary(_UNARY[node.source.kind], node[0])


@operator(*_BINARY)
def binary(b: ImportBuilder, node: OnnxCall) -> Tensor:
    if node.source.kind == "Mul" and (y := b.dynamic.scaled_product(b, node[0], node[1])):
        return y
    return functools.reduce(functools.partial(b.binary, _BINARY[node.source.kind]), node.tensors[1:], node[0])


@operator("Greater", "GreaterOrEqual")
def greater(b: ImportBuilder, node: OnnxCall) -> Tensor:
    return b.binary("lt" if node.source.kind == "Greater" else "le", node[1], node[0])


@operator("Log")
def logarithm(b: ImportBuilder, node: OnnxCall) -> Tensor:
    """Log. The log of a softmax, as ONNX's function body writes LogSoftmax, becomes the exact log-softmax."""
    total = b.made.get(node[0])
    if total and isinstance(total.op, ops.Reduce) and total.op.kind == "sum":
        powers, axes = total.inputs[0], total.op.axes
        shifted = b.operand(powers, ops.Unary("exp"))
        x = b.operand(shifted, ops.Binary("sub"))
        if shifted and x and b.operand(b.made[shifted].inputs[1], ops.Reduce("max", axes)) is x:
            return compose.log_of_sum(b, powers, axes)
    return b.unary("log", node[0])


@operator("Mean")
def mean(b: ImportBuilder, node: OnnxCall) -> Tensor:
    total = functools.reduce(functools.partial(b.binary, "add"), node.tensors[1:], node[0])
    return b.binary("div", total, len(node.inputs))


@operator("Reciprocal")
def reciprocal(b: ImportBuilder, node: OnnxCall) -> Tensor:
    return b.binary("div", 1, node[0])


@operator("Pow")
def power(b: ImportBuilder, node: OnnxCall) -> Tensor:
    base, exponent = node[0], node[1]
    if exponent.is_constant and exponent.size == 1 and exponent.rank <= base.rank:
        # Layer norm and GELU are exported with these, and a product is far quicker than powf.
        if exponent.value.item() == 2:
            return b.binary("mul", base, base)
        if exponent.value.item() == 3:
            return b.binary("mul", b.binary("mul", base, base), base)
    if base.dtype == exponent.dtype:
        common = base.dtype
    elif base.is_float:
        common = DOUBLE if exponent.dtype == DOUBLE else base.dtype
    elif exponent.is_float and not _are_counts(exponent):
        # As in ONNX Runtime. float32 would round a base or a power past 2^24.
        common = DOUBLE
    else:
        common = INT64
    return b.cast(b.binary("pow", b.cast(base, common), b.cast(exponent, common)), base.dtype)


def _are_counts(x: Tensor) -> bool:
    return x.is_constant and bool(np.isin(x.value, range(64)).all())


@operator("Mod")
def modulo(b: ImportBuilder, node: OnnxCall) -> Tensor:
    rest, divisor = b.binary("rem", node[0], node[1]), node[1]
    if node.flag("fmod") or rest.dtype.kind == "u":
        return rest
    negative, is_zero = b.binary("lt", divisor, 0), b.binary("eq", rest, 0)
    crossed = b.binary("xor", b.binary("lt", rest, 0), negative)
    floored = b.select(crossed, b.binary("add", rest, divisor), rest)
    return b.select(is_zero, b.select(negative, -0.0, 0.0) if rest.is_float else 0, floored)


@operator("BitShift")
def bit_shift(b: ImportBuilder, node: OnnxCall) -> Tensor:
    left = node.choice("direction", ("LEFT", "RIGHT")) == "LEFT"
    return b.binary("shl" if left else "shr", node[0], node[1])


@operator("Where")
def where(b: ImportBuilder, node: OnnxCall) -> Tensor:
    return b.select(node[0], node[1], node[2])


@operator("IsNaN")
def is_nan(b: ImportBuilder, node: OnnxCall) -> Tensor:
    return b.unary("not", b.binary("eq", node[0], node[0]))


@operator("IsInf")
def is_infinite(b: ImportBuilder, node: OnnxCall) -> Tensor:
    found = movement.expand(b, b.constant(False, BOOL), b.shape(node[0]))
    for attribute, value in (("detect_negative", -math.inf), ("detect_positive", math.inf)):
        if node.flag(attribute):
            found = b.binary("or", found, b.binary("eq", node[0], value))
    return found


@operator(
    "Cast",
    "CastLike",
    limits="Not strings, float8e8m0 or integers under 8 bits. No 4- or 8-bit float ports",
)
def cast(b: ImportBuilder, node: OnnxCall) -> Typed:
    dtype = dtype_of(node.integer("to")) if node.source.kind == "Cast" else node.typed(1).dtype
    require_supported(dtype)
    if dtype == node.typed(0).dtype:
        return Typed(node[0], dtype)
    return Typed(
        compose.cast(
            b, node[0], dtype, dtype.name.startswith("float8") and bool(node.integer("saturate", 1))
        ),
        dtype,
    )


@operator("BitCast", limits="Not floats of under 32 bits")
def reinterpret(b: ImportBuilder, node: OnnxCall) -> Typed:
    x, source, dtype = node[0], node.typed(0).dtype, dtype_of(node.integer("to"))
    if source.itemsize != dtype.itemsize:
        raise ModelError(f"{source} and {dtype} differ in width")
    if held_type(source) != source or held_type(dtype) != dtype:
        raise UnsupportedError("floats of under 32 bits are held as float32, so their bits are not at hand")
    if x.is_float == (dtype.kind == "f"):
        return Typed(b.cast(x, dtype), dtype)
    signed = np.dtype(f"i{dtype.itemsize}")
    return Typed(b.cast(b.add(ops.BitCast(), x if x.is_float else b.cast(x, signed)), dtype), dtype)


@operator("Tan")
def tangent(b: ImportBuilder, node: OnnxCall) -> Tensor:
    return b.binary("div", b.unary("sin", node[0]), b.unary("cos", node[0]))


@operator("Asin")
def arcsine(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x = node[0]
    cosine = b.unary("sqrt", b.binary("mul", b.binary("sub", 1, x), b.binary("add", 1, x)))
    return b.unary("atan", b.binary("div", x, cosine))


@operator("Acos")
def arccosine(b: ImportBuilder, node: OnnxCall) -> Tensor:
    ratio = b.binary("div", b.binary("sub", 1, node[0]), b.binary("add", 1, node[0]))
    return b.binary("mul", b.unary("atan", b.unary("sqrt", ratio)), 2)


@operator("Sinh")
def sinh(b: ImportBuilder, node: OnnxCall) -> Tensor:
    """2 sinh(x/2) cosh(x/2), since e^x overflows before sinh(x) does."""
    half = b.binary("mul", node[0], 0.5)
    rising, falling = b.unary("expm1", half), b.unary("expm1", b.unary("neg", half))
    cosine = b.binary("add", b.binary("mul", b.binary("add", rising, falling), 0.5), 1)
    return b.binary("mul", b.binary("sub", rising, falling), cosine)


@operator("Cosh")
def cosh(b: ImportBuilder, node: OnnxCall) -> Tensor:
    """Computed from e^(|x| / 2), since e^|x| overflows before cosh(x) does."""
    root = b.unary("exp", b.binary("mul", b.unary("abs", node[0]), 0.5))
    half = b.binary("mul", b.binary("mul", root, 0.5), root)
    return b.binary("add", half, b.binary("div", 0.25, half))


@operator("Asinh")
def asinh(b: ImportBuilder, node: OnnxCall) -> Tensor:
    """log1p(a + a² / (1 + sqrt(1 + a²))) for a = |x|, which does not cancel near 0."""
    size = b.unary("abs", node[0])
    square = b.binary("mul", size, size)
    root = b.unary("sqrt", b.binary("add", square, 1))
    excess = b.binary("add", size, b.binary("div", square, b.binary("add", root, 1)))
    return b.binary("mul", b.unary("sign", node[0]), _inverse_hyperbolic(b, size, excess))


@operator("Acosh")
def acosh(b: ImportBuilder, node: OnnxCall) -> Tensor:
    excess = b.binary("sub", node[0], 1)
    root = b.binary("mul", b.unary("sqrt", excess), b.unary("sqrt", b.binary("add", node[0], 1)))
    return _inverse_hyperbolic(b, node[0], b.binary("add", excess, root))


def _inverse_hyperbolic(b: ImportBuilder, x: Tensor, excess: Tensor) -> Tensor:
    """log(1 + excess). For a large x, where the excess may overflow, that equals log(x) + log(2)."""
    is_large = b.binary("lt", 2.0**28, x)
    logarithm = b.unary("log1p", b.select(is_large, b.binary("sub", x, 1), excess))
    return b.binary("add", logarithm, b.binary("mul", b.cast(is_large, x.dtype), math.log(2)))


@operator("Atanh")
def atanh(b: ImportBuilder, node: OnnxCall) -> Tensor:
    rising, falling = b.unary("log1p", node[0]), b.unary("log1p", b.unary("neg", node[0]))
    return b.binary("mul", b.binary("sub", rising, falling), 0.5)
