"""Operators on packed weights. Their data and results are float32; only the constants are small integers."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from edgesmith.ir.encoding import BlockEncoding, PackedWeights, from_blocks, in_blocks
from edgesmith.ir.graph import Node, Op
from edgesmith.ir.ops.indexing import checked_indices, require_indices
from edgesmith.ir.ops.rules import require
from edgesmith.ir.tensor import FLOAT, UINT8, UINT16, Array, DType, Shape, Tensor
from edgesmith.ir.window import Span

# The interpreter decodes this many weights at a time, which stay in the cache.
_DECODED_AT_ONCE = 2**19


class Activations(StrEnum):
    """How x enters a product: as it is, or as scale * (step - zero point), with int8 steps found in each run."""

    FLOAT = "float"
    # For each block of the weights: scale = max |x| / 127, and step = x * (127 / max |x|), with ties to even.
    BLOCKS = "blocks"
    # The same for the whole row, with ties away from zero. This and the next are LiteRT's.
    ROWS = "rows"
    # For the row's range with 0: scale = (high - low) / 255, zero point = -128 - low / scale, and
    # step = zero point + x * (1 / scale). Ties go away from zero.
    ROW_RANGES = "row_ranges"
    # A last input, float32[2], has the scale and the zero point. step = round(x / scale) + zero point, with
    # ties to even. This is ONNX's DynamicQuantizeLinear, less 128.
    GIVEN = "given"

    @property
    def is_symmetric(self) -> bool:
        return self in (Activations.BLOCKS, Activations.ROWS)


@dataclass(frozen=True)
class PackedOp(Op):
    """The inputs from the second on are the encoding's constants. Tied weights are the same tensors."""

    encoding: BlockEncoding

    def constants(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """Codes, scales and, if there are any, zero points."""
        return inputs[1 : 1 + self.encoding.arrays]

    def weights(self, node: Node) -> PackedWeights:
        return PackedWeights(self.encoding, *(x.value for x in self.constants(node.inputs)))

    def _rows(self, inputs: Sequence[Tensor]) -> int:
        """Of the matrix, whose constants this checks."""
        encoding = self.encoding
        codes, scales, *zero_points = parts = self.constants(inputs)
        require(
            encoding.bits in (4, 8) and 0 < encoding.block <= encoding.depth, f"it cannot take {encoding}"
        )
        is_aligned = encoding.blocks == 1 or encoding.block * encoding.bits % 8 == 0
        require(is_aligned, "its blocks must be whole bytes")
        require(all(x.is_constant and x.rank == 2 for x in parts), "its weights must be constant matrices")
        rows = codes.shape[0]
        fits = (codes.dtype, codes.shape[1]) == (UINT8, encoding.row_bytes) and rows > 0
        require(fits, f"its codes {codes} are not rows of {encoding.depth} weights of {encoding.bits} bits")
        for x, narrow in zip((scales, *zero_points), (UINT16, UINT8), strict=False):
            fits = x.shape == (rows, encoding.blocks) and x.dtype in (narrow, FLOAT)
            require(fits, f"{x} does not have one value for each of {rows} x {encoding.blocks} blocks")
        return rows


@dataclass(frozen=True)
class PackedDense(PackedOp):
    """Inputs: x [..., K], the constants of weights [M, K], bias [M], and what `Activations.GIVEN` needs."""

    activations: Activations = Activations.FLOAT

    @property
    def bias_position(self) -> int:
        return 1 + self.encoding.arrays

    @property
    def activation_block(self) -> int:
        """How many neighbouring activations have one scale."""
        return self.encoding.block if self.activations == Activations.BLOCKS else self.encoding.depth

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        x, rows, (bias, *given) = inputs[0], self._rows(inputs), inputs[self.bias_position :]
        fits = x.dtype == FLOAT and x.shape[-1:] == (self.encoding.depth,)
        require(fits, f"its weights [{rows}, {self.encoding.depth}] do not fit {x}")
        require((bias.shape, bias.dtype) == ((rows,), FLOAT), f"its bias {bias} does not fit {rows} outputs")
        wanted = [((2,), FLOAT)] * (self.activations == Activations.GIVEN)
        require([(each.shape, each.dtype) for each in given] == wanted, "its input's scale is not as stated")
        return (*x.shape[:-1], rows), FLOAT

    def evaluate(self, node: Node, *values: Array) -> Array:
        weights, (bias, *given) = self.weights(node), values[self.bias_position :]
        x = self.rounded(values[0].reshape(-1, self.encoding.depth), *given)
        y, step = np.empty((len(x), len(bias)), FLOAT), max(_DECODED_AT_ONCE // self.encoding.depth, 64)
        for first in range(0, len(bias), step):
            y[:, first : first + step] = x @ weights.rows(slice(first, first + step)).decoded().T
        y += bias
        return y.reshape(node.output.shape)

    def rounded(self, x: Array, given: Array | None = None) -> Array:
        """The floats that its quantisation leaves of x."""
        if self.activations == Activations.FLOAT:
            return x
        blocks, zero_point = in_blocks(x, self.activation_block), np.zeros((), FLOAT)
        if given is not None:
            scale, zero_point = given
            steps = np.rint(blocks / scale) + zero_point
        elif self.activations.is_symmetric:
            peak = np.abs(blocks).max(axis=-1, keepdims=True)
            scale, scaled = peak / 127, blocks * np.where(peak > 0, 127 / peak, 0)
            steps = np.rint(scaled) if self.activations == Activations.BLOCKS else _round_away(scaled)
        else:
            low = blocks.min(axis=-1, keepdims=True, initial=0)
            span = blocks.max(axis=-1, keepdims=True, initial=0) - low
            scale = np.where(span == 0, 1, span / 255)
            zero_point = _round_away(-128 - low / scale)
            steps = _round_away(zero_point + blocks * (1 / scale))
        return from_blocks((np.clip(steps, -128, 127) - zero_point) * scale, x.shape[-1])

    def macs(self, node: Node) -> int:
        return node.output.size * self.encoding.depth

    def spans(self, node: Node, axis: int) -> dict[int, Span]:
        return {0: Span(axis)}


@dataclass(frozen=True)
class PackedGather(PackedOp):
    """Inputs: indices, which count as a `Gather`'s do, and the constants of a table. Gives those rows of it."""

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        require_indices(inputs[0], self._rows(inputs))
        return (*inputs[0].shape, self.encoding.depth), FLOAT

    def evaluate(self, node: Node, *values: Array) -> Array:
        weights = self.weights(node)
        rows = checked_indices(node, values[0], weights.shape[0])
        return weights.rows(rows.ravel()).decoded().reshape(node.output.shape)

    def spans(self, node: Node, axis: int) -> dict[int, Span]:
        return {0: Span(axis)}


def _round_away(x: Array) -> Array:
    return np.asarray(np.trunc(x.astype(np.float64) + np.copysign(0.5, x)), FLOAT)
