"""Convolutions, transposed convolutions and pools of any rank."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.formats.compose.products import parameters
from edgesmith.formats.compose.rearrange import take
from edgesmith.ir import Array, Builder, Quant, Requant, Tensor, Window, ops
from edgesmith.limits import MAX_TENSOR_BYTES


def _with_height(builder: Builder, x: Tensor) -> Tensor:
    return builder.reshape(x, (*x.shape[:1], 1, *x.shape[1:]))


def _without_height(builder: Builder, y: Tensor) -> Tensor:
    return builder.reshape(y, (y.shape[0], *y.shape[2:]))


def conv(
    builder: Builder,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    window: Window,
    groups: int = 1,
    *,
    requant: Requant | None = None,
    quant: Quant | None = None,
) -> Tensor:
    """x [N, *space, C] by weights [M, *window, C / groups]."""
    if window.rank == 1:
        window.output(x.shape)
        image, filters = _with_height(builder, x), _with_height(builder, weights)
        y = conv(builder, image, filters, bias, window.as_2d(), groups, requant=requant, quant=quant)
        return _without_height(builder, y)
    op = ops.Conv(window, groups, requant)
    return builder.add(op, x, *parameters(builder, x, weights, bias), quant=quant)


def pool(
    builder: Builder, x: Tensor, op: ops.MaxPool | ops.AveragePool, quant: Quant | None = None
) -> Tensor:
    if op.window.rank != 1:
        return builder.add(op, x, quant=quant)
    op.window.output(x.shape)
    op = replace(op, window=op.window.as_2d())
    if isinstance(op, ops.AveragePool) and op.counted:
        op = replace(op, counted=((0, *op.counted[0]), (0, *op.counted[1])))
    return _without_height(builder, builder.add(op, _with_height(builder, x), quant=quant))


def sum_neighbours(builder: Builder, x: Tensor, before: int, after: int) -> Tensor:
    """Each float plus those up to `before` and `after` it on the last axis, as local response norms need."""
    size = before + 1 + after
    window = Window.of((size,), before=(before,), after=(after,))
    rows = builder.reshape(x, (-1, x.shape[-1], 1))
    mean = pool(builder, rows, ops.AveragePool(window, counted=((before,), (after,))))
    return builder.binary("mul", builder.reshape(mean, x.shape), size)


@dataclass(frozen=True)
class _Phases:
    """One axis of a transposed convolution, as a plain one with an output channel per place in a stride."""

    taps: Array  # [stride, window size]: the source kernel's tap that goes here, or -1 for none
    dilation: int
    before: int
    after: int
    crop: slice  # of the interleaved result

    @classmethod
    def of(cls, size: int, stride: int, dilation: int, length: int, first: int, count: int) -> "_Phases":
        """For `count` outputs from `first` on. Input i and tap k add to output i * stride + k * dilation."""
        lags, phases = np.divmod(np.arange(size) * dilation, stride)
        gap, reach = int(np.gcd.reduce(lags)) or 1, int(lags[-1])
        taps = np.full((stride, reach // gap + 1), -1)
        taps[phases, (reach - lags) // gap] = np.arange(size)
        start = min(first // stride, reach)
        stop = max((first + count - 1) // stride + 1, length, start + 1)
        offset = first - start * stride
        return cls(taps, gap, reach - start, stop - length, slice(offset, offset + count))


def transposed_conv(
    builder: Builder,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    *,
    strides: Sequence[int],
    before: Sequence[int],
    output: Sequence[int],
    dilations: Sequence[int] | None = None,
    groups: int = 1,
    requant: Requant | None = None,
    quant: Quant | None = None,
) -> Tensor:
    """x [N, *space, C] by weights [M, *window, C / groups], giving [N, *output, M].

    Input i and tap k add to output i * stride + k * dilation - before; `before` may be negative. It is
    built as a plain convolution with one set of output channels per place in a stride, which are then
    interleaved, so that no zeros are put into the input.
    """
    window = Window.of(weights.shape[1:-1], strides, dilations)
    rank, channels = window.rank, weights.shape[0]
    if x.rank != rank + 2 or groups < 1 or channels % groups:
        raise ModelError(f"its weights {weights}, in {groups} groups, do not fit {x}")
    if len(before) != rank or len(output) != rank or min(output) < 1:
        raise ModelError(f"it cannot give an output of size {list(output)} from {x}")
    if math.prod(window.strides) * math.prod(window.extents) > MAX_TENSOR_BYTES // 64:
        raise UnsupportedError(f"its window is too large: {window}")
    geometry = zip(window.size, window.strides, window.dilations, x.shape[1:-1], before, output, strict=True)
    axes = [_Phases.of(*axis) for axis in geometry]
    # For each channel of the plain convolution, the channel that it ends in. Groups stay contiguous.
    ends_in = np.repeat(np.arange(channels).reshape(groups, 1, -1), math.prod(strides), axis=1).ravel()
    if requant and len(requant.mantissas) > 1:
        mantissas, exponents = (tuple(part[ends_in].tolist()) for part in requant.per_channel(channels))
        requant = replace(requant, mantissas=mantissas, exponents=exponents)
    if bias is not None:
        if bias.shape != (channels,):
            raise ModelError(f"its bias {bias} does not fit {channels} output channels")
        bias = _relabel(builder, take(builder, bias, 0, ends_in), _spread(bias.quant, ends_in))
    filters = _relabel(
        builder, _phase_filters(builder, weights, axes, groups), _spread(weights.quant, ends_in)
    )
    plain = Window.of(
        filters.shape[1:-1],
        dilations=[axis.dilation for axis in axes],
        before=[axis.before for axis in axes],
        after=[axis.after for axis in axes],
    )
    y = conv(builder, x, filters, bias, plain, groups, requant=requant, quant=quant)
    y = _interleave(builder, y, window.strides, groups)
    return builder.slice(y, {1 + at: axis.crop for at, axis in enumerate(axes)})


def _phase_filters(builder: Builder, weights: Tensor, axes: list[_Phases], groups: int) -> Tensor:
    """Weights [groups * phases * M / groups, *window, C / groups] of the plain convolution."""
    rank, channels, depth = len(axes), weights.shape[0], weights.shape[-1]
    zero = weights.quant.arrays(2 * rank + 2)[1] if weights.quant else 0
    filters = builder.constant(weights.value, weights.dtype) if weights.is_constant else weights
    used = np.ones((), bool)
    for at, axis in enumerate(axes):
        filters = take(builder, filters, 1 + 2 * at, np.maximum(axis.taps, 0))
        used = np.logical_and.outer(used, axis.taps >= 0)
    if not used.all():
        filters = builder.select(
            builder.constant(used[..., None]), filters, builder.constant(zero, weights.dtype)
        )
    filters = builder.reshape(filters, (groups, channels // groups, *filters.shape[1:]))
    phases, taps = range(2, 2 * rank + 2, 2), range(3, 2 * rank + 2, 2)
    filters = builder.transpose(filters, (0, *phases, 1, *taps, 2 * rank + 2))
    return builder.reshape(filters, (-1, *(axis.taps.shape[1] for axis in axes), depth))


def _interleave(builder: Builder, y: Tensor, strides: Sequence[int], groups: int) -> Tensor:
    """[N, *space, groups * phases * M / groups] to [N, *(space * strides), M]."""
    rank, space, phases = len(strides), y.shape[1:-1], math.prod(strides)
    if phases == 1:
        return y
    split = builder.reshape(y, (*y.shape[:-1], groups, *strides, -1))
    pairs = [axis for at in range(rank) for axis in (1 + at, rank + 2 + at)]
    ordered = builder.transpose(split, (0, *pairs, rank + 1, 2 * rank + 2))
    sizes = [size * stride for size, stride in zip(space, strides, strict=True)]
    return builder.reshape(ordered, (y.shape[0], *sizes, y.shape[-1] // phases))


def _spread(quant: Quant | None, channels: Array) -> Quant | None:
    if quant is None or quant.axis is None:
        return quant
    if quant.axis != 0:
        raise UnsupportedError("its weights must have one scale, or one per output channel")
    return Quant.of(np.array(quant.scales)[channels], np.array(quant.zero_points)[channels], 0)


def _relabel(builder: Builder, x: Tensor, quant: Quant | None) -> Tensor:
    return x if quant == x.quant else builder.add(ops.Reshape(x.shape), x, quant=quant)
