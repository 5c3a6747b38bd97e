"""Rounds a matrix to symmetric codes by blocks, so that the errors cancel in the layer's output.

Each block's scale is searched first. The columns are then rounded in turn, as in `quantize/gptq.py`, in a form for long
rows: one Cholesky factor and no inverse, and matrix products that carry the errors from one panel to the next.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgesmith.ir import Array
from edgesmith.ir.encoding import PackedWeights, in_blocks
from edgesmith.ir.tensor import DOUBLE, FLOAT, UINT8
from edgesmith.quantize.packing.matrices import BLOCK

# The steps that a block's largest weight may be from zero. It goes to the negative side, which has one code more.
PEAKS = {4: (6.8, 7.2, 7.6, 8, 8.4, 8.8, 9.3), 8: (127,)}
_PANEL = 32
# Arrays of this many weights stay in the cache.
_SEARCHED_AT_ONCE, _ROUNDED_AT_ONCE = 2**16, 2**22


class Feedback(NamedTuple):
    """For some columns: the order in which they are rounded, and how much of each earlier one's error each takes on."""

    part: slice
    moments: Array
    importance: Array
    order: Array
    shares: Array

    @classmethod
    def of(cls, part: slice, moments: Array, damping: float) -> "Feedback | None":
        """`damping` is a share of each input's own power and of the typical one, which is added to it."""
        power = np.diagonal(moments).astype(DOUBLE)
        if not (np.isfinite(moments).all() and power.any()):
            return None
        damped = power + damping * (power + np.median(power[power > 0]))
        order = np.argsort(-damped, kind="stable")
        backwards = order[::-1]
        matrix = moments.take(backwards, 0).take(backwards, 1).astype(DOUBLE)
        np.fill_diagonal(matrix, damped[backwards])
        factor = np.linalg.cholesky(matrix)
        shares = np.ascontiguousarray((factor / np.diagonal(factor))[::-1, ::-1].T, FLOAT)
        return cls(part, moments, (damped / damped.mean()).astype(FLOAT), order, shares)


def round_by_blocks(weights: Array, bits: int, feedback: Sequence[Feedback] = ()) -> PackedWeights:
    """Without `feedback`, each weight goes to the nearest code."""
    importance = np.ones(weights.shape[1], FLOAT)
    for each in feedback:
        importance[each.part] = each.importance
    scales, codes = _scales(weights, importance, bits), np.empty(weights.shape, UINT8)
    half, count = 1 << (bits - 1), max(_ROUNDED_AT_ONCE // weights.shape[1], 1)
    for rows in (slice(first, first + count) for first in range(0, len(weights), count)):
        if sum(len(each.order) for each in feedback) < weights.shape[1]:
            steps = weights[rows] / np.repeat(scales[rows], BLOCK, axis=1)[:, : weights.shape[1]]
            codes[rows] = np.clip(np.rint(steps), -half, half - 1) + half
        for each in feedback:
            own = scales[rows, each.part.start // BLOCK :]
            codes[rows, each.part] = _round_in_turn(weights[rows, each.part], own, half, each)
    return PackedWeights.of(codes, bits, BLOCK, scales)


def _scales(weights: Array, importance: Array, bits: int) -> Array:
    """float16 values, unless the weights are too large or too small for them."""
    count, weighting = max(_SEARCHED_AT_ONCE // weights.shape[1], 1), in_blocks(importance, BLOCK)
    parts = (np.ascontiguousarray(weights[first : first + count]) for first in range(0, len(weights), count))
    scales = np.concatenate([_best_scales(in_blocks(part, BLOCK), weighting, bits) for part in parts])
    sizes, half = np.abs(scales), np.finfo(np.float16)
    # A subnormal scale has few bits, so most must be above those, or near.
    fits = sizes.max() < half.max and np.median(sizes[sizes > 0] if sizes.any() else 1) > half.tiny / 4
    least = FLOAT.type(half.smallest_subnormal if fits else np.finfo(FLOAT).tiny)
    scales = np.copysign(np.maximum(sizes, least), scales)
    return np.asarray(scales.astype(np.float16) if fits else scales, FLOAT)


def _best_scales(blocks: Array, importance: Array, bits: int) -> Array:
    """Of the least-squares scales for the codes that each of `PEAKS` gives, the one of least weighted error."""
    peaks = np.take_along_axis(blocks, np.abs(blocks).argmax(axis=-1, keepdims=True), -1)
    if len(PEAKS[bits]) == 1:
        return np.asarray(peaks[..., 0] / -PEAKS[bits][0])
    half, shares = 1 << (bits - 1), blocks / np.where(peaks == 0, 1, peaks)
    weighted, steps = shares * importance, np.empty_like(shares)
    best, best_gain = np.zeros((2, *blocks.shape[:2]), FLOAT)
    for peak in PEAKS[bits]:
        np.clip(np.rint(np.multiply(shares, -peak, out=steps), out=steps), -half, half - 1, out=steps)
        along = np.einsum("rbk,rbk->rb", steps, weighted)
        scales = along / (np.einsum("rbk,bk->rb", np.square(steps, out=steps), importance) + 1e-30)
        best, best_gain = (
            np.where(scales * along > best_gain, scales, best),
            np.maximum(scales * along, best_gain),
        )
    return np.asarray(best * peaks[..., 0])


def _round_in_turn(weights: Array, scales: Array, half: int, feedback: Feedback) -> Array:
    order, shares = feedback.order, feedback.shares
    # [column, row]. Each column is replaced by its error once it is rounded.
    columns, scales = np.ascontiguousarray(weights.T[order]), np.ascontiguousarray(scales.T)
    codes = np.empty(columns.shape, UINT8)
    for first in range(0, len(order), _PANEL):
        panel = slice(first, first + _PANEL)
        for at, wanted in enumerate(columns[panel] + shares[panel, :first] @ columns[:first], first):
            scale = scales[order[at] // BLOCK]
            wanted += shares[at, first:at] @ columns[first:at]
            steps = np.minimum(np.maximum(np.rint(wanted / scale), -half), half - 1)
            codes[order[at]] = steps + half
            columns[at] -= steps * scale
    return codes.T
