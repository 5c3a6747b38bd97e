"""Convolutions and matrix products."""

import math
from dataclasses import replace

import numpy as np

from edgesmith.ir import Array, Node, Quant, Tensor, Window, ops
from edgesmith.ir.tensor import FLOAT, INT8, INT32
from edgesmith.kernels.findings import computed_parameter, typed
from edgesmith.kernels.rules import rule
from edgesmith.targets.nnapi.model import SIGN_OFFSET, Argument, Model, floats, integers, is_quantised
from edgesmith.targets.nnapi.operators import shapes
from edgesmith.targets.nnapi.operators.bounds import RESULT_RULES, agrees, bounded, fuse, requant_of
from edgesmith.targets.nnapi.rules import Family, of_type, plain_data, tensors

MAX_FILLED_BYTES = 64 * 2**20
MAX_PRODUCTS = 32
# Before API 29 a factor must stay below 1, also once its three scales are rounded to float32.
MAX_EARLY_FACTOR = 1 - 1e-4
# Stands for a factor of 0, since scales must be positive. Any 32-bit sum times this rounds to 0.
_LEAST_FACTOR = 2.0**-34
_REQUANTIZE = "--allow-requantize"
_REQUANTIZE_ADVICE = f"{_REQUANTIZE} rounds them again, at some loss."


def factors_of(node: Node) -> Array:
    requant = requant_of(node)
    assert requant
    return np.maximum(requant.factors, _LEAST_FACTOR)


def large_factor(node: Node) -> str | None:
    factor = factors_of(node).max()
    return None if factor < MAX_EARLY_FACTOR else f"rescaling by {factor:.6g}"


def is_per_channel(node: Node) -> bool:
    weights = node.inputs[1]
    return weights.dtype != FLOAT and (np.ptp(factors_of(node)) > 0 or len(set(weights.q.zero_points)) > 1)


def _is_depthwise(node: Node) -> bool:
    return isinstance(node.op, ops.Conv) and node.op.groups > 1 and node.inputs[1].shape[-1] == 1


def _oversized_filter(node: Node, groups: bool) -> str | None:
    """Checks the filter's size with zeros filled in for dilation and, if `groups`, for the other groups."""
    op, weights = node.op, node.inputs[1]
    assert isinstance(op, ops.Conv)
    copies = op.groups if groups and not _is_depthwise(node) else 1
    filled = weights.nbytes // op.window.taps * math.prod(op.window.extents) * copies
    return f"a filter of {filled:,} bytes" if filled > max(weights.nbytes, MAX_FILLED_BYTES) else None


@rule()
def flat_window(node: Node) -> str | None:
    """windows over one or two axes."""
    return None if node.output.rank in (3, 4) else f"a {node.output.rank - 2}-D window"


@rule()
def constant_weights(node: Node) -> str | None:
    """constant weights and bias."""
    return computed_parameter(node)


@rule()
def byte_weights(node: Node) -> str | None:
    """quantised 8-bit weights, if the data is 8-bit."""
    weights = node.inputs[1]
    if weights.dtype == FLOAT or (weights.dtype.itemsize == 1 and weights.quant is not None):
        return None
    return f"{weights.dtype} weights" + " with no scale" * (weights.quant is None)


@rule(until=28)
def small_without_groups(node: Node) -> str | None:
    """groups that fit 64 MiB as one filter with zeros between them."""
    return _oversized_filter(node, groups=True)


@rule(until=29)
def small_without_dilation(node: Node) -> str | None:
    """dilated filters that fit 64 MiB with zeros in their gaps."""
    return _oversized_filter(node, groups=False)


@rule()
def small_grouped_dilation(node: Node) -> str | None:
    """dilated filters in groups that fit 64 MiB with zeros in their gaps."""
    assert isinstance(node.op, ops.Conv)
    return None if node.op.groups == 1 or _is_depthwise(node) else _oversized_filter(node, groups=False)


@rule(until=29, waiver=_REQUANTIZE, advice=_REQUANTIZE_ADVICE)
def one_scale(node: Node) -> str | None:
    """weights with one scale for all channels."""
    return "a scale per channel" if is_per_channel(node) else None


@rule(waiver=_REQUANTIZE, advice=_REQUANTIZE_ADVICE)
def symmetric_channels(node: Node) -> str | None:
    """weights that are symmetric, if they have a scale per channel."""
    if not is_per_channel(node):
        return None
    weights = node.inputs[1]
    others = set(weights.q.zero_points) - {0 if weights.dtype == INT8 else SIGN_OFFSET}
    return f"{weights.dtype} weights with zero point {min(others)}" if others else None


