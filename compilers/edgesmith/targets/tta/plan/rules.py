"""Which nodes the TTA takes. A rule's docstring completes "The TTA takes ..."."""

import inspect
import math
from collections.abc import Callable

from edgesmith.ir import Node, Op, Tensor, ops
from edgesmith.ir.tensor import INT8, INT16, UINT8, limits
from edgesmith.partition.refusal import Refusal
from edgesmith.targets.tta.hardware import TtaHardware

Rule = Callable[[Node], bool]

# In the order of the units' type register.
TYPES = (INT8, UINT8, INT16)


def feature_maps(node: Node) -> list[Tensor]:
    weighted = isinstance(node.op, ops.Conv | ops.Dense | ops.Lookup)
    return [*(node.inputs[:1] if weighted else node.inputs), node.output]


def integers(node: Node) -> bool:
    """int8, uint8 and int16 tensors that are not empty and have one scale each."""
    return all(
        x.dtype in TYPES and x.size and (x.quant is None or x.quant.axis is None) for x in feature_maps(node)
    )


def constant_weights(node: Node) -> bool:
    """constant int8 weights with one zero point, and a constant bias."""
    _, weights, bias = node.inputs
    one_zero = weights.quant is None or len(set(weights.q.zero_points)) == 1
    return weights.is_constant and weights.dtype == INT8 and one_zero and bias.is_constant


def planar(node: Node) -> bool:
    """1-D and 2-D windows."""
    return node.inputs[0].rank <= 4


def exact_division(node: Node) -> bool:
    """averages of at most 2^21 bytes or 2^13 16-bit values."""
    op, (x,) = node.op, node.inputs
    assert isinstance(op, ops.AveragePool)
    low, high = limits(x.dtype)
    return bool(op.requant) or (op.window.taps * (high - low + 1) <= 2**29 and low <= -op.offset <= high)


def repeated_tail(node: Node) -> bool:
    """two operands of one shape, or one that is repeated along the leading axes of the other."""
    shape = node.output.shape

    def is_tail(x: Tensor) -> bool:
        kept = x.shape[next((axis for axis, size in enumerate(x.shape) if size > 1), x.rank) :]
        return kept == shape[len(shape) - len(kept) :]

    return all(map(is_tail, node.inputs))


def plain_sides(node: Node) -> bool:
    """sums whose operands are each rescaled by one factor, with no clamp."""
    assert isinstance(node.op, ops.QuantAdd)
    sides = (node.op.left, node.op.right)
    return all((len(r.mantissas), r.zero_point, r.low, r.high) == (1, 0, -(2**31), 2**31 - 1) for r in sides)


def byte_table(node: Node) -> bool:
    """tables of bytes."""
    return node.output.dtype.itemsize == 1


def adjacent_axes(node: Node) -> bool:
    """maxima and requantised sums over adjacent axes."""
    op = node.op
    assert isinstance(op, ops.Reduce)
    adjacent = bool(op.axes) and len(op.axes) == max(op.axes) - min(op.axes) + 1
    return adjacent and (op.kind == "max" or op.requant is not None)


def image_border(node: Node) -> bool:
    """padding of the rows and columns of images."""
    op = node.op
    assert isinstance(op, ops.Pad)
    return node.output.rank in (3, 4) and not any(
        side[axis] for side in (op.before, op.after) for axis in (0, -1)
    )


def forward_slice(node: Node) -> bool:
    """forward slices of at most three axes, after any of size 1, that keep neighbours on the last."""
    op = node.op
    assert isinstance(op, ops.Slice)
    return bool(op.steps) and min(op.steps) > 0 and op.steps[-1] == 1 and math.prod(op.shape[:-3]) == 1


def few_classes(node: Node) -> bool:
    """softmax over fewer than 4,096 classes."""
    return node.output.shape[-1] < 4096


RULES: dict[type[Op], tuple[Rule, ...]] = {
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


def wording(rule: Rule) -> str:
    return " ".join((inspect.getdoc(rule) or "").split())


def support_table() -> str:
    """The operators and their rules as a Markdown table."""
    rows = [
        f"| {op.__name__} | {'; '.join(wording(rule).rstrip('.') for rule in rules)} |"
        for op, rules in RULES.items()
    ]
    return "\n".join(
        [f"The TTA takes {wording(integers)}", "", "| Operator | It takes |", "| --- | --- |", *rows]
    )


def refusal(node: Node, hardware: TtaHardware) -> Refusal | None:
    if type(node.op) not in RULES:
        return Refusal("operator", f"The TTA has no routine for {node.op.title}.")
    if not integers(node):
        cure = " Quantise the model with --quantize int8." * (node.output.dtype.kind == "f")
        return Refusal("constraint", f"The TTA takes {wording(integers)}{cure}")
    if hardware.data_bits < 16 and any(x.dtype == INT16 for x in feature_maps(node)):
        return Refusal("constraint", "This machine has 8-bit data; data_bits = 16 would take the node.")
    broken = next((rule for rule in RULES[type(node.op)] if not rule(node)), None)
    return Refusal("constraint", f"The TTA takes {wording(broken)}") if broken else None
