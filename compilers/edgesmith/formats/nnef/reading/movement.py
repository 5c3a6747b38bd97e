"""Operations that move elements."""

import itertools
import math

from edgesmith.errors import ModelError
from edgesmith.formats import compose
from edgesmith.formats.nnef.reading.call import NnefCall, Translation, require_size
from edgesmith.ir import Tensor, ops

_PAD_MODES: dict[str, compose.PadMode] = {
    "constant": "constant",
    "ignore": "constant",
    "replicate": "edge",
    "reflect": "reflect",
    "reflect-even": "symmetric",
}


def pad_mode(call: NnefCall) -> compose.PadMode:
    if call["border"] not in _PAD_MODES:
        raise ModelError(f"its border '{call['border']}' is none of {', '.join(_PAD_MODES)}")
    return _PAD_MODES[call["border"]]


def _constant(call: NnefCall) -> Tensor:
    b, shape = call.builder, call["shape"]
    require_size(shape)
    values = b.constant(call["value"], call.dtype)
    if values.size not in (1, math.prod(shape)):
        raise ModelError(f"it has {values.size} values for a shape of {shape}")
    return b.broadcast(b.reshape(values, []), shape) if values.size == 1 else b.reshape(values, shape)


def _reshape(call: NnefCall) -> Tensor:
    x, shape, start = call.x, call["shape"], call["axis_start"]
    stop = x.rank if call["axis_count"] == -1 else start + call["axis_count"]
    if not 0 <= start <= stop <= x.rank or shape.count(-1) > 1:
        raise ModelError(f"it cannot reshape axes {start} to {stop - 1} of {x} to {shape}")
    old = x.shape[start:] + (1,) * len(shape)
    sizes = [size or old[at] for at, size in enumerate(shape)]
    return call.builder.reshape(x, [*x.shape[:start], *sizes, *x.shape[stop:]])


def _squeeze(call: NnefCall) -> Tensor:
    x, axes = call.x, call.axes(call.x.rank)
    return call.builder.reshape(x, [size for axis, size in enumerate(x.shape) if axis not in axes])


def _unsqueeze(call: NnefCall) -> Tensor:
    rank = call.x.rank + len(call["axes"])
    axes, sizes = call.axes(rank), iter(call.x.shape)
    return call.builder.reshape(call.x, [1 if axis in axes else next(sizes) for axis in range(rank)])


def _transpose(call: NnefCall) -> Tensor:
    """Axes past those named stay where they are."""
    return call.builder.transpose(call.x, [*call["axes"], *range(len(call["axes"]), call.x.rank)])


def _join(call: NnefCall) -> Tensor:
    b, parts = call.builder, call.inputs
    if not parts:
        raise ModelError("it has no inputs")
    stacks = call.operation.kind == "stack"
    (axis,) = call.axes(parts[0].rank + stacks, "axis")
    if stacks:
        parts = [b.reshape(part, (*part.shape[:axis], 1, *part.shape[axis:])) for part in parts]
    return b.concat(parts, axis)


def _split(call: NnefCall) -> list[Tensor]:
    x, ratios = call.x, call["ratios"]
    (axis,) = call.axes(x.rank, "axis")
    if min(ratios, default=0) < 1 or x.shape[axis] % sum(ratios):
        raise ModelError(f"its ratios {ratios} do not divide axis {axis} of {x}")
    unit = x.shape[axis] // sum(ratios)
    edges = itertools.accumulate((ratio * unit for ratio in ratios), initial=0)
    return [call.builder.slice(x, {axis: slice(*ends)}) for ends in itertools.pairwise(edges)]


def _unstack(call: NnefCall) -> list[Tensor]:
    b, x, count = call.builder, call.x, len(call.operation.outputs)
    (axis,) = call.axes(x.rank, "axis")
    if x.shape[axis] != count:
        raise ModelError(f"it has {count} results for axis {axis} of {x}")
    rest = x.shape[:axis] + x.shape[axis + 1 :]
    return [b.reshape(b.slice(x, {axis: slice(at, at + 1)}), rest) for at in range(count)]


def _slice(call: NnefCall) -> Tensor:
    axes = call.axes(call.x.rank)
    begins, ends = (call.per_axis(name, len(axes)) for name in ("begin", "end"))
    strides = call.per_axis("stride", len(axes), 1)
    if 0 in strides:
        raise ModelError("its stride must not be 0")
    if all(stride == 1 for stride in strides):
        ends = [end or None for end in ends]
    cuts = map(slice, begins, ends, strides)
    return call.builder.slice(call.x, dict(zip(axes, cuts, strict=True)))


def _tile(call: NnefCall) -> Tensor:
    b, y = call.builder, call.x
    for axis, times in enumerate(call.per_axis("repeats", y.rank)):
        head, size, tail = y.shape[:axis], y.shape[axis], y.shape[axis + 1 :]
        require_size((*head, times, size, *tail))
        if size == 1:
            y = b.broadcast(y, (*head, times, *tail))
        elif times > 1:
            copies = b.broadcast(b.reshape(y, (*head, 1, size, *tail)), (*head, times, size, *tail))
            y = b.reshape(copies, (*head, times * size, *tail))
    return y


def _pad(call: NnefCall) -> Tensor:
    pairs = call.per_axis("padding", call.x.rank)
    before, after = ([pair[side] for pair in pairs] for side in (0, 1))
    return compose.pad(call.builder, call.x, before, after, pad_mode(call), call["value"])


def _gather(call: NnefCall) -> Tensor:
    (axis,) = call.axes(call.x.rank, "axis")
    return call.builder.add(ops.Gather(axis), *call.inputs)


OPERATIONS: dict[str, Translation] = {
    "constant": _constant,
    "reshape": _reshape,
    "squeeze": _squeeze,
    "unsqueeze": _unsqueeze,
    "transpose": _transpose,
    "concat": _join,
    "stack": _join,
    "split": _split,
    "unstack": _unstack,
    "slice": _slice,
    "tile": _tile,
    "pad": _pad,
    "gather": _gather,
    "copy_n": lambda call: [call.x] * len(call.operation.outputs),
}
