"""Rounds a filter's weights one by one, and adjusts the remaining ones to cancel each rounding error.

This is the method of GPTQ (Frantar and others, 2022). It lowers the variance of the error in the layer's
output; the mean is left to the bias.
"""

from dataclasses import replace

import numpy as np

from edgesmith.ir import Array, Quant, Tensor
from edgesmith.ir.tensor import FLOAT, INT8
from edgesmith.quantize.covariance import Covariance

# Symmetric weights leave out -128, so that two products always fit 16 bits.
MAX_WEIGHT = 127
# Shares of the inputs' mean variance that are added to each one's, so that no error is pushed far onto inputs
# that were quiet by chance. The second counts once for each weight per window seen.
DAMPING = 0.03
SCARCITY_DAMPING = 0.1
# A short filter, such as a depthwise one, has few weights to make up with. But some scale a little above the
# least one happens to fit them well.
SHORT_FILTER = 32
STRETCHES = np.linspace(1, 1.1, 16, endpoint=False)


def gptq_round(weights: Tensor, nearest: Tensor, covariance: Covariance) -> Tensor:
    """`nearest` is `weights` rounded plainly. No scale becomes finer than there."""
    if not covariance.count:
        return nearest
    groups, channels = covariance.groups, weights.shape[0]
    filters = weights.value.reshape(groups, 1, channels // groups, -1)
    stretches = STRETCHES if filters.shape[-1] <= SHORT_FILTER else STRETCHES[:1]
    # [groups, tries, channels of a group, 1]
    scales = (np.reshape(nearest.q.scales, (groups, 1, -1, 1)) * stretches[:, None, None]).astype(FLOAT)
    levels = np.empty((*scales.shape[:-1], filters.shape[-1]), INT8)
    losses = np.zeros(scales.shape)
    for number, block in enumerate(covariance.blocks):
        damped = _damped(covariance.of_block(number), covariance.count)
        # The inputs of greatest variance are rounded first, while most weights are left to cancel their errors.
        order = np.argsort(-np.einsum("gkk->k", damped), kind="stable")
        steps = (filters[..., block[order]] / scales).reshape(groups, -1, len(block))
        rounded, loss = _round_in_turn(steps, damped[:, order][:, :, order])
        levels[..., block[order]] = rounded.reshape(*scales.shape[:-1], -1)
        losses += loss.reshape(scales.shape)
    best = (losses * stretches[:, None, None] ** 2).argmin(axis=1, keepdims=True)
    quant = Quant.of(np.take_along_axis(scales, best, 1).ravel(), 0, 0)
    return replace(nearest, quant=quant, data=np.take_along_axis(levels, best, 1).reshape(weights.shape))


def _damped(covariance: Array, count: int) -> Array:
    length = covariance.shape[-1]
    variance = np.einsum("gkk->g", covariance)[:, None, None] / length
    damping = DAMPING + SCARCITY_DAMPING * length / count
    return np.asarray(covariance / np.where(variance > 0, variance, 1) + damping * np.eye(length))


def _round_in_turn(steps: Array, covariance: Array) -> tuple[Array, Array]:
    """Rounds [groups, filters, length]. Also gives the variance of each filter's error."""
    # Row k of this factor says how much of each earlier weight's error the weight k takes on.
    factor = np.linalg.cholesky(np.linalg.inv(covariance)).astype(FLOAT)
    levels = steps.swapaxes(1, 2).copy()
    errors = np.zeros_like(levels)
    for k in range(levels.shape[1]):
        wanted = levels[:, k] - (factor[:, k, None, :k] @ errors[:, :k])[:, 0]
        levels[:, k] = np.minimum(np.maximum(np.rint(wanted), -MAX_WEIGHT), MAX_WEIGHT)
        errors[:, k] = (wanted - levels[:, k]) / factor[:, k, k, None]
    return levels.swapaxes(1, 2), np.sum(errors**2, axis=1)
