"""Activations and arithmetic. They also work on the scalars in an operator's loops."""

import math
from collections.abc import Callable

from edgesmith.formats import compose
from edgesmith.formats.nnl.builtins.registry import Operand, builtin
from edgesmith.formats.nnl.faults import Fault
from edgesmith.formats.nnl.network import NnlLayer
from edgesmith.formats.nnl.values import Type, describe
from edgesmith.ir import Builder, Tensor, ops
from edgesmith.ir.ops.elementwise import NARROW_FLOATS
from edgesmith.ir.tensor import FLOAT

# By NNL's name.
UNARY: dict[str, ops.UnaryFunction] = {
    "copy": "copy", "neg": "neg", "abs": "abs", "sign": "sign", "bit_not": "not", "floor": "floor",
    "ceil": "ceil", "round": "round", "sqrt": "sqrt", "exp": "exp", "expm1": "expm1", "log": "log",
    "log1p": "log1p", "sin": "sin", "cos": "cos", "atan": "atan", "tanh": "tanh", "sigmoid": "sigmoid",
    "erf": "erf",
}  # fmt: skip
BINARY: dict[str, ops.BinaryFunction] = {
    "add": "add", "sub": "sub", "mul": "mul", "div": "div", "rem": "rem", "pow": "pow", "min": "min",
    "max": "max", "equal": "eq", "less": "lt", "less_equal": "le", "bit_and": "and", "bit_or": "or",
    "bit_xor": "xor", "shift_left": "shl", "shift_right": "shr",
}  # fmt: skip
_ANY_TYPE = ("copy", "neg", "abs", "sign", "not")
_ACTIVATIONS: dict[str, Callable[[Builder, Tensor], Tensor]] = {
    "relu6": lambda builder, x: builder.clamp(x, 0, 6),
    "silu": lambda builder, x: builder.binary("mul", x, builder.unary("sigmoid", x)),
    "hard_sigmoid": compose.hard_sigmoid,
    "hard_swish": compose.hard_swish,
    "softplus": compose.softplus,
}


def real(layer: NnlLayer, x: Tensor) -> Tensor:
    """For a layer that takes only floats. A plain whole number or an operator's index becomes one."""
    if x.is_float:
        return x
    if not (x.rank == 0 and (x.is_constant or layer.builder is not layer.network)):
        advice = "dequantize(x)" if x.quant else "cast(x, float32)"
        raise Fault(f"it takes floats, not {describe(x)}", f"Convert it with {advice}.")
    return layer.builder.cast(x, FLOAT)


def _register_unary(name: str, function: ops.UnaryFunction) -> None:
    @builtin(name)
    def unary(layer: NnlLayer, x: Tensor) -> Tensor:
        return layer.add(ops.Unary(function), x if function in _ANY_TYPE else real(layer, x))


def _register_binary(name: str, function: ops.BinaryFunction) -> None:
    @builtin(name)
    def binary(layer: NnlLayer, a: Operand, b: Operand) -> Tensor:
        return layer.add(ops.Binary(function), *layer.alike(a, b))


def _register_activation(name: str, function: Callable[[Builder, Tensor], Tensor]) -> None:
    @builtin(name)
    def activation(layer: NnlLayer, x: Tensor) -> Tensor:
        return function(layer.builder, real(layer, x))


for _name, _unary in UNARY.items():
    _register_unary(_name, _unary)
for _name, _binary in BINARY.items():
    _register_binary(_name, _binary)
for _name, _activation in _ACTIVATIONS.items():
    _register_activation(_name, _activation)


@builtin()
def relu(layer: NnlLayer, x: Tensor) -> Tensor:
    return layer.add(ops.Clamp(x.zero_point if x.quant is None or x.quant.axis is None else 0), x)


@builtin()
def leaky_relu(layer: NnlLayer, x: Tensor, slope: float | Tensor = 0.01) -> Tensor:
    return compose.leaky_relu(layer.builder, real(layer, x), slope)


@builtin()
def elu(layer: NnlLayer, x: Tensor, alpha: float = 1.0) -> Tensor:
    return compose.elu(layer.builder, real(layer, x), alpha)


@builtin()
def gelu(layer: NnlLayer, x: Tensor, approximate: bool = False) -> Tensor:
    return compose.gelu(layer.builder, real(layer, x), approximate)


@builtin()
def clamp(layer: NnlLayer, x: Tensor, low: int | float = -math.inf, high: int | float = math.inf) -> Tensor:
    if math.isnan(low) or math.isnan(high):
        raise Fault("a bound is nan", "Leave it out, or write inf.")
    return layer.add(ops.Clamp(low, high), x)


@builtin()
def select(layer: NnlLayer, condition: Tensor, then: Operand, otherwise: Operand) -> Tensor:
    return layer.add(ops.Select(), condition, *layer.alike(then, otherwise))


@builtin()
def cast(layer: NnlLayer, x: Tensor, type: Type) -> Tensor:
    return compose.cast(layer.builder, x, type.dtype)


@builtin()
def round_float(layer: NnlLayer, x: Tensor, format: str) -> Tensor:
    if format not in NARROW_FLOATS:
        raise Fault(
            f"{describe(format)} is not a narrow float type", f"Give one of {', '.join(NARROW_FLOATS)}."
        )
    return compose.cast(layer.builder, x, NARROW_FLOATS[format])
