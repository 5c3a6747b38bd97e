"""The support rules: which nodes the TTA takes."""

import itertools

import numpy as np

from edgesmith.ir import Node, Op, Tensor, ops
from edgesmith.ir.tensor import FLOAT, INT8, INT16, INT32, UINT8, limits
from edgesmith.kernels.findings import computed_parameter, first_misfit, typed
from edgesmith.kernels.rules import Refusal, Rule, SupportRow, SupportTable, first_refusal, rule
from edgesmith.targets.tta.core.features import Core, Feature
from edgesmith.targets.tta.plan.lowering import lower
from edgesmith.targets.tta.plan.lowering.resizing import filters_of, weight_zero
from edgesmith.targets.tta.plan.lowering.rows import SOFTMAX_FEATURES
from edgesmith.targets.tta.plan.sizing import shortages

# In the order of the units' type register.
TYPES = (INT8, UINT8, INT16, INT32)
MOST_PASSES = 50_000
LEAST_FLOATS = 4096
_WITH_PARAMETERS = (ops.Conv, ops.Dense, ops.Lookup, ops.Gather, ops.Resample, ops.QuantNormalise)
# Where the memories are too small for one of these, it stays on the host. For any other node that is an error.
_OPTIONAL = (
    ops.Transpose,
    ops.Broadcast,
    ops.Gather,
    ops.QuantResample,
    ops.QuantNormalise,
    ops.MatMul,
    ops.Attention,
)


def feature_maps(node: Node) -> list[Tensor]:
    return [*(node.inputs[:1] if isinstance(node.op, _WITH_PARAMETERS) else node.inputs), node.output]


def _gives_sums(node: Node) -> bool:
    return isinstance(node.op, ops.Conv | ops.Dense) and node.output.dtype == INT32 and node.output.size > 0


@rule()
def plain_attention(node: Node) -> str | None:
    """a fixed number of queries, each against all keys, with the heads side by side."""
    return node.op.decoder_feature(node.inputs) if isinstance(node.op, ops.Attention) else None


@rule()
def no_floats(node: Node) -> str | None:
    """no floats."""
    return typed(node.output) if node.output.is_float and many_floats not in RULES[type(node.op)] else None


@rule()
def many_floats(node: Node) -> str | None:
    """floats only in a quantised model, and 4,096 or more of them."""
    y = node.output
    return typed(y) if y.is_float and (y.dtype != FLOAT or y.size < LEAST_FLOATS) else None


@rule(advice="data_bits = 16 would take the node.")
def byte_data(node: Node) -> str | None:
    """no int16 on a machine with 8-bit data."""
    return first_misfit(feature_maps(node), lambda x: x.dtype != INT16)


@rule()
def integers(node: Node) -> str | None:
    """int8, uint8 and int16 tensors that are not empty and have one scale each, and a product's int32 sums."""
    types = (INT8, UINT8, INT16, *[FLOAT] * node.output.is_float)
    return first_misfit(
        feature_maps(node)[: -1 if _gives_sums(node) else None],
        lambda x: x.dtype in types and x.size and (x.quant is None or x.quant.axis is None),
    )


@rule()
def constant_weights(node: Node) -> str | None:
    """constant int8 weights with one zero point, and a constant bias."""
    weights = node.inputs[1]
    if weights.dtype != INT8:
        return f"{weights.dtype} weights"
    if weights.quant and len(set(weights.q.zero_points)) > 1:
        return "a zero point per channel"
    return computed_parameter(node)


@rule()
def planar(node: Node) -> str | None:
    """1-D and 2-D windows."""
    return f"a {node.inputs[0].rank - 2}-D window" if node.inputs[0].rank > 4 else None


@rule()
def exact_division(node: Node) -> str | None:
    """averages of at most 2^21 bytes or 2^13 16-bit values, with an offset in their range."""
    op, (x,) = node.op, node.inputs
    assert isinstance(op, ops.AveragePool)
    if op.requant:
        return None
    low, high = limits(x.dtype)
    if op.window.taps * (high - low + 1) > 2**29:
        return f"{op.window.taps:,} {x.dtype} values"
    return None if low <= -op.offset <= high else f"offset {op.offset}"


@rule()
def plain_sides(node: Node) -> str | None:
    """sums whose operands are each rescaled by one factor, with no clamp."""
    assert isinstance(node.op, ops.QuantAdd)
    for side in (node.op.left, node.op.right):
        if len(side.mantissas) > 1:
            return "a factor per channel"
        if (side.zero_point, side.low, side.high) != (0, -(2**31), 2**31 - 1):
            return f"an operand offset by {side.zero_point} and clamped from {side.low} to {side.high}"
    return None


@rule()
def byte_input(node: Node) -> str | None:
    """inputs of bytes."""
    return first_misfit(node.inputs[:1], lambda x: x.dtype.itemsize == 1)


@rule()
def adjacent_axes(node: Node) -> str | None:
    """maxima and requantised sums over adjacent axes."""
    op = node.op
    assert isinstance(op, ops.Reduce)
    if not op.axes or len(op.axes) != max(op.axes) - min(op.axes) + 1:
        return f"axes {list(op.axes)}"
    return None if op.kind == "max" or op.requant else f"{op.title} without requantisation"


