"""Depthwise convolution.

Four taps are interleaved so that a 32-bit lane has one channel's byte from each, as a dot product needs. That
makes four vectors of sums, the *quarters*: quarter q has channels q, q + 4, ... of the chunk.
"""

import math

import numpy as np

from edgesmith.codegen.kernel import Code
from edgesmith.ir import Array, ops
from edgesmith.ir.tensor import INT8, INT32
from edgesmith.kernels.layer_rules import one_filter_per_channel, unfused, window_2d
from edgesmith.kernels.rules import rule
from edgesmith.schedule.layer import Layer
from edgesmith.targets.dsp.kernels import rules
from edgesmith.targets.dsp.kernels.base import LANES, VECTOR, as_bytes, padded
from edgesmith.targets.dsp.kernels.requant import VectorRequant
from edgesmith.targets.dsp.kernels.sliding import SlidingKernel

MAX_TAPS = 128


@rule()
def several_channels(layer: Layer) -> str | None:
    """2 channels or more."""
    return None if layer.output.shape[-1] > 1 else "1 channel"


@rule()
def few_taps(layer: Layer) -> str | None:
    """at most 128 taps."""
    taps = math.prod(layer.head.inputs[1].shape[1:])
    return f"{taps} taps" if taps > MAX_TAPS else None


class Depthwise(SlidingKernel):
    name = "depthwise"
    label = "hvx depthwise"
    heads = (ops.Conv,)
    rules = (
        rules.int8,
        rules.constant_weights,
        window_2d,
        one_filter_per_channel,
        several_channels,
        few_taps,
        unfused,
    )

    def vector_packets(self) -> float:
        return 14 + 2.2 * self.window.taps

    def code(self, rows: int, split: bool) -> Code:
        op, (_, weights, bias) = self.layer.head.op, self.layer.head.inputs
        assert isinstance(op, ops.Conv) and op.requant
        requant = VectorRequant.of(op.requant, self.channels)
        centred = weights.centred(weights.value).reshape(self.channels, -1).T
        biases = bias.value - self.x.zero_point * centred.sum(axis=0)
        parameters = self._by_quarter(np.stack([biases, requant.mantissas, requant.shifts]).astype(INT32))
        terms = _byte_terms(centred)
        vectors = [
            _woven(self._by_quarter(term[start : start + 4]))
            for start in range(0, self.window.taps, 4)
            for term in terms
        ]
        packed = [as_bytes(part).reshape(self.chunks, -1) for part in (parameters, *vectors)]
        return self.slide(
            "depthwise.c.j2",
            [np.concatenate(packed, axis=1)],
            split,
            self.x.zero_point,
            requant=requant,
            taps=list(np.ndindex(*self.window.size)),
            terms=len(terms),
            chunk_vectors=12 + 4 * len(vectors),
        )

    def _by_quarter(self, values: Array) -> Array:
        """From [n, channel] to [chunk, quarter, n, lane]."""
        spread = padded(np.tile(values, self.fold), 1, VECTOR)
        return spread.reshape(len(values), self.chunks, LANES, 4).transpose(1, 3, 0, 2)


def _byte_terms(weights: Array) -> list[Array]:
    """Signed bytes that add up to the weights, which take nine bits once a zero point is subtracted."""
    terms = [np.clip(weights, -128, 127)]
    while (rest := weights - sum(terms)).any():
        terms.append(np.clip(rest, -128, 127))
    return [term.astype(INT8) for term in terms]


def _woven(weights: Array) -> Array:
    """From [chunk, quarter, tap, lane] to [chunk, quarter, lane, byte].

    Fewer than four taps are interleaved less, and leave other channels' bytes in a lane. Those get weights of zero.
    """
    chunks, _, taps, _ = weights.shape
    interleaved = np.zeros((chunks, 4, LANES, 4), INT8)
    for quarter in range(4):
        half = quarter // 2 * 2
        places = {1: [quarter], 2: [half, half + 1], 3: [0, 1, 2 + quarter % 2], 4: [0, 1, 2, 3]}[taps]
        for tap, byte in enumerate(places):
            interleaved[:, quarter, :, byte] = weights[:, quarter, tap]
    return interleaved
