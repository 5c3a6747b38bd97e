"""How a processor whose multipliers take only integers computes a packed product."""

from dataclasses import dataclass
from typing import Self

from edgesmith.ir import DType, Graph, ops
from edgesmith.ir.ops.packed import Activations
from edgesmith.ir.tensor import INT8, INT16

# An int32 holds the sum of so many codes times int8 steps, or times int16 ones.
_LONGEST_GROUP, _LONGEST_WIDE_GROUP = 2**16, 2**7
# The greatest step whose two bytes are both signed ones.
_WIDE_PEAK = 127 * 256


@dataclass(frozen=True)
class IntegerForm:
    """One integer sum covers a `group` of a row's weights, which has one scale on each side.

    Float activations become 16-bit steps, each within 2^-16 of its group's largest value.
    """

    activations: Activations
    dtype: DType  # of the steps
    depth: int
    group: int
    scaled: int  # how many neighbouring activations have one scale

    @classmethod
    def of(cls, op: ops.PackedDense) -> Self:
        depth, block = op.encoding.depth, op.encoding.block
        if op.activations != Activations.FLOAT:
            return cls(op.activations, INT8, depth, block, op.activation_block)
        if block > _LONGEST_WIDE_GROUP and (block == depth or block % _LONGEST_WIDE_GROUP == 0):
            block = _LONGEST_WIDE_GROUP
        return cls(Activations.BLOCKS, INT16, depth, block, block)

    @property
    def groups(self) -> int:
        return -(-self.depth // self.group)

    @property
    def scales(self) -> int:
        return -(-self.depth // self.scaled)

    @property
    def peak(self) -> int:
        """The step of the largest value, where steps are symmetric."""
        return _WIDE_PEAK if self.dtype == INT16 else 127

    @property
    def fits(self) -> bool:
        """Whether its sums fit 32 bits."""
        return self.group <= (_LONGEST_GROUP if self.dtype == INT8 else _LONGEST_WIDE_GROUP)


def fixed_point_notes(graph: Graph) -> list[str]:
    products = (node.op for node in ops.all_nodes(graph) if isinstance(node.op, ops.PackedDense))
    if all(op.activations != Activations.FLOAT for op in products):
        return []
    return [
        "The float activations of packed products are multiplied as 16-bit integers, each within 2^-16 of the "
        "largest in its block."
    ]
