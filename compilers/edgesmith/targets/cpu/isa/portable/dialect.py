"""Plain C11 as a dialect of one lane: a loop computes four scalars side by side where that saves work."""

from edgesmith.codegen.vector.dialect import Dialect
from edgesmith.ir import DType


class Portable(Dialect):
    name, lanes = "portable", 1
    headers = ()
    routines = frozenset()

    def registers(self, name: str, dtype: DType) -> list[str]:
        return [f"{name}.lane[{at}]" for at in range(4)]
