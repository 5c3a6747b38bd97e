"""Gives an embedding and the products with the same weights the same constants, however the file repeats them."""

from collections.abc import Sequence

import numpy as np

from edgesmith.ir import Array, Graph, Node, Tensor, ops
from edgesmith.ir.rewrite import Rewriter
from edgesmith.ir.scaled_integers import ScaledIntegers

# A transposed copy is compared in bands of this many rows, which stay in the cache.
_BAND = 256


def tie_weights(graph: Graph) -> Graph:
    if not any(isinstance(node.op, ops.Gather | ops.PackedGather) for node in graph.nodes):
        return graph
    graph = _with_packed_tables(graph)
    tables = [held for node in graph.nodes if not node.macs and (held := _matrix(node))]
    b = Rewriter(graph)
    for held in dict.fromkeys(filter(None, map(_matrix, graph.nodes))):
        if same := next((each for each in tables if _are_equal(_values(each), _values(held))), None):
            b.substitute(dict(zip(held, same, strict=True)))
    return b.run(lambda node: None)


def tied_tables(graph: Graph) -> set[Tensor]:
    """The float tables that are also a product's weights."""
    tables = {node.inputs[0] for node in graph.nodes if isinstance(node.op, ops.Gather)}
    return tables & {node.inputs[1] for node in graph.nodes if isinstance(node.op, ops.Dense)}


def _matrix(node: Node) -> tuple[Tensor, ...]:
    """The constants that hold its table or its weights, if it has a matrix."""
    if isinstance(node.op, ops.PackedOp):
        return tuple(node.op.constants(node.inputs))
    if node.op not in (ops.Gather(0), ops.Dense()):
        return ()
    x = node.inputs[node.op == ops.Dense()]
    return (x,) if x.is_constant and x.is_float and x.rank == 2 else ()


def _values(constants: Sequence[Tensor]) -> list[Array]:
    return [x.value for x in constants]


def _are_equal(left: Sequence[Array], right: Sequence[Array]) -> bool:
    if [(x.shape, x.dtype) for x in left] != [(x.shape, x.dtype) for x in right]:
        return False
    return all(
        a is b
        or all(np.array_equal(a[at : at + _BAND], b[at : at + _BAND]) for at in range(0, len(a), _BAND))
        for a, b in zip(left, right, strict=True)
    )


def _with_packed_tables(graph: Graph) -> Graph:
    """Gathers of integers that are then dequantised become packed look-ups, where a product has the same weights."""
    products = [node.op.weights(node) for node in graph.nodes if isinstance(node.op, ops.PackedDense)]
    b, producers = Rewriter(graph), graph.producers()

    def rule(node: Node) -> Tensor | None:
        rows = node.inputs[0]
        if not isinstance(node.op, ops.Dequantize) or rows.q.axis is not None:
            return None
        maker = producers.get(rows)
        while maker and isinstance(maker.op, ops.Reshape):
            maker = producers.get(maker.inputs[0])
        if not maker or maker.op != ops.Gather(0) or not (table := maker.inputs[0]).is_constant:
            return None
        alike = [each for each in products if each.shape == table.shape and table.dtype.itemsize == 1]
        own = ScaledIntegers.along(table.value, *rows.q.arrays(1)).packed() if alike else None
        if not own or not any(_are_equal(own.arrays, each.arrays) for each in alike):
            return None
        b.absorb(maker)
        y = b.packed_gather(b[maker.inputs[1]], own, node.output.name)
        return b.reshape(y, node.output.shape)

    return b.run(rule) if products else graph
