"""The built-ins, and how a call's arguments become their Python parameters."""

import inspect
import types
import typing
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from edgesmith.formats.nnl.faults import Fault, suggest
from edgesmith.formats.nnl.network import NnlLayer
from edgesmith.formats.nnl.values import List, Type, Value, as_array, describe, is_number, is_whole
from edgesmith.ir import Builder, Tensor

Ints = int | tuple[int, ...]
Operand = Tensor | int | float | bool | List

_F = TypeVar("_F", bound=Callable[..., Value])
_NOUNS: dict[object, str] = {
    Tensor: "a tensor", int: "a whole number", float: "a number", bool: "true or false", str: "text",
    List: "a list", Type: "a type", range: "a range", type(None): "none",
}  # fmt: skip
_MISFIT = object()


@dataclass(frozen=True)
class Builtin:
    """`function` takes a Layer first. A layer has a name, gives a tensor, and takes name= and type=."""

    function: Callable[..., Value]
    is_layer: bool
    parameters: dict[str, inspect.Parameter]

    def __call__(self, layer: NnlLayer, given: Mapping[str, Value]) -> Value:
        arguments = {}
        for name, value in given.items():
            wanted = self.parameters[name].annotation
            arguments[name] = _converted(value, wanted, layer.builder)
            if arguments[name] is _MISFIT:
                raise Fault(f'"{name}" cannot be {describe(value)}', f"Give {_noun(wanted)}.")
        return self.function(layer, **arguments)

    @property
    def required(self) -> list[str]:
        return [name for name, parameter in self.parameters.items() if parameter.default is parameter.empty]


BUILTINS: dict[str, Builtin] = {}


def builtin(name: str = "", is_layer: bool = True) -> Callable[[_F], _F]:
    def register(function: _F) -> _F:
        parameters = dict(list(inspect.signature(function).parameters.items())[1:])
        BUILTINS[name or function.__name__] = Builtin(function, is_layer, parameters)
        return function

    return register


def bind(
    callee: str,
    parameters: Sequence[str],
    required: Collection[str],
    positional: Sequence[Value],
    keywords: Mapping[str, Value],
    extras: Sequence[str],
) -> dict[str, Value]:
    """`extras` can only be given by name."""
    usage = f"Its form is {callee}({', '.join(p if p in required else f'{p}=...' for p in parameters)})."
    if len(positional) > len(parameters):
        raise Fault(f"{callee} is given {len(positional)} values, but takes {len(parameters)}", usage)
    bound = dict(zip(parameters, positional, strict=False))
    for name, value in keywords.items():
        if name not in parameters and name not in extras:
            advice = f"{suggest(name, [*parameters, *extras], '')} {usage}".strip()
            raise Fault(f'{callee} has no parameter "{name}"', advice)
        if name in bound:
            raise Fault(f'{callee} is given "{name}" twice', usage)
        bound[name] = value
    for name in required:
        if name not in bound:
            raise Fault(f'{callee} needs "{name}"', usage)
    return bound


def _converted(value: Value, wanted: Any, builder: Builder) -> Value:
    origin, members = typing.get_origin(wanted), typing.get_args(wanted)
    if origin in (types.UnionType, typing.Union):
        # A number becomes a tensor only if nothing else takes it.
        for member in sorted(members, key=lambda member: member is Tensor):
            if (converted := _converted(value, member, builder)) is not _MISFIT:
                return converted
        return _MISFIT
    if origin is Literal:
        return value if isinstance(value, str) and value in members else _MISFIT
    if origin is tuple:
        items = (
            [_converted(item, members[0], builder) for item in value]
            if isinstance(value, List)
            else [_MISFIT]
        )
        return _MISFIT if any(item is _MISFIT for item in items) else tuple(items)
    if wanted is float:
        return float(value) if is_number(value) else _MISFIT
    if wanted is int:
        return value if is_whole(value) else _MISFIT
    if wanted is Tensor and isinstance(value, int | float | List):
        return builder.constant(as_array(value))
    return value if isinstance(value, wanted) else _MISFIT


def _noun(wanted: Any) -> str:
    origin, members = typing.get_origin(wanted), typing.get_args(wanted)
    if origin is Literal:
        return " or ".join(f'"{member}"' for member in members)
    if origin is tuple:
        return f"a list, each item {_noun(members[0])}"
    if members:
        return ", or ".join(_noun(member) for member in members if member is not type(None))
    return _NOUNS.get(wanted) or f"{wanted.__name__.lower()}(...)"