@rule(until=29)
def coarse_output(node: Node) -> str | None:
    """an output scale above the input scale times the weight scale."""
    return None if node.output.dtype == FLOAT else large_factor(node)


def weighted_operands(
    model: Model, x: Tensor, steps: Array, zero_point: int, bias: Array, scales: Array, axis: int = 0
) -> tuple[Tensor, Tensor]:
    """The filter and bias of a quantised product. `steps` are the weights less their signed `zero_point`."""
    if len(scales) > 1:
        per_channel = Tensor("filter", steps.shape, INT8, Quant.of(scales, 0, axis), steps.astype(INT8))
        return per_channel, integers(bias)
    weights = model.constant(steps + zero_point, Tensor("filter", (), INT8, Quant.of(scales, zero_point)))
    unit = FLOAT.type(x.q.scale) * FLOAT.type(weights.q.scale)
    return weights, Tensor("bias", bias.shape, INT32, Quant.of(unit), bias.astype(INT32))


def _centred_weights(node: Node) -> Array:
    """With the zero point subtracted, but not scaled."""
    weights = node.inputs[1]
    if weights.dtype == FLOAT:
        return weights.value
    return weights.value.astype(np.int16) - weights.q.arrays(weights.rank)[1].astype(np.int16)


def _operands(
    model: Model, node: Node, values: Array, rows: slice = slice(None), axis: int = 0
) -> tuple[Tensor, Tensor]:
    """The filter and bias of the output channels `rows`. Their scales derive from the node's `Requant`."""
    x, weights, bias = node.inputs
    if x.dtype == FLOAT:
        return floats(values), floats(bias.value[rows])
    scales = factors_of(node) * node.output.q.scale / x.q.scale
    if len(scales) == len(weights.q.scales) and all(map(agrees, scales, weights.q.scales)):
        scales = np.array(weights.q.scales)
    zero_point = weights.q.zero_points[0] - (0 if weights.dtype == INT8 else SIGN_OFFSET)
    scales = scales[rows] if is_per_channel(node) else scales[:1]
    return weighted_operands(model, x, values, zero_point, bias.value[rows], scales, axis)


def _undilated(values: Array, window: Window) -> tuple[Array, Window]:
    if window.extents == window.size:
        return values, replace(window, dilations=(1, 1))
    filled = np.zeros((len(values), *window.extents, values.shape[-1]), values.dtype)
    filled[:, :: window.dilations[0], :: window.dilations[1]] = values
    return filled, replace(window, size=window.extents, dilations=(1, 1))


def _ungrouped(values: Array, groups: int) -> Array:
    rows, depth = len(values) // groups, values.shape[-1]
    filled = np.zeros((*values.shape[:-1], groups * depth), values.dtype)
    for group in range(groups):
        own = slice(group * rows, (group + 1) * rows)
        filled[own, ..., group * depth : (group + 1) * depth] = values[own]
    return filled


def with_short_pads(model: Model, x: Tensor, window: Window) -> tuple[Tensor, Window]:
    """NNAPI's padding must be shorter than the window; longer padding becomes a separate operation."""
    if shapes.has_short_pads(window):
        return x, window
    x = shapes.padded(model, x, (0, *window.before, 0), (0, *window.after, 0), x.zero_point)
    return x, replace(window, before=(0, 0), after=(0, 0))


