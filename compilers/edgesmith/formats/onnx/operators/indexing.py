"""Gathers and scatters: operators that read or write at indices which a tensor gives."""

import functools
import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from edgesmith.errors import ModelError
from edgesmith.formats import compose
from edgesmith.formats.onnx.builder import ImportBuilder
from edgesmith.formats.onnx.call import OnnxCall, Typed
from edgesmith.formats.onnx.operators.constants import places, selection
from edgesmith.formats.onnx.registry import operator
from edgesmith.ir import Array, Shape, Tensor, ops
from edgesmith.ir.builder import axis_of
from edgesmith.ir.tensor import INT32, INT64

_COMBINE: dict[str, Literal["add", "mul", "min", "max"] | None] = {
    "none": None, "add": "add", "mul": "mul", "min": "min", "max": "max", "mean": "add",
}  # fmt: skip


def along(b: ImportBuilder, count: int, axis: int, rank: int) -> Tensor:
    """Each element's place along one axis, shaped to broadcast."""
    return b.constant(places(count).reshape([count if at == axis else 1 for at in range(rank)]))


@operator("Gather")
def gather(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x, indices, axis = node[0], node[1], axis_of(node[0], node.integer("axis"))
    op = ops.Gather(axis)
    shape, _ = op.infer(x, indices)
    if indices.is_constant and indices.size == 1:
        at = indices.value.item() % x.shape[axis]
        return b.reshape(b.slice(x, {axis: slice(at, at + 1)}), shape)
    # A quantised embedding table stays small: only the rows that are read become floats.
    stored = b.stored(x)
    rows = b.add(op, stored, indices)
    return rows if stored is x else b.add(ops.Dequantize(), rows)


@operator("GatherElements")
def gather_elements(b: ImportBuilder, node: OnnxCall) -> Tensor:
    return b.add(ops.GatherElements(axis_of(node[0], node.integer("axis"))), node[0], node[1])


def _offsets(b: ImportBuilder, indices: Tensor, size: int, stride: int) -> Tensor:
    """indices * stride, through a table, which also wraps negative indices and checks their range."""
    return b.add(ops.Gather(0), b.constant(places(size) * stride, INT32), indices)


def _rows(b: ImportBuilder, tuples: Tensor, sizes: Sequence[int]) -> Tensor:
    """Index tuples [..., K] into axes of these sizes, as indices [...] into those axes flattened."""
    shape = tuples.shape[:-1]
    if len(sizes) != tuples.shape[-1]:
        raise ModelError(f"its indices {tuples} name more axes than its data has")
    parts = [
        _offsets(b, b.slice(tuples, {-1: slice(at, at + 1)}), size, math.prod(sizes[at + 1 :]))
        for at, size in enumerate(sizes)
    ]
    if not parts:
        return b.broadcast(b.constant(0, INT32), shape)
    return b.reshape(functools.reduce(functools.partial(b.binary, "add"), parts), shape)


@operator("GatherND")
def gather_tuples(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x, tuples, batch = node[0], node[1], node.integer("batch_dims", 0)
    if not 0 <= batch < tuples.rank or x.shape[:batch] != tuples.shape[:batch]:
        raise ModelError(f"{x} and {tuples} do not share {batch} batch axes")
    stop = batch + tuples.shape[-1]
    rows = _rows(b, tuples, x.shape[batch:stop])
    if batch:
        starts = places(math.prod(x.shape[:batch])) * math.prod(x.shape[batch:stop])
        rows = b.binary(
            "add", rows, b.constant(starts.reshape(x.shape[:batch] + (1,) * (rows.rank - batch)), INT32)
        )
    return b.add(ops.Gather(0), b.reshape(x, (math.prod(x.shape[:stop]), *x.shape[stop:])), rows)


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


def scatter(b: ImportBuilder, x: Tensor, axes: int, rows: Tensor, updates: Tensor, reduction: str) -> Tensor:
    """`rows` index the first `axes` axes of x, flattened."""
    count, width = math.prod(x.shape[:axes]), math.prod(x.shape[axes:])
    if not rows.size or not x.size:
        return x
    rows = b.reshape(rows, (rows.size,))
    op = ops.Scatter(_COMBINE[reduction])
    table, updates = b.reshape(x, (count, width)), b.reshape(updates, (rows.size, width))
    # Exporters write `x[..., :2] = y` with an index for every element, which would all be kept as weights.
    if reduction == "none" and axes and rows.is_constant:
        op.infer(table, rows, updates)
        if box := _box(rows.value % count, x.shape[:axes]):
            return _pasted(b, x, box, b.reshape(updates, (*map(len, box), *x.shape[axes:])))
    if reduction != "mean":
        return b.reshape(b.add(op, table, rows, updates), x.shape)
    wide = x.dtype if x.is_float else np.dtype(f"{x.dtype.kind}8")
    total = b.add(op, b.cast(table, wide), rows, b.cast(updates, wide))
    ones = b.constant(1, wide)
    hits = b.add(op, b.broadcast(ones, (count, 1)), rows, b.broadcast(ones, (rows.size, 1)))
    mean = b.binary("div", total, hits)
    if wide == INT64:
        # Rounded down, where division truncates.
        mean = b.binary("sub", mean, b.cast(b.binary("lt", b.binary("rem", total, hits), 0), wide))
    return b.reshape(b.cast(mean, x.dtype), x.shape)


@operator("ScatterND")
def scatter_tuples(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x, tuples, updates = node[0], node[1], node[2]
    axes = tuples.shape[-1]
    if updates.shape != tuples.shape[:-1] + x.shape[axes:]:
        raise ModelError(f"its indices {tuples} and updates {updates} do not fit {x}")
    reduction = node.choice("reduction", _COMBINE, "none")
    return scatter(b, x, axes, _rows(b, tuples, x.shape[:axes]), updates, reduction)


@operator("ScatterElements", "Scatter")
def scatter_elements(b: ImportBuilder, node: OnnxCall) -> Tensor:
    axis = axis_of(node[0], node.integer("axis"))
    return _scatter_along(b, node[0], axis, node[1], node[2], node.choice("reduction", _COMBINE, "none"))


def _scatter_along(
    b: ImportBuilder, x: Tensor, axis: int, indices: Tensor, updates: Tensor, reduction: str
) -> Tensor:
    ops.GatherElements(axis).infer(x, indices)
    if updates.shape != indices.shape:
        raise ModelError(f"its indices {indices} and updates {updates} differ in shape")
    strides = [math.prod(x.shape[at + 1 :]) for at in range(x.rank)]
    grid = np.indices(indices.shape, sparse=True)
    across = sum(grid[at] * strides[at] for at in range(x.rank) if at != axis)
    rows = b.binary("add", _offsets(b, indices, x.shape[axis], strides[axis]), b.constant(across, INT32))
    return scatter(b, x, x.rank, rows, updates, reduction)


@operator("TensorScatter")
def write_cache(b: ImportBuilder, node: OnnxCall) -> Tensor:
    cache, update, axis = node[0], node[1], axis_of(node[0], node.integer("axis"))
    indices = along(b, update.shape[axis], axis, cache.rank)
    if node.has_input(2):
        indices = b.binary("add", indices, b.reshape(node[2], (-1,) + (1,) * (cache.rank - 1)))
    if node.choice("mode", ("linear", "circular")) == "circular":
        indices = b.binary("rem", indices, cache.shape[axis])
    return _scatter_along(b, cache, axis, b.broadcast(indices, update.shape), update, "none")


@operator("Compress", limits="Constant condition only")
def compress(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x = node[0] if "axis" in node.attributes else b.reshape(node[0], (node[0].size,))
    return compose.take(b, x, node.integer("axis", 0), np.flatnonzero(selection(b, node[1])))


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
    rows, columns = along(b, x.shape[-2], 0, 2), along(b, x.shape[-1], 1, 2)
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
