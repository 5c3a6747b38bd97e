"""Walks a model's nodes, and those of its functions and subgraphs, and hands each to its handler.

A node that cannot be translated is noted and the walk goes on around it, so that one message can list all.
"""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.formats.checks import at_node, require_node_count, require_numbers
from edgesmith.formats.onnx import extents, schemas, strings
from edgesmith.formats.onnx.builder import ImportBuilder
from edgesmith.formats.onnx.call import OnnxCall, Result, Results, TensorSequence, Typed
from edgesmith.formats.onnx.operators import OPERATORS
from edgesmith.formats.onnx.order import needed_nodes
from edgesmith.formats.onnx.source import Attribute, Body, Function, Opsets, Source, SourceNode
from edgesmith.formats.onnx.types import BFLOAT16, FLOAT16, held_values
from edgesmith.ir import Array, Tensor
from edgesmith.ir.tensor import FLOAT

MAX_DEPTH = 32  # of functions and subgraphs within each other
_HELD_AS_FLOAT = (FLOAT, FLOAT16, BFLOAT16)


@dataclass(frozen=True)
class Refusal:
    title: str
    node: str
    reason: str = ""  # none if the operator itself is unknown


class _Blocked(Exception):
    """A node inside this one was refused."""


@dataclass(frozen=True)
class Frame:
    """The scope in which a graph's or a function's nodes are translated."""

    # A weight is an array until it is first read. None marks the output of a node that was not translated.
    values: ChainMap[str, Typed | Array | None]
    opsets: Opsets
    arguments: dict[str, Attribute]  # the attributes of the function call that the body is in
    omitted: frozenset[str] = frozenset()  # the inputs that this call left out
    prefix: str = ""  # of node names, in a function of the model's
    owner: SourceNode | None = None  # the user's node, in one of ONNX's own function bodies
    depth: int = 0


