"""Matrix products."""

import numpy as np

from edgesmith.errors import ModelError
from edgesmith.ir import Builder, Quant, Requant, Tensor, ops
from edgesmith.ir.tensor import FLOAT, INT32


def operand(builder: Builder, x: Tensor, value: Tensor) -> Tensor:
    """`value` in the form needed to multiply it with `x`: dequantised if `x` is float."""
    if x.is_float and not value.is_float and value.quant:
        return builder.add(ops.Dequantize(), value)
    return value


def parameters(builder: Builder, x: Tensor, weights: Tensor, bias: Tensor | None) -> tuple[Tensor, Tensor]:
    """The weights and the bias of a Conv or a Dense on `x`. No bias means zeros."""
    if bias is None:
        bias = builder.constant(np.zeros(weights.shape[:1], FLOAT if x.is_float else INT32))
    return operand(builder, x, weights), operand(builder, x, bias)


def dense(
    builder: Builder,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    requant: Requant | None = None,
    quant: Quant | None = None,
) -> Tensor:
    """x [..., K] by weights [M, K]."""
    return builder.add(ops.Dense(requant), x, *parameters(builder, x, weights, bias), quant=quant)


def matmul(
    builder: Builder, a: Tensor, b: Tensor, *, requant: Requant | None = None, quant: Quant | None = None
) -> Tensor:
    """NumPy's matmul: a vector counts as one row on the left and as one column on the right."""
    if not a.rank or not b.rank:
        raise ModelError(f"it cannot multiply {a} by {b}")
    if b.rank == 1:
        column = matmul(builder, a, builder.reshape(b, (b.size, 1)), requant=requant, quant=quant)
        return builder.reshape(column, column.shape[:-1])
    if not a.shape[-1] and not b.shape[-2]:
        zeros = np.matmul(np.zeros(a.shape), np.zeros(b.shape)) + (requant.zero_point if requant else 0)
        return builder.constant(zeros, a.dtype if requant or a.is_float else INT32, quant=quant)
    fits_dense = a.is_float or a.dtype.itemsize <= 2
    if b.is_constant and b.rank == 2 and fits_dense:
        return dense(builder, a, builder.transpose(b, (1, 0)), requant=requant, quant=quant)
    rows = builder.reshape(a, (1, a.size)) if a.rank == 1 else a
    y = builder.add(ops.MatMul(requant), rows, operand(builder, a, b), quant=quant)
    return builder.reshape(y, (*y.shape[:-2], y.shape[-1])) if a.rank == 1 else y
