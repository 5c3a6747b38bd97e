"""Prints the loop IR as OpenCL C."""

from edgesmith.codegen.emit import Emitter
from edgesmith.codegen.expr import Apply, Expr
from edgesmith.ir import DType
from edgesmith.ir.tensor import FLOAT
from edgesmith.targets.opencl.kernel import STATUS, Views


class OpenClEmitter(Emitter):
    def __init__(self, views: Views) -> None:
        self.views = views

    def load(self, array: str, index: str) -> str:
        return self.views[array].load(index)

    def store(self, array: str, index: str, value: str) -> str:
        return self.views[array].store(index, value)

    def literal(self, value: float, dtype: DType) -> str:
        """OpenCL's long has 64 bits, and it has no long long."""
        return super().literal(value, dtype).replace("ll", "l")

    def bare(self, expr: Expr) -> str:
        """A device's own float division may be inexact; rounded.cl has one that is not."""
        if isinstance(expr, Apply) and (expr.function, expr.dtype) == ("div", FLOAT):
            return f"es_div({', '.join(map(self.bare, expr.arguments))})"
        return super().bare(expr)

    def failure(self) -> str:
        """Many work-items may fail at once."""
        return f"atomic_xchg({self.views[STATUS].pointer}, ES_BAD_INDEX); return;"
