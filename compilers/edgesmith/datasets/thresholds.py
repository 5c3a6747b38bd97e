"""Where a lone score turns from class 0 to class 1, by interval arithmetic on the model's graph.

The graph is taken as a report describes it, so that a bundle which records no threshold can be judged too.
"""

import math
from collections.abc import Callable, Mapping

import numpy as np

from edgesmith.ir import Array, Graph
from edgesmith.ir.tensor import limits
from edgesmith.report.graph import graph_info, numbered_tensors
from edgesmith.report.models import GraphInfo, NodeInfo, TensorInfo

# The least and the greatest real value of a tensor. None where the graph does not show them.
Interval = tuple[float, float] | None

PROBABILITY_THRESHOLD, LOGIT_THRESHOLD = 0.5, 0.0

_ANY, _UNIT, _POSITIVE = (-math.inf, math.inf), (0.0, 1.0), (0.0, math.inf)
# Rounded constants and zero points may put a probability's lower bound this far below 0.
_SLACK = 0.01

_FIXED: dict[str, Interval] = {
    **dict.fromkeys(
        ["Sigmoid", "FixedSigmoid", "Softmax", "QuantSoftmax", "Couple", "Eq", "Lt", "Le"], _UNIT
    ),
    **dict.fromkeys(["Tanh", "FixedTanh", "Erf", "Sign", "Sin", "Cos"], (-1.0, 1.0)),
    **dict.fromkeys(["Exp", "Abs", "Sqrt"], _POSITIVE),
    "Normalise": _ANY,
    "QuantNormalise": _ANY,
}
_LINEAR = ("Dense", "PackedDense", "Conv", "DepthwiseConv", "MatMul")
# Monotonically rising functions of one operand.
_RISING: dict[str, Callable[[Array], Array]] = {
    "Log": lambda x: np.log(np.maximum(x, 0)), "Log1p": lambda x: np.log1p(np.maximum(x, -1)),
    "Expm1": np.expm1, "Atan": np.arctan,
}  # fmt: skip
# Their results lie among the values of their first input.
_KEEP_RANGE = {
    "Reshape", "Transpose", "Slice", "Broadcast", "Pad", "Gather", "GatherElements", "Resample", "Copy",
    "Cast", "Quantize", "Dequantize", "Rescale", "QuantResample", "Round", "Floor", "Ceil",
    "MaxPool", "AveragePool", "ReduceMean", "ReduceMax", "ReduceMin",
}  # fmt: skip
# Each takes its extremes where its operands take theirs; for Div, only if the divisor cannot be 0.
_ARITHMETIC: dict[str, Callable[[Array, Array], Array]] = {
    "Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide, "Min": np.minimum, "Max": np.maximum,
}  # fmt: skip


def threshold_of(graph: Graph) -> float | None:
    """The threshold of the first output. Pass the float graph: a quantised one's ranges depend on the samples."""
    numbers = numbered_tensors(graph)
    return described_threshold(graph_info(graph), {numbers[x]: x.value for x in graph.constants()})


def described_threshold(graph: GraphInfo, constants: Mapping[int, Array]) -> float | None:
    """0 for a score that has either sign, such as a logit; 0.5 for one that is never negative; else None."""
    ranges: dict[int, Interval] = {}

    def range_of(number: int) -> Interval:
        tensor = graph.tensors[number]
        if number in constants and constants[number].size:
            return _real(tensor, constants[number].min(), constants[number].max())
        return None if tensor.constant else ranges.get(number, _storable(tensor))

    for node in graph.nodes:
        inputs, output = [graph.tensors[number] for number in node.inputs], graph.tensors[node.output]
        if node.op in ("Lookup", "Interpolate"):
            found = _table_range(output, constants.get(node.inputs[1]))
        else:
            found = _result(node, inputs, range_of)
        low, high = _storable(output)
        ranges[node.output] = found and (max(found[0], low), min(found[1], high))
    found = range_of(graph.outputs[0]) if graph.outputs else None
    if found is None or found[1] <= 0:  # such as the logarithm of a probability
        return None
    return LOGIT_THRESHOLD if found[0] < -_SLACK else PROBABILITY_THRESHOLD


def _result(node: NodeInfo, inputs: list[TensorInfo], range_of: Callable[[int], Interval]) -> Interval:
    op = node.op
    if op in _FIXED:
        return _FIXED[op]
    ranges = [range_of(number) for number in node.inputs]
    if op in _LINEAR:
        # Bounds from the weights would be true but far too wide. Only a weighted mean is never negative.
        return _POSITIVE if all(each and each[0] >= 0 for each in ranges) else _ANY
    if op in ("Clamp", "Relu", "Relu6"):
        low, high = _real(inputs[0], float(node.attributes["low"]), float(node.attributes["high"]))
        least, greatest = np.clip(ranges[0] or _ANY, low, high).tolist()
        return least, greatest
    if op == "Select":
        inputs, ranges = inputs[1:], ranges[1:]
    # A report holds no constants. Without them, `1 - p` or `logit / temperature` is of its operand's kind.
    ranges = [each for each, tensor in zip(ranges, inputs, strict=True) if each or not tensor.constant]
    known = [each for each in ranges if each]
    if op in _KEEP_RANGE:
        return ranges[0] if ranges else None
    if not known or len(known) < len(ranges):
        return None
    if op in ("QuantAdd", "QuantMul"):
        op = "Sub" if node.attributes.get("subtract") == "True" else op.removeprefix("Quant")
    if op in _ARITHMETIC:
        return known[0] if len(known) == 1 else _corners(op, *known)
    if op in _RISING:
        with np.errstate(all="ignore"):
            least, greatest = _RISING[op](np.array(known[0])).tolist()
        return least, greatest
    if op == "Neg":
        return -known[0][1], -known[0][0]
    if op in ("Concat", "Select"):
        return min(low for low, _ in known), max(high for _, high in known)
    if op in ("ReduceSum", "ReduceProd", "CumSum", "Pow"):
        return _POSITIVE if known[0][0] >= 0 else _ANY
    return None


def _corners(op: str, a: tuple[float, float], b: tuple[float, float]) -> Interval:
    if op == "Div" and b[0] <= 0 <= b[1]:
        return _POSITIVE if min(a[0], b[0]) >= 0 else _ANY
    with np.errstate(all="ignore"):
        corners = _ARITHMETIC[op](np.array(a)[:, np.newaxis], np.array(b))
    # 0 * inf and the like give NaN; the other corners bound the result.
    defined = corners[~np.isnan(corners)]
    return (float(defined.min()), float(defined.max())) if defined.size else (0.0, 0.0)


def _table_range(output: TensorInfo, table: Array | None) -> Interval:
    if table is not None:
        return _real(output, table.min(), table.max())
    # The range of 8 bits is fitted to the function. That of 16 is symmetric even for a sigmoid.
    return _storable(output) if np.dtype(output.dtype).itemsize == 1 else _UNIT


def _storable(tensor: TensorInfo) -> tuple[float, float]:
    return _real(tensor, *limits(np.dtype(tensor.dtype))) if tensor.scale else _ANY


def _real(tensor: TensorInfo, low: float, high: float) -> tuple[float, float]:
    scales, zero_points = np.array(tensor.scale or [1.0]), np.array(tensor.zero_point or [0])
    ends = (np.array([[low], [high]], np.float64) - zero_points) * scales
    return float(ends.min()), float(ends.max())
