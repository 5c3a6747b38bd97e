"""A user's operator as the loops that the user wrote."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from edgesmith.codegen.expr import Expr, Value, apply, clamp, number
from edgesmith.codegen.lower.elementwise import Element, lower_element
from edgesmith.codegen.lower.layer_loops import LayerLoops, lower_head
from edgesmith.ir import Node, Shape, ops
from edgesmith.ir.ops.terms import Apply, Constant, Fold, Read, Term, due

_COMBINE = {"sum": "add", "prod": "mul", "min": "min", "max": "max"}


@lower_head.register
def _custom(op: ops.Custom, node: Node, loops: LayerLoops) -> None:
    for store in op.loops.stores:
        with ExitStack() as stack:
            known: dict[Term, Expr] = {}
            for counter in store.counters:
                is_row = loops.axis is not None and counter is store.index[loops.axis]
                ends: tuple[Value, Value] = (loops.first, loops.stop) if is_row else (0, counter.count)
                known[counter] = stack.enter_context(loops.loop(*ends, parallel=True))
            _compute(store.roots, known, node, loops)
            loops.write(_proven(store.index, op.shape, known), known[store.value])


def _proven(index: Sequence[Term], shape: Shape, known: Mapping[Term, Expr]) -> list[Expr]:
    """The clamp changes no value, and vanishes unless the index's proof needed more than its bounds."""
    return [clamp(known[term], 0, size - 1) for term, size in zip(index, shape, strict=True)]


def _compute(roots: Sequence[Term], known: dict[Term, Expr], node: Node, loops: LayerLoops) -> None:
    for term in due(roots, known):
        value: Expr
        if isinstance(term, Constant):
            value = number(term.value.item(), term.dtype)
        elif isinstance(term, Apply):
            arguments = [known[argument] for argument in term.arguments]
            element = Element(term.node, arguments, loops, loops.table, lambda x: loops.pick(x, []))
            value = lower_element(term.node.op, element)
        elif isinstance(term, Read):
            value = _read(term, known, node, loops)
        else:
            assert isinstance(term, Fold)
            value = _fold(term, known, node, loops)
        # A term's bounds hold for all values of its counters and of the inputs.
        known[term] = loops.let(value, bounds=term.bounds)


def _read(read: Read, known: Mapping[Term, Expr], node: Node, loops: LayerLoops) -> Expr:
    x = loops.input(node, read.position)
    if read.outside is None:
        return x[_proven(read.index, x.shape, known)].to(read.dtype)
    value = loops.mutable(known[read.outside], "seen")
    with ExitStack() as stack:
        axes = zip(read.index, x.shape, strict=True)
        index = [stack.enter_context(loops.within(_bounded(known[at], size), size)) for at, size in axes]
        loops.assign(value, x[index].to(read.dtype))
    return value


def _bounded(index: Expr, size: int) -> Expr:
    return index if index.bounds else clamp(index, -1, size)


def _fold(fold: Fold, known: Mapping[Term, Expr], node: Node, loops: LayerLoops) -> Expr:
    total = loops.mutable(number(ops.Reduce(fold.kind, ()).identity(fold.dtype), fold.dtype))
    with loops.loop(0, fold.counter.count) as k:
        inner = {**known, fold.counter: k}
        _compute([fold.body], inner, node, loops)
        loops.assign(total, apply(_COMBINE[fold.kind], total, inner[fold.body]))
    return total
