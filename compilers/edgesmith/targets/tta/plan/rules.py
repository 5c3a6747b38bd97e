"""The support rules: which nodes the TTA takes."""

import math

from edgesmith.ir import Node, Op, Tensor, ops
from edgesmith.ir.tensor import INT8, INT16, UINT8, limits
from edgesmith.kernels.findings import computed_parameter, extents, first_misfit, shapes_of, typed
from edgesmith.kernels.rules import Refusal, Rule, SupportRow, SupportTable, first_refusal, rule
from edgesmith.targets.tta.hardware import TtaHardware

# In the order of the units' type register.
TYPES = (INT8, UINT8, INT16)


def feature_maps(node: Node) -> list[Tensor]:
    weighted = isinstance(node.op, ops.Conv | ops.Dense | ops.Lookup)
    return [*(node.inputs[:1] if weighted else node.inputs), node.output]


@rule(advice="Quantise the model with --quantize int8.")
def no_floats(node: Node) -> str | None:
    """no floats."""
    return typed(node.output) if node.output.is_float else None


@rule(advice="data_bits = 16 would take the node.")
def byte_data(node: Node) -> str | None:
    """no int16 on a machine with 8-bit data."""
    return first_misfit(feature_maps(node), lambda x: x.dtype != INT16)


@rule()
def integers(node: Node) -> str | None:
    """int8, uint8 and int16 tensors that are not empty and have one scale each."""
    return first_misfit(
        feature_maps(node),
        lambda x: x.dtype in TYPES and x.size and (x.quant is None or x.quant.axis is None),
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
def repeated_tail(node: Node) -> str | None:
    """two operands of one shape, or one that is repeated along the leading axes of the other."""
    shape = node.output.shape

    def is_tail(x: Tensor) -> bool:
        kept = x.shape[next((axis for axis, size in enumerate(x.shape) if size > 1), x.rank) :]
        return kept == shape[len(shape) - len(kept) :]

    return None if all(map(is_tail, node.inputs)) else shapes_of(node.inputs)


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
def byte_table(node: Node) -> str | None:
    """tables of bytes."""
    return None if node.output.dtype.itemsize == 1 else f"a table of {node.output.dtype}"


@rule()
def adjacent_axes(node: Node) -> str | None:
    """maxima and requantised sums over adjacent axes."""
    op = node.op
    assert isinstance(op, ops.Reduce)
    if not op.axes or len(op.axes) != max(op.axes) - min(op.axes) + 1:
        return f"axes {list(op.axes)}"
    return None if op.kind == "max" or op.requant else f"{op.title} without requantisation"


@rule()
def image_border(node: Node) -> str | None:
    """padding of the rows and columns of images."""
    op, rank = node.op, node.output.rank
    assert isinstance(op, ops.Pad)
    padded = [axis for axis in range(rank) if op.before[axis] or op.after[axis]]
    if rank in (3, 4) and not {0, rank - 1}.intersection(padded):
        return None
    return f"padding of axes {padded} at rank {rank}"


@rule()
def forward_slice(node: Node) -> str | None:
    """forward slices with step 1 on the last axis, and size 1 on all axes but the last three."""
    op = node.op
    assert isinstance(op, ops.Slice)
    if not op.steps or min(op.steps) <= 0 or op.steps[-1] != 1:
        return f"steps {list(op.steps)}"
    return None if math.prod(op.shape[:-3]) == 1 else f"shape {extents(op.shape)}"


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
    ops.QuantAdd: (repeated_tail, plain_sides),
    ops.QuantMul: (repeated_tail,),
    ops.Lookup: (byte_table,),
    ops.Rescale: (),
    ops.Clamp: (),
    ops.Concat: (),
    ops.Pad: (image_border,),
    ops.Slice: (forward_slice,),
    ops.Reshape: (),
    ops.QuantSoftmax: (few_classes,),
}


SUPPORT = SupportTable(
    "tta",
    (no_floats, integers, byte_data),
    [SupportRow(op.__name__, (op,), rules) for op, rules in RULES.items()],
    fallback="host",
)


def refusal(node: Node, hardware: TtaHardware) -> Refusal | None:
    if type(node.op) not in RULES:
        return Refusal("operator", f"the TTA has no routine for {node.op.title}")
    common = [each for each in SUPPORT.common_rules if each is not byte_data or hardware.data_bits < 16]
    return first_refusal((*common, *RULES[type(node.op)]), node, "the TTA")
