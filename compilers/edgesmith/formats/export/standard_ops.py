"""Rewrites the forms of Dense, of the pools and of functions that only the IR has."""

import functools
from dataclasses import replace

import numpy as np

from edgesmith.ir import Graph, Node, Tensor, Window, ops
from edgesmith.ir.rewrite import Rewriter
from edgesmith.ir.tensor import limits


def in_standard_ops(graph: Graph) -> Graph:
    """Afterwards Dense takes matrices, a pool's padding is narrower than its window, a float average
    counts all of its padding or none, and there is no expm1 or log1p."""
    rewriter = Rewriter(graph)

    def rule(node: Node) -> Tensor | None:
        if isinstance(node.op, ops.Dense) and node.output.rank != 2:
            return _dense(rewriter, node)
        if isinstance(node.op, ops.MaxPool) and _is_widely_padded(node.op.window):
            x = rewriter[node.inputs[0]]
            least = -np.inf if x.is_float else limits(x.dtype)[0]
            padded, window = _padded_apart(rewriter, x, node.op.window, least)
            return rewriter.like(node, ops.MaxPool(window), padded)
        if isinstance(node.op, ops.AveragePool) and node.output.is_float:
            return average(rewriter, node.op, rewriter[node.inputs[0]], node.output.name)
        if node.op in (ops.Unary("expm1"), ops.Unary("log1p")):
            function = _expm1 if node.op == ops.Unary("expm1") else _log1p
            return function(rewriter, node, rewriter[node.inputs[0]])
        return None

    return rewriter.run(rule)


def _expm1(b: Rewriter, node: Node, x: Tensor) -> Tensor:
    """tanh(x / 2) (e^x + 1), which does not cancel near 0 as e^x - 1 does."""
    ratio = b.unary("tanh", b.binary("mul", x, 0.5))
    return b.like(node, ops.Binary("mul"), ratio, b.binary("add", b.unary("exp", x), 1))


def _log1p(b: Rewriter, node: Node, x: Tensor) -> Tensor:
    """log(1 + x), corrected for the rounding of 1 + x. The clamp keeps the correction finite at -1 and infinity."""
    near = b.clamp(x, -0.5, 1)
    total = b.binary("add", near, 1)
    error = b.binary("div", b.binary("sub", b.binary("sub", total, 1), near), total)
    return b.like(node, ops.Binary("sub"), b.unary("log", b.binary("add", x, 1)), error)


def _dense(rewriter: Rewriter, node: Node) -> Tensor:
    x, weights, bias = (rewriter[tensor] for tensor in node.inputs)
    if not x.is_float or x.rank < 2:
        rows = rewriter.reshape(x, [-1, x.shape[-1]])
        y = rewriter.add(node.op, rows, weights, bias, quant=node.output.quant)
        return rewriter.like(node, ops.Reshape(node.output.shape), y)
    columns = rewriter.transpose(weights, (1, 0))
    if bias.is_constant and not bias.value.any():
        return rewriter.like(node, ops.MatMul(), x, columns)
    return rewriter.like(node, ops.Binary("add"), rewriter.add(ops.MatMul(), x, columns), bias)


def average(rewriter: Rewriter, op: ops.AveragePool, x: Tensor, name: str = "") -> Tensor:
    """A float average pool in a form that both formats have."""
    window = op.window
    whole = (window.before, window.after)
    if not _is_widely_padded(window):
        if not op.counted or not any(op.counted[0] + op.counted[1]):
            return rewriter.add(ops.AveragePool(window), x, name=name)
        if op.counted == whole:
            return rewriter.add(op, x, name=name)
    padded, bare = _padded_apart(rewriter, x, window, 0)
    divisors = functools.reduce(np.multiply.outer, op.divisors(x.shape))[..., None]
    y = rewriter.add(ops.AveragePool(bare), padded)
    return rewriter.add(ops.Binary("mul"), y, rewriter.constant(window.taps / divisors, y.dtype), name=name)


def _is_widely_padded(window: Window) -> bool:
    """ONNX Runtime refuses a pool whose padding is as wide as its kernel."""
    return any(
        max(lead, tail) >= size
        for lead, tail, size in zip(window.before, window.after, window.size, strict=True)
    )


def _padded_apart(rewriter: Rewriter, x: Tensor, window: Window, value: float) -> tuple[Tensor, Window]:
    padded = rewriter.add(ops.Pad((0, *window.before, 0), (0, *window.after, 0), value), x)
    none = (0,) * window.rank
    return padded, replace(window, before=none, after=none)