def _convolution(model: Model, node: Node) -> Tensor:
    op, y = node.op, node.output
    assert isinstance(op, ops.Conv)
    groups, shape, depthwise = op.groups, shapes.image(y.shape), _is_depthwise(node)
    values, window = _centred_weights(node).reshape(shapes.image(node.inputs[1].shape)), op.window.as_2d()
    if model.level < 29 or window.extents == window.size or (groups > 1 and not depthwise):
        values, window = _undilated(values, window)
    x, window = with_short_pads(
        model, model.operand(node.inputs[0], shapes.image(node.inputs[0].shape)), window
    )
    geometry = shapes.window_arguments(window, x)
    dilation: list[Argument] = (
        [False, *map(int, reversed(window.dilations))] if max(window.dilations) > 1 else []
    )
    if depthwise:
        weights = _operands(model, node, values.transpose(3, 1, 2, 0), axis=3)
        rest = [*geometry, len(values) // groups, fuse(node), *dilation]
        return bounded(model, node, model.add("DEPTHWISE_CONV_2D", x, *weights, *rest, like=y, shape=shape))
    if groups > 1 and model.level >= 29:
        rest = [*_operands(model, node, values), *geometry, int(groups), fuse(node), False]
        return bounded(model, node, model.add("GROUPED_CONV_2D", x, *rest, like=y, shape=shape))
    if groups > 1 and model.level == 27:
        values, groups = _ungrouped(values, groups), 1
    results, count = [], len(values) // groups
    for group, piece in enumerate(shapes.pieces(model, x, 3, groups)):
        rows = slice(group * count, (group + 1) * count)
        rest = [*_operands(model, node, values[rows], rows), *geometry, fuse(node), *dilation]
        results.append(model.add("CONV_2D", piece, *rest, like=y, shape=(*shape[:3], count)))
    return bounded(model, node, shapes.joined(model, results, 3))


def _dense(model: Model, node: Node) -> Tensor:
    """FULLY_CONNECTED takes no scales per channel, but a 1x1 convolution does."""
    x, y, values = node.inputs[0], node.output, _centred_weights(node)
    units, depth = values.shape
    rows = x.size // depth
    if is_per_channel(node):
        rest: list[Argument] = [
            *_operands(model, node, values[:, None, None]),
            shapes.PADDING_VALID,
            1,
            1,
            fuse(node),
        ]
        result = model.add(
            "CONV_2D", model.operand(x, (1, rows, 1, depth)), *rest, like=y, shape=(1, rows, 1, units)
        )
    else:
        rest = [*_operands(model, node, values), fuse(node)]
        result = model.add(
            "FULLY_CONNECTED", model.operand(x, (rows, depth)), *rest, like=y, shape=(rows, units)
        )
    return bounded(model, node, result)


@rule()
def few_products(node: Node) -> str | None:
    """one right-hand matrix, or up to 32 that each have a left-hand one."""
    left, right, count = (math.prod(x.shape[:-2]) for x in tensors(node))
    if right == 1 or left == right == count <= MAX_PRODUCTS:
        return None
    return f"{left} left-hand and {right} right-hand matrices"


@rule()
def product_scales(node: Node) -> str | None:
    """8-bit factors whose scales give the node's rescaling."""
    a, b, y = tensors(node)
    if y.dtype == FLOAT:
        return None
    if not is_quantised(b):
        return typed(b)
    expected = a.q.scale * b.q.scale / y.q.scale
    wrong = [factor for factor in factors_of(node) if not agrees(factor, expected)]
    return f"factor {wrong[0]:.6g} where the scales give {expected:.6g}" if wrong else None


def _matrix_product(model: Model, node: Node) -> Tensor:
    a, b, y = tensors(node)
    count, (depth, units) = math.prod(b.shape[:-2]), b.shape[-2:]
    left, right = model.operand(a, (a.size // depth, depth)), model.operand(b, (count, depth, units))
    if right.is_constant:
        right = model.constant(right.value.swapaxes(1, 2), right)
    else:
        right = model.add("TRANSPOSE", right, integers([0, 2, 1]), shape=(count, units, depth))
    bias = floats(np.zeros(units))
    if y.dtype != FLOAT:
        bias = replace(integers([0] * units), quant=Quant.of(FLOAT.type(a.q.scale) * FLOAT.type(b.q.scale)))
    right = model.view(right, (count * units, depth))
    results = [
        model.add("FULLY_CONNECTED", rows, weights, bias, fuse(node), like=y, shape=(rows.shape[0], units))
        for rows, weights in zip(
            shapes.pieces(model, left, 0, count), shapes.pieces(model, right, 0, count), strict=True
        )
    ]
    return bounded(model, node, shapes.joined(model, results, 0))


_WEIGHT_RULES = (constant_weights, byte_weights, *RESULT_RULES, coarse_output, symmetric_channels, one_scale)
_FILL_RULES = (small_without_groups, small_without_dilation, small_grouped_dilation)

FAMILIES = (
    Family(
        of_type(ops.Conv),
        "CONV_2D, DEPTHWISE_CONV_2D, GROUPED_CONV_2D",
        _convolution,
        (plain_data, flat_window, *_FILL_RULES, *_WEIGHT_RULES),
    ),
    Family(of_type(ops.Dense), "FULLY_CONNECTED, CONV_2D", _dense, (plain_data, *_WEIGHT_RULES)),
    Family(
        of_type(ops.MatMul),
        "FULLY_CONNECTED",
        _matrix_product,
        (plain_data, few_products, product_scales, *RESULT_RULES, coarse_output),
        since=28,
    ),
)
