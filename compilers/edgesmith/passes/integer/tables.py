"""Element-wise functions of one 8-bit tensor, as tables of 256 values."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from edgesmith.ir import Array, Builder, Node, Requant, Rounding, Tensor, ops
from edgesmith.ir.tensor import FLOAT, INT32
from edgesmith.passes.integer.demand import Demand

_EVERY_INT8 = np.arange(-128, 128, dtype=INT32)


@dataclass(frozen=True, eq=False)
class Table:
    argument: Tensor  # int8
    values: Array
    node: Node | None = None  # the last step of the function
    earlier: tuple["Table", ...] = ()

    @classmethod
    def dequantising(cls, x: Tensor) -> Self:
        return cls(x, (_EVERY_INT8 - x.zero_point).astype(FLOAT) * FLOAT.type(x.q.scale))

    def nodes(self) -> list[Node]:
        """The steps of the function, the last one first."""
        found: dict[Node, None] = {}
        pending: list[Table] = [self]
        while pending:
            table = pending.pop()
            if table.node and table.node not in found:
                found[table.node] = None
                pending += table.earlier
        return list(found)

    def emit(self, builder: Builder, demand: Demand) -> Tensor:
        """The cheapest operator that gives exactly the function's quantised values."""
        x, quant, wanted = self.argument, demand.quant, demand.stored(self.values)
        low, high = int(wanted.min()), int(wanted.max())
        if x.quant == quant and np.array_equal(wanted, _EVERY_INT8):
            return x
        if x.quant == quant and np.array_equal(wanted, np.clip(_EVERY_INT8, low, high)):
            return builder.add(ops.Clamp(low, high), x, name=demand.name)
        factor = x.q.scale / quant.scale
        for rounding in Rounding if factor < 256 else ():
            requant = Requant.of(factor, rounding, quant.zero_point, low, high)
            if np.array_equal(wanted, requant.apply(_EVERY_INT8 - x.zero_point)):
                return builder.add(ops.Rescale(requant), x, quant=quant, name=demand.name)
        return builder.add(ops.Lookup(), x, builder.constant(wanted), quant=quant, name=demand.name)
