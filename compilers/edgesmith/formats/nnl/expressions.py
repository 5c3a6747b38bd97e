"""Evaluates expressions. Sizes, lists and text are computed now; tensors become nodes."""

import json
from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, get_args

from lark import Token

from edgesmith.formats.nnl import arithmetic, calls
from edgesmith.formats.nnl.builtins import BUILTINS
from edgesmith.formats.nnl.faults import MAX_NESTING, MAX_STEPS, Fault, Syntax, at, suggest
from edgesmith.formats.nnl.loops import OperatorLoops, Output
from edgesmith.formats.nnl.network import Network
from edgesmith.formats.nnl.values import (
    CONSTANTS,
    DTYPES,
    Function,
    List,
    Type,
    Value,
    as_array,
    checked,
    describe,
)
from edgesmith.ir import Builder, Tensor
from edgesmith.ir.ops.terms import Counter, FoldKind, Term

# A child of a syntax tree: a tree, a token, or None for a part that was left out.
Part = Any

_READ_ADVICE = "Shorten the loop, clamp the index, or give a value for outside: x[i] ?? 0."


class Expressions(ABC):
    """Each rule of the grammar has a method of its name, which takes the rule's children."""

    def __init__(self, allowance: int) -> None:
        self.network = Network()
        self.builder: Builder = self.network
        self.variables: ChainMap[str, Value] = ChainMap()
        self.definitions: dict[str, Syntax] = {}
        self.current: Syntax | None = None
        self._steps_left = MAX_STEPS + allowance
        self._depth = 0

    @abstractmethod
    def expand(self, name: str, positional: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
        """Call a block or an operator."""

    def evaluate(self, syntax: Syntax) -> Value:
        outer, self.current = self.current, syntax
        self._depth += 1
        with at(syntax):
            self.spend(1)
            if self._depth > MAX_NESTING:
                cause = f"calls and expressions nest deeper than the limit of {MAX_NESTING}"
                raise Fault(cause, 'If a block calls itself, make it stop with "if", or use "for".')
            value = getattr(self, f"_{syntax.data}")(*syntax.children)
        self._depth -= 1
        self.current = outer
        if isinstance(value, List):
            # A list is charged by its size, since its user may go through all of it.
            with at(syntax):
                self.spend(value.leaves // 16)
        return value

    def spend(self, steps: int) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            raise Fault(f"the source expands past the limit of {MAX_STEPS:,} steps", "Repeat less.")

    @contextmanager
    def inner_scope(self) -> Iterator[None]:
        outer, self.variables = self.variables, self.variables.new_child()
        yield
        self.variables = outer

    def arguments(self, syntax: Part) -> tuple[list[Value], dict[str, Value]]:
        positional: list[Value] = []
        keywords: dict[str, Value] = {}
        for argument in syntax.children if syntax else ():
            with at(argument):
                if argument.data != "keyword":
                    if keywords:
                        raise Fault(
                            "a value without a name follows a named one", "Name it, or move it forward."
                        )
                    positional.append(self.evaluate(argument))
                    continue
                name, value = argument.children
                if name in keywords:
                    raise Fault(f'"{name}" is given twice', "Remove one.")
                keywords[str(name)] = self.evaluate(value)
        return positional, keywords

    def truth(self, value: Value) -> bool:
        if isinstance(value, Tensor):
            raise Fault(
                "this condition is only known when the network runs", 'Write "a if condition else b".'
            )
        if not isinstance(value, bool):
            raise Fault(f"{describe(value)} is neither true nor false", 'Compare it, as in "stride == 1".')
        return value

    def ranges(self, loops: Part) -> Iterator[tuple[Token, range]]:
        for name, bounds in (loop.children for loop in loops.children):
            values = self.evaluate(bounds)
            with at(bounds):
                if not isinstance(values, range):
                    raise Fault(f"{describe(values)} is not a range", "Write 0..n, which stops before n.")
            yield name, values

    def counting(self, stack: ExitStack, name: Token, values: range) -> Counter:
        assert isinstance(self.builder, OperatorLoops)
        with at(name):
            self.variables[str(name)], counter = stack.enter_context(self.builder.counting(str(name), values))
        return counter

    def indices(self, x: Tensor | Output, name: str, subscripts: Part, advice: str | None) -> list[Term]:
        """Of one element, inside an operator's loops."""
        assert isinstance(self.builder, OperatorLoops)
        if len(subscripts.children) != len(x.shape):
            cause = f"{name} has the shape {list(x.shape)}, but is given {len(subscripts.children)} indices"
            raise Fault(cause, "In loops, give one for each axis.")
        terms = []
        for axis, (syntax, size) in enumerate(zip(subscripts.children, x.shape, strict=True)):
            with at(syntax):
                terms.append(
                    self.builder.index(self.evaluate(syntax), size, f"axis {axis} of {name}", advice)
                )
        return terms

    def _integer(self, token: Token) -> Value:
        return checked(int(token) if len(token) < 64 else 2**64)

    def _real(self, token: Token) -> Value:
        return float(token)

    def _string(self, token: Token) -> Value:
        try:
            text = json.loads(token, strict=False)
            text.encode()
        except ValueError:
            raise Fault(
                "this text has a bad escape", "Write a backslash as \\\\, or use / in a path."
            ) from None
        return checked(text)

    def _group(self, inner: Part) -> Value:
        return self.evaluate(inner)

    def _list(self, *items: Part) -> Value:
        return List.of([self.evaluate(item) for item in items])

    def _name(self, name: Token) -> Value:
        for known in (self.variables, CONSTANTS):
            if name in known:
                return known[name]
        if name in DTYPES:
            return Type(DTYPES[name])
        if name in self.definitions or name in BUILTINS:
            return Function(str(name))
        advice = suggest(name, [*self.variables, *CONSTANTS, *DTYPES], f'Set it first: "{name} = ...".')
        raise Fault(f'"{name}" is not defined', advice)

    def _call(self, name: Token, arguments: Part, *piped: Value) -> Value:
        callee = self.variables.get(name)
        callee = callee.name if isinstance(callee, Function) else str(name)
        if callee not in self.definitions and callee not in BUILTINS:
            advice = suggest(
                name, [*self.definitions, *BUILTINS], f'Define it with "block {name}(x) {{ ... }}".'
            )
            raise Fault(f'there is no layer or block "{name}"', advice)
        positional, keywords = self.arguments(arguments)
        if callee in self.definitions:
            return self.expand(callee, [*piped, *positional], keywords)
        return self._builtin(callee, *piped, *positional, **keywords)

    def _builtin(self, callee: str, /, *positional: Value, **keywords: Value) -> Value:
        return calls.call(self.network, self.builder, callee, positional, keywords)

    def _pipeline(self, first: Part, *stages: Part) -> Value:
        value, outer = self.evaluate(first), self.current
        for stage in stages:
            self.current = stage
            with at(stage):
                self.spend(1)
                value = self._call(stage.children[0], stage.children[1], value)
        self.current = outer
        return value

    def _choice(self, then: Part, condition: Part, otherwise: Part) -> Value:
        holds = self.evaluate(condition)
        if isinstance(holds, Tensor):
            return self._builtin("select", holds, self.evaluate(then), self.evaluate(otherwise))
        with at(condition):
            chosen = then if self.truth(holds) else otherwise
        return self.evaluate(chosen)

    def _chain(self, first: Part, *rest: Part) -> Value:
        value = self.evaluate(first)
        for symbol, operand in zip(rest[::2], rest[1::2], strict=True):
            with at(symbol):
                if symbol not in ("and", "or") or isinstance(value, Tensor):
                    value = calls.infix(
                        self.network, self.builder, str(symbol), value, self.evaluate(operand)
                    )
                elif self.truth(value) == (symbol == "and"):
                    value = self.evaluate(operand)
        return value

    _either = _both = _comparison = _sum = _product = _power = _chain

    def _prefix(self, symbol: Token, operand: Part) -> Value:
        value = self.evaluate(operand)
        if isinstance(value, Tensor):
            return self._builtin("neg" if symbol == "-" else "bit_not", value)
        return arithmetic.infix("*", -1, value) if symbol == "-" else not self.truth(value)

    def _span(self, *ends: Part) -> Value:
        start, stop = map(self.evaluate, ends)
        if type(start) is not int or type(stop) is not int:
            cause = f"a range cannot go from {describe(start)} to {describe(stop)}"
            raise Fault(cause, "Give whole numbers that depend on no tensor or loop; // divides to one.")
        return range(start, stop)

    def _attribute(self, target: Part, name: Token) -> Value:
        x = self.evaluate(target)
        known: dict[str, Value] = {}
        if isinstance(x, Tensor | Output):
            quant = x.quant if isinstance(x, Tensor) else None
            known = {"shape": List.of(x.shape), "type": Type(x.dtype, quant)}
            known |= {"channels": x.shape[-1]} if x.shape else {}
        if name not in known:
            advice = suggest(
                name, known, "A tensor has shape, channels and type. Apply a layer with x |> relu."
            )
            with at(name):
                raise Fault(f'{describe(x)} has no "{name}"', advice)
        return known[name]

    def _slice(self, *parts: Part) -> Value:
        return slice(*(part and self.evaluate(part) for part in parts))

    def _index(self, target: Part, subscripts: Part) -> Value:
        x = self.evaluate(target)
        if isinstance(self.builder, OperatorLoops) and isinstance(x, Tensor | Output):
            return self._element(x, target, subscripts, None)
        given = [self.evaluate(subscript) for subscript in subscripts.children]
        if (
            isinstance(self.builder, OperatorLoops)
            and isinstance(x, List)
            and any(isinstance(v, Tensor) for v in given)
        ):
            return self._element(x, target, subscripts, None)
        if not isinstance(x, Tensor):
            return arithmetic.subscripted(self.builder, x, given)
        with self.network.layer(self.network.claim("slice"), "slice", {"x": x, "at": given}) as results:
            results.append(arithmetic.subscripted(self.builder, x, given))
        return results[0]

    def _padded(self, target: Part, subscripts: Part, outside: Part) -> Value:
        if not isinstance(self.builder, OperatorLoops):
            raise Fault("?? belongs in an operator's loops", "Elsewhere, use the layer pad.")
        return self._element(self.evaluate(target), target, subscripts, self.evaluate(outside))

    def _element(self, x: Value, target: Part, subscripts: Part, outside: Value) -> Value:
        assert isinstance(self.builder, OperatorLoops)
        if isinstance(x, Output):
            advice = "Compute the value from the inputs, or use a second operator."
            raise Fault(f'reading "{x.name}" would race with the loops that write it', advice)
        x = x if isinstance(x, Tensor) else self.builder.constant(as_array(x))
        name = target.children[0] if target.data == "name" else "the tensor"
        index = self.indices(x, name, subscripts, _READ_ADVICE if outside is None else None)
        return self.builder.read(x, index, outside)

    def _fold(self, kind: Part, body: Part, loops: Part) -> Value:
        if not isinstance(self.builder, OperatorLoops):
            raise Fault(
                "this reduction belongs in an operator's loops", "Elsewhere, use reduce_sum and the like."
            )
        if kind not in get_args(FoldKind):
            raise Fault(f'"{kind}" is not a reduction', "Use sum, prod, min or max.")
        with self.inner_scope(), ExitStack() as stack:
            counters = []
            for name, values in self.ranges(loops):
                if not values:
                    raise Fault(
                        f'"{name}" takes no value in {describe(values)}', "A range stops before its end."
                    )
                counters.append(self.counting(stack, name, values))
            value = self.evaluate(body)
        # A loop with one iteration is left out: it would hide a product from the count of multiply-accumulates.
        for counter in [counter for counter in reversed(counters) if counter.count > 1] or counters[:1]:
            value = self.builder.fold(kind.value, counter, value)
        return value
