"""Operators that read or write at places given by a tensor."""

import math
from collections.abc import Sequence

import numpy as np

from edgesmith.errors import ModelError
from edgesmith.formats.tflite.call import TfliteCall, handles
from edgesmith.formats.tflite.operators.shapes import shape_input, with_new_axis
from edgesmith.formats.tflite.storage import require_modest
from edgesmith.ir import Shape, Tensor, ops
from edgesmith.ir.builder import axis_of
from edgesmith.ir.extents import ExtentBuilder, Size, movement
from edgesmith.ir.extents import size as sz
from edgesmith.ir.ops.rules import require_kind
from edgesmith.ir.scaled_integers import ScaledIntegers
from edgesmith.ir.tensor import FLOAT, INT32, INT64


@handles("GATHER")
def gather(call: TfliteCall) -> Tensor:
    builder, x, indices = call.builder, call.input(0), call.input(1)
    axis, shared = axis_of(x, call.option("Axis")), call.option("BatchDims")
    shared += indices.rank * (shared < 0)
    if not shared:
        return builder.add(ops.Gather(axis), x, indices)
    for each in (x, indices):
        builder.require_fixed(each, *range(each.rank))
    if not 0 < shared <= axis or x.shape[:shared] != indices.shape[:shared]:
        raise ModelError(f"{x} and {indices} do not share {shared} leading axes")
    batch, between = math.prod(x.shape[:shared]), math.prod(x.shape[shared:axis])
    count, inner = math.prod(indices.shape[shared:]), math.prod(x.shape[axis + 1 :])
    places = builder.broadcast(builder.reshape(indices, (batch, 1, count, 1)), (batch, between, count, inner))
    y = builder.add(ops.GatherElements(2), builder.reshape(x, (batch, between, x.shape[axis], inner)), places)
    return builder.reshape(y, (*x.shape[:axis], *indices.shape[shared:], *x.shape[axis + 1 :]))


@handles("EMBEDDING_LOOKUP")
def embedding_lookup(call: TfliteCall) -> Tensor:
    """A quantised table stays as small as it is stored: only the rows that are read are dequantised."""
    builder, indices, table = call.builder, call.input(0, rank=1), call.input(1)
    if call.dtype != FLOAT or table.dtype == FLOAT:
        return builder.add(ops.Gather(0), table, indices)
    if table.quant is None or table.quant.axis not in (None, 0) or not table.rank or not table.size:
        raise ModelError(f"its table {table} must have one scale, or one per row")
    # The kernel takes every table as signed and symmetric.
    rows = call.constant(1, "table").astype(np.int8, copy=False).reshape(table.shape[0], -1)
    matrix = ScaledIntegers.along(rows, table.quant.arrays(1)[0]).packed()
    assert matrix
    y = builder.packed_gather(indices, matrix)
    return movement.reshape(builder, y, (*builder.shape(indices), *table.shape[1:]))


def _row_numbers(builder: ExtentBuilder, indices: Tensor, shape: Shape, sizes: Sequence[Size]) -> Tensor:
    """Each vector on the last axis of `indices` as one index into the leading axes of `shape`, of these true sizes."""
    builder.require_fixed(indices, indices.rank - 1)
    require_kind(indices, "i")
    if not indices.rank or not 0 < indices.shape[-1] <= len(shape):
        raise ModelError(f"its indices {indices} do not fit a tensor of shape {list(shape)}")
    leading = shape[: indices.shape[-1]]
    places = builder.cast(indices, INT64)
    # An index outside its own axis must not land in a neighbouring row: it goes past the last one.
    inside = builder.binary(
        "and",
        builder.binary("le", 0, places),
        builder.binary("lt", places, builder.tensor_of(sizes[: len(leading)])),
    )
    steps = builder.constant([math.prod(leading[axis + 1 :]) for axis in range(len(leading))], INT64)
    offsets = builder.select(inside, builder.binary("mul", places, steps), math.prod(leading))
    return builder.reduce("sum", offsets, [-1], keep=False)


@handles("GATHER_ND")
def gather_nd(call: TfliteCall) -> Tensor:
    builder, x, indices = call.builder, call.input(0), call.input(1)
    rows, depth = _row_numbers(builder, indices, x.shape, builder.shape(x)), indices.shape[-1]
    flat = builder.reshape(builder.without_extents(x), (math.prod(x.shape[:depth]), *x.shape[depth:]))
    return builder.add(
        ops.Gather(0), builder.with_shape(flat, (flat.shape[0], *builder.shape(x)[depth:])), rows
    )


@handles("SCATTER_ND")
def scatter_nd(call: TfliteCall) -> Tensor:
    builder, indices, updates = call.builder, call.input(0), call.input(1)
    sizes = shape_input(call, 2)
    shape = movement.capacities(sizes)
    rows, depth = _row_numbers(builder, indices, shape, sizes), indices.shape[-1]
    width, count = math.prod(shape[depth:]), sz.product(builder.shape(rows))
    if not movement.are_fixed(*sizes[depth:]):
        updates = builder.with_shape(updates, (*builder.shape(updates)[: rows.rank], *shape[depth:]))
    zeros = builder.broadcast(builder.constant(0, updates.dtype), (math.prod(shape[:depth]), width))
    flat = movement.reshape(builder, rows, (count,)), movement.reshape(builder, updates, (count, width))
    return builder.with_shape(builder.reshape(builder.add(ops.Scatter("add"), zeros, *flat), shape), sizes)


@handles("ONE_HOT")
def one_hot(call: TfliteCall) -> Tensor:
    builder, depth, axis = call.builder, call.integer(1, "depth"), call.option("Axis")
    require_kind(call.input(0), "i")
    indices = with_new_axis(call, call.input(0), axis)
    require_modest("its list of classes", depth)
    along = axis_of(indices, axis)
    classes = np.arange(max(depth, 0), dtype=INT32).reshape(max(depth, 0), *(1,) * (indices.rank - 1 - along))
    is_hot = builder.binary("eq", indices, builder.cast(builder.constant(classes), indices.dtype))
    return builder.select(is_hot, builder.reshape(call.input(2), ()), builder.reshape(call.input(3), ()))
