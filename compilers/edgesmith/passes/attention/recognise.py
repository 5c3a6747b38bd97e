"""Finds softmax(scale * Q K' + bias) V, however an exporter has reshaped, scaled, masked and guarded it."""

import functools
import itertools
import math
from dataclasses import replace

import numpy as np

from edgesmith.ir import Graph, Node, Tensor, ops
from edgesmith.ir.elements import Element, TermBuilder, Tracer
from edgesmith.ir.extents.size import Size, Symbolic
from edgesmith.ir.rewrite import Rewriter, joined_sources
from edgesmith.ir.tensor import FLOAT, INT32
from edgesmith.passes.attention.masks import Mask, MaskProver, Visibility
from edgesmith.passes.attention.moves import MOVES, Moves, number
from edgesmith.passes.attention.operands import cheapest_split, in_rows
from edgesmith.passes.attention.scores import ABSORBING, BiasTerm, Match, ScoreWalker
from edgesmith.passes.layout import sink_transposes
from edgesmith.passes.views import View

_LEAST = float(np.finfo(FLOAT).min)


def recognise_attention(graph: Graph) -> Graph:
    if not any(isinstance(node.op, ops.MatMul) for node in graph.nodes):
        return graph
    recogniser = _Recogniser(graph)
    return sink_transposes(recogniser.run(recogniser.visit))


class _Recogniser(Rewriter):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self._moves = Moves(graph)
        self._walker = ScoreWalker(graph, self._moves)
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
        found = in_rows(
            [view for view, _ in self._moves.matrices(new, new.shape[:2], swap=False, scaled=False)]
        )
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
        match = Match([last], (count, queries, keys), swapped=bool(side))
        is_matrices = weights.size == count * queries * keys > 0
        if not is_matrices or not (first := self._walker.first_product(weights, match)):
            return None
        lead, turned = first.output.shape[:-2], int(match.swapped)
        values, true_keys = last.inputs[1 - side], match.counts.get("keys")
        factors = [
            self._moves.matrices(first.inputs[turned], lead, swap=bool(turned), scaled=True),
            self._moves.matrices(first.inputs[1 - turned], lead, swap=not turned, scaled=True),
            self._moves.matrices(values, y.shape[:-2], swap=bool(side), scaled=False, keys=true_keys),
        ]
        if not (found := cheapest_split(factors, match.rows[0], by_head=bool(self.graph.ranges))):
            return None
        q, k, v = found
        shape = (count // q.heads.count, q.heads.count, queries, keys)
        self.sources = joined_sources([node.sources for node in reversed(match.nodes)])
        masks = [Mask(x, t.scale, t.fills) for t in reversed(match.terms) if (x := self._arranged(t, shape))]
        if len(masks) < len(match.terms):
            return None
        op = ops.Attention(q.heads, k.heads, v.heads, match.scale * q.scale * k.scale, match.zeroes_nan)
        seen, sizes = Visibility(), []
        if true_keys:
            seen, masks = self._proven(masks, match.counts, shape)
            op = replace(op, causal=seen.causal, window=seen.window)
            sizes = [self._sizes(match.counts.get("queries", queries), true_keys)]
        if (bias := self._bias(masks, keys)) and not seen.is_exact:
            self.note(
                "A token that sees only masked ones, as padding on the left does, gets other values than in the "
                "source model, where it sees later tokens too. No other token is affected."
            )
        result = self.add(op, *(self._copy(x.view) for x in found), *bias, *sizes, name=y.name)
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

    def _copied(self, view: View) -> Tensor:
        return replace(view, base=self[view.base]).copied(self)

    def _arranged(self, term: BiasTerm, shape: tuple[int, int, int, int]) -> Tensor | None:
        """[batch, head, query, key], without the repeats that the operator makes itself."""
        order = (0, 1, 3, 2) if term.swapped else (0, 1, 2, 3)
        traced, _ = self._moves.traced(term.values, MOVES)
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
        return [] if number(total) == 0 else [self.broadcast(total, (*total.shape[:3], keys))]

    def _add_term(self, total: Tensor, x: Tensor, scale: float, fills: bool | None) -> Tensor:
        if fills is not None:
            fill = scale if scale <= ABSORBING else _LEAST
            return self.select(x, fill, total) if fills else self.select(x, total, fill)
        x = x if scale == 1 else self.binary("mul", x, scale)
        return x if total is self._zero else self.binary("add", total, x)
