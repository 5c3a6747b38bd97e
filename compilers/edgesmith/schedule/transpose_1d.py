"""Transposes 1-D signals from one row to one column: the same bytes, but they can be split by rows."""

from dataclasses import replace

from edgesmith.ir import Graph, Node, Tensor, Window, ops
from edgesmith.ir.rewrite import Rewriter


def transpose_1d(graph: Graph) -> Graph | None:
    """None if the graph has no such layer."""
    if not any(map(_slides_along_one_row, graph.nodes)):
        return None
    rewriter = Rewriter(graph)
    columns: dict[Tensor, Tensor] = {}

    def column(x: Tensor) -> Tensor:
        return columns.get(x) or rewriter.reshape(rewriter[x], (1, -1, 1, x.shape[-1]))

    def rule(node: Node) -> Tensor | None:
        op, x, y = node.op, node.inputs[0], node.output
        if (
            isinstance(op, ops.Reshape)
            and x in columns
            and (y.shape[-1:], y.quant) == (x.shape[-1:], x.quant)
        ):
            transposed = columns[x]
        elif isinstance(op, ops.Conv | ops.MaxPool | ops.AveragePool) and _slides_along_one_row(node):
            op = replace(op, window=Window(*(values[::-1] for values in vars(op.window).values())))
            if isinstance(op, ops.AveragePool) and op.counted:
                op = replace(op, counted=(op.counted[0][::-1], op.counted[1][::-1]))
            rest = [rewriter[other] for other in node.inputs[1:]]
            rest[:1] = [rewriter.transpose(weights, (0, 2, 1, 3)) for weights in rest[:1]]
            transposed = rewriter.like(node, op, column(x), *rest)
        elif isinstance(op, ops.Elementwise) and x in columns and all(_follows(t, node) for t in node.inputs):
            transposed = rewriter.like(node, op, *(t if t.is_constant else column(t) for t in node.inputs))
        else:
            return None
        columns[y] = transposed
        return rewriter.like(node, ops.Reshape(y.shape), transposed)

    return rewriter.run(rule)


def _slides_along_one_row(node: Node) -> bool:
    op = node.op
    if not isinstance(op, ops.Conv | ops.MaxPool | ops.AveragePool) or op.window.rank != 2:
        return False
    return node.inputs[0].shape[:2] == node.output.shape[:2] == (1, 1) and node.output.shape[2] > 1


def _follows(x: Tensor, node: Node) -> bool:
    """Whether an element-wise node's input still broadcasts correctly once the others are columns."""
    if any(t.quant and t.quant.axis is not None for t in (x, node.output)):
        return False
    if x.is_constant:
        return x.rank <= min(4, node.output.rank) and x.size == (x.shape[-1] if x.rank else 1)
    return x.shape == node.output.shape
