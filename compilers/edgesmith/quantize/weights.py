"""Rounds weights to int8, and corrects for it."""

from dataclasses import replace

import numpy as np

from edgesmith.ir import Array, Node, Quant, Tensor
from edgesmith.ir.interpreter import evaluate
from edgesmith.ir.tensor import FLOAT, INT8
from edgesmith.passes.integer.demand import Demand
from edgesmith.quantize.calibration import Calibration
from edgesmith.quantize.covariance import Filters, filters_of
from edgesmith.quantize.gptq import MAX_WEIGHT, gptq_round
from edgesmith.quantize.ranges import covering

# A channel with tiny weights gets a coarser scale, so that its bias is at most this many units.
MAX_BIAS = 2**24


class LayerRounder:
    """Rounds the weights of Conv and Dense, and corrects for it as far as calibration watched their inputs."""

    def __init__(self, calibration: Calibration) -> None:
        self.means, self.covariances = calibration.means, calibration.covariances
        # Shared weights are rounded once, and so are those of graphs that differ in their float layers.
        self._rounded: dict[tuple[Filters, Quant], Tensor] = {}

    def round(self, node: Node, input_scale: float) -> tuple[Tensor, Array]:
        """Its int8 weights and its float bias."""
        x, weights, bias = node.inputs
        filters, nearest = filters_of(node), per_channel(weights, bias.value, input_scale)
        key = (filters, nearest.q)
        if key not in self._rounded:
            covariance = self.covariances.get(filters)
            self._rounded[key] = gptq_round(weights, nearest, covariance) if covariance else nearest
        rounded = self._rounded[key]
        return rounded, bias.value + (lost_mean(node, rounded, self.means[x]) if x in self.means else 0)


def per_channel(weights: Tensor, bias: Array, input_scale: float) -> Tensor:
    """Symmetric, with a scale for each output channel."""
    rows = weights.value.reshape(len(bias), -1)
    scales = np.maximum(np.abs(rows).max(axis=1) / MAX_WEIGHT, np.abs(bias) / (input_scale * MAX_BIAS))
    smallest = np.finfo(FLOAT).tiny
    scales = np.where(scales >= smallest, scales, max(scales.max(), smallest)).astype(FLOAT)
    data = np.rint(rows / scales[:, None]).astype(INT8).reshape(weights.shape)
    return Tensor(weights.name, weights.shape, INT8, Quant.of(scales, 0, 0), data)


def per_tensor(constant: Tensor) -> Tensor:
    quant = covering(float(constant.value.min(initial=0)), float(constant.value.max(initial=0)))
    return replace(constant, dtype=INT8, quant=quant, data=Demand(quant).stored(constant.value))


def lost_mean(node: Node, rounded: Tensor, mean_input: Array) -> Array:
    """The mean error that rounding a Conv's or Dense's weights causes in each output channel.

    The layer is linear, so that is the weights' error applied to the mean input, padding included.
    """
    _, weights, bias = node.inputs
    error = weights.value - rounded.value * rounded.q.arrays(rounded.rank)[0]
    effect = evaluate(node, [mean_input, error, np.zeros_like(bias.value)])
    return np.asarray(effect.reshape(-1, bias.size).mean(axis=0))
