"""What the infix operators and subscripts mean for values that are known while the network is built."""

import math
import operator
from collections.abc import Callable, Sequence

from edgesmith.formats.nnl.faults import Fault
from edgesmith.formats.nnl.values import (
    List,
    Type,
    Value,
    checked,
    describe,
    is_number,
    is_whole,
    require_fit,
    sizes,
)
from edgesmith.ir import Builder, Tensor

_ON_NUMBERS: dict[str, Callable[[Value, Value], Value]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "//": operator.floordiv,
    "%": operator.mod, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip
# These built-ins give a plain number for plain numbers, so that sizes can be computed with them.
_FUNCTIONS: dict[tuple[str, int], Callable[..., Value]] = {
    ("min", 2): min, ("max", 2): max, ("abs", 1): abs, ("floor", 1): math.floor, ("ceil", 1): math.ceil,
    ("round", 1): round, ("sqrt", 1): math.sqrt,
}  # fmt: skip


def infix(symbol: str, a: Value, b: Value) -> Value:
    if symbol in ("==", "!="):
        return (a == b) == (symbol == "==")
    if is_number(a) and is_number(b):
        return _computed(_power if symbol == "**" else _ON_NUMBERS[symbol], a, b)
    if symbol == "+" and isinstance(a, List) and isinstance(b, List):
        return List.of((*a, *b))
    if symbol == "+" and isinstance(a, str) and (isinstance(b, str) or is_whole(b)):
        return checked(f"{a}{b}")
    advice = "It takes numbers or tensors." + " It also joins lists, and adds to text." * (symbol == "+")
    raise Fault(f'"{symbol}" cannot take {describe(a)} and {describe(b)}', advice)


def on_numbers(name: str, arguments: Sequence[Value]) -> Value:
    """None unless this is a function of plain numbers."""
    function = _FUNCTIONS.get((name, len(arguments)))
    return _computed(function, *arguments) if function and all(map(is_number, arguments)) else None


def _power(a: float, b: float) -> float:
    return a ** min(b, 64 + b % 2) if is_whole(a) and is_whole(b) and b >= 0 else math.pow(a, b)


def _computed(function: Callable[..., Value], *numbers: Value) -> Value:
    try:
        return checked(function(*numbers))
    except (ArithmeticError, ValueError):
        cause = f"this has no result for {' and '.join(map(describe, numbers))}"
        raise Fault(cause, "Check for a division by zero, a negative root or an overflow.") from None


def subscripted(builder: Builder, target: Value, subscripts: Sequence[Value]) -> Value:
    if isinstance(target, Type) and target.shape is None:
        shape = sizes(unpacked(subscripts))
        require_fit(target.quant, shape)
        return Type(target.dtype, target.quant, shape)
    if isinstance(target, Tensor):
        return _sliced(builder, target, subscripts)
    for subscript in subscripts:
        if not isinstance(target, List):
            raise Fault(f"{describe(target)} takes no subscript", "Only lists, tensors and types do.")
        item = target[_subscript(subscript, len(target))]
        target = List.of(item) if isinstance(subscript, slice) else item
    return target


def unpacked(subscripts: Sequence[Value]) -> Sequence[Value]:
    """Flattens a list among the sizes, so that float32[x.shape] means float32[1, 224, 224, 3]."""
    return subscripts[0] if len(subscripts) == 1 and isinstance(subscripts[0], List) else subscripts


def _subscript(value: Value, size: int) -> int | slice:
    if isinstance(value, slice):
        if not all(part is None or is_whole(part) for part in (value.start, value.stop, value.step)):
            raise Fault("a slice takes whole numbers", "Write start:stop:step, and divide with //.")
        if value.step == 0:
            raise Fault("a slice cannot step by 0", "Leave the step out.")
        return value
    if not is_whole(value):
        raise Fault(f"{describe(value)} is not an index", "Give a whole number or start:stop, or use gather.")
    if not -size <= value < size:
        raise Fault(
            f"the index {value} is outside a size of {size}", "Indices count from 0, or back from -1."
        )
    return int(value) % size


def _sliced(builder: Builder, x: Tensor, subscripts: Sequence[Value]) -> Tensor:
    if len(subscripts) > x.rank:
        raise Fault(f"{describe(x)} cannot take {len(subscripts)} indices", "Give one for each axis at most.")
    if x.quant and x.quant.axis is not None:
        raise Fault("a tensor with several scales cannot be sliced", "Dequantize it first.")
    cuts = {axis: _subscript(value, x.shape[axis]) for axis, value in enumerate(subscripts)}
    y = builder.slice(
        x, {axis: slice(at, at + 1) if isinstance(at, int) else at for axis, at in cuts.items()}
    )
    return builder.reshape(
        y, [size for axis, size in enumerate(y.shape) if not isinstance(cuts.get(axis), int)]
    )
