"""Runs statements: assignment, repetition, branches, directives, and the bodies of blocks and operators."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

from lark import Token

from edgesmith.formats.nnl.builtins import bind
from edgesmith.formats.nnl.expressions import Expressions, Part
from edgesmith.formats.nnl.faults import Fault, Place, at, suggest
from edgesmith.formats.nnl.loops import OperatorLoops, Output
from edgesmith.formats.nnl.values import CONSTANTS, DTYPES, List, Type, Value, describe, is_whole
from edgesmith.ir import Tensor
from edgesmith.ir.graph import Directive
from edgesmith.ir.tensor import held_dtype
from edgesmith.limits import MAX_TENSOR_BYTES

# By name: whether it fuses, its parameters, and those that it needs.
_DIRECTIVES = {"fuse": (True, ["rows"], []), "split": (False, ["rows"], ["rows"]), "apart": (False, [], [])}


class Statements(Expressions):
    """Runs statements. Each gives None or, once a `return` has run, a tuple that holds the result."""

    def __init__(self, allowance: int) -> None:
        super().__init__(allowance)
        self.directives: list[Directive] = []
        self.pins: dict[str, str] = {}
        self.inside = ""  # "block" or "operator", or nothing at the top
        self.loops: OperatorLoops | None = None

    def assign(self, name: Token, value: Value) -> None:
        scopes = self.variables.maps
        with at(name):
            if name in CONSTANTS or name in DTYPES:
                raise Fault(f'"{name}" is a word of the language', "Choose another name.")
            # The last scope is the top level's, which a definition may hide.
            if self.builder is self.loops and name not in scopes[0] and any(name in s for s in scopes[1:-1]):
                advice = "Choose a new name, or add up with sum(... for ...)."
                raise Fault(
                    f'"{name}" is from outside this parallel loop, so writes to it would race', advice
                )
        self.variables[str(name)] = value

    def tensor_type(self, syntax: Part) -> Type:
        value = self.evaluate(syntax)
        if not isinstance(value, Type) or value.shape is None:
            cause = f"{describe(value)} is not a type with a shape"
            raise Fault(cause, "Write one such as float32[1, 224, 224, 3].", Place.of(syntax))
        return value

    def expand(self, name: str, positional: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
        definition: Part = self.definitions[name]
        _, listed, body = definition.children
        defaults = {str(parameter.children[0]): parameter.children[1] for parameter in listed.children}
        required = [parameter for parameter, default in defaults.items() if default is None]
        given = bind(name, list(defaults), required, positional, keywords, ["name"])
        in_loops = isinstance(self.builder, OperatorLoops)
        if in_loops and definition.data == "operator":
            raise Fault(
                "an operator cannot be called inside loops", "Call it before them, or make it a block."
            )
        assert self.current
        called, wanted = Place.of(self.current), given.pop("name", None)
        whole_name = self.network.path + name if in_loops else self.network.claim(name, wanted)
        outer = self.variables, self.inside, self.loops, self.network.path
        self.variables, self.inside = ChainMap(given, self.variables.maps[-1]), str(definition.data)
        self.loops = OperatorLoops(self.network) if self.inside == "operator" else None
        self.network.path = f"{whole_name}."
        try:
            for parameter, default in defaults.items():
                if parameter not in given:
                    given[parameter] = self.evaluate(default)
            # A block is no layer itself: it stands for those in its body.
            layer: AbstractContextManager[list[Tensor]] = (
                self.network.layer(whole_name, name, given) if self.loops else nullcontext([])
            )
            with at(definition), self.network.source(whole_name), layer as results:
                result = self._outcome(name, whole_name, self.evaluate(body), given)
                results.append(result)
        except Fault as fault:
            fault.callers.append((whole_name, called))
            raise
        self.variables, self.inside, self.loops, self.network.path = outer
        if isinstance(result, Tensor) and not in_loops:
            self.network.named[whole_name] = result
        return result

    def _outcome(self, name: str, whole_name: str, returned: Value, variables: Mapping[str, Value]) -> Value:
        if self.loops is None:
            if returned is None:
                raise Fault(f'the block "{name}" ends without a result', 'End it with "return ...".')
            return returned[0]
        if self.loops.output is None:
            raise Fault(f'the operator "{name}" has no output', 'Declare it: "output y: float32[x.shape]".')
        y = self.loops.finished(name)
        if self.network.nodes and self.network.nodes[-1].output is y and y not in variables.values():
            y.name = whole_name
        return y

    def _body(self, *statements: Part) -> Value:
        for statement in statements:
            if returned := self.evaluate(statement):
                return returned
        return None

    def _result(self, *values: Part) -> Value:
        if self.inside != "block":
            raise Fault('"return" belongs in a block', 'Name a result with "output".')
        results = [self.evaluate(value) for value in values]
        return (results[0] if len(results) == 1 else List.of(results),)

    def _assignment(self, names: Part, value: Part) -> None:
        self._unpack(names, self.evaluate(value))

    def _unpack(self, names: Part, value: Value) -> None:
        count = len(names.children)
        if count > 1 and not (isinstance(value, List) and len(value) == count):
            raise Fault(f"{count} names cannot take {describe(value)}", "Give a list with one item for each.")
        for name, item in zip(names.children, value if count > 1 else [value], strict=True):
            self.assign(name, item)

    def _repeat(self, names: Part, over: Part, body: Part) -> Value:
        items = self.evaluate(over)
        with at(over):
            if not isinstance(items, List | range):
                raise Fault(f"{describe(items)} has no items", "Give a list, or a range such as 0..3.")
            self.spend(max(items.stop - items.start, 0) if isinstance(items, range) else len(items))
        for item in items:
            self._unpack(names, item)
            if returned := self.evaluate(body):
                return returned
        return None

    def _branch(self, condition: Part, then: Part, otherwise: Part) -> Value:
        with at(condition):
            chosen = then if self.truth(self.evaluate(condition)) else otherwise
        return chosen and self.evaluate(chosen)

    def _directive(self, name: Token, arguments: Part, body: Part) -> Value:
        if name == "on":
            return self._pin(arguments, body)
        if name not in _DIRECTIVES:
            advice = suggest(name, [*_DIRECTIVES, "on"], "Use @fuse, @split, @apart or @on.")
            raise Fault(f"there is no directive @{name}", advice)
        fuse, parameters, required = _DIRECTIVES[name]
        rows = bind(f"@{name}", parameters, required, *self.arguments(arguments), []).get("rows")
        if rows is not None and not (is_whole(rows) and 0 < rows < 2**31):
            raise Fault(f'"rows" cannot be {describe(rows)}', "Give a whole number from 1 on.")
        first = len(self.network.nodes)
        returned = self.evaluate(body)
        if sources := dict.fromkeys(source for node in self.network.nodes[first:] for source in node.sources):
            self.directives.append(Directive(tuple(sources), rows, fuse))
        return returned

    def _pin(self, arguments: Part, body: Part) -> Value:
        device = bind("@on", ["device"], ["device"], *self.arguments(arguments), [])["device"]
        if not isinstance(device, str) or not device.isidentifier():
            raise Fault(
                f'"device" cannot be {describe(device)}', 'Give "cpu" or a target\'s name, in quotes.'
            )
        first = len(self.network.nodes)
        returned = self.evaluate(body)
        for source in (source for node in self.network.nodes[first:] for source in node.sources):
            self.pins.setdefault(source, device.lower())  # an inner directive runs first, and wins
        return returned

    def declare_output(self, name: Token, alias: Part, stated: Part, value: Part) -> None:
        loops = self.loops
        assert loops
        if loops.output or alias or value or not stated or self.builder is loops:
            advice = 'Before the loops, write "output y: float32[x.shape]".'
            raise Fault("an operator has one output, with a type and no value", advice)
        wanted = self.tensor_type(stated)
        assert wanted.shape is not None
        nbytes = Tensor(name, wanted.shape, held_dtype(wanted.dtype)).nbytes
        if wanted.quant or not 0 < nbytes <= MAX_TENSOR_BYTES:
            advice = "Keep it under 2 GiB and not empty, and quantize it afterwards."
            raise Fault(f"an operator's output cannot be this {wanted}", advice)
        loops.output = Output(str(name), wanted.shape, held_dtype(wanted.dtype), Place.of(name))
        self.assign(name, loops.output)

    @contextmanager
    def _in_loops(self) -> Iterator[OperatorLoops]:
        if self.loops is None:
            advice = 'Elsewhere, repeat with "for", and join tensors with concat.'
            raise Fault("parallel loops and writes to elements belong in an operator", advice)
        outer, self.builder = self.builder, self.loops
        yield self.loops
        self.builder = outer

    def _parallel(self, loops: Part, body: Part) -> None:
        with self._in_loops(), self.inner_scope(), ExitStack() as stack:
            for name, values in self.ranges(loops):
                if not values:
                    return
                self.counting(stack, name, values)
            self.evaluate(body)

    def _write(self, name: Token, subscripts: Part, value: Part) -> None:
        with self._in_loops() as loops:
            output = self.variables.get(name)
            if not isinstance(output, Output) or output != loops.output:
                advice = f'Declare it first: "output {name}: float32[...]". Inputs cannot be changed.'
                raise Fault(f'"{name}" is not the operator\'s output', advice)
            index = self.indices(output, name, subscripts, "Shorten the loop, or enlarge the output.")
            loops.write(index, self.evaluate(value), Place.of(name))
