"""A float Dense as a product of int16 values, whose int32 sum no input can overflow."""

import math
from abc import ABC, abstractmethod

import numpy as np

from edgesmith.ir import Array, Builder, Node, Quant, Tensor, ops
from edgesmith.ir.tensor import INT16, INT32

MOST_16 = 2**15 - 1
MOST_32 = 2**31 - 1
# An input is clipped at this many times its calibrated distance from the middle of its range.
HEADROOM = 4


class FixedLayer(ABC):
    """A fixed-point form of the nodes from the float tensor `x` to `node`. It reads round((x - centre) / steps)."""

    title: str
    node: Node
    x: Tensor
    centre: Array
    steps: Array
    limit: int
    sums: "WeightedSums"

    def build(self, b: Builder, x: Tensor) -> Tensor:
        if self.centre.any():
            x = b.binary("sub", x, b.constant(self.centre))
        rounded = b.add(
            ops.Quantize(INT16), b.binary("mul", x, b.constant(1 / self.steps)), quant=Quant.of(1)
        )
        return self.compute(b, b.clamp(rounded, -self.limit, self.limit))

    def clipped_share(self, values: Array) -> float:
        return float(np.mean(np.abs(values - self.centre) / self.steps > self.limit))

    @abstractmethod
    def compute(self, b: Builder, x: Tensor) -> Tensor: ...


class WeightedSums:
    """Rows of weights for int16 inputs, each as fine as int16 and the bound on its sum allow."""

    def __init__(self, weights: Array, bias: Array, bounds: Array, most_input: int) -> None:
        """`bounds` hold for the sums with unrounded weights; rounding adds up to half of each input."""
        room = MOST_32 - weights.shape[1] * most_input / 2
        scales = np.maximum(np.abs(weights).max(axis=1) / MOST_16, bounds / room)
        self.scales = np.where(scales > np.finfo(np.float32).tiny, scales, 1)
        self.weights, self.bias = np.rint(weights / self.scales[:, None]).astype(INT16), bias

    def build(self, b: Builder, x: Tensor) -> Tensor:
        zeros = b.constant(np.zeros(len(self.bias)), INT32)
        sums = b.add(
            ops.Dense(), x, b.constant(self.weights), zeros, quant=Quant.of(self.scales, 0, x.rank - 1)
        )
        return b.binary("add", b.add(ops.Dequantize(), sums), b.constant(self.bias))


class FixedProduct(FixedLayer):
    title = "Dense"

    def __init__(self, node: Node, low: Array, high: Array) -> None:
        """`low` and `high` are the calibrated range of each input feature."""
        self.node, self.x = node, node.inputs[0]
        weights, bias = (tensor.value.astype(np.float64) for tensor in node.inputs[1:])
        self.limit = min(MOST_16, 2 * math.isqrt(MOST_32 // weights.shape[1]))
        self.centre = ((low + high) / 2).astype(np.float32)
        # Steps of equal effect on the result: a feature that hardly moved in calibration keeps a wide range.
        effects = np.abs(weights).max(axis=0)
        step = HEADROOM * (float(np.max(effects * (high - low) / 2)) or 1) / self.limit
        self.steps = step / np.maximum(effects, 1e-12 * (effects.max() or 1))
        stepped = weights * self.steps
        bounds = np.abs(stepped).sum(axis=1) * self.limit
        self.sums = WeightedSums(stepped, bias + weights @ self.centre, bounds, self.limit)

    def compute(self, b: Builder, x: Tensor) -> Tensor:
        return self.sums.build(b, x)
