"""Calls of built-ins, by name or through an infix operator."""

from collections.abc import Mapping, Sequence

from edgesmith.errors import ModelError
from edgesmith.formats.nnl import arithmetic, seeded
from edgesmith.formats.nnl.builtins import BUILTINS, bind
from edgesmith.formats.nnl.faults import Fault
from edgesmith.formats.nnl.loops import OperatorLoops
from edgesmith.formats.nnl.network import Network, NnlLayer
from edgesmith.formats.nnl.values import List, Type, Value, describe, fits, require_fit
from edgesmith.ir import Builder, Tensor, ops
from edgesmith.ir.tensor import FLOAT, held_dtype

_LAYERS = {
    "+": "add", "-": "sub", "*": "mul", "/": "div", "**": "pow", "==": "equal", "<": "less",
    "<=": "less_equal", "and": "bit_and", "or": "bit_or",
}  # fmt: skip


def call(
    network: Network,
    builder: Builder,
    callee: str,
    positional: Sequence[Value],
    keywords: Mapping[str, Value],
) -> Value:
    if not keywords and (number := arithmetic.on_numbers(callee, positional)) is not None:
        return number
    builtin = BUILTINS[callee]
    extras = [name for name in ("name", "type") if builtin.is_layer and name not in builtin.parameters]
    given = bind(callee, list(builtin.parameters), builtin.required, positional, keywords, extras)
    stated = given.get("type") if builtin.is_layer else None
    if stated is not None and not isinstance(stated, Type):
        raise Fault(f"{describe(stated)} is not a type", "Give one such as float32 or int8(0.05, 0).")
    arguments = {name: value for name, value in given.items() if name not in extras}
    if not builtin.is_layer or builder is not network:
        return builtin(NnlLayer(network, builder, network.path + callee, None), arguments)

    layer = NnlLayer(network, builder, network.claim(callee, given.get("name")), stated)
    inputs = [x for value in arguments.values() for x in tensors_in(value)]
    try:
        with network.layer(layer.name, callee, given) as results:
            y = _typed(network, builtin(layer, arguments), stated)
            results.append(y)
    except ModelError as error:
        shapes = ", ".join(describe(x).removeprefix("a ").removesuffix(" tensor") for x in inputs[:4])
        cause = f'in layer "{layer.name}", {str(error).removesuffix(".")}'
        raise Fault(
            cause, f"Check its parameters against what it is given: {shapes or 'no tensor'}."
        ) from None
    if y not in inputs:
        y.name = layer.name
        powers = [network.powers.get(x, 1.0) for x in inputs if not x.is_constant]
        network.powers[y] = seeded.power_after(callee, powers)
    network.named[layer.name] = y
    return y


def tensors_in(value: Value) -> list[Tensor]:
    return [x for x in (value if isinstance(value, List) else [value]) if isinstance(x, Tensor)]


def _typed(network: Network, y: Tensor, stated: Type | None) -> Tensor:
    """type= checks the result's type and shape, and gives it a scale."""
    if stated is None:
        require_fit(y.quant, y.shape)
        return y
    if not fits(y, stated.dtype) or stated.shape not in (None, y.shape):
        raise Fault(f"its result is {describe(y)}, not {stated}", "Correct type=, or convert with cast.")
    require_fit(stated.quant, y.shape)
    y = network.cast(y, held_dtype(stated.dtype))
    if y.quant == stated.quant:
        return y
    relabelled = network.add(ops.Reshape(y.shape), y)
    relabelled.quant = stated.quant
    return relabelled


def infix(network: Network, builder: Builder, symbol: str, a: Value, b: Value) -> Value:
    tensors = [x for x in (a, b) if isinstance(x, Tensor)]
    if not tensors:
        return arithmetic.infix(symbol, a, b)
    if symbol in ("==", "!=") and any(x is None for x in (a, b)):
        return symbol == "!="
    if any(x.quant for x in tensors):
        advice = "Use quant_add, quant_sub or quant_mul, or dequantize first."
        raise Fault(f'"{symbol}" would ignore the scales of quantised tensors', advice)
    if symbol in (">", ">="):
        symbol, a, b = symbol.replace(">", "<"), b, a
    if symbol == "!=":
        return call(network, builder, "bit_not", [infix(network, builder, "==", a, b)], {})
    if isinstance(builder, OperatorLoops) and symbol in ("/", "//", "%"):
        return _divided(builder, symbol, *NnlLayer(network, builder, "", None).alike(a, b))
    if symbol in ("//", "%") or (symbol == "/" and not tensors[0].is_float):
        advice = "Use div(a, b) or rem(a, b), which round towards zero, or cast(x, float32)."
        raise Fault(f'"{symbol}" cannot take {describe(tensors[0])}', advice)
    return call(network, builder, _LAYERS[symbol], [a, b], {})


def _divided(loops: OperatorLoops, symbol: str, a: Tensor, b: Tensor) -> Tensor:
    """As for plain numbers: / gives a float, and // and % round down."""
    if symbol == "/":
        dtype = a.dtype if a.is_float else FLOAT
        return loops.binary("div", loops.cast(a, dtype), loops.cast(b, dtype))
    if a.is_float:
        quotient = loops.unary("floor", loops.binary("div", a, b))
        return quotient if symbol == "//" else loops.binary("sub", a, loops.binary("mul", quotient, b))
    if all(bounds and bounds[0] >= 0 for bounds in (loops.term(a).bounds, loops.term(b).bounds)):
        return loops.binary("div" if symbol == "//" else "rem", a, b)
    rest = loops.binary("rem", loops.binary("add", loops.binary("rem", a, b), b), b)
    return rest if symbol == "%" else loops.binary("div", loops.binary("sub", a, rest), b)
