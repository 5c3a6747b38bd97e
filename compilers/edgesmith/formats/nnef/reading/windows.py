"""Convolutions, pools and resampling. NNEF's convolutions are channels-first; its pools span every axis."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.formats import compose
from edgesmith.formats.nnef.reading.arithmetic import bias_of, weights_of
from edgesmith.formats.nnef.reading.call import NnefBuilder, NnefCall, Translation, require_size
from edgesmith.formats.nnef.reading.movement import pad_mode
from edgesmith.ir import Shape, Tensor, Window, ops
from edgesmith.ir.tensor import INT32

# Operations on indices into a window take a node for each of its taps.
MAX_INDEXED_TAPS = 256

_Pads = tuple[list[int], list[int]]


def _geometry(call: NnefCall, size: Sequence[int], extent: Sequence[int]) -> tuple[Window, _Pads]:
    """The window without padding, and its pads over an input of `extent`. They may be negative."""
    if not size:
        raise ModelError(f"it cannot slide a window over {call.x}")
    window = Window.of(size, call.per_axis("stride", len(size), 1), call.per_axis("dilation", len(size), 1))
    if not call["padding"]:
        same = window.padded_same(extent)
        return window, (list(same.before), list(same.after))
    pairs = call.per_axis("padding", len(size))
    return window, ([pair[0] for pair in pairs], [pair[1] for pair in pairs])


def _bordered(
    call: NnefCall, x: Tensor, window: Window, pads: _Pads, built_in: bool
) -> tuple[Tensor, Window]:
    """Pad or crop the last axes of `x`, except for the padding that is left to the window if `built_in`."""
    mode, whole = pad_mode(call), [0] * (x.rank - window.rank)
    if not built_in:
        return compose.pad(call.builder, x, whole + pads[0], whole + pads[1], mode), window
    crops = [whole + [min(pad, 0) for pad in side] for side in pads]
    before, after = (tuple(max(pad, 0) for pad in side) for side in pads)
    return compose.pad(call.builder, x, crops[0], crops[1]), replace(window, before=before, after=after)


def _conv(call: NnefCall) -> Tensor:
    b = call.builder
    x, filters, bias = call.inputs
    if x.rank < 3 or filters.rank != x.rank:
        raise ModelError(f"its filter {filters} does not fit {x}")
    window, pads = _geometry(call, filters.shape[2:], x.shape[2:])
    x, window = _bordered(call, x, window, pads, pad_mode(call) == "constant")
    weights, bias = b.move_axis(weights_of(b, filters), 1, -1), bias_of(b, bias, filters.shape[0])
    y = compose.conv(b, b.move_axis(x, 1, -1), weights, bias, window, call["groups"] or x.shape[1])
    return b.move_axis(y, -1, 1)


def _reversed_geometry(
    call: NnefCall, size: Sequence[int], whole_axes: int
) -> tuple[Window, list[int], list[int]]:
    """For an operation that undoes a sliding window: that window, its leading pads, and the output's size."""
    if pad_mode(call) != "constant":
        raise UnsupportedError(f"its border '{call['border']}' is not supported; 'constant' is")
    x = call.x
    places = x.shape[whole_axes:]
    stated = call.per_axis("output_shape", x.rank)[whole_axes:] if call["output_shape"] else None
    strides = call.per_axis("stride", len(size), 1)
    output = stated or [count * stride for count, stride in zip(places, strides, strict=True)]
    window, (before, after) = _geometry(call, size, output)
    axes = list(zip(places, strides, window.extents, before, after, strict=True))
    least = [(count - 1) * stride + extent - lead - tail for count, stride, extent, lead, tail in axes]
    if call["padding"] and not stated:
        output = least
    require_size([*x.shape[:whole_axes], *output])
    if not all(0 <= got - low < stride for got, low, stride in zip(output, least, strides, strict=True)):
        raise ModelError(f"its output_shape {call['output_shape']} cannot come from {x}")
    return window, before, output


