"""Pools."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.formats import compose
from edgesmith.formats.onnx.builder import ImportBuilder
from edgesmith.formats.onnx.call import OnnxCall
from edgesmith.formats.onnx.operators.convolution import auto_pad, explicit_window, window_of, without_skipped
from edgesmith.formats.onnx.operators.indexing import scatter
from edgesmith.formats.onnx.registry import operator
from edgesmith.ir import Tensor, Window, ops
from edgesmith.ir.extents.windows import least_value
from edgesmith.ir.tensor import INT64


def _windows(node: OnnxCall, x: Tensor, fill: float | None = None) -> tuple[Tensor, Window, Window]:
    """As `window_of`, and then the window with the further padding that `ceil_mode` amounts to."""
    ranged = node.builder.varying_axes(x)
    if node.flag("ceil_mode") and auto_pad(node).startswith("SAME"):
        node.builder.require_fixed(x, *range(1, x.rank))
    x, stated = window_of(node, node.ints("kernel_shape") or (), x, fill)
    if not node.flag("ceil_mode"):
        return x, stated, stated
    after = []
    for axis, length in enumerate(x.shape[1:-1]):
        stride, extent, end = stated.strides[axis], stated.extents[axis], stated.before[axis] + length
        if 1 + axis in ranged:
            after.append(min(stated.after[axis] + stride, extent) - 1)
            continue
        last = -(-(end + stated.after[axis] - extent) // stride) * stride
        # A window must start on the input or on the padding before it.
        if last >= end:
            last -= stride
        after.append(max(max(last, 0) + extent - end, 0))
    return x, stated, replace(stated, after=tuple(after))


def average(b: ImportBuilder, node: OnnxCall, x: Tensor) -> Tensor:
    """Of a channels-last `x`."""
    # ONNX Runtime refuses negative padding in every other pool, so those start at the first pixel.
    if node.opset >= 19:
        x = without_skipped(b, node, x, node.ints("kernel_shape") or ())
    x, stated, window = _windows(node, x)
    overhangs = any(end > pad for end, pad in zip(window.after, stated.after, strict=True))
    # An undilated one comes from PyTorch which, like ONNX Runtime, does not count the overhang.
    if overhangs and node.flag("count_include_pad") and max(window.dilations) > 1:
        raise UnsupportedError(
            "it is dilated and has both ceil_mode and count_include_pad, for which ONNX's reference and "
            "ONNX Runtime use different divisors"
        )
    counts_padding = node.flag("count_include_pad") and stated.is_padded
    return compose.pool(
        b, x, ops.AveragePool(window, (stated.before, stated.after) if counts_padding else None)
    )


@operator("AveragePool", limits="Not dilation, `ceil_mode` and `count_include_pad` all together")
def average_pool(b: ImportBuilder, node: OnnxCall) -> Tensor:
    return b.move_axis(average(b, node, b.move_axis(node[0], 1, -1)), -1, 1)


@operator("MaxPool")
def max_pool(b: ImportBuilder, node: OnnxCall) -> list[Tensor | None]:
    x = b.move_axis(node[0], 1, -1)
    if node.wants(1):
        b.require_fixed(x, *range(x.rank))
    x, _, window = _windows(node, x, least_value(x))
    y = b.move_axis(compose.pool(b, x, ops.MaxPool(window)), -1, 1)
    return [y, _places_of_maxima(b, node, window, y) if node.wants(1) else None]


def _places_of_maxima(b: ImportBuilder, node: OnnxCall, window: Window, y: Tensor) -> Tensor:
    x = node[0]
    space, planes = x.shape[2:], math.prod(x.shape[:2])
    numbered = np.arange(math.prod(space)).reshape(1, *space, 1)
    taps = np.stack([seen.ravel() for _, seen in window.slide(numbered, -1)], axis=1)
    # A tap on the padding reads the window's last real pixel instead, and comes after the real ones.
    taps = np.take_along_axis(taps, np.argsort(taps < 0, axis=1, kind="stable"), axis=1)
    taps = np.where(taps < 0, np.maximum(taps.max(axis=1, keepdims=True), 0), taps)
    winner = b.add(ops.ArgReduce("max", 2), compose.take(b, b.reshape(x, (planes, -1)), 1, taps))
    if node.flag("storage_order"):
        taps = np.ravel_multi_index(np.unravel_index(taps, space), space, order="F")
    slots = b.binary("add", winner, b.constant(np.arange(0, taps.size, window.taps)[:, None], INT64))
    within = b.add(ops.Gather(0), b.constant(taps.ravel(), INT64), slots)
    starts = b.constant(np.arange(planes)[:, None, None] * numbered.size, INT64)
    return b.reshape(b.binary("add", within, starts), y.shape)


@operator("MaxUnpool")
def max_unpool(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x, window = node[0], explicit_window(node, node.ints("kernel_shape") or ())
    axes = zip(x.shape[2:], window.strides, window.size, window.before, window.after, strict=True)
    space = [(length - 1) * stride + size - lead - tail for length, stride, size, lead, tail in axes]
    shape = node.fixed_ints(2) or [*x.shape[:2], *space]
    if node[1].shape != x.shape:
        raise ModelError(f"its indices {node[1]} do not fit {x}")
    return scatter(b, b.broadcast(b.constant(0, x.dtype), shape), len(shape), node[1], x, "none")


def _norm(b: ImportBuilder, node: OnnxCall, total: Callable[[Tensor], Tensor]) -> Tensor:
    power = node.integer("p")
    powers = b.binary("pow", b.unary("abs", b.move_axis(node[0], 1, -1)), power)
    return b.move_axis(b.binary("pow", total(powers), 1 / power), -1, 1)


@operator("LpPool")
def norm_pool(b: ImportBuilder, node: OnnxCall) -> Tensor:
    def total(x: Tensor) -> Tensor:
        x, _, window = _windows(node, x, 0)
        mean = compose.pool(b, x, ops.AveragePool(window, (window.before, window.after)))
        return b.binary("mul", mean, window.taps)

    return _norm(b, node, total)


@operator("GlobalLpPool")
def global_norm_pool(b: ImportBuilder, node: OnnxCall) -> Tensor:
    return _norm(b, node, lambda x: b.reduce("sum", x, range(1, x.rank - 1)))


@operator("GlobalAveragePool", "GlobalMaxPool")
def global_pool(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x = b.move_axis(node[0], 1, -1)
    y = b.reduce("max" if node.source.kind == "GlobalMaxPool" else "mean", x, range(1, x.rank - 1))
    return b.move_axis(y, -1, 1)
