"""Follows an element back through the nodes that compute it."""

import functools
from collections.abc import Mapping, Sequence

from edgesmith.ir import ops
from edgesmith.ir.elements.facts import Facts, Undecided
from edgesmith.ir.elements.tables import formula_of, number
from edgesmith.ir.elements.terms import Element, Term, applied
from edgesmith.ir.extents.movement import replaced
from edgesmith.ir.extents.size import Size, Symbolic, of_ranges
from edgesmith.ir.graph import Node
from edgesmith.ir.ranges import Range
from edgesmith.ir.tensor import Tensor

# Of nodes that are looked through, and of the cases into which undecided comparisons may divide a question.
_MAX_DEPTH, _MAX_CASES = 64, 24


class Tracer:
    def __init__(self, producers: Mapping[Tensor, Node], ranges: Sequence[Range]) -> None:
        self.producers, sizes = producers, of_ranges(ranges)
        self.sizes = {each.tensor: sizes[each.name] for each in ranges if each.tensor}
        sums = [(sizes[each.name], each) for each in ranges if each.parts]
        # What holds in every valid run.
        self.facts = Facts(fact for size, each in sums for fact in (size - each.low, each.high - size))
        self.formula = functools.cache(lambda x: formula_of(x.value))

    def value(self, element: Element) -> Term:
        """One term for all indices and sizes. It stops at a node whose result would differ from case to case."""
        return _Walk(self, self.facts, splits=False).value(element)

    def origin(self, element: Element) -> Element:
        """The element that is only moved to this place."""
        walk = _Walk(self, self.facts, splits=False)
        while isinstance(earlier := walk.step(element, _MAX_DEPTH, computes=False), Element):
            element = earlier
        return element

    def reshaped(self, element: Element, x: Tensor) -> Element | None:
        """The element at the same place of a tensor of the same size."""
        return _Walk(self, self.facts, splits=False).reshaped(element, x)

    def cases(self, element: Element, facts: Facts) -> list[tuple[Facts, Term]] | None:
        """Terms that together cover all that the facts allow, each with its own. None if there are too many."""
        found, pending = [], [facts] * facts.are_possible
        while pending:
            facts = pending.pop()
            try:
                found.append((facts, _Walk(self, facts, splits=True).value(element)))
            except Undecided as question:
                pending += [facts.given(question.size), facts.given(-question.size - 1)]
            if len(found) + len(pending) > _MAX_CASES:
                return None
        return found


class _Walk:
    def __init__(self, tracer: Tracer, facts: Facts, splits: bool) -> None:
        self.tracer, self.facts, self.splits = tracer, facts, splits
        self.known: dict[Element, Term] = {}

    def value(self, element: Element, depth: int = _MAX_DEPTH) -> Term:
        if element not in self.known:
            found = self.step(element, depth - 1, computes=True) if depth > 0 else None
            if isinstance(found, Element):
                found = self.value(found, depth - 1)
            self.known[element] = element if found is None else found
        return self.known[element]

    def step(self, element: Element, depth: int, computes: bool) -> Term | None:
        """What one node makes it from. None if that cannot be said."""
        x, node = element.tensor, self.tracer.producers.get(element.tensor)
        try:
            if x.quant or (node and (len(node.outputs) > 1 or any(each.quant for each in node.inputs))):
                return None
            if not node:
                return self._given(element) if computes else None
            found = self._moved(node, element, depth)
            return self._computed(node, element, depth) if found is None and computes else found
        except Undecided:
            if self.splits:
                raise
            return None

    def _given(self, element: Element) -> Term | None:
        x = element.tensor
        if not x.is_constant:
            return self.tracer.sizes.get(x)
        if isinstance(place := element.place, int):
            return number(x.value.flat[place])
        formula = self.tracer.formula(x)
        return formula(element.index, self.facts) if formula else None

    def _size(self, element: Element, depth: int) -> Size | None:
        value = self.value(element, depth)
        return value if isinstance(value, int | Symbolic) else None

    def _moved(self, node: Node, element: Element, depth: int) -> Element | None:
        op, x, index, facts = node.op, node.inputs[0], element.index, self.facts
        match op:
            case ops.Reshape():
                return self.reshaped(element, x)
            case ops.Broadcast() | ops.Unary("copy"):
                return element.operand(x)
            case ops.Transpose(order):
                return Element(x, tuple(index[order.index(axis)] for axis in range(x.rank)))
            case ops.Slice(starts, steps):
                cuts = zip(starts, steps, index, strict=True)
                return Element(x, tuple(start + step * at for start, step, at in cuts))
            case ops.Concat(axis):
                at = index[axis]
                for x in node.inputs:
                    if facts.less(at, x.shape[axis]):
                        return Element(x, replaced(index, axis, at))
                    at -= x.shape[axis]
            case ops.Gather(axis):
                indices = node.inputs[1]
                place = self._size(Element(indices, index[axis : axis + indices.rank]), depth)
                if place is not None and facts.prove(place) and facts.prove(x.shape[axis] - 1 - place):
                    return Element(x, (*index[:axis], place, *index[axis + indices.rank :]))
        return None

    def reshaped(self, element: Element, x: Tensor) -> Element | None:
        long = [(size, at) for size, at in zip(element.tensor.shape, element.index, strict=True) if size > 1]
        if [size for size, _ in long] == [size for size in x.shape if size > 1]:
            return Element(x, tuple(long.pop(0)[1] if size > 1 else 0 for size in x.shape))
        rest, index = element.place, []
        for size in reversed(x.shape):
            if not (found := self.facts.divided(rest, size) if size > 1 else (rest, 0)):
                return None
            rest = found[0]
            index.append(found[1])
        return Element(x, tuple(reversed(index)))

    def _computed(self, node: Node, element: Element, depth: int) -> Term | None:
        op, x, index, facts = node.op, node.inputs[0], element.index, self.facts
        match op:
            case ops.MaskPadding(axis, fill):
                count = self._size(Element(node.inputs[1], (0,) * node.inputs[1].rank), depth)
                if count is None:
                    return None
                return Element(x, index) if facts.less(index[axis], count) else number(x.dtype.type(fill))
            case ops.Pad(before, _, fill):
                inner = tuple(at - lead for at, lead in zip(index, before, strict=True))
                places = zip(inner, x.shape, strict=True)
                is_inside = all(facts.less(-1, at) and facts.less(at, size) for at, size in places)
                return Element(x, inner) if is_inside else number(x.dtype.type(fill))
            case ops.MatMul() if x.shape[-1] == 1 and x.is_float:  # an outer product
                op = ops.Binary("mul")
            case ops.Select() if isinstance(condition := self.value(element.operand(x), depth), int):
                return element.operand(node.inputs[1 if condition else 2])
        if not isinstance(op, ops.Unary | ops.Binary | ops.Select | ops.Cast | ops.Clamp | ops.RoundFloat):
            return None
        return applied(node, op, [self.value(element.operand(each), depth) for each in node.inputs], facts)