def _deconv(call: NnefCall) -> Tensor:
    b = call.builder
    x, filters, bias = call.inputs
    if x.rank < 3 or filters.rank != x.rank or filters.shape[0] != x.shape[1]:
        raise ModelError(f"its filter {filters} does not fit {x}")
    window, before, output = _reversed_geometry(call, filters.shape[2:], 2)
    groups = call["groups"] or (call["output_shape"] or x.shape)[1]
    if groups < 1 or x.shape[1] % groups:
        raise ModelError(f"its {groups} groups do not divide the channels of {x}")
    if groups == 1:
        weights = b.move_axis(weights_of(b, filters, 1), 0, -1)
    else:
        # From [groups * C, M, *window] to [groups * M, *window, C].
        stored = b.stored.get(filters)
        source = stored if stored and stored.q.axis is None else filters
        grouped = b.move_axis(b.reshape(source, (groups, -1, *filters.shape[1:])), 1, -1)
        weights = b.reshape(grouped, (-1, *grouped.shape[2:]))
    y = compose.transposed_conv(
        b,
        b.move_axis(x, 1, -1),
        weights,
        bias_of(b, bias, weights.shape[0]),
        strides=window.strides,
        dilations=window.dilations,
        before=before,
        output=output,
        groups=groups,
    )
    return b.move_axis(y, -1, 1)


def _part(window: Window, axes: slice) -> Window:
    return Window(*(values[axes] for values in vars(window).values()))


def _pool(call: NnefCall) -> Tensor:
    b, x, kind = call.builder, call.x, call.operation.kind
    window, pads = _geometry(call, call.per_axis("size", x.rank), x.shape)
    # The border 'constant' adds zeros, which can win a maximum and which an average counts.
    ignores = call["border"] == "ignore"
    x, window = _bordered(
        call, x, window, pads, ignores or (kind != "max_pool" and call["border"] == "constant")
    )
    sums = kind == "box" and not call["normalize"]

    def pooled(image: Tensor, axes: slice) -> Tensor:
        part = _part(window, axes)
        counted = (part.before, part.after) if part.is_padded and (sums or not ignores) else None
        op = ops.MaxPool(part) if kind == "max_pool" else ops.AveragePool(part, counted)
        return compose.pool(b, image, op)

    idle = [_part(window, slice(axis, axis + 1)) for axis in range(x.rank)]
    is_idle = [axis.size == axis.strides == (1,) and not axis.is_padded for axis in idle]
    if all(is_idle):
        y = x
    elif is_idle[:2] == [True, True]:
        y = b.move_axis(pooled(b.move_axis(x, 1, -1), slice(2, None)), -1, 1)
    elif is_idle[0] and is_idle[-1]:
        y = pooled(x, slice(1, -1))
    else:
        y = pooled(b.reshape(x, (1, *x.shape, 1)), slice(None))
        y = b.reshape(y, y.shape[1:-1])
    return b.binary("mul", y, window.taps) if sums and window.taps > 1 else y


def _taps(window: Window) -> Iterator[Shape]:
    if window.taps > MAX_INDEXED_TAPS:
        raise UnsupportedError(
            f"its window has {window.taps} taps, and at most {MAX_INDEXED_TAPS} are indexed"
        )
    return itertools.product(*map(range, window.size))


def _patches(call: NnefCall) -> Tensor:
    """The elements under the window at each position, along a new last axis."""
    b, x = call.builder, call.x
    window, pads = _geometry(call, call.per_axis("size", x.rank), x.shape)
    padded = compose.pad(b, x, *pads, pad_mode(call), -math.inf if call["border"] == "ignore" else 0)
    places = window.output((1, *padded.shape, 1))
    seen = []
    for tap in _taps(window):
        axes = enumerate(zip(tap, window.dilations, window.strides, places, strict=True))
        cuts = {axis: slice(at * gap, at * gap + count * step, step) for axis, (at, gap, step, count) in axes}
        seen.append(b.reshape(b.slice(padded, cuts), (*places, 1)))
    return b.concat(seen, -1)


def _argmax_pool(call: NnefCall) -> Tensor:
    b, patches = call.builder, _patches(call)
    return b.reshape(
        b.cast(b.add(ops.ArgReduce("max", patches.rank - 1), patches), INT32), patches.shape[:-1]
    )


def _sample(call: NnefCall) -> Tensor:
    b, patches, index = call.builder, _patches(call), call.inputs[1]
    if index.shape != patches.shape[:-1]:
        raise ModelError(f"its index {index} must have the shape {list(patches.shape[:-1])}")
    chosen = b.add(ops.GatherElements(index.rank), patches, b.reshape(index, (*index.shape, 1)))
    return b.reshape(chosen, index.shape)


