"""A layer is what one kernel computes: a node, and element-wise nodes that are fused onto it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

from edgesmith.ir import Node, Span, Tensor


@dataclass(frozen=True)
class Operand:
    """A tensor that a layer reads from RAM. With a `span`, a call needs only the rows that it names."""

    tensor: Tensor
    span: Span | None

    def reads(self, first: int, stop: int) -> tuple[int, int]:
        """The rows that a call for output rows [first, stop) is given. Its pointer is at the first."""
        rows = self.tensor.rows
        return self.span.reads(first, stop, rows) if self.span else (0, rows)


@dataclass(frozen=True, eq=False)
class Layer:
    """Only the last node's output exists in memory. All nodes' outputs have the same shape."""

    nodes: tuple[Node, ...]

    @property
    def head(self) -> Node:
        return self.nodes[0]

    @property
    def output(self) -> Tensor:
        return self.nodes[-1].output

    @cached_property
    def splits(self) -> bool:
        """Whether ranges of output rows can be computed apart."""
        return self.output.rows > 1 and all(node.op.spans(node) is not None for node in self.nodes)

    @cached_property
    def operands(self) -> tuple[Operand, ...]:
        inner = {node.output for node in self.nodes}
        found = [
            self._operand(node, position)
            for node in self.nodes
            for position, tensor in enumerate(node.inputs)
            if not tensor.is_constant and tensor not in inner
        ]
        return tuple(dict.fromkeys(found))

    def operand_index(self, node: Node, position: int) -> int:
        """Which of `operands` is this input of this node."""
        return self._indices[self._operand(node, position)]

    @cached_property
    def _indices(self) -> dict[Operand, int]:
        return {operand: index for index, operand in enumerate(self.operands)}

    @cached_property
    def _spans(self) -> dict[Node, dict[int, Span]]:
        return {node: (self.splits and node.op.spans(node)) or {} for node in self.nodes}

    def _operand(self, node: Node, position: int) -> Operand:
        return Operand(node.inputs[position], self._spans[node].get(position))


class KernelCost(ABC):
    """What the scheduler must know of the kernel that runs a layer. `rows` are output rows in one call."""

    def __init__(self, layer: Layer) -> None:
        self.layer = layer

    @abstractmethod
    def cost(self, rows: int) -> float:
        """Estimated cycles of one call."""

    def scratch(self, rows: int) -> int:
        """Bytes of working memory for calls of at most this many rows."""
        return 0

    def overwrites(self, operand: int) -> bool:
        """Whether the output may be at the very address of this operand."""
        return False