class Translator:
    def __init__(self, source: Source, builder: ImportBuilder) -> None:
        self.source = source
        self.builder = builder
        self.refusals: list[Refusal] = []
        self._named: set[Tensor] = set()
        self._scanned: set[Body] = set()
        self._steps = 0

    def walk(self, nodes: Sequence[SourceNode], frame: Frame) -> None:
        for node in nodes:
            self._steps += 1
            require_node_count(max(self._steps, len(self.builder.nodes)))
            results = self._translate(node, frame)
            for at, name in enumerate(node.outputs):
                if name:
                    frame.values[name] = value = None if results is None else results[at]
                    if value and not frame.depth:
                        self._name(value.value, name)

    def lookup(self, name: str, frame: Frame) -> Typed | None:
        scope = next((scope for scope in frame.values.maps if name in scope), None)
        if scope is None:
            raise ModelError(f'nothing in the model makes tensor "{name}".')
        value = scope[name]
        if value is not None and not isinstance(value, Typed) and strings.is_text(value):
            scope[name] = value = strings.text_constant(self.builder, value, name)
        if value is not None and not isinstance(value, Typed):
            held = held_values(value)
            # A lone NaN is a value to fill with or compare to, not a weight.
            if held.size > 1:
                require_numbers(name, held)
            scope[name] = value = Typed(self.builder.constant(held, held.dtype, name=name), value.dtype)
            self._named.add(value.tensor)
        return value

    def _translate(self, node: SourceNode, frame: Frame) -> list[Typed | None] | None:
        owner = frame.owner or replace(node, name=frame.prefix + node.name)
        with at_node(self.builder, owner.name, owner.title):
            try:
                if not self._is_known(node, frame.opsets):
                    if frame.owner:
                        raise UnsupportedError(f"it needs {node.title}")
                    self.refusals.append(Refusal(node.title, owner.name))
                    return None
                if all([self.lookup(name, frame) for name in node.reads if name not in frame.omitted]):  # noqa: C419
                    return self._apply(node, owner, frame)
                self._scan(node, frame.opsets, 0)
            except UnsupportedError as error:
                require_node_count(max(self._steps, len(self.builder.nodes)))
                self.refusals.append(Refusal(owner.title, owner.name, str(error).removesuffix(".")))
            except _Blocked:
                pass
            except (ValueError, IndexError, ArithmeticError) as error:
                # From NumPy or an unpacking, where lists or shapes in the file contradict each other.
                raise ModelError(f"its inputs and attributes do not fit each other ({error})") from None
        return None

    def _apply(self, node: SourceNode, owner: SourceNode, frame: Frame) -> list[Typed | None]:
        opset = frame.opsets.get(node.domain, 1)
        inputs = [
            self.lookup(name, frame) if name and name not in frame.omitted else None for name in node.inputs
        ]
        call = OnnxCall(
            self.builder,
            node,
            opset,
            inputs,
            _resolved(node, frame),
            partial(self._subgraph, frame),
            partial(self._attempt, frame),
        )
        schema = schemas.find_schema(node.domain, node.kind, opset)
        local = self._function(node)
        labels = () if local else strings.labels_read(call)
        results: Results
        if schema and not local:
            call.attributes = schemas.checked_attributes(node, call.attributes, schema)
        if local:
            results = self._inline(call, local, replace(frame, prefix=f"{owner.name}/"))
        elif node.title in OPERATORS:
            results = extents.handle(OPERATORS[node.title].handler, call)
        else:
            assert schema
            results = self._inline(call, schemas.function_body(call, schema), replace(frame, owner=owner))
        listed = list(results) if isinstance(results, Sequence) else [results]
        listed += [None] * (len(node.outputs) - len(listed))
        for at, result in enumerate(listed):
            if result is None and call.wants(at):
                raise UnsupportedError(f'its output "{node.outputs[at]}" is not supported')
        return [
            None if result is None else strings.relabelled(_typed(result, call), labels) for result in listed
        ]

    def _inline(self, call: OnnxCall, function: Function, frame: Frame) -> list[Typed | None]:
        body = function.body
        if len(call.inputs) > len(body.inputs) or len(call.source.outputs) > len(body.outputs):
            raise ModelError("it has more inputs or outputs than its function")
        given = {name: value for name, value in zip(body.inputs, call.inputs, strict=False) if value}
        inner = replace(
            frame,
            values=ChainMap({**body.weights, **given}),
            opsets={**frame.opsets, **function.opsets},
            arguments=function.defaults | call.attributes,
            omitted=frozenset(body.inputs) - given.keys(),
        )
        wanted = [name for at, name in enumerate(body.outputs) if call.wants(at)]
        results = dict(zip(wanted, self._enter(body, wanted, inner), strict=True))
        return [results.get(name) for name in body.outputs]

    def _subgraph(self, frame: Frame, body: Body, inputs: Sequence[Typed]) -> list[Typed]:
        if len(inputs) != len(body.inputs):
            raise ModelError(f"its subgraph takes {len(body.inputs)} inputs, but is given {len(inputs)}")
        values = frame.values.new_child({**body.weights, **dict(zip(body.inputs, inputs, strict=True))})
        return self._enter(body, body.outputs, replace(frame, values=values))

    def _attempt(self, frame: Frame, body: Body, inputs: Sequence[Typed]) -> list[Typed]:
        first = len(self.refusals)
        try:
            return self._subgraph(frame, body, inputs)
        except _Blocked:
            raise UnsupportedError("a node in its body is refused") from None
        finally:
            del self.refusals[first:]

    def _enter(self, body: Body, outputs: list[str], frame: Frame) -> list[Typed]:
        if frame.depth >= MAX_DEPTH:
            raise ModelError(
                f"its functions or subgraphs are nested more than {MAX_DEPTH} deep, or call themselves"
            )
        self._steps += 1
        frame = replace(frame, depth=frame.depth + 1)
        self.walk(needed_nodes(body, outputs), frame)
        results = [value for name in outputs if (value := self.lookup(name, frame))]
        if len(results) < len(outputs):
            raise _Blocked
        return results

    def _function(self, node: SourceNode) -> Function | None:
        return self.source.functions.get((node.domain, node.kind, node.overload))

    def _is_known(self, node: SourceNode, opsets: Opsets) -> bool:
        schema = schemas.find_schema(node.domain, node.kind, opsets.get(node.domain, 1))
        return bool(self._function(node)) or is_supported(node.title, schema)

    def _scan(self, node: SourceNode, opsets: Opsets, depth: int) -> None:
        """Records the unknown operators inside a node that cannot be translated, because one of its inputs was not."""
        function = self._function(node)
        for body in [function.body] if function else node.bodies:
            if body not in self._scanned and depth < MAX_DEPTH:
                self._scanned.add(body)
                for inner in body.nodes:
                    if not self._is_known(inner, opsets):
                        self.refusals.append(Refusal(inner.title, inner.name))
                    self._scan(inner, opsets, depth + 1)

    def _name(self, value: Tensor | TensorSequence, name: str) -> None:
        """A tensor keeps the first name that the model gives it: an Identity makes no new one."""
        is_new = isinstance(value, Tensor) and (value.is_constant or value in self.builder.made)
        if isinstance(value, Tensor) and is_new and value not in self._named:
            value.name = name
            self._named.add(value)


def is_supported(title: str, schema: schemas.Schema | None) -> bool:
    return title in OPERATORS or schemas.has_body(schema)


def _resolved(node: SourceNode, frame: Frame) -> dict[str, Attribute]:
    return {
        name: frame.arguments[item.reference] if item.reference else item
        for name, item in node.attributes.items()
        if not item.reference or item.reference in frame.arguments
    }


def _typed(result: Result, call: OnnxCall) -> Typed:
    if isinstance(result, Typed):
        return result
    first = result if isinstance(result, Tensor) else next(iter(result.tensors), None)
    if first is not None and first.dtype != FLOAT:
        return Typed(result, first.dtype)
    return Typed(result, next((x.dtype for x in call.inputs if x and x.dtype in _HELD_AS_FLOAT), FLOAT))