def _spread(
    b: NnefBuilder, x: Tensor, axis: int, stride: int, offsets: Sequence[int], length: int, divisor: str = ""
) -> Tensor:
    """Along one axis, add x[i] to y[i * stride + offset] for each offset.

    A `divisor` of "taps" divides by the number of offsets, and "hits" by how many reached a place.
    """
    if stride == 1 and list(offsets) == [0] and length == x.shape[axis]:
        return x
    require_size((length, len(offsets)))
    sources, rest = np.divmod(np.arange(length)[:, None] - np.array(offsets), stride)
    hits = (rest == 0) & (sources >= 0) & (sources < x.shape[axis])
    count = {"": 1, "taps": len(offsets), "hits": np.maximum(hits.sum(axis=1, keepdims=True), 1)}[divisor]
    return b.add(
        ops.Resample(axis), x, b.constant(np.where(hits, sources, 0), INT32), b.constant(hits / count)
    )


def _debox(call: NnefCall) -> Tensor:
    y = call.x
    window, before, output = _reversed_geometry(call, call.per_axis("size", y.rank), 0)
    divisor = ("hits" if call["border"] == "ignore" else "taps") if call["normalize"] else ""
    for axis, gap in enumerate(window.dilations):
        offsets = range(-before[axis], window.extents[axis] - before[axis], gap)
        y = _spread(call.builder, y, axis, window.strides[axis], offsets, output[axis], divisor)
    return y


def _desample(call: NnefCall) -> Tensor:
    b = call.builder
    x, index = call.inputs
    if index.shape != x.shape:
        raise ModelError(f"its index {index} must have the shape of {x}")
    window, before, output = _reversed_geometry(call, call.per_axis("size", x.rank), 0)
    total = None
    for number, tap in enumerate(_taps(window)):
        part = b.select(b.binary("eq", index, number), x, 0)
        for axis, at in enumerate(tap):
            offset = at * window.dilations[axis] - before[axis]
            part = _spread(b, part, axis, window.strides[axis], [offset], output[axis])
        total = b.binary("add", total, part) if total else part
    assert total
    return total


def _factors(call: NnefCall) -> list[tuple[int, int, int]]:
    """Each spatial axis with its size and its factor."""
    x = call.x
    factors = call.per_axis("factor", max(x.rank - 2, 0))
    require_size([*x.shape, *factors])
    return [(axis, x.shape[axis], factor) for axis, factor in enumerate(factors, start=2)]


def _nearest_downsample(call: NnefCall) -> Tensor:
    return call.builder.slice(call.x, {axis: slice(None, None, factor) for axis, _, factor in _factors(call)})


def _nearest_upsample(call: NnefCall) -> Tensor:
    y = call.x
    for axis, size, factor in _factors(call):
        y = compose.resize_nearest(call.builder, y, axis, np.arange(size * factor) // factor)
    return y


def _multilinear_upsample(call: NnefCall) -> Tensor:
    b, y, mode = call.builder, call.x, pad_mode(call)
    for axis, size, factor in _factors(call):
        places = np.arange(size * factor)
        methods = {
            "symmetric": (places + 0.5) / factor - 0.5,
            "asymmetric": places / factor,
            "aligned": places * (size - 1) / max(size * factor - 1, 1),
        }
        if call["method"] not in methods:
            raise ModelError(f"its method '{call['method']}' is none of {', '.join(methods)}")
        positions = methods[call["method"]]
        # One place past the edge, the other borders all come to the edge's own value.
        if call["border"] in ("constant", "reflect"):
            margins = [int(other == axis) for other in range(y.rank)]
            y, positions = compose.pad(b, y, margins, margins, mode), positions + 1
        y = compose.resize_linear(b, y, axis, positions)
    return y


OPERATIONS: dict[str, Translation] = {
    "conv": _conv,
    "deconv": _deconv,
    "box": _pool,
    "avg_pool": _pool,
    "max_pool": _pool,
    "debox": _debox,
    "argmax_pool": _argmax_pool,
    "sample": _sample,
    "desample": _desample,
    "nearest_downsample": _nearest_downsample,
    "nearest_upsample": _nearest_upsample,
    "multilinear_upsample": _multilinear_upsample,
}
