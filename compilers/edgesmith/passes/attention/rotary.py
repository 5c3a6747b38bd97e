"""Finds rotary embeddings in the queries and keys of attention, and in what is appended to a cache."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from edgesmith.ir import Graph, Node, Tensor, ops
from edgesmith.ir.elements import Element, Term, TermBuilder, Tracer, index_below, linear_form, strided
from edgesmith.ir.extents.size import Size
from edgesmith.ir.ops.attention import Heads
from edgesmith.ir.rewrite import Rewriter, joined_sources
from edgesmith.ir.tensor import FLOAT


def recognise_rotary(graph: Graph) -> Graph:
    if not graph.ranges or not any(isinstance(node.op, ops.Attention | ops.Append) for node in graph.nodes):
        return graph
    finder = _Finder(graph)
    return finder.run(finder.visit)


class _Product(NamedTuple):
    sign: int
    value: Element
    factor: Element
    nodes: tuple[Node, ...]


class _Turn(NamedTuple):
    """own * cos + sign * other * sin"""

    own: Element
    cos: Element
    sign: int
    other: Element
    sin: Element
    nodes: tuple[Node, ...]


class _Finder(Rewriter):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.tracer = Tracer(graph.producers(), graph.ranges)
        self._terms = TermBuilder(self, self.__getitem__)
        self._table = functools.cache(self._made_table)

    def visit(self, node: Node) -> Tensor | None:
        op, inputs = node.op, [self[x] for x in node.inputs]
        if isinstance(op, ops.Append) and op.axis == 2 and node.output.rank == 4:
            new = node.inputs[2]
            inputs[2], heads = self._rotated(new, op.heads or Heads.packed(*new.shape[1::2]))
            op = replace(op, heads=heads if inputs[2].rank == 3 else None)
        elif isinstance(op, ops.Attention):
            inputs[0], query = self._rotated(node.inputs[0], op.query)
            inputs[1], key = self._rotated(node.inputs[1], op.key)
            op = replace(op, query=query, key=key)
        else:
            return None
        return self.like(node, op, *inputs)

    def _rotated(self, y: Tensor, heads: Heads) -> tuple[Tensor, Heads]:
        """The same heads from a Rotary, if they are that, or else as they are."""
        if y.dtype == FLOAT and heads.depth > 1:
            channels = _Channels(self.tracer, y, heads)
            for first in channels.turns(0):
                with self.source(*joined_sources([node.sources for node in first.nodes])):
                    if result := self._rotary(channels, first):
                        return result, Heads.packed(heads.count, heads.depth)
        return self[y], heads

    def _rotary(self, channels: "_Channels", first: _Turn) -> Tensor | None:
        """The first channel shows how far apart a pair is. All the others must then follow."""
        distance, depth = first.other.place - first.own.place, channels.heads.depth
        if not isinstance(distance, int) or not 0 < 2 * distance <= depth:
            return None
        x, start, interleaved = first.own.tensor, first.own.place, distance == 1

        def is_own(element: Element, channel: Size) -> bool:
            return element.tensor is x and element.place == start + channel

        kept = (at for at in range(2, depth, 2) if is_own(channels.origin(at), at))
        rotated = next(kept, depth - depth % 2) if interleaved else 2 * distance
        rest = rotated + index_below("channel", max(depth - rotated, 1))
        if rotated < depth and not is_own(channels.origin(rest), rest):
            return None
        pair = index_below("pair", rotated // 2)
        a = pair * (1 + interleaved)
        turns = []
        for own, sign, other in ((a, -1, a + distance), (a + distance, 1, a)):
            fitting = (t for t in channels.turns(own) if is_own(t.own, own) and is_own(t.other, other))
            if not (turn := next((t for t in fitting if t.sign == sign), None)):
                return None
            turns.append([self.tracer.value(turn.cos), self.tracer.value(turn.sin)])
        halves = turns[:1] if turns[0] == turns[1] else turns
        index = (*channels.index[:2], pair)
        cos, sin = (self._table(terms, index, interleaved, rotated) for terms in zip(*halves, strict=True))
        operand = self._operand(self[x], start, channels)
        if not cos or not sin or not operand or cos.shape != sin.shape:
            return None
        return self.add(ops.Rotary(operand[1], rotated, interleaved), operand[0], cos, sin)

    def _made_table(
        self, terms: tuple[Term, ...], index: tuple[Size, ...], interleaved: bool, rotated: int
    ) -> Tensor | None:
        """From one term for both channels of a pair, or one for each."""
        parts = [y for term in terms if (y := self._terms.tensor(term, index))]
        if len(parts) < len(terms) or any(y.shape != (*parts[0].shape[:2], rotated // 2) for y in parts):
            return None
        if len(parts) == 1 or not interleaved:
            return self.concat(parts, 2)
        pairs = self.concat([self.reshape(y, (*y.shape, 1)) for y in parts], 3)
        return self.reshape(pairs, (*pairs.shape[:2], rotated))

    def _operand(self, x: Tensor, start: Size, channels: "_Channels") -> tuple[Tensor, Heads] | None:
        """[batch, token, channel]: `x` itself where the heads lie in its rows, and else a copy."""
        (batch, tokens, count), depth = channels.counts, channels.heads.depth
        sample, token, head = channels.index
        width = x.size // (batch * tokens)
        if not x.size % (batch * tokens) and (
            form := linear_form(start - (sample * tokens + token) * width, (head,))
        ):
            heads = Heads(count, depth, form[0], form[1][0] or depth)
            if heads.fit(rows := self.reshape(x, (batch, tokens, width))) and (form[1][0] > 0 or count == 1):
                return rows, heads
        channel = index_below("channel", depth)
        copy = strided(self, x, start + channel, (*channels.index, channel))
        if not copy or copy.shape != (batch, tokens, count, depth):
            return None
        return self.reshape(copy, (batch, tokens, -1)), Heads.packed(count, depth)


class _Channels:
    """The channels of any head of any token, in [batch, token, channel] or [batch, head, token, depth]."""

    def __init__(self, tracer: Tracer, y: Tensor, heads: Heads) -> None:
        self._tracer, self._y, self.heads = tracer, y, heads
        self.counts = y.shape[0], y.shape[-2], heads.count
        self.index = tuple(map(index_below, ("sample", "token", "head"), self.counts))

    def origin(self, channel: Size) -> Element:
        sample, token, head = self.index
        at = self.heads.start + head * self.heads.stride + channel
        return self._tracer.origin(
            Element(self._y, (sample, token, at) if self._y.rank == 3 else (sample, head, token, channel))
        )

    def turns(self, channel: Size) -> Iterator[_Turn]:
        """The ways to read it as a sum of two products."""
        total = self.origin(channel)
        node = self._tracer.producers.get(total.tensor)
        if not node or node.op not in (ops.Binary("add"), ops.Binary("sub")):
            return
        signs = (1, 1 if node.op == ops.Binary("add") else -1)
        sides = [
            list(self._products(total.operand(x), sign)) for x, sign in zip(node.inputs, signs, strict=True)
        ]
        for products in itertools.product(*sides):
            for along, across in (products, products[::-1]):
                if along.sign > 0 and along.value.tensor is across.value.tensor:
                    nodes = (*along.nodes, *across.nodes, node)
                    yield _Turn(along.value, along.factor, across.sign, across.value, across.factor, nodes)

    def _products(self, element: Element, sign: int) -> Iterator[_Product]:
        """With each of its factors as the value."""
        element, outer = self._unsigned(element)
        node = self._tracer.producers.get(element.tensor)
        if node and node.op == ops.Binary("mul"):
            (a, first), (b, second) = (self._unsigned(element.operand(x)) for x in node.inputs)
            negations = (*outer, *first, *second)
            for value, factor in ((a, b), (b, a)):
                yield _Product(sign * (-1) ** len(negations), value, factor, (*negations, node))

    def _unsigned(self, element: Element) -> tuple[Element, list[Node]]:
        """Its origin past negations, and those."""
        negations: list[Node] = []
        while True:
            element = self._tracer.origin(element)
            node = self._tracer.producers.get(element.tensor)
            if not node or node.op != ops.Unary("neg"):
                return element, negations
            negations.append(node)
            element = Element(node.inputs[0], element.index)
