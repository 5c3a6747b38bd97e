"""An accelerator's partition as a single node, so that one schedule and one arena serve both devices."""

import math
from dataclasses import dataclass, field

import numpy as np

from edgesmith.ir import Array, DType, Graph, Node, Op, Shape, Tensor
from edgesmith.ir.interpreter import interpret


@dataclass(frozen=True, eq=False)
class Offload(Op):
    """A node has one output, so a partition with several gives bytes that hold them all, from `starts` on."""

    number: int
    body: Graph = field(repr=False)
    starts: tuple[int, ...]

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        last = self.body.outputs[-1].tensor
        if len(self.starts) == 1:
            return last.shape, last.dtype
        return (self.starts[-1] + last.nbytes,), np.dtype(np.uint8)

    def evaluate(self, node: Node, *values: Array) -> Array:
        given = {port.name: value for port, value in zip(self.body.inputs, values, strict=True)}
        packed = np.zeros(node.output.nbytes, np.uint8)
        for start, array in zip(self.starts, interpret(self.body, given).values(), strict=True):
            packed[start : start + array.nbytes] = np.frombuffer(array.tobytes(), np.uint8)
        return packed.view(node.output.dtype).reshape(node.output.shape)

    def macs(self, node: Node) -> int:
        return self.body.macs


@dataclass(frozen=True)
class Unpack(Op):
    """One of an `Offload`'s several outputs. It is always a view."""

    start: int  # in bytes
    shape: Shape
    dtype: DType

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        return self.shape, self.dtype

    def evaluate(self, node: Node, *values: Array) -> Array:
        return np.frombuffer(values[0], self.dtype, math.prod(self.shape), self.start).reshape(self.shape)
