"""Fuses a Concat of sums of single gathered elements into one Resample node.

skl2onnx uses some 200 such nodes to turn the pairwise decisions of 7 classes into a score per class.
"""

from dataclasses import dataclass

import numpy as np

from edgesmith.ir import Graph, Node, Tensor, ops
from edgesmith.ir.rewrite import Rewriter
from edgesmith.ir.tensor import FLOAT, INT32

# Longer sums are left alone, which keeps the pass linear in the number of nodes.
MAX_TERMS = 256


@dataclass(frozen=True)
class _Sum:
    """offset + the sum of sign * source[..., index]. A plain number has no source."""

    source: Tensor | None
    terms: tuple[tuple[int, float], ...] = ()
    offset: float = 0.0

    def negated(self) -> "_Sum":
        return _Sum(self.source, tuple((index, -sign) for index, sign in self.terms), -self.offset)


def fuse_gather_sums(graph: Graph) -> Graph:
    rewriter = Rewriter(graph)
    sums: dict[Tensor, _Sum] = {}

    def rule(node: Node) -> Tensor | None:
        if found := _as_sum(node, sums):
            sums[node.output] = found
        if node.op != ops.Concat(node.output.rank - 1) or not all(x in sums for x in node.inputs):
            return None
        parts = [sums[x] for x in node.inputs]
        source, length = parts[0].source, len(parts[0].terms)
        # Filling short sums up with zero weights would spread an infinity or a NaN.
        if not source or length < 2 or any((p.source, len(p.terms)) != (source, length) for p in parts):
            return None
        indices, signs = np.moveaxis(np.array([part.terms for part in parts]), -1, 0)
        tables = rewriter.constant(indices, INT32), rewriter.constant(signs)
        op, offsets = ops.Resample(source.rank - 1), rewriter.constant([part.offset for part in parts])
        if not offsets.value.any():
            return rewriter.like(node, op, rewriter[source], *tables)
        return rewriter.like(node, ops.Binary("add"), rewriter.add(op, rewriter[source], *tables), offsets)

    return rewriter.run(rule)


def _as_sum(node: Node, sums: dict[Tensor, _Sum]) -> _Sum | None:
    y, x = node.output, node.inputs[0]
    if y.dtype != FLOAT or y.shape[-1:] != (1,):
        return None
    if node.op == ops.Gather(y.rank - 1):
        index = node.inputs[1]
        is_one_element = index.is_constant and index.shape == (1,)
        return _Sum(x, ((int(index.value[0]) % x.shape[-1], 1.0),)) if is_one_element else None
    if node.op == ops.Unary("neg"):
        return sums[x].negated() if x in sums else None
    if node.op not in (ops.Binary("add"), ops.Binary("sub")):
        return None
    left, right = (_operand(side, y, sums) for side in node.inputs)
    if not left or not right or len({left.source, right.source} - {None}) != 1:
        return None
    right = right.negated() if node.op == ops.Binary("sub") else right
    terms = left.terms + right.terms
    return (
        _Sum(left.source or right.source, terms, left.offset + right.offset)
        if len(terms) <= MAX_TERMS
        else None
    )


def _operand(x: Tensor, y: Tensor, sums: dict[Tensor, _Sum]) -> _Sum | None:
    if x.is_constant and x.size == 1:
        return _Sum(None, offset=float(x.value.item()))
    return sums.get(x) if x.shape == y.shape else None
