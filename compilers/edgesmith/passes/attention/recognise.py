"""Finds softmax(scale * Q K' + bias) V, however an exporter has reshaped, scaled, masked and guarded it."""

import functools
import itertools
import math
from dataclasses import dataclass, field, replace

import numpy as np

from edgesmith.ir import Graph, Node, Tensor, ops
from edgesmith.ir.elements import Element, TermBuilder, Tracer
from edgesmith.ir.extents.size import Size, Symbolic
from edgesmith.ir.rewrite import Rewriter, joined_sources
from edgesmith.ir.tensor import FLOAT, INT32
from edgesmith.passes.attention.masks import MASKING, Mask, MaskProver, Visibility
from edgesmith.passes.attention.operands import cheapest_split, in_rows
from edgesmith.passes.layout import sink_transposes
from edgesmith.passes.views import View

# Adding a number this large to a score leaves just the number, so filling with it is the same as adding it.
# It does what any masking number does, so it takes their place.
_ABSORBING = -1e12
_LEAST = float(np.finfo(FLOAT).min)
# A bias within this size, such as one for relative positions, hides no key.
_SMALL = 1e3
_MOVES = (ops.Reshape, ops.Transpose, ops.Broadcast)


def recognise_attention(graph: Graph) -> Graph:
    if not any(isinstance(node.op, ops.MatMul) for node in graph.nodes):
        return graph
    recogniser = _Recogniser(graph)
    return sink_transposes(recogniser.run(recogniser.visit))


@dataclass(frozen=True)
class _Term:
    """A part of the bias: `values` times `scale`, or `scale` itself where `values` equals `fills`."""

    values: Tensor
    scale: float
    shape: tuple[int, ...]  # of the scores that it is broadcast against
    swapped: bool  # those are [key, query]
    fills: bool | None = None


@dataclass
class _Match:
    """What a walk from the second product back to the first has found."""

    nodes: list[Node]
    rows: tuple[int, int, int]  # how many matrices of scores, and their queries and keys
    swapped: bool  # the tensor that the walk has reached is [key, query]
    scale: float = 1.0
    terms: list[_Term] = field(default_factory=list)
    zeroes_nan: bool = False
    peak_of: Tensor | None = None  # a guard zeroes the rows in which this tensor's greatest is -inf
    # The true numbers of "queries", "keys" and "N samples", where they have ranges. N is the bound.
    counts: dict[str, Tensor] = field(default_factory=dict)


