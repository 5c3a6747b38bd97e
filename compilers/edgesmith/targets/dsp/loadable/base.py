"""What the generic kernels share. Their code is the runtime's, so a layer is only records and constants."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property

from edgesmith.codegen.kernel import Code
from edgesmith.ir import Array
from edgesmith.kernels.selection import TunedKernel
from edgesmith.memory.plan import KernelCall
from edgesmith.targets.dsp.hardware import DspHardware
from edgesmith.targets.dsp.loadable.records import Invocation


class GenericKernel(TunedKernel[DspHardware]):
    def constants(self) -> list[Array]:
        """The layer's constants, packed into at most one array."""
        return []

    @cached_property
    def _code(self) -> Code:
        return Code("", self.constants())

    def code(self, rows: int, split: bool) -> Code:
        return self._code

    @abstractmethod
    def invocations(self, call: KernelCall["GenericKernel"]) -> Iterator[Invocation]:
        """The records for one call of the plan. The offset of the constants is filled in later."""

    def output_bytes(self, rows: int) -> int:
        return rows * self.layer.row_bytes
