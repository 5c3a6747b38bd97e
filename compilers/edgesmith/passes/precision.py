"""Lowers float64 to float32: on the user's request, and ahead of quantisation."""

import functools
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

import numpy as np

from edgesmith.ir import Array, DType, Graph, Node, Op, State, Tensor, ops
from edgesmith.ir.interpreter import trace
from edgesmith.ir.ops.custom import Nest, Store
from edgesmith.ir.ops.terms import Apply, Constant, Fold, Read, Term, ordered
from edgesmith.ir.rewrite import Rewriter
from edgesmith.ir.tensor import DOUBLE, FLOAT

# Catastrophic cancellation: operands this many times larger than their difference leave it 14 of float32's 24 bits.
MAX_CANCELLATION = 2**10

_MOVES = (ops.Reshape, ops.Transpose, ops.Slice, ops.Concat, ops.Gather, ops.Broadcast, ops.Cast, ops.Select)
_SUMS = (ops.Binary("add"), ops.Binary("sub"))


def in_float32(graph: Graph, kept: Collection[Node] = ()) -> Graph:
    """All but the `kept` nodes, and the inputs that they read, become float32. Ports keep their source type."""
    narrower = _Narrower(graph, kept)
    result = narrower.run(narrower.visit)
    narrower.nodes = result.nodes
    return replace(
        result,
        accepts_float32=True,
        inputs=[replace(port, tensor=narrower[port.tensor]) for port in graph.inputs],
        states=[
            State(
                narrower[state.current],
                narrower.narrow(state.following),
                _values(state.initial),
                state.is_cache,
            )
            for state in result.states
        ],
        outputs=[replace(port, tensor=narrower.narrow(port.tensor)) for port in result.outputs],
    )


def for_quantising(graph: Graph, samples: Iterable[Mapping[Tensor, Array]]) -> Graph:
    """A float32 graph, but for the sums on its inputs that cancel on these samples, such as time - epoch.

    Roundings to 16-bit floats are dropped too: they are finer than the integers that take their place.
    """
    if any(node.uses_double for node in graph.nodes):
        graph = in_float32(graph, _cancelling(graph, samples))
    rewriter = Rewriter(graph)

    def rule(node: Node) -> Tensor | None:
        is_fine = isinstance(node.op, ops.RoundFloat) and node.op.info.bits == 16
        return rewriter[node.inputs[0]] if is_fine else None

    return rewriter.run(rule)


def _cancelling(graph: Graph, samples: Iterable[Mapping[Tensor, Array]]) -> set[Node]:
    """Among the nodes ahead of the first layer: the float64 sums that cancel, and the nodes that feed them."""
    reached, leading = {port.tensor for port in graph.inputs}, []
    for node in graph.nodes:
        if isinstance(node.op, (*_MOVES, ops.Binary)) and all(
            x.is_constant or x in reached for x in node.inputs
        ):
            reached.add(node.output)
            leading.append(node)
    sums = [node for node in leading if node.op in _SUMS and node.uses_double]
    # The largest magnitude at each index of the last axis.
    peaks: dict[Tensor, Array] = {x: _peak(x.value) for node in sums for x in node.inputs if x.is_constant}
    for sample in samples if sums else ():
        for x, value in trace(replace(graph, nodes=leading), sample):
            if x.dtype == DOUBLE:
                peaks[x] = np.maximum(peaks.get(x, 0), _peak(value))
    needed = {
        node.output
        for node in sums
        for x in node.inputs
        if np.any((peaks[x] > MAX_CANCELLATION * peaks[node.output]) & (peaks[node.output] > 0))
    }
    for node in reversed(leading):
        needed.update(node.inputs if node.output in needed else ())
    return {node for node in leading if node.output in needed}


def _peak(values: Array) -> Array:
    sizes = np.where(np.isfinite(values), np.abs(values), 0)
    return np.asarray(sizes.max(axis=tuple(range(values.ndim - 1)), initial=0))


class _Narrower(Rewriter):
    def __init__(self, graph: Graph, kept: Collection[Node]) -> None:
        super().__init__(graph)
        self._kept = kept
        self.narrow = functools.cache(self._narrow)
        wide = {x for node in kept for x in node.inputs}
        self._moved = {x: replace(x, dtype=FLOAT) for x in graph.given if x.dtype == DOUBLE and x not in wide}

    def visit(self, node: Node) -> Tensor | None:
        if not isinstance(node.op, ops.Cast) or node in self._kept or not node.uses_double:
            return None
        x = self.narrow(self[node.inputs[0]])
        return x if x.dtype == _dtype(node.op.dtype) else None

    def copy(self, node: Node) -> tuple[Tensor, ...]:
        if node in self._kept or not node.uses_double:
            return super().copy(node)
        inputs = [self.narrow(self[x]) for x in node.inputs]
        quants, names = [y.quant for y in node.outputs], [y.name for y in node.outputs]
        return self.add_outputs(_operator(node.op), *inputs, quants=quants, names=names)

    def _narrow(self, x: Tensor) -> Tensor:
        return self.cast(x, _dtype(x.dtype))


def _dtype(dtype: DType) -> DType:
    return FLOAT if dtype == DOUBLE else dtype


def _values(values: Array) -> Array:
    with np.errstate(over="ignore"):
        return values.astype(_dtype(values.dtype), copy=False)


def _operator(op: Op) -> Op:
    if isinstance(op, ops.ControlFlow):
        return op.with_regions(in_float32)
    if isinstance(op, ops.Custom):
        return replace(op, dtype=_dtype(op.dtype), loops=_nest(op.loops))
    return ops.Cast(_dtype(op.dtype)) if isinstance(op, ops.Cast) else op


def _nest(nest: Nest) -> Nest:
    new: dict[Term, Term] = {}
    for term in ordered(root for store in nest.stores for root in store.roots):
        dtype = _dtype(term.dtype)
        if isinstance(term, Constant):
            new[term] = replace(term, dtype=dtype, value=_values(term.value))
        elif isinstance(term, Read):
            index = tuple(new[at] for at in term.index)
            new[term] = replace(term, dtype=dtype, index=index, outside=term.outside and new[term.outside])
        elif isinstance(term, Apply):
            arguments = tuple(new[argument] for argument in term.arguments)
            inputs = tuple(Tensor("", (), argument.dtype) for argument in arguments)
            node = Node(_operator(term.node.op), inputs, Tensor("", (), dtype))
            new[term] = replace(term, dtype=dtype, node=node, arguments=arguments)
        else:
            new[term] = replace(term, dtype=dtype, body=new[term.body]) if isinstance(term, Fold) else term
    stores = (Store(s.counters, tuple(new[at] for at in s.index), new[s.value]) for s in nest.stores)
    return Nest(tuple((shape, _dtype(dtype)) for shape, dtype in nest.inputs), tuple(stores))
