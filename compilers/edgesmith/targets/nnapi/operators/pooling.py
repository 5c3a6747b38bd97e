"""Pools, reductions and normalisations."""

import math
from dataclasses import replace

import numpy as np

from edgesmith.ir import Node, Shape, Tensor, Window, ops
from edgesmith.ir.tensor import BOOL, FLOAT, INT32
from edgesmith.kernels.findings import first_misfit, scale_of, window_of
from edgesmith.kernels.rules import rule
from edgesmith.passes.integer.forms import SOFTMAX_QUANT
from edgesmith.targets.nnapi.model import MAX_RANK, Fuse, Model, floats, integers, is_quantised
from edgesmith.targets.nnapi.operators import shapes
from edgesmith.targets.nnapi.operators.bounds import RESULT_RULES, agrees, bounded, fuse, requant_of
from edgesmith.targets.nnapi.operators.linear import (
    MAX_EARLY_FACTOR,
    factors_of,
    flat_window,
    weighted_operands,
)
from edgesmith.targets.nnapi.rules import (
    Family,
    Pattern,
    float_data,
    keeps_scale,
    of_type,
    plain_data,
    tensors,
    titled,
)

# A sum becomes a depthwise convolution whose weights all have this value, which keeps its factor below 1.
_SUM_WEIGHT = 64
_MAX_TERMS = 2**16
# Android's CPU fallback overflows in a larger 8-bit average, and cannot be disabled before API 29.
_MAX_EARLY_CELLS = 256


def _window(node: Node) -> Window:
    assert isinstance(node.op, ops.MaxPool | ops.AveragePool)
    return node.op.window.as_2d()


@rule()
def dense_window(node: Node) -> str | None:
    """windows without dilation, and pads shorter than the window."""
    window = _window(node)
    return None if window.extents == window.size and shapes.has_short_pads(window) else window_of(window)


@rule(until=29)
def small_average(node: Node) -> str | None:
    """8-bit averages of up to 256 cells."""
    is_exempt = node.output.dtype == FLOAT or isinstance(node.op, ops.MaxPool)
    cells = _window(node).taps
    return None if is_exempt or cells <= _MAX_EARLY_CELLS else f"{cells:,} cells"


@rule()
def modest_sum(node: Node) -> str | None:
    """sums of up to 65,536 terms, rescaled by less than 64."""
    terms = node.inputs[0].size // node.output.size if isinstance(node.op, ops.Reduce) else _window(node).taps
    if terms > _MAX_TERMS:
        return f"{terms:,} terms"
    factor = factors_of(node)[0]
    return None if factor < _SUM_WEIGHT * MAX_EARLY_FACTOR else f"rescaling by {factor:.6g}"


def _pooled(model: Model, kind: str, x: Tensor, window: Window, activation: Fuse) -> Tensor:
    shape = (x.shape[0], *window.output(x.shape), x.shape[3])
    size = map(int, reversed(window.size))
    return model.add(kind, x, *shapes.window_arguments(window, x), *size, activation, shape=shape)


def _pool(model: Model, node: Node) -> Tensor:
    """NNAPI's divisor never counts padding, so padding that should count is added first."""
    x = model.operand(node.inputs[0], shapes.image(node.inputs[0].shape))
    op, window = node.op, replace(_window(node), dilations=(1, 1))
    if isinstance(op, ops.AveragePool) and op.counted:
        lead, tail = (
            np.minimum((0, *counted)[-2:], pads)
            for counted, pads in zip(op.counted, (window.before, window.after), strict=True)
        )
        x = shapes.padded(model, x, (0, *lead.tolist(), 0), (0, *tail.tolist(), 0), 0)
        rest = (window.before - lead).tolist(), (window.after - tail).tolist()
        window = Window.of(window.size, window.strides, None, *rest)
    return _pooled(
        model, "MAX_POOL_2D" if isinstance(op, ops.MaxPool) else "AVERAGE_POOL_2D", x, window, Fuse()
    )