class _Recogniser(Rewriter):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.producers, self.consumers = graph.producers(), graph.consumers()
        self.results = set(graph.results)
        # Layers that share a mask share its bias too.
        self._zero, self._with_term = self.constant(0.0), functools.cache(self._add_term)
        self._copy, self._sizes = functools.cache(self._copied), functools.cache(self._pair)
        self._tracer, self._by_key = Tracer(self.made, graph.ranges), TermBuilder(self)

    def visit(self, node: Node) -> Tensor | None:
        if node.op == ops.Append(2) and node.output.rank == 4:
            return self._append(node)
        if not isinstance(node.op, ops.MatMul) or node.output.dtype != FLOAT:
            return None
        return self._attention(node, 0) or self._attention(node, 1)

    def _append(self, node: Node) -> Tensor | None:
        """Takes the new heads from the rows in which they were computed."""
        cache, length, new, count = node.inputs
        found = in_rows([view for view, _ in self._matrices(new, new.shape[:2], swap=False, scaled=False)])
        if not found or found.moved:
            return None
        return self.like(
            node, ops.Append(2, found.heads), cache, self[length], self._copy(found.view), self[count]
        )

    def _attention(self, last: Node, side: int) -> Tensor | None:
        """The weights are the factor on this side. On the right, the product is (V' P')."""
        weights, y = last.inputs[side], last.output
        count = math.prod(y.shape[:-2])
        queries, keys = weights.shape[-2:][:: 1 - 2 * side]
        match = _Match([last], (count, queries, keys), swapped=bool(side))
        first = self._first_product(weights, match) if weights.size == count * queries * keys > 0 else None
        if not first or not self._is_private(match):
            return None
        lead, turned = first.output.shape[:-2], int(match.swapped)
        factors = [
            self._matrices(first.inputs[turned], lead, swap=bool(turned), scaled=True),
            self._matrices(first.inputs[1 - turned], lead, swap=not turned, scaled=True),
            self._matrices(
                last.inputs[1 - side],
                y.shape[:-2],
                swap=bool(side),
                scaled=False,
                keys=match.counts.get("keys"),
            ),
        ]
        if not (found := cheapest_split(factors, match.rows[0], by_head=bool(match.counts))):
            return None
        q, k, v = found
        shape = (count // q.heads.count, q.heads.count, queries, keys)
        self.sources = joined_sources([node.sources for node in reversed(match.nodes)])
        masks = [Mask(x, t.scale, t.fills) for t in reversed(match.terms) if (x := self._arranged(t, shape))]
        if len(masks) < len(match.terms):
            return None
        op = ops.Attention(q.heads, k.heads, v.heads, match.scale * q.scale * k.scale, match.zeroes_nan)
        sizes = []
        if match.counts:
            seen, masks = self._proven(masks, match.counts, shape)
            op = replace(op, causal=seen.causal, window=seen.window)
            sizes = [self._sizes(match.counts.get("queries", queries), match.counts["keys"])]
        result = self.add(
            op, *(self._copy(x.view) for x in found), *self._bias(masks, keys), *sizes, name=y.name
        )
        result = self.reshape(result, (shape[0], queries, shape[1], -1))
        return self.reshape(self.transpose(result, (0, 2, 3, 1) if side else (0, 2, 1, 3)), y.shape)

    def _proven(
        self, masks: list[Mask], counts: dict[str, Tensor], shape: tuple[int, int, int, int]
    ) -> tuple[Visibility, list[Mask]]:
        """What the masks hide by position, and the masks without that, as far as they then have no axis of queries."""
        bounds = {f"{shape[0]} samples": shape[0], "queries": shape[2], "keys": shape[3]}
        sizes: list[Size] = []
        for name, bound in bounds.items():
            size = self._tracer.value(Element(self[counts[name]], ())) if name in counts else bound
            if not isinstance(size, int | Symbolic):
                return Visibility(), masks
            sizes.append(size)
        prover = MaskProver(self._tracer, list(bounds.values()), sizes)
        seen = prover.visibility(masks)
        return seen, [replace(x, values=prover.by_key(x, seen, self._by_key) or x.values) for x in masks]

    def _pair(self, *counts: Tensor | int) -> Tensor:
        parts = (
            self.constant([n], INT32) if isinstance(n, int) else self.reshape(self[n], (1,)) for n in counts
        )
        return self.concat(list(parts), 0)

    def _past_padding(self, node: Node | None, fill: float, match: _Match) -> Node | None:
        """The node before this mask of the keys, if it is one. All must have one count."""
        if not node or node.op != ops.MaskPadding(node.output.rank - 1 - match.swapped, fill):
            return node
        is_alike = match.counts.setdefault("keys", node.inputs[1]) is node.inputs[1]
        return self._maker(node.inputs[0], match) if is_alike else None

    def _past_rows(self, node: Node | None, match: _Match) -> Node | None:
        """The node before the masks of whole rows, whose results nothing reads."""
        while (
            node
            and isinstance(op := node.op, ops.MaskPadding)
            and op.axis != node.output.rank - 1 - match.swapped
        ):
            if op.axis >= node.output.rank - 2:
                match.counts["queries"] = node.inputs[1]
            elif op.axis == 0:
                match.counts[f"{node.output.shape[0]} samples"] = node.inputs[1]
            node = self._maker(node.inputs[0], match)
        return node

    def _first_product(self, weights: Tensor, match: _Match) -> Node | None:
        node = self._past_padding(self._maker(weights, match), 0, match)
        if node and isinstance(node.op, ops.Select):
            guarded = self._guarded(node, match)
            node = self._maker(guarded, match) if guarded else None
        if not node or not isinstance(node.op, ops.Softmax) or match.swapped:
            return None
        logits, node = node.inputs[0], self._maker(node.inputs[0], match)
        if match.counts:
            before = self._past_padding(node, -math.inf, match)
            node = None if before is node else self._past_rows(before, match)
        while node and not isinstance(node.op, ops.MatMul):
            scores = self._before(node, match)
            node = self._maker(scores, match) if scores else None
        if not _fills_can_absorb(match.terms):
            return None
        only = match.terms[0] if len(match.terms) == 1 else None
        if match.peak_of is None or match.peak_of is logits:
            return node
        if not only or only.fills is not None or only.scale < 0 or only.swapped:
            return None
        peak, mask = (self._traced(x, _MOVES)[0] for x in (match.peak_of, only.values))
        is_mask = (
            peak.base is mask.base and peak.broadcast(weights.shape).flat == mask.broadcast(only.shape).flat
        )
        return node if is_mask else None

    def _maker(self, x: Tensor, match: _Match) -> Node | None:
        """The node that computes these scores or weights, past reshapes and swaps of queries with keys."""
        count, queries, keys = match.rows
        view, passed = self._traced(x, (ops.Reshape, ops.Transpose))
        matrices = view.reshaped((count, keys, queries) if match.swapped else (count, queries, keys))
        for swaps, order in ((False, (0, 1, 2)), (True, (0, 2, 1))):
            held = matrices and matrices.transposed(order)
            if held and held.is_reshape and (node := self.producers.get(view.base)):
                is_matrices = view.base.shape[-2:] == held.shape[1:]
                is_rows = isinstance(node.op, ops.Softmax) and view.base.shape[-1:] == held.shape[2:]
                if is_matrices or is_rows or isinstance(node.op, ops.Elementwise):
                    match.nodes += [*passed, node]
                    match.swapped ^= swaps
                    return node
        return None

    def _guarded(self, select: Node, match: _Match) -> Tensor | None:
        """The weights, if this replaces them by 0 in the rows that are masked whole."""
        condition, zero, weights = select.inputs
        test = self.producers.get(condition)
        if test and test.op == ops.Unary("not"):
            match.nodes.append(test)
            test, zero, weights = self.producers.get(test.inputs[0]), weights, zero
        if not test or test.op != ops.Binary("eq"):
            return None
        match.nodes.append(test)
        match.zeroes_nan = True
        if test.inputs == (zero, zero) and _number(weights) == 0:
            return zero
        peak = self.producers.get(test.inputs[0])
        if not peak or peak.op != ops.Reduce("max", (peak.output.rank - 1,)) or match.swapped:
            return None
        if select.output.shape[-1] != match.rows[2]:
            return None
        match.nodes.append(peak)
        match.peak_of = peak.inputs[0]
        return weights if (_number(zero), _number(test.inputs[1])) == (0, -math.inf) else None

    def _before(self, node: Node, match: _Match) -> Tensor | None:
        """The scores that a node scales, biases or masks."""
        shape = node.output.shape
        if scaled := _scaling(node):
            match.scale *= scaled[1]
            return scaled[0] if scaled[1] > 0 else None
        if node.op == ops.Binary("add") or node.op == ops.Binary("sub"):
            is_sum = node.op == ops.Binary("add")
            scores, bias = node.inputs[:: -1 if is_sum and not self._holds_product(node.inputs[0]) else 1]
            match.terms.append(_Term(bias, match.scale if is_sum else -match.scale, shape, match.swapped))
            return scores if scores.size == node.output.size else None
        if isinstance(node.op, ops.Select):
            condition, *choices = node.inputs
            fills = choices[0].is_constant
            fill, scores = _number(choices[not fills]), choices[fills]
            if fill is None or scores.size != node.output.size:
                return None
            value = fill * match.scale
            match.terms.append(_Term(condition, value, shape, match.swapped, fills))
            return scores if value <= MASKING else None
        return None

    def _holds_product(self, x: Tensor) -> bool:
        node = self.producers.get(x)
        while node and isinstance(node.op, ops.Reshape | ops.Transpose | ops.Binary | ops.Select):
            computed = (each for each in node.inputs if each.size == x.size and each.dtype == FLOAT)
            node = next((self.producers[each] for each in computed if each in self.producers), None)
        return bool(node and isinstance(node.op, ops.MatMul))

    def _is_private(self, match: _Match) -> bool:
        """Whether nothing else needs the scores or the weights."""
        square = [node.output for node in match.nodes[1:] if node.output.dtype == FLOAT]
        return all(x not in self.results and set(self.consumers[x]) <= set(match.nodes) for x in square)

    def _traced(self, x: Tensor, through: tuple[type, ...]) -> tuple[View, list[Node]]:
        """As a view of the earliest tensor that it can be, with the nodes between them."""
        view, passed, _ = self._scaled_view(x, through, scaled=False)
        return view, passed

    def _scaled_view(
        self, x: Tensor, through: tuple[type, ...], scaled: bool
    ) -> tuple[View, list[Node], float]:
        node = self.producers.get(x)
        if node and scaled and (found := _scaling(node)):
            view, passed, scale = self._scaled_view(found[0], through, scaled)
            return view.broadcast(x.shape), [node, *passed], scale * found[1]
        if node and isinstance(node.op, through):
            view, passed, scale = self._scaled_view(node.inputs[0], through, scaled)
            if moved := view if isinstance(node.op, ops.MaskPadding) else view.after(node.op):
                return moved, [node, *passed], scale
        return View.of(x), [], 1.0

    def _matrices(
        self, x: Tensor, lead: tuple[int, ...], swap: bool, scaled: bool, keys: Tensor | None = None
    ) -> list[tuple[View, float]]:
        """A factor as [..., token, depth] with its scale: through slices, up to one, and as it is.

        It is also taken from before a mask of the tokens past `keys`, which attention does not read.
        """
        order = (*range(len(lead)), *(len(lead) + at for at in ((1, 0) if swap else (0, 1))))
        kinds: list[tuple[type, ...]] = [(*_MOVES, ops.Slice), _MOVES, ()]
        forms = []
        for through in [(*each, ops.MaskPadding) for each in kinds if keys] + kinds:
            view, passed, scale = self._scaled_view(x, through, scaled)
            view = view.broadcast((*lead, *x.shape[-2:])).transposed(order)
            if all(self._spares(node, through, view, keys) for node in passed):
                forms.append((view, scale))
        return forms

    def _spares(self, node: Node, through: tuple[type, ...], matrices: View, keys: Tensor | None) -> bool:
        """Whether a node on the way to these matrices leaves their first `keys` tokens as they are."""
        if not isinstance(node.op, ops.MaskPadding):
            return True
        masked, _ = self._traced(node.output, through)
        return node.inputs[1] is keys and masked.axes[node.op.axis] == matrices.axes[-2]

    def _copied(self, view: View) -> Tensor:
        return replace(view, base=self[view.base]).copied(self)

    def _arranged(self, term: _Term, shape: tuple[int, int, int, int]) -> Tensor | None:
        """[batch, head, query, key], without the repeats that the operator makes itself."""
        order = (0, 1, 3, 2) if term.swapped else (0, 1, 2, 3)
        traced, _ = self._traced(term.values, _MOVES)
        if not (view := traced.broadcast(term.shape).reshaped([shape[axis] for axis in order])):
            return None
        view = view.transposed(order)
        batch = tuple(itertools.dropwhile(lambda run: not run.stride, view.axes[0]))
        return self._copy(replace(view, axes=(batch, *view.unbroadcast().axes[1:3], view.axes[3])))

    def _bias(self, masks: list[Mask], keys: int) -> list[Tensor]:
        """None or one, from the masks in the order in which they are applied."""
        period, total = math.lcm(*(x.values.shape[0] for x in masks)), self._zero
        for mask in masks:
            values = mask.values
            x = self.concat([values] * (period // values.shape[0] if values.shape[0] > 1 else 1), 0)
            total = self._with_term(total, x, mask.scale, mask.fills)
        return [] if _number(total) == 0 else [self.broadcast(total, (*total.shape[:3], keys))]

    def _add_term(self, total: Tensor, x: Tensor, scale: float, fills: bool | None) -> Tensor:
        if fills is not None:
            fill = scale if scale <= _ABSORBING else _LEAST
            return self.select(x, fill, total) if fills else self.select(x, total, fill)
        x = x if scale == 1 else self.binary("mul", x, scale)
        return x if total is self._zero else self.binary("add", total, x)


def _fills_can_absorb(terms: list[_Term]) -> bool:
    """Whether no other term, from the last to the first, competes with a fill that is too small to absorb scores."""
    fills = [term for term in terms if term.fills is not None]
    if all(term.scale <= _ABSORBING for term in fills):
        return True
    biases = terms[len(fills) :]
    return all(term.scale == fills[0].scale for term in fills) and all(
        term.fills is None
        and term.values.is_constant
        and np.abs(term.values.value * term.scale).max() < _SMALL
        for term in biases
    )


def _number(x: Tensor) -> float | None:
    """The value of a constant whose elements are all alike."""
    return float(x.value.flat[0]) if x.is_constant and x.size and np.all(x.value == x.value.flat[0]) else None


def _scaling(node: Node) -> tuple[Tensor, float] | None:
    """(x, factor) if the node multiplies or divides x by a finite number."""
    if node.op not in (ops.Binary("mul"), ops.Binary("div")):
        return None
    divides = node.op == ops.Binary("div")
    x, other = node.inputs[:: -1 if node.inputs[0].is_constant and not divides else 1]
    factor = _number(other)
    if not factor or not math.isfinite(factor) or x.size != node.output.size:
        return None
    return x, 1 / factor if divides else factor
