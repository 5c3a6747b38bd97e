"""Walks from attention's second product back to its first, through guards, the softmax, masks and scales."""

import math
from dataclasses import dataclass, field

import numpy as np

from edgesmith.ir import Graph, Node, Shape, Tensor, ops
from edgesmith.ir.elements import Element, Tracer
from edgesmith.ir.extents.movement import replaced
from edgesmith.ir.tensor import FLOAT
from edgesmith.passes.attention.masks import MASKING
from edgesmith.passes.attention.moves import Moves, number, scaling

# Adding a number this large to a score leaves just the number, so filling with it is the same as adding it.
# It does what any masking number does, so it takes their place.
ABSORBING = -1e12
# A bias within this size, such as one for relative positions, hides no key.
_SMALL = 1e3


@dataclass(frozen=True)
class BiasTerm:
    """A part of the bias: `values` times `scale`, or `scale` itself where `values` equals `fills`."""

    values: Tensor
    scale: float
    shape: tuple[int, ...]  # of the scores that it is broadcast against
    swapped: bool  # those are [key, query]
    fills: bool | None = None


@dataclass
class Match:
    """What a walk from the second product back to the first has found."""

    nodes: list[Node]
    rows: tuple[int, int, int]  # how many matrices of scores, and their queries and keys
    swapped: bool  # the tensor that the walk has reached is [key, query]
    scale: float = 1.0
    terms: list[BiasTerm] = field(default_factory=list)
    zeroes_nan: bool = False
    # A guard zeroes the rows whose greatest is -inf: any of its weights, and the element that it looks at for that.
    guard: tuple[Element, Element] | None = None
    # The true numbers of "queries", "keys" and "N samples", where they have ranges. N is the bound.
    counts: dict[str, Tensor] = field(default_factory=dict)


