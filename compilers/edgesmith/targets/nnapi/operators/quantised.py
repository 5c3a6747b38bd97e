"""Element-wise operators on 8-bit data."""

import numpy as np

from edgesmith.ir import Node, Tensor, ops
from edgesmith.ir.tensor import FLOAT, INT32, limits
from edgesmith.kernels.findings import conversion
from edgesmith.kernels.rules import rule
from edgesmith.targets.nnapi.model import Fuse, Model, floats, is_quantised
from edgesmith.targets.nnapi.operators.bounds import RESULT_RULES, activation_of, agrees, bounded, fuse
from edgesmith.targets.nnapi.operators.elementwise import pairwise
from edgesmith.targets.nnapi.operators.linear import factors_of, large_factor, product_scales
from edgesmith.targets.nnapi.operators.movement import few_axes
from edgesmith.targets.nnapi.rules import Family, of_type, plain_data, quantised_data, tensors

# NNAPI shifts the terms of a sum left by 20 bits, and needs the output's multiplier to be below 1.
_MAX_GAIN = 2**18


@rule()
def sum_scales(node: Node) -> str | None:
    """terms whose scales give the node's rescaling, and are less than 2^18 times the output's."""
    op, y = node.op, node.output
    if isinstance(op, ops.QuantAdd):
        gains = [side.factors * 2**op.shift * factors_of(node) for side in (op.left, op.right)]
    else:
        gains = [factors_of(node)]
    for factors, x in zip(gains, node.inputs, strict=True):
        ratio = x.q.scale / y.q.scale
        for factor in factors:
            if not (agrees(factor, ratio) and factor < _MAX_GAIN):
                return f"factor {factor:.6g} for a ratio of scales of {ratio:.6g}"
    return None


@rule(until=29)
def no_subtraction(node: Node) -> str | None:
    """sums, not differences."""
    return "a subtraction" if isinstance(node.op, ops.QuantAdd) and node.op.subtract else None


@rule()
def coarse_product(node: Node) -> str | None:
    """an output scale above the product of the input scales."""
    return large_factor(node)


def _pair(model: Model, node: Node) -> Tensor:
    kind = "MUL" if isinstance(node.op, ops.QuantMul) else "ADD" if no_subtraction.holds(node) else "SUB"
    return bounded(model, node, pairwise(model, node, kind, fuse(node)))


def _rescale(model: Model, node: Node) -> Tensor:
    """Between int8 and uint8 it emits nothing, since an NNAPI model holds both as one type."""
    x, y = model.held(node.inputs[0]), node.output
    if x.quant == model.declare(y).quant and activation_of(node) == 0:
        return x
    zero = model.constant([x.zero_point], x)
    return bounded(model, node, model.add("ADD", x, zero, fuse(node), like=y, shape=x.shape))


@rule()
def quantised_side(node: Node) -> str | None:
    """8-bit data with one scale."""
    return None if any(map(is_quantised, tensors(node))) else conversion(node.inputs[0], node.output)


def _convert(model: Model, node: Node) -> Tensor:
    x = model.held(node.inputs[0])
    return model.add(node.op.title.upper(), x, like=node.output, shape=x.shape)


def _tabled_operation(node: Node, level: int) -> str | None:
    """The operation whose results the table holds, to within rounding."""
    x, table, y = tensors(node)
    least, greatest = limits(y.dtype)
    real = (np.arange(256) + limits(x.dtype)[0] - x.zero_point) * x.q.scale
    output = y.q.scale, y.zero_point - least
    candidates = {
        "LOGISTIC": (output == (1 / 256, 0), (1 + np.tanh(real / 2)) / 2),
        "TANH": (output == (1 / 128, 128) and level >= 29, np.tanh(real)),
        "HARD_SWISH": (level >= 30, real * np.clip(real + 3, 0, 6) / 6),
    }
    for kind, (is_legal, values) in candidates.items():
        exact = np.clip(values / y.q.scale + y.zero_point, least, greatest)
        if is_legal and np.abs(exact - table.value).max() < 1:
            return kind
    return None


@rule(until=29)
def sigmoid_table(node: Node) -> str | None:
    """the table of a sigmoid, with an output scale of 1/256."""
    return (
        None if _tabled_operation(node, 28) else f"another table, with output scale {node.output.q.scale:.6g}"
    )


def _lookup(model: Model, node: Node) -> Tensor:
    x, y = model.held(node.inputs[0]), node.output
    if kind := _tabled_operation(node, model.level):
        return model.add(kind, x, like=y, shape=x.shape)
    # CAST takes no signed bytes, so the table index is computed from the dequantised value.
    real = model.add("DEQUANTIZE", x, like=Tensor(x.name, x.shape, FLOAT))
    steps = model.add("MUL", real, floats(1 / x.q.scale), Fuse())
    middle = model.add("ADD", steps, floats(x.zero_point - limits(x.dtype)[0] + 0.5), Fuse())
    places = model.add("CAST", middle, like=Tensor(x.name, x.shape, INT32))
    return model.add("GATHER", model.constant(node.inputs[1].value, y), 0, places, shape=x.shape)


FAMILIES = (
    Family(of_type(ops.QuantAdd), "ADD, SUB", _pair,
           (quantised_data, few_axes, sum_scales, no_subtraction, *RESULT_RULES)),
    Family(of_type(ops.QuantMul), "MUL", _pair,
           (quantised_data, few_axes, product_scales, coarse_product, *RESULT_RULES)),
    Family(of_type(ops.Rescale), "ADD, or nothing", _rescale, (quantised_data, sum_scales, *RESULT_RULES)),
    Family(of_type(ops.Lookup), "LOGISTIC, TANH, HARD_SWISH, GATHER", _lookup,
           (plain_data, sigmoid_table)),
    Family(of_type(ops.Dequantize), "DEQUANTIZE", _convert, (quantised_side,)),
    Family(of_type(ops.Quantize), "QUANTIZE", _convert, (quantised_side,), since=29),
)  # fmt: skip
