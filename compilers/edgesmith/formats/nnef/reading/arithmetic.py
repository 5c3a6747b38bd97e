"""Element-wise operations, reductions and matrix products."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace

from edgesmith.errors import ModelError
from edgesmith.formats import compose
from edgesmith.formats.nnef.reading.call import NnefBuilder, NnefCall, Translation
from edgesmith.formats.nnef.reading.quantisation import scaled_weights
from edgesmith.ir import Quant, Tensor, ops
from edgesmith.ir.tensor import INT32

_UNARY: tuple[ops.UnaryFunction, ...] = (
    "neg", "abs", "sign", "not", "floor", "ceil", "sqrt", "exp", "log", "sin", "cos", "atan", "tanh",
    "sigmoid",
)  # fmt: skip
_BINARY: tuple[ops.BinaryFunction, ...] = ("add", "sub", "div", "eq", "lt", "le", "and", "or")


def _number(x: Tensor) -> float | None:
    return float(x.value.item()) if x.is_constant and x.size == 1 else None


def _square(b: NnefBuilder, x: Tensor) -> Tensor:
    return b.binary("mul", x, x)


def _cosine_of_asin(b: NnefBuilder, x: Tensor) -> Tensor:
    return b.unary("sqrt", b.binary("mul", b.binary("sub", 1, x), b.binary("add", 1, x)))


def _acos(b: NnefBuilder, x: Tensor) -> Tensor:
    tangent = b.unary("sqrt", b.binary("div", b.binary("sub", 1, x), b.binary("add", 1, x)))
    return b.binary("mul", b.unary("atan", tangent), 2)


def _hyperbolic(b: NnefBuilder, x: Tensor, power: ops.UnaryFunction, join: ops.BinaryFunction) -> Tensor:
    return b.binary("mul", b.binary(join, b.unary(power, x), b.unary(power, b.unary("neg", x))), 0.5)


def _asinh(b: NnefBuilder, x: Tensor) -> Tensor:
    """log1p(|x| + x^2 / (1 + sqrt(1 + x^2))), which keeps its precision near zero."""
    square = _square(b, x)
    rest = b.binary("div", square, b.binary("add", b.unary("sqrt", b.binary("add", square, 1)), 1))
    return b.binary("mul", b.unary("sign", x), b.unary("log1p", b.binary("add", b.unary("abs", x), rest)))


def _acosh(b: NnefBuilder, x: Tensor) -> Tensor:
    roots = [b.unary("sqrt", b.binary("add", x, offset)) for offset in (-1, 1)]
    return b.unary("log", b.binary("add", x, b.binary("mul", *roots)))


def _atanh(b: NnefBuilder, x: Tensor) -> Tensor:
    return b.binary("mul", b.binary("sub", b.unary("log1p", x), b.unary("log1p", b.unary("neg", x))), 0.5)


def _bound(b: NnefBuilder, x: Tensor, y: Tensor, function: ops.BinaryFunction) -> Tensor:
    for value, limit in ((x, _number(y)), (y, _number(x))):
        if limit is not None and value.rank >= max(x.rank, y.rank):
            return b.clamp(value, low=limit) if function == "max" else b.clamp(value, high=limit)
    return b.binary(function, x, y)


def _clamp(b: NnefBuilder, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    least, greatest = _number(low), _number(high)
    if least is not None and greatest is not None and x.rank >= max(low.rank, high.rank):
        return b.clamp(x, least, max(least, greatest))
    return _bound(b, _bound(b, x, high, "min"), low, "max")


def _power(b: NnefBuilder, x: Tensor, exponent: Tensor) -> Tensor:
    if not exponent.rank and _number(exponent) in (0.5, 2):
        return _square(b, x) if _number(exponent) == 2 else b.unary("sqrt", x)
    return b.binary("pow", x, exponent)


# Each takes the builder and the operation's tensors, aligned for broadcasting.
_FORMULAS: dict[str, Callable[..., Tensor]] = {
    **{name: lambda b, x, name=name: b.unary(name, x) for name in _UNARY},
    **{name: lambda b, x, y, name=name: b.binary(name, x, y) for name in _BINARY},
    "copy": lambda b, x: x,
    "round": NnefBuilder.rounded,
    "rcp": lambda b, x: b.binary("div", 1, x),
    "sqr": _square,
    "rsqr": lambda b, x: b.binary("div", 1, _square(b, x)),
    "rsqrt": lambda b, x: b.binary("div", 1, b.unary("sqrt", x)),
    "log2": lambda b, x: b.binary("div", b.unary("log", x), math.log(2)),
    "tan": lambda b, x: b.binary("div", b.unary("sin", x), b.unary("cos", x)),
    "asin": lambda b, x: b.unary("atan", b.binary("div", x, _cosine_of_asin(b, x))),
    "acos": _acos,
    "sinh": lambda b, x: _hyperbolic(b, x, "expm1", "sub"),
    "cosh": lambda b, x: _hyperbolic(b, x, "exp", "add"),
    "asinh": _asinh,
    "acosh": _acosh,
    "atanh": _atanh,
    "relu": lambda b, x: b.clamp(x, 0),
    "softplus": compose.softplus,
    "prelu": compose.leaky_relu,
    "mul": lambda b, x, y: scaled_weights(b, x, y) or scaled_weights(b, y, x) or b.binary("mul", x, y),
    "pow": _power,
    "min": functools.partial(_bound, function="min"),
    "max": functools.partial(_bound, function="max"),
    "clamp": _clamp,
    "gt": lambda b, x, y: b.binary("lt", y, x),
    "ge": lambda b, x, y: b.binary("le", y, x),
    "ne": lambda b, x, y: b.unary("not", b.binary("eq", x, y)),
    "select": NnefBuilder.select,
}


def _elementwise(call: NnefCall) -> Tensor:
    return _FORMULAS[call.operation.kind](call.builder, *call.builder.aligned(*call.inputs))


def _add_n(call: NnefCall) -> Tensor:
    terms = call.builder.aligned(*call.inputs or [call.builder.constant([0.0])])
    return functools.reduce(functools.partial(call.builder.binary, "add"), terms)


def _batch_normalization(call: NnefCall) -> Tensor:
    b = call.builder
    x, mean, variance, offset, scale = b.aligned(*call.inputs)
    factor = b.binary("div", scale, b.unary("sqrt", b.binary("add", variance, call["epsilon"])))
    return b.binary("add", b.binary("mul", x, factor), b.binary("sub", offset, b.binary("mul", mean, factor)))


def _reduce(call: NnefCall, kind: ops.ReduceKind) -> Tensor:
    return call.builder.reduce(
        "mean" if call.get("normalize", False) else kind, call.x, call.axes(call.x.rank)
    )


def _joined_last(b: NnefBuilder, x: Tensor, axes: list[int]) -> tuple[Tensor, list[int]]:
    """`x` with `axes` joined into one last axis, and the order of axes before they were joined."""
    kept = [axis for axis in range(x.rank) if axis not in axes]
    order = kept + sorted(axes)
    return b.reshape(b.transpose(x, order), [*(x.shape[axis] for axis in kept), -1]), order


def _arg_reduce(call: NnefCall) -> Tensor:
    """Over several axes, the index counts through them in row-major order."""
    b, x, axes = call.builder, call.x, call.axes(call.x.rank)
    data, axis = (x, axes[0]) if len(axes) == 1 else (_joined_last(b, x, axes)[0], x.rank - len(axes))
    place = b.add(ops.ArgReduce("min" if call.operation.kind == "argmin_reduce" else "max", axis), data)
    return b.reshape(b.cast(place, INT32), [1 if at in axes else size for at, size in enumerate(x.shape)])


def _softmax(call: NnefCall) -> Tensor:
    b, x, axes = call.builder, call.x, call.axes(call.x.rank)
    rows, order = _joined_last(b, x, axes)
    shares = b.reshape(compose.softmax(b, rows), [x.shape[axis] for axis in order])
    return b.transpose(shares, [order.index(axis) for axis in range(x.rank)])


def weights_of(b: NnefBuilder, x: Tensor, output_axis: int = 0) -> Tensor:
    """The quantised constant behind `x`, if a layer whose outputs lie along this axis can keep it so."""
    stored = b.stored.get(x)
    return stored if stored and stored.q.axis in (None, output_axis) else x


def bias_of(b: NnefBuilder, bias: Tensor, channels: int) -> Tensor:
    """From [1, channels] or a single value to [channels]."""
    if bias.size != 1 and not bias.size == channels == max(bias.shape):
        raise ModelError(f"its bias {bias} does not fit {channels} output channels")
    stored = b.stored.get(bias)
    if stored and bias.size == channels:
        quant = Quant.of(stored.q.scales, stored.q.zero_points, 0)
        return replace(stored, shape=(channels,), data=stored.value.ravel(), quant=quant)
    return b.broadcast(b.reshape(bias, [-1]), [channels])


def _linear(call: NnefCall) -> Tensor:
    b = call.builder
    x, weights, bias = call.inputs
    if x.rank != 2 or weights.rank != 2:
        raise ModelError(f"it takes two matrices, not {x} and {weights}")
    if bias.rank == 2 and bias.shape[0] > 1:
        return b.binary("add", compose.dense(b, x, weights_of(b, weights)), bias)
    return compose.dense(b, x, weights_of(b, weights), bias_of(b, bias, weights.shape[0]))


def _matmul(call: NnefCall) -> Tensor:
    b = call.builder
    left, right = call.inputs
    if left.rank != right.rank or left.rank < 2:
        raise ModelError(f"it cannot multiply {left} by {right}: they must have one rank, of 2 or more")
    if right.rank == 2:
        right = weights_of(b, right, 0 if call["transposeB"] else 1)
    left = b.move_axis(left, -1, -2) if call["transposeA"] else left
    right = b.move_axis(right, -1, -2) if call["transposeB"] else right
    if right.is_constant and math.prod(right.shape[:-2]) == 1:
        right = b.reshape(right, right.shape[-2:])
    return compose.matmul(b, left, right)


OPERATIONS: dict[str, Translation] = {
    **dict.fromkeys(_FORMULAS, _elementwise),
    "cast": lambda call: call.builder.cast(call.x, call.dtype),
    "leaky_relu": lambda call: compose.leaky_relu(call.builder, call.x, call["alpha"]),
    "elu": lambda call: compose.elu(call.builder, call.x, call["alpha"]),
    "add_n": _add_n,
    "batch_normalization": _batch_normalization,
    "sum_reduce": lambda call: _reduce(call, "sum"),
    "mean_reduce": lambda call: _reduce(call, "mean"),
    "min_reduce": lambda call: _reduce(call, "min"),
    "max_reduce": lambda call: _reduce(call, "max"),
    "all_reduce": lambda call: _reduce(call, "min"),
    "any_reduce": lambda call: _reduce(call, "max"),
    "argmin_reduce": _arg_reduce,
    "argmax_reduce": _arg_reduce,
    "softmax": _softmax,
    "linear": _linear,
    "matmul": _matmul,
}
