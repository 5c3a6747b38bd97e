"""Gathers and scatters: operators that read or write at indices which a tensor gives."""

import functools
import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from edgesmith.errors import ModelError
from edgesmith.formats.onnx.builder import ImportBuilder
from edgesmith.formats.onnx.call import OnnxCall, Typed
from edgesmith.formats.onnx.operators.constants import places
from edgesmith.formats.onnx.registry import operator
from edgesmith.ir import Array, Node, Shape, Tensor, ops
from edgesmith.ir.builder import axis_of
from edgesmith.ir.elements import Element, Tracer
from edgesmith.ir.extents import Size, movement
from edgesmith.ir.extents import size as sz
from edgesmith.ir.extents.caches import as_append
from edgesmith.ir.tensor import INT32, INT64

_COMBINE: dict[str, Literal["add", "mul", "min", "max"] | None] = {
    "none": None, "add": "add", "mul": "mul", "min": "min", "max": "max", "mean": "add",
}  # fmt: skip


def along(b: ImportBuilder, count: Size, axis: int, rank: int) -> Tensor:
    """Each element's place along one axis, shaped to broadcast."""
    sizes = [count if at == axis else 1 for at in range(rank)]
    return b.with_shape(b.constant(places(sz.high(count)).reshape([sz.high(size) for size in sizes])), sizes)