class ScoreWalker:
    def __init__(self, graph: Graph, moves: Moves) -> None:
        self.moves, self.producers, self.consumers = moves, moves.producers, graph.consumers()
        self.results, self._tracer = set(graph.results), Tracer(self.producers, graph.ranges)

    def first_product(self, weights: Tensor, match: Match) -> Node | None:
        """The node that multiplies Q by K, if these weights come from one. It fills `match` on the way."""
        first = self._first_product(weights, match)
        return first if first and self._is_private(match) else None

    def _past_padding(self, node: Node | None, fill: float, match: Match) -> Node | None:
        """The node before this mask of the keys, if it is one. All must have one count."""
        if not node or node.op != ops.MaskPadding(node.output.rank - 1 - match.swapped, fill):
            return node
        is_alike = match.counts.setdefault("keys", node.inputs[1]) is node.inputs[1]
        return self._maker(node.inputs[0], match) if is_alike else None

    def _past_rows(self, node: Node | None, match: Match) -> Node | None:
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

    def _first_product(self, weights: Tensor, match: Match) -> Node | None:
        node = self._past_padding(self._maker(weights, match), 0, match)
        if match.counts and node and isinstance(node.op, ops.RoundFloat):
            # A float16 model's softmax is in float32. To round its weights would cost a copy of the cache in each run.
            node = self._maker(node.inputs[0], match)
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
        return node if not match.guard or self._shows_masked_rows(*match.guard, logits, match) else None

    def _shows_masked_rows(self, weight: Element, peak_of: Element, logits: Tensor, match: Match) -> bool:
        """Whether a guard looks at the softmax's own input, or at the only bias in that."""
        origin = self._tracer.origin

        def is_same(element: Element, x: Tensor, shape: Shape) -> bool:
            score = self._tracer.reshaped(weight, Tensor("", shape, FLOAT))
            return score is not None and origin(element) == origin(score.operand(x))

        if is_same(peak_of, logits, logits.shape):
            return True
        if match.counts:
            peak_of = origin(peak_of)
            mask = self.producers.get(peak_of.tensor)
            if not mask or not isinstance(op := mask.op, ops.MaskPadding) or op.fill != -math.inf:
                return False
            if mask.inputs[1] is not match.counts["keys"] or peak_of.index[op.axis] != weight.index[-1]:
                return False
            peak_of = Element(mask.inputs[0], peak_of.index)
        only = match.terms[0] if len(match.terms) == 1 else None
        if not only or only.fills is not None or only.scale < 0 or only.swapped:
            return False
        return is_same(peak_of, only.values, only.shape)

    def _maker(self, x: Tensor, match: Match) -> Node | None:
        """The node that computes these scores or weights, past reshapes and swaps of queries with keys."""
        count, queries, keys = match.rows
        view, passed = self.moves.traced(x, (ops.Reshape, ops.Transpose))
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

    def _guarded(self, select: Node, match: Match) -> Tensor | None:
        """The weights, if this replaces them by 0 in the rows that are masked whole."""
        (condition, zero, weights), weight = select.inputs, Element.any(select.output)
        truth = self._tracer.origin(weight.operand(condition))
        test = self.producers.get(truth.tensor)
        if test and test.op == ops.Unary("not"):
            match.nodes.append(test)
            truth = self._tracer.origin(truth.operand(test.inputs[0]))
            test, zero, weights = self.producers.get(truth.tensor), weights, zero
        if not test or test.op != ops.Binary("eq"):
            return None
        match.nodes.append(test)
        match.zeroes_nan = True
        if test.inputs == (zero, zero) and number(weights) == 0:
            return zero if truth.place == weight.place else None
        greatest = self._tracer.origin(truth.operand(test.inputs[0]))
        peak = self.producers.get(greatest.tensor)
        if not peak or not isinstance(op := peak.op, ops.Reduce) or op.kind != "max" or len(op.axes) != 1:
            return None
        if match.swapped or not select.output.shape[-1] == peak.inputs[0].shape[op.axes[0]] == match.rows[2]:
            return None
        match.nodes.append(peak)
        match.guard = weight, Element(peak.inputs[0], replaced(greatest.index, op.axes[0], weight.index[-1]))
        return weights if (number(zero), number(test.inputs[1])) == (0, -math.inf) else None

    def _before(self, node: Node, match: Match) -> Tensor | None:
        """The scores that a node scales, biases or masks."""
        shape = node.output.shape
        if scaled := scaling(node):
            match.scale *= scaled[1]
            return scaled[0] if scaled[1] > 0 else None
        if node.op == ops.Binary("add") or node.op == ops.Binary("sub"):
            is_sum = node.op == ops.Binary("add")
            scores, bias = node.inputs[:: -1 if is_sum and not self._holds_product(node.inputs[0]) else 1]
            match.terms.append(BiasTerm(bias, match.scale if is_sum else -match.scale, shape, match.swapped))
            return scores if scores.size == node.output.size else None
        if isinstance(node.op, ops.Select):
            condition, *choices = node.inputs
            fills = choices[0].is_constant
            fill, scores = number(choices[not fills]), choices[fills]
            if fill is None or scores.size != node.output.size:
                return None
            value = fill * match.scale
            match.terms.append(BiasTerm(condition, value, shape, match.swapped, fills))
            return scores if value <= MASKING else None
        return None

    def _holds_product(self, x: Tensor) -> bool:
        node = self.producers.get(x)
        while node and isinstance(node.op, ops.Reshape | ops.Transpose | ops.Binary | ops.Select):
            computed = (each for each in node.inputs if each.size == x.size and each.dtype == FLOAT)
            node = next((self.producers[each] for each in computed if each in self.producers), None)
        return bool(node and isinstance(node.op, ops.MatMul))

    def _is_private(self, match: Match) -> bool:
        """Whether nothing else needs the scores or the weights."""
        square = [node.output for node in match.nodes[1:] if node.output.dtype == FLOAT]
        return all(x not in self.results and set(self.consumers[x]) <= set(match.nodes) for x in square)


def _fills_can_absorb(terms: list[BiasTerm]) -> bool:
    """Whether no other term, from the last to the first, competes with a fill that is too small to absorb scores."""
    fills = [term for term in terms if term.fills is not None]
    if all(term.scale <= ABSORBING for term in fills):
        return True
    biases = terms[len(fills) :]
    return all(term.scale == fills[0].scale for term in fills) and all(
        term.fills is None
        and term.values.is_constant
        and np.abs(term.values.value * term.scale).max() < _SMALL
        for term in biases
    )
