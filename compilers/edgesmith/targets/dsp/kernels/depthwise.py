"""Depthwise convolution.

Four taps are interleaved so that a 32-bit lane has one channel's byte from each, as a dot product needs. That
makes four vectors of sums, the *quarters*: quarter q has channels q, q + 4, ... of the chunk.
"""

import math

import numpy as np

from edgesmith.codegen.kernel import Code
from edgesmith.ir import Array, ops
from edgesmith.ir.tensor import INT8
from edgesmith.kernels.contraction import Contraction
from edgesmith.kernels.layer_rules import one_filter_per_channel, window_2d
from edgesmith.kernels.packing import as_bytes, pack
from edgesmith.kernels.rules import rule
from edgesmith.schedule.layer import Layer
from edgesmith.targets.dsp.hardware import DspHardware
from edgesmith.targets.dsp.kernels import rules
from edgesmith.targets.dsp.kernels.base import LANES, VECTOR, by_quarter, divide_up
from edgesmith.targets.dsp.kernels.epilogue import LEAST_FILL, ByteEpilogue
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


RULES = (rules.int8, rules.constant_weights, window_2d, one_filter_per_channel, several_channels, few_taps)


class Depthwise(SlidingKernel):
    name = "depthwise"
    label = "hvx depthwise"
    heads = (ops.Conv,)
    rules = (*RULES, rules.fused_byte_map)

    @classmethod
    def gains_by_fusing(cls, layer: Layer, hardware: DspHardware) -> bool:
        """A long rescaling leaves no registers for the table."""
        kernel = cls(layer, hardware)
        vectors = divide_up(kernel.out_width, kernel.fold) * kernel.chunks
        is_full = kernel.out_width * kernel.channels >= LEAST_FILL * vectors * VECTOR
        return is_full and not ByteEpilogue(layer).is_long

    def vector_packets(self) -> float:
        return 14 + 2.2 * self.window.taps

    def code(self, rows: int, split: bool) -> Code:
        contraction = Contraction.of(self.layer.head)
        table = ByteEpilogue(self.layer).parameters(contraction.folded_bias())
        parameters = self._by_quarter(table)
        terms = contraction.byte_terms()
        vectors = [
            _interleaved(self._by_quarter(term[:, start : start + 4, 0]))
            for start in range(0, self.window.taps, 4)
            for term in terms
        ]
        packed = [as_bytes(part).reshape(self.chunks, -1) for part in (parameters, *vectors)]
        epilogue = ByteEpilogue(self.layer, [np.concatenate(packed, axis=1)])
        return self.slide(
            "depthwise.c.j2",
            epilogue.constants,
            split,
            self.x.zero_point,
            epilogue=epilogue,
            taps=list(np.ndindex(*self.window.size)),
            terms=len(terms),
            chunk_vectors=12 + 4 * len(vectors),
        )

    def _by_quarter(self, values: Array) -> Array:
        """From [channel, n] to [chunk, quarter, n, lane], for all the pixels of a place."""
        return pack(np.tile(values, (self.fold, 1)), by_quarter)


def _interleaved(weights: Array) -> Array:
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
