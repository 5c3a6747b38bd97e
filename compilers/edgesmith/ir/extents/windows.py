"""Convolutions and pools along axes that have ranges."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edgesmith.ir import ops
from edgesmith.ir.extents import movement
from edgesmith.ir.extents import size as sz
from edgesmith.ir.extents.rules import Shaped, rule
from edgesmith.ir.extents.size import Size
from edgesmith.ir.extents.tracker import Tracker
from edgesmith.ir.tensor import INT32, Quant, Tensor, resized
from edgesmith.ir.window import Window


def ranged_space(b: Tracker, x: Tensor) -> list[int]:
    """The spatial axes of a channels-last tensor that have extents, which must follow from ranges."""
    axes = [axis for axis in b.varying_axes(x) if axis]
    if x.rank - 1 in axes or not all(sz.is_known_early(b.shape(x)[axis]) for axis in axes):
        raise b.refusal(x)
    return axes


def least_value(x: Tensor) -> float:
    """What never wins a max pool."""
    return ops.Reduce("max", ()).identity(x.dtype)


def padded_same(
    b: Tracker, x: Tensor, window: Window, fill: float | None, extra_before: bool = False
) -> tuple[Tensor, Window]:
    """As `Window.padded_same`. With a stride, the padding before a ranged axis may depend on its size.

    The input is then moved by that much, with `fill` before it. Without one, that is refused.
    """
    same = window.padded_same(x.shape[1:-1], extra_before)
    for axis in ranged_space(b, x):
        stride, most, size = window.strides[axis - 1], window.extents[axis - 1] - 1, b.shape(x)[axis]
        leads = {(max(most - spare, 0) + extra_before) // 2 for spare in range(stride)}
        before, after = min(leads), most - min(leads)
        if len(leads) > 1:
            if fill is None:
                raise b.refusal(x)
            spare = size - 1 - sz.quotient(size - 1, stride) * stride
            lead = sz.quotient(sz.clamp(most - spare, 0, most) + int(extra_before), 2)
            x, before, after = movement.pad(b, x, axis, lead, size + most, fill), 0, 0
        same = replace(
            same, before=resized(same.before, axis - 1, before), after=resized(same.after, axis - 1, after)
        )
    return x, same


def window_count(b: Tracker, slack: Size, stride: int) -> Size:
    """For an axis that is longer than the window by `slack`."""
    b.require_natural(slack)
    return sz.quotient(sz.maximum(slack, 0), stride) + 1


def _slid(b: Tracker, x: Tensor, window: Window, y: Tensor) -> Shaped:
    sizes: list[Size] = [b.shape(x)[0], *y.shape[1:]]
    for axis in ranged_space(b, x):
        span = window.span(axis)
        slack = b.shape(x)[axis] + span.before + window.after[axis - 1] - span.extent
        sizes[axis] = window_count(b, slack, span.stride)
    return y, sizes


def _overhung(b: Tracker, x: Tensor, window: Window) -> list[int]:
    """The ranged axes along which a window may reach past the end."""
    return [axis for axis in ranged_space(b, x) if window.after[axis - 1]]


@rule.register
def _conv(op: ops.Conv, b: Tracker, inputs: Sequence[Tensor], quant: Quant | None) -> Shaped:
    """Padding is masked even where no window reaches it, since Winograd's method mixes neighbours."""
    x, *parameters = inputs
    for each in parameters:
        b.require_fixed(each, *range(each.rank))
    axes = ranged_space(b, x) if op.window.taps > 1 else _overhung(b, x, op.window)
    return _slid(b, x, op.window, b.add(op, b.masked(x, x.zero_point, axes), *parameters, quant=quant))


@rule.register
def _max_pool(op: ops.MaxPool, b: Tracker, inputs: Sequence[Tensor], quant: Quant | None) -> Shaped:
    (x,) = inputs
    return _slid(
        b, x, op.window, b.add(op, b.masked(x, least_value(x), _overhung(b, x, op.window)), quant=quant)
    )


@rule.register
def _average_pool(op: ops.AveragePool, b: Tracker, inputs: Sequence[Tensor], quant: Quant | None) -> Shaped:
    """At the true end, a window counts fewer taps than it does there at the bound, so the result is rescaled."""
    (x,), window = inputs, op.window
    axes = _overhung(b, x, window)
    if axes and not x.is_float and not op.requant:
        raise b.refusal(x)
    y = b.add(op, b.masked(x, x.zero_point, axes), quant=quant)
    lead, tail = op.counted or ((0,) * window.rank,) * 2
    for axis, at in (
        (axis, axis - 1) for axis in axes if x.is_float and tail[axis - 1] < window.after[axis - 1]
    ):
        starts = np.arange(y.shape[axis])[:, None] * window.strides[at] - window.before[at]
        taps = starts + np.arange(window.size[at]) * window.dilations[at]
        places = b.constant(np.where(taps < -lead[at], 2**31 - 1, taps), INT32)
        counted = b.cast(b.binary("lt", places, b.scalar(b.shape(x)[axis] + tail[at])), x.dtype)
        at_bound = b.constant(op.divisors(x.shape)[at][:, None], x.dtype)
        factors = b.binary("div", at_bound, b.clamp(b.reduce("sum", counted, [1]), 1))
        y = b.binary("mul", y, b.reshape(factors, (-1, *[1] * (x.rank - 1 - axis))))
    return _slid(b, x, window, y)