def _summed(model: Model, node: Node, x: Tensor, window: Window) -> Tensor:
    """NNAPI's pools keep their input's scale. Rescaling after one would round twice."""
    y, (factor,) = node.output, factors_of(node)
    is_average = y.quant == node.inputs[0].quant and not window.is_padded and agrees(factor, 1 / window.taps)
    if is_average and (model.level >= 29 or window.taps <= _MAX_EARLY_CELLS):
        return bounded(model, node, _pooled(model, "AVERAGE_POOL_2D", x, window, fuse(node)))
    channels, scale = x.shape[3], factor * y.q.scale / x.q.scale / _SUM_WEIGHT
    ones = np.full((1, *window.size, channels), _SUM_WEIGHT)
    weights = weighted_operands(model, x, ones, 0, np.zeros(channels, INT32), np.array([scale]))
    shape = (x.shape[0], *window.output(x.shape), channels)
    rest = [*weights, *shapes.window_arguments(window, x), 1, fuse(node)]
    return bounded(model, node, model.add("DEPTHWISE_CONV_2D", x, *rest, like=y, shape=shape))


def _rescaling_pool(model: Model, node: Node) -> Tensor:
    x = model.operand(node.inputs[0], shapes.image(node.inputs[0].shape))
    return _summed(model, node, x, replace(_window(node), dilations=(1, 1)))


def _reduction(node: Node) -> tuple[Shape, list[int]]:
    """The input's shape with adjacent reduced or kept axes merged, and the reduced axes of that shape."""
    assert isinstance(node.op, ops.Reduce)
    shape, axes = node.inputs[0].shape, node.op.axes
    groups = shapes.runs(shape, [axis in axes for axis in range(len(shape))])
    return shapes.merged(shape, groups), [at for at, group in enumerate(groups) if group[0] in axes]


@rule()
def few_runs(node: Node) -> str | None:
    """up to four runs of reduced and kept axes."""
    runs = len(_reduction(node)[0])
    return f"{runs} runs of axes" if runs > MAX_RANK else None


@rule()
def adjacent_axes(node: Node) -> str | None:
    """reduced axes that are neighbours."""
    assert isinstance(node.op, ops.Reduce)
    return f"axes {list(node.op.axes)}" if len(_reduction(node)[1]) > 1 else None


def _column(model: Model, node: Node) -> tuple[Tensor, Window]:
    """The input as an image that is reduced along its height."""
    shape, axes = _reduction(node)
    outer, length, inner = shapes.around(shape, axes[0]) if axes else (1, 1, math.prod(shape))
    return model.operand(node.inputs[0], (outer, length, 1, inner)), Window.of((length, 1))


def _rescaling_sum(model: Model, node: Node) -> Tensor:
    return _summed(model, node, *_column(model, node))


