"""Reverse-mode differentiation of a float graph, which tells how an error in each tensor reaches the outputs."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from edgesmith.ir import Array, Graph, Node, Op, Tensor, ops
from edgesmith.ir.tensor import FLOAT
from edgesmith.passes.integer.demand import data_inputs, selects


def is_differentiable(node: Node) -> bool:
    op = node.op
    if [y.dtype for y in node.outputs] != [FLOAT] or not all(x.size for x in (*node.inputs, node.output)):
        return False
    if isinstance(op, ops.Conv | ops.Dense):
        return all(x.is_constant for x in node.inputs[1:])
    if isinstance(op, ops.Reduce):
        return op.kind != "prod"
    return selects(op) or _backward.dispatch(type(op)) is not _backward.dispatch(Op)


def gradients(
    graph: Graph, values: Mapping[Tensor, Array], seeds: Mapping[Tensor, Array]
) -> Iterator[tuple[Tensor, Array]]:
    """Each float tensor's gradient of sum(seed * tensor), the last first. None passes a node without a derivative."""
    pending = dict(seeds)
    for node in reversed(graph.nodes):
        found = [(y, pending.pop(y)) for y in node.outputs if y in pending]
        yield from found
        if (
            not found
            or not is_differentiable(node)
            or all(x.is_constant or not x.is_float for x in node.inputs)
        ):
            continue
        inputs = [x.value if x.is_constant else values[x] for x in node.inputs]
        with np.errstate(all="ignore"):
            parts = _backward(node.op, node, found[0][1], values[node.output], *inputs)
            for x, part in zip(node.inputs, parts, strict=False):
                if x.dtype == FLOAT and not x.is_constant and part is not None:
                    part = _summed_to(x, part)
                    pending[x] = pending[x] + part if x in pending else part
    yield from pending.items()


def _summed_to(x: Tensor, gradient: Array) -> Array:
    """Undoes broadcasting."""
    if gradient.shape != x.shape:
        shape = (1,) * (gradient.ndim - x.rank) + x.shape
        axes = tuple(axis for axis, size in enumerate(shape) if size == 1)
        gradient = np.broadcast_to(gradient.sum(axes, keepdims=True), shape).reshape(x.shape)
    return gradient.astype(FLOAT, copy=False)


Parts = Sequence[Array | None]  # a gradient for each of the first inputs


@functools.singledispatch
def _backward(op: Op, node: Node, gradient: Array, y: Array, *inputs: Array) -> Parts:
    """An operator that selects is run on its inputs' places, which shows where each element came from."""
    sizes = [x.size for x in data_inputs(node)]
    starts = np.cumsum([1, *sizes])
    places = [
        np.arange(start, start + x.size).reshape(x.shape)
        for start, x in zip(starts, inputs[: len(sizes)], strict=False)
    ]
    op = replace(op, value=0) if isinstance(op, ops.Pad) else op
    op = replace(op, fill=0) if isinstance(op, ops.MaskPadding) else op
    origins = op.evaluate(node, *places, *inputs[len(sizes) :])
    sums = np.bincount(origins.ravel(), gradient.ravel(), starts[-1])
    return [sums[start : start + x.size].reshape(x.shape) for start, x in zip(starts, places, strict=False)]


@_backward.register
def _reshape(op: ops.Reshape, node: Node, gradient: Array, y: Array, x: Array) -> Parts:
    return [gradient.reshape(x.shape)]


@_backward.register
def _unary(op: ops.Unary, node: Node, gradient: Array, y: Array, x: Array) -> Parts:
    match op.function:
        case "sigmoid":
            return [gradient * y * (1 - y)]
        case "erf":
            return [gradient * np.exp(-np.minimum(x * x, 50)) * (2 / np.pi**0.5)]
        case "floor" | "ceil" | "round" | "sign":
            # Their steps pass an error on, on average.
            return [gradient]
    wide = x.astype(np.float64)
    step = 1e-6 * np.abs(wide) + 1e-12
    return [gradient * (op.evaluate(node, wide + step) - op.evaluate(node, wide - step)) / (2 * step)]


@_backward.register
def _binary(op: ops.Binary, node: Node, gradient: Array, y: Array, a: Array, b: Array) -> Parts:
    left, right = (not x.is_constant for x in node.inputs)
    match op.function:
        case "add":
            return [gradient, gradient]
        case "mul":
            return [gradient * b if left else None, gradient * a if right else None]
        case "div":
            return [gradient / b, -gradient * y / b if right else None]
        case "min" | "max":
            return [gradient * (y == a), gradient * (y != a)]
        case "pow":
            return [gradient * b * a ** (b - 1), gradient * y * np.log(a) if right else None]
        case "rem":
            return [gradient, -gradient * np.trunc(a / b)]
    return [gradient, -gradient]


@_backward.register
def _clamp(op: ops.Clamp, node: Node, gradient: Array, y: Array, x: Array) -> Parts:
    return [gradient * (x == y)]


@_backward.register
def _select(op: ops.Select, node: Node, gradient: Array, y: Array, *inputs: Array) -> Parts:
    return [None, gradient * inputs[0], gradient * ~inputs[0]]


@_backward.register
def _dense(op: ops.Dense, node: Node, gradient: Array, y: Array, *inputs: Array) -> Parts:
    return [gradient @ inputs[1]]