@rule()
def forward_slice(node: Node) -> str | None:
    """forward slices."""
    op = node.op
    assert isinstance(op, ops.Slice)
    return f"steps {list(op.steps)}" if min(op.steps, default=1) < 0 else None


@rule()
def constant_indices(node: Node) -> str | None:
    """constant indices."""
    return None if node.inputs[1].is_constant else "computed indices"


@rule()
def short_filters(node: Node) -> str | None:
    """two taps, or weights that fit 8 bits."""
    for weights in set(filters_of(node)[1]):
        if weight_zero(weights) is None and (taps := np.count_nonzero(weights)) > 2:
            return f"{taps} taps with weights from {min(weights)} to {max(weights)}"
    return None


@rule()
def byte_factor(node: Node) -> str | None:
    """a right factor of bytes, and a left one of bytes or of int16 with no zero point."""
    a, b = node.inputs
    if b.dtype == INT16:
        return typed(b, "right factor")
    return f"int16 with zero point {a.zero_point}" if a.dtype == INT16 and a.zero_point else None


@rule()
def short_shift(node: Node) -> str | None:
    """norms that end in a shift by at most 29 bits."""
    assert isinstance(node.op, ops.QuantNormalise)
    return f"a shift by {node.op.shift}" if node.op.shift > 29 else None


@rule()
def few_classes(node: Node) -> str | None:
    """softmax over fewer than 4,096 classes."""
    classes = node.output.shape[-1]
    return f"{classes:,} classes" if classes >= 4096 else None


RULES: dict[type[Op], tuple[Rule[Node], ...]] = {
    ops.Conv: (constant_weights, planar),
    ops.Dense: (constant_weights,),
    ops.MaxPool: (planar,),
    ops.AveragePool: (planar, exact_division),
    ops.Reduce: (adjacent_axes,),
    ops.QuantAdd: (plain_sides,),
    ops.QuantMul: (),
    ops.Lookup: (many_floats,),
    ops.Dequantize: (byte_input, many_floats),
    ops.Rescale: (),
    ops.Clamp: (),
    ops.Concat: (many_floats,),
    ops.Pad: (),
    ops.Slice: (forward_slice, many_floats),
    ops.Reshape: (many_floats,),
    ops.Transpose: (many_floats,),
    ops.Broadcast: (),
    ops.Gather: (constant_indices,),
    ops.QuantResample: (short_filters,),
    ops.QuantNormalise: (short_shift,),
    ops.MatMul: (byte_factor,),
    ops.Attention: (plain_attention,),
    ops.QuantSoftmax: (few_classes,),
}


SUPPORT = SupportTable(
    "tta",
    (no_floats, integers, byte_data),
    [SupportRow(op.__name__, (op,), rules) for op, rules in RULES.items()],
    fallback="host",
)


def _features(node: Node) -> tuple[Feature, ...]:
    if _gives_sums(node):
        return ("32-bit elements",)
    if isinstance(node.op, ops.Attention):
        return (*SOFTMAX_FEATURES, "input zero point") if node.inputs[0].zero_point else SOFTMAX_FEATURES
    if isinstance(node.op, ops.MatMul) and node.inputs[0].zero_point:
        return ("input zero point",)
    return ("row routines",) if isinstance(node.op, ops.QuantNormalise) else ()


def _machine_refusal(node: Node, core: Core) -> Refusal | None:
    """For a node that keeps the rules."""
    if node.output.is_float and not core.moves_floats:
        if core.has("32-bit elements"):
            return Refusal("constraint", "the TTA takes no floats", typed(node.output))
        return Refusal("constraint", "the TTA takes no floats", core.lacks.get("32-bit elements", ""))
    if core.basic and (isinstance(node.op, _OPTIONAL) or _gives_sums(node)):
        return Refusal("constraint", f"the machine cannot run a program that has {node.op.title} too")
    for feature in _features(node):
        if feature in core.lacks:
            return Refusal("constraint", f"{node.op.title} needs the TTA's {feature}", core.lacks[feature])
    if isinstance(node.op, ops.Attention) and core.data_bits < 16:
        return Refusal("constraint", "attention's scores are int16", "8-bit data", byte_data.advice)
    if isinstance(node.op, ops.Conv | ops.Dense):
        return None
    if next(itertools.islice(lower(node.op, node, core), MOST_PASSES, None), None):
        return Refusal("constraint", f"the TTA takes nodes that it can run in {MOST_PASSES:,} passes")
    is_wide_table = isinstance(node.op, ops.Lookup) and node.output.dtype.itemsize > 1
    if (isinstance(node.op, _OPTIONAL) or node.output.is_float or is_wide_table) and (
        short := shortages([node], core)
    ):
        sizes = " and ".join(f"{name} = {need}" for name, (need, _) in short.items())
        return Refusal(
            "constraint", "the TTA's memories are too small for it", advice=f"{sizes} would take the node."
        )
    return None


def refusal(node: Node, core: Core) -> Refusal | None:
    if type(node.op) not in RULES:
        return Refusal("operator", f"the TTA has no routine for {node.op.title}")
    common = [each for each in SUPPORT.common_rules if each is not byte_data or core.data_bits < 16]
    return first_refusal((*common, *RULES[type(node.op)]), node, "the TTA") or _machine_refusal(node, core)