def _reduce(model: Model, node: Node) -> Tensor:
    assert isinstance(node.op, ops.Reduce)
    (shape, axes), kind = _reduction(node), node.op.kind
    if not axes:
        return model.held(node.inputs[0])
    kept = [1 if axis in axes else size for axis, size in enumerate(shape)]
    if kind != "mean" and model.level >= 29:
        x = model.operand(node.inputs[0], shape)
        return model.add(f"REDUCE_{kind.upper()}", x, integers(axes), True, shape=kept)
    if kind == "max" or model.level == 27:
        pool = "MAX_POOL_2D" if kind == "max" else "AVERAGE_POOL_2D"
        y = _pooled(model, pool, *_column(model, node), Fuse())
    else:
        y = model.add("MEAN", model.operand(node.inputs[0], shape), integers(axes), 1, shape=kept)
    return model.add("MUL", y, floats(node.inputs[0].size // y.size), Fuse()) if kind == "sum" else y


@rule()
def natural_rank(node: Node) -> str | None:
    """boolean and int32 tensors of rank 1 to 4."""
    misfits = (x for x in tensors(node) if x.dtype in (BOOL, INT32) and not 1 <= x.rank <= MAX_RANK)
    return next((f"{x.dtype} data of rank {x.rank}" for x in misfits), None)


def _reduce_truth(model: Model, node: Node) -> Tensor:
    assert isinstance(node.op, ops.Reduce)
    kind = "REDUCE_ALL" if node.op.kind == "min" else "REDUCE_ANY"
    return model.add(kind, model.operand(node.inputs[0]), integers(node.op.axes), True, like=node.output)


@rule()
def first_of_equals(node: Node) -> str | None:
    """a search for the first of equals, in float32 or in 8-bit data with one scale."""
    assert isinstance(node.op, ops.ArgReduce)
    if node.op.last:
        return "the last of equals"
    return first_misfit(node.inputs[:1], lambda x: x.dtype == FLOAT or is_quantised(x))


def _find_extreme(model: Model, node: Node) -> Tensor:
    assert isinstance(node.op, ops.ArgReduce)
    outer, length, inner = shapes.around(node.inputs[0].shape, node.op.axis)
    x = model.operand(node.inputs[0], (outer, length, inner))
    return model.add(f"ARG{node.op.kind.upper()}", x, 1, like=Tensor(node.output.name, (outer, inner), INT32))


@rule()
def softmax_scale(node: Node) -> str | None:
    """an 8-bit output of scale 1/256 and zero point -128."""
    y = node.output
    return None if y.dtype == FLOAT or y.quant == SOFTMAX_QUANT else f"an output with {scale_of(y)}"


def _softmax(model: Model, node: Node) -> Tensor:
    (x,), beta = node.inputs, node.op.beta if isinstance(node.op, ops.QuantSoftmax) else 1
    shape = x.shape if x.rank == 4 else (x.size // x.shape[-1], x.shape[-1])
    return model.add("SOFTMAX", model.operand(x, shape), float(beta), like=node.output, shape=shape)


def _normalise(model: Model, node: Node) -> Tensor:
    assert isinstance(node.op, ops.Normalise)
    (x,) = node.inputs
    planes = model.operand(x, (x.size // x.shape[-1], 1, x.shape[-1], 1))
    return model.add("INSTANCE_NORMALIZATION", planes, 1.0, 0.0, float(node.op.epsilon), False)


def _rescales(node: Node) -> bool:
    return requant_of(node) is not None


_RESCALING_POOL = Pattern("AveragePool that rescales", (ops.AveragePool,), _rescales)
_RESCALING_SUM = Pattern("ReduceSum that rescales", (ops.Reduce,), _rescales)
_BOOLEAN_REDUCE = Pattern(
    "ReduceMin, ReduceMax of booleans", (ops.Reduce,), lambda node: node.output.dtype == BOOL
)
_SUMS = "AVERAGE_POOL_2D, DEPTHWISE_CONV_2D"
_KEPT = (plain_data, keeps_scale)

FAMILIES = (
    Family(_RESCALING_POOL, _SUMS, _rescaling_pool,
           (plain_data, flat_window, dense_window, modest_sum, *RESULT_RULES)),
    Family(of_type(ops.AveragePool, ops.MaxPool), "AVERAGE_POOL_2D, MAX_POOL_2D", _pool,
           (*_KEPT, flat_window, dense_window, small_average)),
    Family(_RESCALING_SUM, _SUMS, _rescaling_sum,
           (plain_data, adjacent_axes, modest_sum, *RESULT_RULES)),
    Family(_BOOLEAN_REDUCE, "REDUCE_ALL, REDUCE_ANY", _reduce_truth, (natural_rank,), since=29),
    Family(titled(ops.Reduce, "ReduceMean", "ReduceSum"), "MEAN, REDUCE_SUM, AVERAGE_POOL_2D", _reduce,
           (float_data, few_runs, replace(adjacent_axes, until=28))),
    Family(titled(ops.Reduce, "ReduceMax"), "REDUCE_MAX, MAX_POOL_2D", _reduce,
           (*_KEPT, few_runs, replace(adjacent_axes, until=29))),
    Family(titled(ops.Reduce, "ReduceMin"), "REDUCE_MIN", _reduce, (*_KEPT, few_runs), since=29),
    Family(titled(ops.Reduce, "ReduceProd"), "REDUCE_PROD", _reduce, (float_data, few_runs), since=29),
    Family(titled(ops.ArgReduce, "ArgMax", "ArgMin"), "ARGMAX, ARGMIN", _find_extreme, (first_of_equals,), since=29),
    Family(of_type(ops.Softmax, ops.QuantSoftmax), "SOFTMAX", _softmax,
           (plain_data, softmax_scale)),
    Family(of_type(ops.Normalise), "INSTANCE_NORMALIZATION", _normalise, (), since=29),
)  # fmt: skip