@_backward.register
def _matmul(op: ops.MatMul, node: Node, gradient: Array, y: Array, a: Array, b: Array) -> Parts:
    return [gradient @ b.swapaxes(-1, -2), a.swapaxes(-1, -2) @ gradient]


@_backward.register
def _conv(op: ops.Conv, node: Node, gradient: Array, y: Array, *inputs: Array) -> Parts:
    x, weights = inputs[:2]
    rows = gradient.reshape(-1, op.groups, len(weights) // op.groups).swapaxes(0, 1)
    padded = op.window.padded(np.zeros(x.shape, FLOAT), 0)
    for tap, seen in op.window.views(padded):
        filters = np.ascontiguousarray(np.moveaxis(weights, 0, -2)[tap])
        if len(weights) == op.groups == x.shape[-1]:
            seen += gradient * filters[:, 0]
        else:
            seen += (rows @ filters.reshape(op.groups, rows.shape[-1], -1)).swapaxes(0, 1).reshape(seen.shape)
    return [op.window.interior(padded)]


@_backward.register
def _max_pool(op: ops.MaxPool, node: Node, gradient: Array, y: Array, x: Array) -> Parts:
    padded = op.window.padded(np.zeros(x.shape, FLOAT), 0)
    for (_, seen), (_, value) in zip(op.window.views(padded), op.window.slide(x, -np.inf), strict=True):
        taken = gradient * (value == y)
        seen += taken
        gradient = gradient - taken
    return [op.window.interior(padded)]


@_backward.register
def _average_pool(op: ops.AveragePool, node: Node, gradient: Array, y: Array, x: Array) -> Parts:
    shares = (gradient / functools.reduce(np.multiply.outer, op.divisors(x.shape))[..., None]).astype(FLOAT)
    if op.window == op.window.of(x.shape[1:-1]):
        return [shares]
    padded = op.window.padded(np.zeros(x.shape, FLOAT), 0)
    for _, seen in op.window.views(padded):
        seen += shares
    return [op.window.interior(padded)]


@_backward.register
def _reduce(op: ops.Reduce, node: Node, gradient: Array, y: Array, x: Array) -> Parts:
    if op.kind in ("min", "max"):
        return [gradient * (x == y) / np.sum(x == y, op.axes, keepdims=True)]
    return [gradient * (y.size / x.size if op.kind == "mean" else 1)]


@_backward.register
def _resample(op: ops.Resample, node: Node, gradient: Array, y: Array, *inputs: Array) -> Parts:
    x, indices, weights = inputs
    matrix = np.zeros((len(indices), x.shape[op.axis]), FLOAT)
    np.add.at(matrix, (np.arange(len(indices))[:, None], indices), weights)
    return [np.moveaxis(np.moveaxis(gradient, op.axis, -1) @ matrix, -1, op.axis)]


@_backward.register
def _softmax(op: ops.Softmax, node: Node, gradient: Array, y: Array, x: Array) -> Parts:
    return [_through_softmax(gradient, y)]


def _through_softmax(gradient: Array, shares: Array) -> Array:
    return np.asarray(shares * (gradient - np.sum(gradient * shares, -1, keepdims=True)))


@_backward.register
def _normalise(op: ops.Normalise, node: Node, gradient: Array, y: Array, x: Array) -> Parts:
    if op.centred:
        x, gradient = (each - each.mean(-1, keepdims=True) for each in (x, gradient))
    deviation = np.sqrt(np.square(x).mean(-1, keepdims=True) + op.epsilon)
    return [(gradient - y * np.mean(gradient * y, -1, keepdims=True)) / deviation]


@_backward.register
def _attention(op: ops.Attention, node: Node, gradient: Array, y: Array, *inputs: Array) -> Parts:
    layouts, count = (op.query, op.key, op.value), op.query.count
    q, k, v = (heads.of(x, count) for heads, x in zip(layouts, inputs, strict=False))
    scores, biases = op.scale * q @ k.swapaxes(2, 3), inputs[3 : 3 + len(op.biases(node.inputs))]
    for bias in biases:
        scores = scores + np.tile(bias, (len(q) // len(bias), 1, 1, 1))
    (queries, keys), seen = op.true_sizes(node, inputs), np.zeros(scores.shape[2:], bool)
    seen[:queries, :keys] = op.visible(queries, keys)
    shares = np.nan_to_num(ops.Softmax().evaluate(node, np.where(seen, scores, -np.inf)))
    by_head = gradient.reshape(*y.shape[:2], count, -1).swapaxes(1, 2)
    at_scores = _through_softmax(by_head @ v.swapaxes(2, 3), shares)
    found = (
        op.scale * at_scores @ k,
        op.scale * at_scores.swapaxes(2, 3) @ q,
        shares.swapaxes(2, 3) @ by_head,
    )
    parts = [np.zeros_like(x) for x in inputs[:3]]
    for part, heads, each in zip(parts, layouts, found, strict=True):
        shared = each.reshape(len(q), heads.count, -1, *each.shape[2:]).sum(axis=2)
        if part.ndim == 4:
            part[...] = shared
        else:
            part[..., heads.channels] = shared.swapaxes(1, 2)
    return [
        *parts,
        *(at_scores.reshape(-1, len(bias), *at_scores.shape[1:]).sum(axis=0) for bias in biases),
    ]
