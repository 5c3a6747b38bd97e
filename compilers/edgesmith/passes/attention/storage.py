"""Chooses how the keys and values that outlive a run are stored.

Those are a decoder's caches, and what it reads of an encoder's result in every run. The second kind is laid out by
head, so that a step reads each head in one run of memory.
"""

import functools
from dataclasses import replace

import numpy as np

from edgesmith.errors import OptionError
from edgesmith.ir import Array, Graph, Node, Tensor, ops
from edgesmith.ir.cache_encoding import CacheEncoding
from edgesmith.ir.ops.attention import Heads
from edgesmith.ir.prologue import prologue_nodes, retained
from edgesmith.ir.rewrite import Rewriter


def store_caches(graph: Graph, encoding: CacheEncoding) -> Graph:
    is_encoded = encoding is not CacheEncoding.FLOAT32
    appends = _private_appends(graph) if is_encoded else set()
    readers = _readers(graph, appends, is_encoded)
    if is_encoded and not readers:
        raise OptionError(
            f"--cache {encoding} is for keys and values that grow between runs and that only float attention "
            "reads, and this model has none. Keep a decoder's with --state 'past_key_values.*=present.*' and a "
            "range for their length, or leave out --cache."
        )
    return _Storer(graph, encoding, appends, readers).stored() if readers else graph


def _operands(node: Node) -> list[tuple[Tensor, Heads]]:
    assert isinstance(node.op, ops.Attention)
    return [(node.inputs[1], node.op.key), (node.inputs[2], node.op.value)]


def _private_appends(graph: Graph) -> set[Tensor]:
    """The caches that grow by keys, and are no output of the model."""
    appends = [
        node
        for node in graph.nodes
        if isinstance(node.op, ops.Append) and node.op.axis == node.output.rank - 2
    ]
    return {node.output for node in appends} - {port.tensor for port in graph.outputs}


def _readers(graph: Graph, appends: set[Tensor], is_encoded: bool) -> list[Node]:
    """The attention nodes whose K and V can both be stored anew. A cache must have no other reader."""
    prologue, consumers = prologue_nodes(graph), graph.consumers()
    fixed = {x for x in retained(graph) if is_encoded or x.rank == 3}
    found = [
        node
        for node in graph.nodes
        if isinstance(node.op, ops.Attention) and not node.op.integer and node not in prologue
    ]

    def is_free(x: Tensor, heads: Heads) -> bool:
        if x not in appends:
            return x in fixed
        return all(
            reader in found
            and x not in (reader.inputs[0], *reader.inputs[3:])
            and all(other == heads for y, other in _operands(reader) if y is x)
            for reader in consumers[x]
        )

    while (kept := [node for node in found if all(is_free(*each) for each in _operands(node))]) != found:
        found = kept
    return found


class _Storer(Rewriter):
    def __init__(
        self, graph: Graph, encoding: CacheEncoding, appends: set[Tensor], readers: list[Node]
    ) -> None:
        super().__init__(graph)
        self.encoding, self.readers = encoding, set(readers)
        self.caches = {x: heads for node in readers for x, heads in _operands(node) if x in appends}
        self._by_head = functools.cache(self._laid_out_by_head)

    def stored(self) -> Graph:
        graph = self.run(self._visit)
        states = [
            replace(state, current=self[state.current], initial=self._zeros(self[state.current]))
            if self[state.current] is not state.current
            else state
            for state in graph.states
        ]
        left = [state.current.name for state in states if state.is_cache and state.current.is_float]
        if left and self.encoding is not CacheEncoding.FLOAT32:
            others = f" So do {len(left) - 1} more." if left[1:] else ""
            self.note(f'The cache "{left[0]}" stays float32, since more than attention reads it.{others}')
        return replace(graph, states=states)

    @staticmethod
    def _zeros(x: Tensor) -> Array:
        return np.broadcast_to(np.zeros((), x.dtype), x.shape)

    def _visit(self, node: Node) -> Tensor | None:
        if isinstance(node.op, ops.Append) and node.output in self.caches:
            return self._append(node, node.op)
        if node not in self.readers:
            return None
        assert isinstance(node.op, ops.Attention)
        k, v = (self[x] if x in self.caches else self._by_head(x, heads) for x, heads in _operands(node))
        key, value = (Heads(x.count, x.depth, 0, self.encoding.width(x.depth)) for _, x in _operands(node))
        op = replace(node.op, key=key, value=value, encoding=self.encoding)
        return self.like(node, op, self[node.inputs[0]], k, v, *(self[x] for x in node.inputs[3:]))

    def _append(self, node: Node, op: ops.Append) -> Tensor:
        cache, length, new, count = node.inputs
        heads = op.heads or self.caches[node.output]
        entries, stored = self._encoded(self[new], heads), ops.EncodeHeads(heads, self.encoding).stored
        width = stored.depth * (1 if cache.rank == 4 else stored.count)
        self.substitute({cache: Tensor(cache.name, (*cache.shape[:-1], width), self.encoding.dtype)})
        op = replace(op, heads=op.heads and stored)
        return self.like(node, op, self[cache], self[length], entries, self[count])

    def _encoded(self, x: Tensor, heads: Heads) -> Tensor:
        if x.rank == 4:
            rows = self._encoded(self.reshape(x, (-1, *x.shape[2:])), Heads.packed(1, heads.depth))
            return self.reshape(rows, (*x.shape[:3], -1))
        is_stored = self.encoding is CacheEncoding.FLOAT32 and x.shape[2] == heads.count * heads.depth
        return x if is_stored else self.add(ops.EncodeHeads(heads, self.encoding), x)

    def _laid_out_by_head(self, x: Tensor, heads: Heads) -> Tensor:
        entries = self._encoded(self[x], heads)
        if entries.rank == 4:
            return entries
        return self.transpose(self.reshape(entries, (*x.shape[:2], heads.count, -1)), (0, 2, 1, 3))
