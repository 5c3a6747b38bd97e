"""How each operator carries extents, and keeps padding out of its result. One without a rule refuses them.

A rule runs `at_bounds`, on inputs of which some have extents. It gives its result with that result's true shape.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from edgesmith.ir import ops
from edgesmith.ir.extents import movement
from edgesmith.ir.extents import size as sz
from edgesmith.ir.extents.movement import are_fixed, capacities, replaced
from edgesmith.ir.extents.size import Size, Symbolic
from edgesmith.ir.extents.tracker import Tracker
from edgesmith.ir.graph import Op
from edgesmith.ir.ops.normalise import AlongLastAxis
from edgesmith.ir.tensor import INT64, Quant, Tensor

Shaped = tuple[Tensor, Sequence[Size]]


@functools.singledispatch
def rule(op: Op, b: Tracker, inputs: Sequence[Tensor], quant: Quant | None) -> Shaped:
    raise b.refusal(next(x for x in inputs if b.varies(x)))


def _shaped(b: Tracker, y: Tensor) -> Shaped:
    return y, b.shape(y)


@rule.register
def _elementwise(op: ops.Elementwise, b: Tracker, inputs: Sequence[Tensor], quant: Quant | None) -> Shaped:
    count = 1 if isinstance(op, ops.Lookup | ops.Interpolate) else len(inputs)
    operands, tables = inputs[:count], inputs[count:]
    sizes, fits = movement.broadcast_sizes(*map(b.shape, operands))
    # The builder's callers take a result's static shape to be that of an operand with the same extents.
    whole = [x for x in operands if b.shape(x) == sizes]
    rooms = {x.shape for x in whole}
    if len(rooms) > 1 or any(b.varies(x) for x in operands if x not in whole) or fits != 1:
        operands = [movement.stretched(b, x, sizes) for x in operands]
    return b.checked(b.add(op, *operands, *tables, quant=quant), fits, ""), sizes


@rule.register
def _reshape(op: ops.Reshape, b: Tracker, inputs: Sequence[Tensor], quant: Quant | None) -> Shaped:
    """Of the static shape. An axis with an extent may take in the axes after it, or give them back."""
    (x,) = inputs
    sizes: Sequence[Size] = op.shape
    for axis in b.varying_axes(x):
        outer = math.prod(x.shape[:axis])
        found = [at for at, size in enumerate(op.shape) if math.prod(op.shape[:at]) == outer and size > 1]
        extent = sz.exact_quotient(b.shape(x)[axis] * op.shape[found[0]], x.shape[axis]) if found else None
        if extent is None:
            raise b.refusal(x)
        sizes = replaced(sizes, found[0], extent)
    return b.add(op, x, quant=quant), sizes


@rule.register
def _transpose(op: ops.Transpose, b: Tracker, inputs: Sequence[Tensor], quant: Quant | None) -> Shaped:
    return b.add(op, *inputs, quant=quant), [b.shape(inputs[0])[axis] for axis in op.permutation]


@rule.register
def _broadcast(op: ops.Broadcast, b: Tracker, inputs: Sequence[Tensor], quant: Quant | None) -> Shaped:
    (x,) = inputs
    sizes = list[Size](op.shape)
    for axis in b.varying_axes(x):
        sizes[axis - x.rank] = b.shape(x)[axis]
    return b.add(op, x, quant=quant), sizes


@rule.register
def _concat(op: ops.Concat, b: Tracker, inputs: Sequence[Tensor], quant: Quant | None) -> Shaped:
    return _shaped(b, movement.concat(b, inputs, op.axis))


@rule.register
def _pad(op: ops.Pad, b: Tracker, inputs: Sequence[Tensor], quant: Quant | None) -> Shaped:
    (x,) = inputs
    sizes = [size + lead + tail for size, lead, tail in zip(b.shape(x), op.before, op.after, strict=True)]
    return b.add(
        op, b.masked(x, op.value, [at for at, tail in enumerate(op.after) if tail]), quant=quant
    ), sizes


@rule.register
def _reduce(op: ops.Reduce, b: Tracker, inputs: Sequence[Tensor], quant: Quant | None) -> Shaped:
    (x,) = inputs
    shape = b.shape(x)
    sizes = [1 if axis in op.axes else size for axis, size in enumerate(shape)]
    count = sz.product(shape[axis] for axis in op.axes)
    x = b.masked(x, x.zero_point if op.requant else op.identity(x.dtype), op.axes)
    if op.kind == "mean" and isinstance(count, Symbolic):
        total = b.add(ops.Reduce("sum", op.axes), x)
        return b.binary("div", total, b.scalar(sz.maximum(count, 1), x.dtype)), sizes
    return b.add(op, x, quant=quant), sizes


@rule.register
def _arg_reduce(op: ops.ArgReduce, b: Tracker, inputs: Sequence[Tensor], quant: Quant | None) -> Shaped:
    (x,) = inputs
    length, sizes = b.shape(x)[op.axis], replaced(b.shape(x), op.axis, 1)
    y = b.add(op, b.masked(x, ops.Reduce(op.kind, ()).identity(x.dtype), [op.axis]))
    if op.last and isinstance(length, Symbolic):
        # Padding wins only where all of the data equals it.
        y = b.binary("min", y, b.scalar(length - 1, INT64))
    return b.checked(
        y, sz.either(sz.less(0, length), sz.equal(sz.product(sizes), 0)), "its axis is empty"
    ), sizes


@rule.register
def _running_sum(op: ops.CumSum, b: Tracker, inputs: Sequence[Tensor], quant: Quant | None) -> Shaped:
    return b.add(op, *inputs, quant=quant), b.shape(inputs[0])


@rule.register
def _sort(op: ops.ArgSort, b: Tracker, inputs: Sequence[Tensor], quant: Quant | None) -> Shaped:
    x, (*outer, length) = inputs[0], b.shape(inputs[0])
    y = b.add(op, x) if are_fixed(length) else b.add(op, x, b.scalar(length))
    return y, (*outer, sz.minimum(length, op.count))


@rule.register
def _along_last_axis(op: AlongLastAxis, b: Tracker, inputs: Sequence[Tensor], quant: Quant | None) -> Shaped:
    x, sizes = inputs[0], b.shape(inputs[0])
    if are_fixed(sizes[-1]):
        return b.add(op, *inputs, quant=quant), sizes
    if isinstance(op, ops.Softmax):
        # Rows of padding need no mask, but it tells the pass that finds attention how many there are.
        rows = [axis for axis in range(x.rank - 1) if sz.is_known_early(sizes[axis])]
        x = b.masked(x, 0, rows) if sz.is_known_early(sizes[-1]) else x
        return b.add(op, b.masked(x, -math.inf, [x.rank - 1])), sizes
    if not isinstance(op, ops.Normalise):
        raise b.refusal(x)

    def mean(values: Tensor) -> Tensor:
        return rule(ops.Reduce("mean", (x.rank - 1,)), b, [b.with_shape(values, sizes)], None)[0]

    x = b.fit(x, capacities(sizes))
    x = b.binary("sub", x, mean(x)) if op.centred else x
    return b.binary(
        "div", x, b.unary("sqrt", b.binary("add", mean(b.binary("mul", x, x)), op.epsilon))
    ), sizes


def _contracted(b: Tracker, left: Tensor, right: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """The factors of a product over the last axis of `left` and this axis of `right`.

    Both get zeros as padding, since zero times NaN is NaN.
    """
    depth, agree = movement.common([b.shape(left)[-1], b.shape(right)[axis]])
    left = b.checked(left, agree, f"it cannot multiply {left} by {right}")

    def factor(x: Tensor, at: int) -> Tensor:
        if are_fixed(b.shape(x)[at]):
            return x
        return b.masked(b.with_shape(x, replaced(b.shape(x), at, depth)), x.zero_point, [at])

    return factor(left, left.rank - 1), factor(right, axis)


@rule.register
def _dense(op: ops.Dense, b: Tracker, inputs: Sequence[Tensor], quant: Quant | None) -> Shaped:
    x, weights = _contracted(b, inputs[0], inputs[1], 1)
    sizes = (*b.shape(x)[:-1], b.shape(weights)[0])
    x = b.fit(x, (*x.shape[:-1], weights.shape[1]))
    return b.add(op, x, weights, b.fit(inputs[2], weights.shape[:1]), quant=quant), sizes


@rule.register
def _matmul(op: ops.MatMul, b: Tracker, inputs: Sequence[Tensor], quant: Quant | None) -> Shaped:
    left, right = _contracted(b, inputs[0], inputs[1], inputs[1].rank - 2)
    (*first, rows, depth), (*second, _, columns) = b.shape(left), b.shape(right)
    batch, fits = movement.broadcast_sizes(first, second)
    left = movement.stretched(b, left, (*batch, rows, depth))
    right = movement.stretched(b, right, (*batch, depth, columns))
    return b.checked(b.add(op, left, right, quant=quant), fits, ""), (*batch, rows, columns)


def _safe_indices(b: Tracker, indices: Tensor, length: Size, room: int, padding: int = 0) -> Tensor:
    """For an axis that holds `length` of `room` entries. Bad indices land past the room, and padding at `padding`."""

    def make() -> Tensor:
        if not (isinstance(length, Symbolic) or padding) or not indices.size:
            return b.masked(indices, padding)
        wide = b.cast(b.clamp(indices, 0, room) if indices.dtype.kind == "u" else indices, INT64)
        end = b.scalar(length, INT64)
        wrapped = b.select(b.binary("lt", wide, 0), b.binary("add", wide, end), wide)
        inside = b.binary("and", b.binary("le", 0, wrapped), b.binary("lt", wrapped, end))
        return b.filled(b.select(inside, wrapped, room), b.shape(indices), padding)

    return b.remembered(("indices", indices, length, room, padding), make)


def _indexable(b: Tracker, x: Tensor, axis: int, indices: Tensor) -> Tensor:
    """An empty axis gets an entry for the padding of the indices to read. Real indices then fail the run."""
    if x.shape[axis] or not b.varies(indices):
        return x
    y = b.fit(x, capacities(replaced(x.shape, axis, 1)))
    return b.checked(y, sz.equal(sz.product(b.shape(indices)), 0), "an index is outside an axis of 0")


@rule.register
def _gather(op: ops.Gather, b: Tracker, inputs: Sequence[Tensor], quant: Quant | None) -> Shaped:
    x, indices = inputs
    shape, x = b.shape(x), _indexable(b, x, op.axis, indices)
    if indices.is_constant and np.all((indices.value >= 0) & (indices.value < sz.low(shape[op.axis]))):
        y = b.add(op, x, indices, quant=quant)
    else:
        safe = _safe_indices(b, indices, shape[op.axis], x.shape[op.axis])
        y = b.add(op, b.cut_off(x, op.axis) if indices.size > 1 else x, safe, quant=quant)
    return y, (*shape[: op.axis], *b.shape(indices), *shape[op.axis + 1 :])


@rule.register
def _packed_dense(op: ops.PackedDense, b: Tracker, inputs: Sequence[Tensor], quant: Quant | None) -> Shaped:
    x, (*rows, depth) = inputs[0], b.shape(inputs[0])
    x = b.checked(x, sz.equal(depth, op.encoding.depth), f"its weights do not fit {x}")
    y = b.add(op, b.fit(x, (*x.shape[:-1], op.encoding.depth)), *inputs[1:])
    return y, (*rows, y.shape[-1])


@rule.register
def _packed_gather(op: ops.PackedGather, b: Tracker, inputs: Sequence[Tensor], quant: Quant | None) -> Shaped:
    indices, rows = inputs[0], inputs[1].shape[0]
    y = b.add(op, _safe_indices(b, indices, rows, rows), *inputs[1:])
    return y, (*b.shape(indices), op.encoding.depth)


@rule.register
def _gather_elements(
    op: ops.GatherElements, b: Tracker, inputs: Sequence[Tensor], quant: Quant | None
) -> Shaped:
    x, indices = inputs
    shape, sizes, fault = b.shape(x), b.shape(indices), f"its indices {indices} do not fit {x}"
    pairs = list(zip(sizes, shape, strict=True))
    fits = sz.product(sz.at_most(*pair) for axis, pair in enumerate(pairs) if axis != op.axis)
    x = _indexable(b, x, op.axis, indices)
    x = b.fit(x, capacities(replaced(indices.shape, op.axis, x.shape[op.axis])))
    y = b.add(op, x, _safe_indices(b, indices, shape[op.axis], x.shape[op.axis]), quant=quant)
    return b.checked(y, fits, fault), sizes


@rule.register
def _scatter(op: ops.Scatter, b: Tracker, inputs: Sequence[Tensor], quant: Quant | None) -> Shaped:
    """The padding of the updates goes to a spare row."""
    x, indices, updates = inputs
    (rows, width), (count,), given = b.shape(x), b.shape(indices), b.shape(updates)
    fits = sz.equal(count, given[0]) * sz.equal(width, given[1])
    updates = b.checked(b.fit(updates, (indices.size, x.shape[1])), fits, f"{updates} does not fit {indices}")
    spare = x.shape[0] if b.varies(indices) else 0
    table = b.fit(x, (x.shape[0] + b.varies(indices), x.shape[1]))
    y = b.add(op, table, _safe_indices(b, indices, rows, table.shape[0], spare), updates, quant=quant)
    return b.fit(y, x.shape), (rows, width)
