"""Operators that change only a shape, or that make tensors from shapes."""

import math

import numpy as np

from edgesmith.errors import ModelError
from edgesmith.formats.tflite.call import TfliteCall, handles
from edgesmith.formats.tflite.flatbuffer import MAX_RANK
from edgesmith.formats.tflite.storage import require_modest
from edgesmith.ir import Tensor
from edgesmith.ir.builder import axis_of
from edgesmith.ir.ops.rules import broadcast_shapes


def shape_input(call: TfliteCall, at: int, least: int = 0) -> list[int]:
    return _checked(call.integers(at, "shape"), least)


def _checked(shape: list[int], least: int) -> list[int]:
    if len(shape) > MAX_RANK or min(shape, default=0) < least or abs(math.prod(filter(None, shape))) >= 2**31:
        raise ModelError(f"it cannot make a tensor of shape {shape[: MAX_RANK + 1]}")
    return shape


def with_new_axis(call: TfliteCall, x: Tensor, axis: int) -> Tensor:
    if not -x.rank - 1 <= axis <= x.rank or x.rank >= MAX_RANK:
        raise ModelError(f"it cannot give {x} a new axis {axis}")
    axis %= x.rank + 1
    return call.builder.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))


@handles("RESHAPE")
def reshape(call: TfliteCall) -> Tensor:
    x, given = call.input(0), call.optional(1)
    if given is not None and given.rank == 1:
        shape = shape_input(call, 1, least=-1)
    else:
        shape = _checked(call.option("NewShape", []), least=-1)
        # Older files write a scalar's shape as [0].
        shape = [] if shape == [0] else shape
    if shape.count(-1) > 1:
        raise ModelError(f"its shape {shape} has more than one -1")
    return call.builder.reshape(x, shape)


@handles("SQUEEZE")
def squeeze(call: TfliteCall) -> Tensor:
    x = call.input(0)
    named = {axis_of(x, axis) for axis in call.option("SqueezeDims", [])}
    dropped = named or {axis for axis, size in enumerate(x.shape) if size == 1}
    return call.builder.reshape(x, [size for axis, size in enumerate(x.shape) if axis not in dropped])


@handles("EXPAND_DIMS")
def expand_dims(call: TfliteCall) -> Tensor:
    return with_new_axis(call, call.input(0), call.integer(1, "axis"))


@handles("SHAPE", "RANK")
def shape_of(call: TfliteCall) -> Tensor:
    x = call.input(0)
    return call.builder.cast(
        call.builder.constant(x.shape if call.kind == "SHAPE" else x.rank, np.int64), call.dtype
    )


@handles("BROADCAST_ARGS")
def broadcast_args(call: TfliteCall) -> Tensor:
    shape = broadcast_shapes(tuple(shape_input(call, 0)), tuple(shape_input(call, 1)))
    return call.builder.constant(shape, call.input(0).dtype)


@handles("BROADCAST_TO")
def broadcast_to(call: TfliteCall) -> Tensor:
    return call.builder.broadcast(call.input(0), shape_input(call, 1))


@handles("FILL")
def fill(call: TfliteCall) -> Tensor:
    return call.builder.broadcast(call.input(1, rank=0), shape_input(call, 0))


@handles("ZEROS_LIKE")
def zeros_like(call: TfliteCall) -> Tensor:
    x = call.input(0)
    return call.builder.broadcast(call.builder.constant(0, x.dtype), x.shape)


@handles("RANGE")
def arithmetic_range(call: TfliteCall) -> Tensor:
    start, limit, step = (call.number(at, role) for at, role in enumerate(("start", "limit", "step")))
    count = np.ceil((float(limit) - float(start)) / float(step)) if step else math.nan
    if start.dtype.kind not in "if" or not 0 <= count < math.inf:
        raise ModelError(f"it cannot count from {start} to {limit} in steps of {step}")
    if start.dtype.kind == "f":
        count = min(np.ceil((limit - start) / step), 2**40)
    else:
        count = -((int(start) - int(limit)) // int(step))
    require_modest("its result", int(count), 8)
    # Floats are added up one by one, as the kernel does.
    steps = np.full(int(count), step, start.dtype)
    steps[:1] = start
    return call.builder.constant(np.cumsum(steps, dtype=start.dtype), start.dtype)
