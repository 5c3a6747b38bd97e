"""What a kernel does to its sums before it stores them: requantisation, activations and a residual add."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from edgesmith.ir import Array, Node, Requant, Rounding, Tensor, ops
from edgesmith.ir.tensor import FLOAT, INT32
from edgesmith.kernels.findings import fused_nodes
from edgesmith.kernels.rules import rule
from edgesmith.schedule.layer import Layer


@dataclass(frozen=True)
class Scaling:
    """A `Requant` as the vector ISA applies it."""

    requant: Requant

    @property
    def routine(self) -> Literal["positive", "twice", "away", "even"]:
        requant = self.requant
        if requant.rounding != Rounding.TWICE:
            return "even" if requant.rounding == Rounding.EVEN else "away"
        return "positive" if requant.low >= requant.zero_point and max(self.exponents) < -1 else "twice"

    @property
    def exponents(self) -> list[int]:
        """That of a zero mantissa is free to choose."""
        return [e if m else -31 for m, e in zip(self.requant.mantissas, self.requant.exponents, strict=True)]

    @property
    def is_per_channel(self) -> bool:
        return len(self.requant.mantissas) > 1

    def columns(self) -> list[Array]:
        return [np.array(values, INT32) for values in (self.requant.mantissas, self.exponents)]


@dataclass(frozen=True)
class FloatStage:
    """A clamp, or a sum or product with an operand of the output's shape."""

    function: Literal["clamp", "add", "mul"]
    low: float = -np.inf
    high: float = np.inf
    operand: int = 0


@dataclass(frozen=True)
class Sum:
    """A QuantAdd. Side `own` is the value in hand; the other is read from `operand`."""

    op: ops.QuantAdd
    own: int
    operand: int
    zero_point: int

    @classmethod
    def of(cls, layer: Layer, node: Node, own: int) -> "Sum":
        assert isinstance(node.op, ops.QuantAdd)
        return cls(node.op, own, layer.operand_index(node, 1 - own), node.inputs[1 - own].zero_point)

    @property
    def scalings(self) -> list[Scaling]:
        return [Scaling(requant) for requant in (self.op.left, self.op.right, self.op.requant)]


@dataclass(frozen=True)
class Epilogue:
    stages: list[FloatStage]
    scaling: Scaling | None = None
    sum: Sum | None = None

    @property
    def instructions(self) -> int:
        """Roughly, per vector."""
        scalings = ([self.scaling] if self.scaling else []) + (self.sum.scalings if self.sum else [])
        return 3 + 2 * len(self.stages) + sum(9 if s.routine == "positive" else 15 for s in scalings)

    def parameters(self, bias: Array) -> Array:
        """[channel, column]: the bias, then the mantissa and exponent if they differ by channel."""
        columns = self.scaling.columns() if self.scaling and self.scaling.is_per_channel else []
        return np.stack([bias, *columns], axis=1)


def read_epilogue(layer: Layer) -> Epilogue | None:
    """None if the nodes fused onto the head are more than the kernels can do."""
    head = layer.head
    if head.output.dtype == FLOAT:
        stages = [
            _float_stage(layer, node, before.output)
            for before, node in zip(layer.nodes, layer.nodes[1:], strict=False)
        ]
        return None if None in stages else Epilogue([stage for stage in stages if stage])
    requant = getattr(head.op, "requant", None)
    scaling = Scaling(requant) if requant else None
    if len(layer.nodes) == 1:
        return Epilogue([], scaling)
    node = layer.nodes[1]
    if len(layer.nodes) > 2 or not requant or not isinstance(node.op, ops.QuantAdd):
        return None
    own = _own_side(node, head.output)
    fits = own is not None and head.output.zero_point == requant.zero_point
    return Epilogue([], scaling, Sum.of(layer, node, own or 0)) if fits else None


def _float_stage(layer: Layer, node: Node, value: Tensor) -> FloatStage | None:
    op = node.op
    if isinstance(op, ops.Clamp):
        return FloatStage("clamp", op.low, op.high)
    if (
        isinstance(op, ops.Binary)
        and op.function in ("add", "mul")
        and (own := _own_side(node, value)) is not None
    ):
        if any(node.inputs[1 - own] is inner.output for inner in layer.nodes):
            return None
        return FloatStage(op.function, operand=layer.operand_index(node, 1 - own))
    return None


def _own_side(node: Node, value: Tensor) -> int | None:
    """Which input of a binary node is `value`, if the other is a tensor in RAM of the same shape."""
    own = node.inputs.index(value)
    other = node.inputs[1 - own]
    return own if other is not value and not other.is_constant and other.shape == value.shape else None


@rule()
def simple_epilogue(layer: Layer) -> str | None:
    """nothing fused onto it but clamps, and sums or float products with a tensor of the output's shape."""
    return None if read_epilogue(layer) else fused_nodes(layer.nodes[1:])