@operator("Gather")
def gather(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x, indices, axis = node[0], node[1], axis_of(node[0], node.integer("axis"))
    op = ops.Gather(axis)
    if indices.is_constant and indices.size == 1 and axis not in b.varying_axes(x):
        op.infer(x, indices)
        shape = (*b.shape(x)[:axis], *indices.shape, *b.shape(x)[axis + 1 :])
        at = indices.value.item() % x.shape[axis]
        return movement.reshape(b, b.slice(x, {axis: slice(at, at + 1)}), shape)
    # A quantised embedding table stays small: only the rows that are read become floats.
    stored = b.stored(x)
    rows = b.add(op, stored, indices)
    return rows if stored is x else b.add(ops.Dequantize(), rows)


@operator("GatherElements")
def gather_elements(b: ImportBuilder, node: OnnxCall) -> Tensor:
    return b.add(ops.GatherElements(axis_of(node[0], node.integer("axis"))), node[0], node[1])


def _offsets(b: ImportBuilder, indices: Tensor, x: Tensor, axis: int, stop: int) -> Tensor:
    """Indices into one axis of x, as offsets into its first `stop` axes flattened.

    They go through a table, which also wraps negative indices and checks their range.
    """
    table = b.constant(places(x.shape[axis]) * math.prod(x.shape[axis + 1 : stop]), INT32)
    return b.add(ops.Gather(0), b.with_shape(table, [b.shape(x)[axis]]), indices)


def _rows(b: ImportBuilder, tuples: Tensor, x: Tensor, first: int = 0) -> Tensor:
    """Index tuples [..., K] into the axes of x from `first` on, as indices [...] into those axes flattened."""
    b.require_fixed(tuples, tuples.rank - 1)
    shape, stop = b.shape(tuples)[:-1], first + tuples.shape[-1]
    if stop > x.rank:
        raise ModelError(f"its indices {tuples} name more axes than its data has")
    parts = [
        _offsets(b, b.slice(tuples, {-1: slice(at, at + 1)}), x, axis, stop)
        for at, axis in enumerate(range(first, stop))
    ]
    if not parts:
        return movement.expand(b, b.constant(0, INT32), shape)
    return movement.reshape(b, functools.reduce(functools.partial(b.binary, "add"), parts), shape)


@operator("GatherND")
def gather_tuples(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x, tuples, batch = node[0], node[1], node.integer("batch_dims", 0)
    if not 0 <= batch < tuples.rank or x.shape[:batch] != tuples.shape[:batch]:
        raise ModelError(f"{x} and {tuples} do not share {batch} batch axes")
    stop = batch + tuples.shape[-1]
    if stop == 1 and x.rank and not batch:
        return b.add(ops.Gather(0), x, movement.reshape(b, tuples, b.shape(tuples)[:-1]))
    rows = _rows(b, tuples, x, batch)
    for axis in range(batch):
        starts = _offsets(b, along(b, b.shape(tuples)[axis], axis, rows.rank), x, axis, stop)
        rows = b.binary("add", rows, starts)
    flat = b.reshape(b.without_extents(x), (math.prod(x.shape[:stop]), *x.shape[stop:]))
    return b.add(ops.Gather(0), b.with_shape(flat, (flat.shape[0], *b.shape(x)[stop:])), rows)


def _box(rows: Array, shape: Shape) -> list[range] | None:
    """The range along each axis, if the flat `rows` run in order through one whole box of `shape`."""
    first, last = np.unravel_index(rows[0], shape), np.unravel_index(rows[-1], shape)
    box = [range(start, end + 1) for start, end in zip(first, last, strict=True)]
    if math.prod(map(len, box)) != rows.size:
        return None
    return box if np.array_equal(np.ravel_multi_index(np.ix_(*box), shape).ravel(), rows) else None


def _pasted(b: ImportBuilder, x: Tensor, box: Sequence[range], patch: Tensor, axis: int = 0) -> Tensor:
    if axis == len(box):
        return patch
    start, stop = box[axis].start, box[axis].stop
    middle = _pasted(b, b.slice(x, {axis: slice(start, stop)}), box, patch, axis + 1)
    return b.concat([b.slice(x, {axis: slice(start)}), middle, b.slice(x, {axis: slice(stop, None)})], axis)


def _is_every_row(b: ImportBuilder, x: Tensor, axes: int, rows: Tensor) -> bool:
    """Whether each row is named at its own place, as in `mask[..., :length] = y` where that is the whole mask."""
    sizes = b.shape(x)[:axes]
    if b.shape(rows) != sizes or not x.size or not all(map(sz.is_known_early, sizes)):
        return False
    tracer, index = Tracer(b.made, b.ranges), Element.any(rows).index
    facts = tracer.facts.given(*(size - 1 - at for size, at in zip(sizes, index, strict=True)))
    cases = tracer.cases(Element(rows, index), facts)
    wanted = sum(at * math.prod(x.shape[axis + 1 : axes]) for axis, at in enumerate(index))
    return cases is not None and all(term == wanted for _, term in cases)


def scatter(b: ImportBuilder, x: Tensor, axes: int, rows: Tensor, updates: Tensor, reduction: str) -> Tensor:
    """`rows` index the first `axes` axes of x, flattened."""
    if (
        b.ranges
        and reduction == "none"
        and b.shape(updates) == b.shape(x)
        and _is_every_row(b, x, axes, rows)
    ):
        return updates
    if b.varies(x):
        lead = b.shape(updates)[: updates.rank - (x.rank - axes)]
        updates = b.with_shape(updates, (*lead, *x.shape[axes:]))
        return b.with_shape(scatter(b, b.without_extents(x), axes, rows, updates, reduction), b.shape(x))
    count, width = math.prod(x.shape[:axes]), math.prod(x.shape[axes:])
    if not rows.size or not x.size:
        return x
    length = sz.product(b.shape(rows))
    rows = movement.reshape(b, rows, (length,))
    op = ops.Scatter(_COMBINE[reduction])
    table, updates = b.reshape(x, (count, width)), movement.reshape(b, updates, (length, width))
    # Exporters write `x[..., :2] = y` with an index for every element, which would all be kept as weights.
    if reduction == "none" and axes and b.known(rows) is not None:
        op.infer(table, rows, updates)
        if box := _box(rows.value % count, x.shape[:axes]):
            return _pasted(b, x, box, b.reshape(updates, (*map(len, box), *x.shape[axes:])))
    if reduction != "mean":
        return b.reshape(b.add(op, table, rows, updates), x.shape)
    wide = x.dtype if x.is_float else np.dtype(f"{x.dtype.kind}8")
    total = b.add(op, b.cast(table, wide), rows, b.cast(updates, wide))
    ones = b.constant(1, wide)
    hits = b.add(op, b.broadcast(ones, (count, 1)), rows, movement.expand(b, ones, (length, 1)))
    mean = b.binary("div", total, hits)
    if wide == INT64:
        # Rounded down, where division truncates.
        mean = b.binary("sub", mean, b.cast(b.binary("lt", b.binary("rem", total, hits), 0), wide))
    return b.reshape(b.cast(mean, x.dtype), x.shape)


@operator("ScatterND")
def scatter_tuples(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x, tuples, updates = node[0], node[1], node[2]
    axes = tuples.shape[-1]
    fault = f"its indices {tuples} and updates {updates} do not fit {x}"
    updates = movement.shaped_as(b, updates, (*b.shape(tuples)[:-1], *b.shape(x)[axes:]), fault)
    reduction = node.choice("reduction", _COMBINE, "none")
    return scatter(b, x, axes, _rows(b, tuples, x), updates, reduction)


@operator("ScatterElements", "Scatter")
def scatter_elements(b: ImportBuilder, node: OnnxCall) -> Tensor:
    axis = axis_of(node[0], node.integer("axis"))
    return _scatter_along(b, node[0], axis, node[1], node[2], node.choice("reduction", _COMBINE, "none"))


def _scatter_along(
    b: ImportBuilder, x: Tensor, axis: int, indices: Tensor, updates: Tensor, reduction: str
) -> Tensor:
    if not b.varies(x, indices):
        ops.GatherElements(axis).infer(x, indices)
    updates = movement.shaped_as(
        b, updates, b.shape(indices), f"its indices {indices} and updates {updates} differ in shape"
    )
    across = [along(b, size, at, x.rank) for at, size in enumerate(b.shape(indices))]
    parts = [_offsets(b, part, x, at, x.rank) for at, part in enumerate(across) if at != axis]
    rows = functools.reduce(
        functools.partial(b.binary, "add"), [*parts, _offsets(b, indices, x, axis, x.rank)]
    )
    return scatter(b, x, x.rank, rows, updates, reduction)


@operator("TensorScatter")
def write_cache(b: ImportBuilder, node: OnnxCall) -> Tensor:
    cache, update, axis = node[0], node[1], axis_of(node[0], node.integer("axis"))
    b.require_fixed(cache, axis)
    indices = along(b, b.shape(update)[axis], axis, cache.rank)
    if node.has_input(2):
        indices = b.binary("add", indices, movement.reshape(b, node[2], (-1,) + (1,) * (cache.rank - 1)))
    is_linear = node.choice("mode", ("linear", "circular")) == "linear"
    indices = indices if is_linear else b.binary("rem", indices, cache.shape[axis])
    has_one_start = node.has_input(2) and node[2].size == 1
    in_place = (
        as_append(b, cache, axis, node[2], update) if b.ranges and is_linear and has_one_start else None
    )
    y = _scatter_along(b, cache, axis, movement.expand(b, indices, b.shape(update)), update, "none")
    if in_place and y is not cache:
        b.origins[y] = Node(ops.Append(axis), in_place, y)
    return y


@operator("OneHot")
def one_hot(b: ImportBuilder, node: OnnxCall) -> Typed:
    indices, depth, rank = b.cast(node[0], INT64), node.fixed_number(1), node[0].rank + 1
    axis = range(rank)[node.integer("axis")]
    if node.opset >= 11:
        indices = b.select(b.binary("lt", indices, 0), b.binary("add", indices, depth), indices)
    indices = b.reshape(indices, (*indices.shape[:axis], 1, *indices.shape[axis:]))
    off, on = (b.reshape(b.slice(node[2], {0: slice(at, at + 1)}), ()) for at in range(2))
    return Typed(b.select(b.binary("eq", indices, along(b, depth, axis, rank)), on, off), node.typed(2).dtype)


@operator("Trilu")
def triangle(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x = node[0]
    rows, columns = along(b, b.shape(x)[-2], 0, 2), along(b, b.shape(x)[-1], 1, 2)
    if node.has_input(1):
        rows = b.binary("add", rows, b.reshape(node[1], ()))
    return b.select(
        b.binary("le", rows, columns) if node.flag("upper") else b.binary("le", columns, rows), x, 0
    )


@operator("ReverseSequence")
def reverse_sequence(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x = node[0]
    time, batch = (axis_of(x, node.integer(name)) for name in ("time_axis", "batch_axis"))
    steps = along(b, x.shape[time], time, x.rank)
    lengths = b.reshape(node[1], [x.shape[batch] if axis == batch else 1 for axis in range(x.rank)])
    mirrored = b.binary("sub", b.binary("sub", lengths, 1), steps)
    indices = b.select(b.binary("lt", steps, lengths), mirrored, steps)
    return b.add(ops.GatherElements(time), x, b.broadcast(indices, x.shape))
