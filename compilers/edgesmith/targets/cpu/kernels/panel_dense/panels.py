"""The weights' layout. A *panel* is the weights of one vector of channels, and a lane of it is one channel.

The panels follow each other, so a kernel can read any few of them side by side. The last one moves back over channels
that the one before has, rather than be partly empty. The layout depends on the weights and the instruction set alone,
so tied layers pack equal arrays, which the bundle stores once.
"""

import math
from functools import cached_property

import numpy as np

from edgesmith.ir import Array, Node, ops
from edgesmith.ir.encoding import PackedWeights, in_blocks
from edgesmith.ir.tensor import FLOAT, INT8, INT16, INT32, UINT8, UINT16
from edgesmith.kernels.packing import by_vector, overlapped, pack, padded
from edgesmith.targets.cpu.isa.records import CodeProduct, VectorIsa
from edgesmith.targets.cpu.kernels.panel_dense.bounded import longest_run, spill

# Partial sums hold the products of this many operands.
_MOST_OPERANDS = 8


class Panels:
    """Float weights, as [panel][k][lane]. They are float16 where that loses nothing."""

    def __init__(self, weights: Array, lanes: int) -> None:
        self._floats, self.lanes = weights, lanes
        self.channels, self.depth = len(weights), int(weights.shape[1])
        self.block, self.blocks, self.words, self.fields = self.depth, 1, self.depth, 1

    @property
    def count(self) -> int:
        return -(-self.channels // self.lanes)

    def in_panels(self, values: Array) -> Array:
        """[channel, column] as [panel][column][lane]."""
        whole = overlapped(values, self.lanes) if self.channels >= self.lanes else values
        return np.ascontiguousarray(pack(whole, by_vector(self.lanes)))

    @cached_property
    def word_bytes(self) -> int:
        def are_halves(rows: Array) -> bool:
            with np.errstate(over="ignore"):
                return np.array_equal(rows.astype(np.float16), rows)

        return 2 if are_halves(self._floats[:1]) and are_halves(self._floats) else 4

    @property
    def about(self) -> str:
        return f"float{8 * self.word_bytes}"

    @property
    def nbytes(self) -> int:
        return self.count * self.lanes * self.blocks * self.words * self.word_bytes

    def arrays(self) -> dict[str, Array]:
        halves = self.word_bytes == 2
        return {
            "words": self.in_panels(self._floats.astype(np.float16).view(UINT16) if halves else self._floats)
        }


class CodePanels(Panels):
    """Codes as [panel][block][word][lane], and scales and zero points as [panel][block][lane].

    A word has 32 bits, and a *field* of it is one code. A *run* is the words whose products share partial sums.
    """

    word_bytes = 4

    def __init__(self, weights: PackedWeights, vectors: VectorIsa) -> None:
        assert vectors.code_products
        self.weights, self.lanes, encoding = weights, vectors.lanes, weights.encoding
        self.channels, self.depth = weights.shape
        self.bits, self.block, self.blocks = encoding.bits, encoding.block, encoding.blocks
        self.fields = 32 // self.bits
        unit = 32 if -self.block % 32 <= self.block // 16 else 8
        self.words = -(-self.block // unit) * unit // self.fields
        self.product: CodeProduct = vectors.code_products.by_bits[self.bits]
        self.run = math.gcd(self.words, _MOST_OPERANDS // len(self.product.unpack))
        self.is_bounded = False
        zero_points = weights.zero_points
        is_whole = zero_points is None or zero_points.dtype != FLOAT
        if vectors.code_products.bounded and (self.bits, self.blocks) == (8, 1) and is_whole:
            sample = weights.rows(slice(None, None, max(self.count // 16, 1)))
            if run := longest_run(self._centred(sample), self.run, self.lanes):
                self.is_bounded, self.product, self.run = True, vectors.code_products.bounded, run

    @property
    def about(self) -> str:
        return f"int{self.bits}"

    @property
    def has_zero_points(self) -> bool:
        """Bounded weights are stored less theirs."""
        return self.weights.zero_points is not None and not self.is_bounded

    @property
    def places(self) -> list[int]:
        """For each field of a word, which of the word's weights it holds."""
        operands = len(self.product.unpack)
        return [at % operands * (self.fields // operands) + at // operands for at in range(self.fields)]

    def _in_words(self, values: Array) -> Array:
        """[channel, k] as [channel, word, weight], with zeros after each block."""
        blocks = padded(in_blocks(values, self.block), 2, self.words * self.fields)
        return blocks.reshape(len(values), -1, self.fields)

    def _centred(self, weights: PackedWeights) -> Array:
        return self._in_words(weights.unpacked_codes().astype(INT16) - weights.real_zero_points())

    def _padded_codes(self) -> Array:
        return self._in_words(self.weights.unpacked_codes())

    def row_sums(self) -> Array:
        """Of each channel's real weights, padding included: what an activation's zero point is multiplied by."""
        weights = self.weights
        if self.is_bounded:
            sums = self._centred(weights).sum(axis=(1, 2))[:, None]
        else:
            codes = self._padded_codes().reshape(self.channels, self.blocks, -1)
            sums = codes.sum(axis=2, dtype=np.int64) - weights.real_zero_points() * np.float64(codes.shape[2])
        return np.asarray((sums * weights.real_scales().astype(np.float64)).sum(axis=1), FLOAT)

    def arrays(self) -> dict[str, Array]:
        weights = self.weights
        tables = {"scales": self.in_panels(weights.scales)}
        if self.is_bounded:
            centred = self._centred(weights)
            panels = self.in_panels(centred.reshape(self.channels, -1))
            by_word = panels.reshape(self.count, self.words, self.fields, self.lanes).swapaxes(2, 3)
            kept, spilled = spill(by_word, self.run)
            return {"words": kept.astype(INT8, order="C").view(INT32)} | tables | spilled
        if weights.zero_points is not None:
            tables["zeros"] = self.in_panels(weights.zero_points)
        fields = self._padded_codes()[..., self.places]
        if self.bits == 4:
            fields = fields[..., ::2] | fields[..., 1::2] << 4
        stored = np.ascontiguousarray(fields ^ UINT8.type(128 * self.product.signed))
        return {"words": self.in_panels(stored.view(INT32)[..., 0])} | tables


def panels_of(node: Node, vectors: VectorIsa) -> Panels:
    if isinstance(node.op, ops.PackedOp):
        return CodePanels(node.op.weights(node), vectors)
    return Panels(node.inputs[isinstance(node.op, ops.Dense)].value, vectors.lanes)
