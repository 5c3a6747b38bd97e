"""A layer is what one kernel computes: a node, and element-wise nodes that are fused onto it.

A layer may tile along one axis of its output. A *row* is one index of that axis: a row of an image, a token
of a sequence or a sample of a batch. A layer that does not tile has a single row, its whole output.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from edgesmith.ir import Node, Span, Tensor


@dataclass(frozen=True)
class Operand:
    """A tensor that a layer reads from RAM: by rows along the axis of its `span`, or else as one row."""

    tensor: Tensor
    span: Span | None

    @property
    def rows(self) -> int:
        return self.tensor.shape[self.span.axis] if self.span else 1

    @cached_property
    def row_bytes(self) -> int:
        return self.tensor.nbytes // self.rows

    def reads(self, first: int, stop: int) -> tuple[int, int]:
        """The rows that a call for output rows [first, stop) is given. Its pointer is at the first."""
        return self.span.reads(first, stop, self.rows) if self.span else (0, 1)

    def byte_range(self, first: int, stop: int) -> tuple[int, int]:
        """The same rows, as byte offsets into the tensor."""
        low, high = self.reads(first, stop)
        return low * self.row_bytes, high * self.row_bytes


@dataclass(frozen=True, eq=False)
class Layer:
    """Only the last node's outputs exist in memory. Fused nodes have one output each, all of one shape."""

    nodes: tuple[Node, ...]

    @property
    def head(self) -> Node:
        return self.nodes[0]

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        return self.nodes[-1].outputs

    @property
    def output(self) -> Tensor:
        """For a layer with exactly one."""
        return self.nodes[-1].output

    @cached_property
    def axis(self) -> int | None:
        """The output axis along which it tiles: the one whose tiles are contiguous, if all its nodes allow."""
        axis = self.output.outer_axis if len(self.outputs) == 1 else None
        if axis is None or any(node.op.spans(node, axis) is None for node in self.nodes):
            return None
        return axis

    @property
    def rows(self) -> int:
        return 1 if self.axis is None else self.output.shape[self.axis]

    @property
    def row_size(self) -> int:
        """Elements in a row of the output."""
        return self.output.size // self.rows

    @cached_property
    def row_bytes(self) -> int:
        return self.output.nbytes // self.rows

    @cached_property
    def operands(self) -> tuple[Operand, ...]:
        inner = {node.output for node in self.nodes[:-1]}
        found = [
            self._operand(node, position)
            for node in self.nodes
            for position, tensor in enumerate(node.inputs)
            if not tensor.is_constant and tensor not in inner
        ]
        return tuple(dict.fromkeys(found))

    @cached_property
    def constant_bytes(self) -> int:
        return sum(x.nbytes for node in self.nodes for x in node.inputs if x.is_constant)

    def operand_index(self, node: Node, position: int) -> int:
        """Which of `operands` is this input of this node."""
        return self._indices[self._operand(node, position)]

    @cached_property
    def _indices(self) -> dict[Operand, int]:
        return {operand: index for index, operand in enumerate(self.operands)}

    @cached_property
    def _spans(self) -> dict[Node, dict[int, Span]]:
        return {node: (self.axis is not None and node.op.spans(node, self.axis)) or {} for node in self.nodes}

    def _operand(self, node: Node, position: int) -> Operand:
        """An input whose span is not a contiguous run of bytes is read whole."""
        tensor, span = node.inputs[position], self._spans[node].get(position)
        contiguous = span and tensor.size and math.prod(tensor.shape[: span.axis]) == 1
        return Operand(tensor, span if contiguous else None)


class KernelCost(ABC):
    """A kernel as the scheduler sees it: its time and its memory. `rows` are output rows in one call."""

    # Every core may call it on the same rows at once. It then divides the work itself, by the rows that it finds.
    divides = False

    def __init__(self, layer: Layer) -> None:
        self.layer = layer

    @property
    def tiles(self) -> bool:
        """Whether it can be called on a range of the layer's rows."""
        return self.layer.axis is not None

    @abstractmethod
    def cost(self, rows: int) -> float:
        """Estimated cycles of one call."""

    def scratch(self, rows: int) -> int:
        """Bytes of working memory for calls of at most this many rows."""
        return 0

    def lean(self) -> Self:
        """A slightly slower form that needs less scratch, or else itself."""
        return self

    def overwrites(self, operand: int) -> bool:
        """Whether its only output may be at the very address of this operand."""
        return False
