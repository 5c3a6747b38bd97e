"""How the panel kernels' weights lie on the device. That depends only on the weights and the hardware."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from edgesmith.codegen.expr import Expr, apply
from edgesmith.ir import Array, Node, ops
from edgesmith.ir.encoding import BlockEncoding
from edgesmith.ir.tensor import UINT16
from edgesmith.kernels.packing import pack, padded
from edgesmith.targets.opencl.context import Context
from edgesmith.targets.opencl.kernel import Constant
from edgesmith.targets.opencl.kernels.weights import fits_halves
from edgesmith.targets.opencl.views import HALF

# Rows are padded to a multiple of this many weights.
DEPTH_MULTIPLE = 32
# On a GPU, the 16 bytes that each of a panel's columns has in a run fill a cache line.
_GPU_WIDTH = 8
_WORD = np.dtype("<u4")


@dataclass(frozen=True, eq=False)
class Panels:
    """A panel is `width` columns of the product, which are rows of the weights.

    codes                 [panel][run][column][element], where an element is a float or a word of 32 bits of codes
    scales, zero points   [panel][block][column]
    """

    arrays: Sequence[Array]  # as the graph has them: codes or floats, and any scales and zero points
    encoding: BlockEncoding | None
    width: int
    run: int  # the elements that a work-item loads at once
    as_halves: bool  # floats are stored as float16

    @classmethod
    def of(cls, node: Node, context: Context) -> Self:
        op, hardware = node.op, context.hardware
        width, run = (hardware.vector_width, 1) if hardware.kind == "cpu" else (_GPU_WIDTH, 4)
        if isinstance(op, ops.PackedOp):
            encoding = op.encoding
            is_short = encoding.blocks > 1 and encoding.block * encoding.bits % 128
            return cls(op.weights(node).arrays, encoding, width, min(run, 2) if is_short else run, False)
        weights = node.inputs[0 if isinstance(op, ops.Gather) else 1].value
        as_halves = fits_halves(weights) and (context.options.float16 or _are_halves(weights))
        return cls([weights], None, width, run, as_halves)

    @property
    def columns(self) -> int:
        return len(self.arrays[0])

    @property
    def depth(self) -> int:
        return self.encoding.depth if self.encoding else self.arrays[0].shape[1]

    @property
    def panels(self) -> int:
        return -(-self.columns // self.width)

    @property
    def padded_depth(self) -> int:
        return self.depth + -self.depth % DEPTH_MULTIPLE

    @property
    def per_element(self) -> int:
        """Weights in an element."""
        return 32 // self.encoding.bits if self.encoding else 1

    @property
    def runs(self) -> int:
        return self.padded_depth // (self.per_element * self.run)

    @property
    def block(self) -> int:
        """Weights with one scale, padding included."""
        return self.encoding.block if self.encoding and self.encoding.blocks > 1 else self.padded_depth

    @property
    def blocks(self) -> int:
        return -(-self.padded_depth // self.block)

    def element_at(self, column: Expr, element: Expr) -> Expr:
        run = (column / self.width * self.runs + element / self.run) * self.width + apply(
            "rem", column, self.width
        )
        return run * self.run + apply("rem", element, self.run)

    def scale_at(self, column: Expr, block: Expr) -> Expr:
        return (column / self.width * self.blocks + block) * self.width + apply("rem", column, self.width)

    @functools.cached_property
    def constants(self) -> dict[str, Constant]:
        """By the names of their views."""
        columns, first = self.panels * self.width, self.arrays[0]
        dtype = _WORD if self.encoding else HALF if self.as_halves else first.dtype
        found = {"codes": Constant(columns * self.runs * self.run, dtype, self._codes)}
        for name, array in zip(("scales", "zeros"), self.arrays[1:], strict=False):
            values = array.view(HALF) if array.dtype == UINT16 else array
            found[name] = Constant(
                columns * self.blocks, values.dtype, functools.partial(self._by_block, values)
            )
        return found

    def _codes(self) -> Array:
        rows = self.arrays[0]
        if self.encoding:
            rows = np.ascontiguousarray(padded(rows, 1, self.padded_depth * self.encoding.bits // 8)).view(
                _WORD
            )
        else:
            rows = padded(rows.astype(HALF) if self.as_halves else rows, 1, self.padded_depth)
        return pack(
            rows,
            lambda column, at: (column // self.width, at // self.run, column % self.width, at % self.run),
        )

    def _by_block(self, values: Array) -> Array:
        return pack(
            padded(values, 1, self.blocks), lambda column, at: (column // self.width, at, column % self.width)
        )


def _are_halves(weights: Array) -> bool:
    """Whether float16 holds them exactly. The first row settles that for most."""
    return all(np.array_equal(part.astype(HALF), part) for part in (weights[:1], weights))
