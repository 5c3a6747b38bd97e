"""A builder that can look back at how a tensor was made."""

from collections.abc import Callable

from edgesmith.errors import UnsupportedError
from edgesmith.formats.bounds import Bounds
from edgesmith.formats.onnx.dynamic import DynamicTensors
from edgesmith.ir import Array, Builder, Op, Quant, Tensor, ops
from edgesmith.ir.extents import ExtentBuilder
from edgesmith.ir.interpreter import evaluate
from edgesmith.ir.ops.scaled import DequantizeBlocks

# A few bytes of a file can ask for any number of large constants.
MAX_FOLDED_BYTES = 2**32

# Gives the value that a tensor is fixed at, where it decides a shape but is not constant; or None.
Pin = Callable[[Builder, Tensor], Array | None]


class ImportBuilder(ExtentBuilder):
    def __init__(self, bounds: Bounds, pin: Pin | None = None) -> None:
        super().__init__()
        self.bounds = bounds
        self.pin = pin
        self.dynamic = DynamicTensors()
        self._folded_bytes = 0

    def add(self, op: Op, *inputs: Tensor, quant: Quant | None = None, name: str = "") -> Tensor:
        output = super().add(op, *inputs, quant=quant, name=name)
        if output.is_constant and output.value.base is None:
            self.count_folded(output.nbytes)
        return output

    def count_folded(self, size: int) -> None:
        self._folded_bytes += size
        if self._folded_bytes > MAX_FOLDED_BYTES:
            raise UnsupportedError("the constants that the model computes pass the limit of 4 GiB")

    def operand(self, x: Tensor | None, op: Op) -> Tensor | None:
        """The first input of the node that makes `x`, if that is an `op`."""
        node = self.made.get(x) if x else None
        return node.inputs[0] if node and node.op == op else None

    def stored(self, x: Tensor, *axes: int) -> Tensor:
        """The constant that `x` dequantises, if it has one scale or has them along `axes`; else `x`."""
        source = self.operand(x, ops.Dequantize())
        return source if source and source.is_constant and source.q.axis in (None, *axes) else x

    def known(self, x: Tensor) -> Array | None:
        """The value of `x`, if it is the same in every run."""
        if self.varies(x):
            return None
        if (maker := self.made.get(x)) and isinstance(maker.op, DequantizeBlocks):
            return maker.op.stored(maker).values()
        source = self.stored(x, *range(x.rank))
        return x.data if source is x else evaluate(self.made[x], [source.value])
