"""Embedding tables whose rows are wanted in int16."""

import numpy as np

from edgesmith.ir import Builder, Quant, Requant, Rounding, Tensor, ops
from edgesmith.ir.tensor import INT8, INT16
from edgesmith.quantize.gptq import MAX_WEIGHT
from edgesmith.quantize.ranges import symmetric

# A smaller table, such as one of token types, is stored in int16: that saves three steps of a run.
LEAST_PACKED_VALUES = 2**14


def int16_rows(b: Builder, table: Tensor, indices: Tensor, quant: Quant, name: str) -> Tensor:
    """A large table is stored as a layer's weights are: in int8, with a scale for each row."""
    if table.size < LEAST_PACKED_VALUES:
        stored = b.add(ops.Quantize(INT16), table, quant=quant, name=table.name)
        return b.add(ops.Gather(0), stored, indices, name=name)
    peaks = np.abs(table.value).max(axis=1, keepdims=True) / MAX_WEIGHT
    unit = symmetric(float(peaks.max()))
    steps = np.clip(np.ceil(peaks / unit.scale), 1, 2**15 - 1)
    levels = np.clip(np.rint(table.value / (steps * unit.scale)), -MAX_WEIGHT, MAX_WEIGHT)
    rows, scales = (
        b.add(ops.Gather(0), each, indices)
        for each in (
            b.constant(levels, INT8, quant=Quant.of(1), name=table.name),
            b.constant(steps, INT16, quant=unit, name=f"{table.name}/scales"),
        )
    )
    requant = Requant.of(unit.scale / quant.scale, Rounding.TWICE, 0, -(2**15 - 1), 2**15 - 1)
    wide = b.add(ops.Cast(INT16), rows, quant=Quant.of(1))
    return b.add(ops.QuantMul(requant), wide, scales, quant=quant, name=name)
