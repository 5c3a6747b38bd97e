"""How a kernel's text reads and writes an array. A subclass can change where the bytes are, or how they move."""

from dataclasses import dataclass

import numpy as np

from edgesmith.ir import DType

HALF: DType = np.dtype(np.float16)

_FLOATS = {2: "half", 4: "float", 8: "double"}
_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long"}


def cl_type(dtype: DType, width: int = 1) -> str:
    names = _FLOATS if dtype.kind == "f" else _INTEGERS
    scalar = "u" * (dtype.kind in "ub") + names[dtype.itemsize]
    return scalar if width == 1 else f"{scalar}{width}"


@dataclass(frozen=True)
class View:
    """Indices count elements. That of a vector is its first element's, and a multiple of its width."""

    pointer: str
    dtype: DType  # as stored: halves are loaded and stored as floats
    alignment: int  # of element 0, in bytes
    space: str = "global"
    origin: str = ""  # the index of the element at the pointer, where only a part of the array is held

    def address(self, index: str) -> str:
        return f"{self.pointer} + {self._place(index)}"

    def load(self, index: str, width: int = 1) -> str:
        if self.dtype == HALF and width == 4 and self._is_aligned(4):
            return f"es_widen4(*({self.space} const uint2 *)({self.address(index)}))"
        if self.dtype == HALF:
            return f"{self._half_routine('load', width)}(0, {self.address(index)})"
        if width == 1:
            return f"{self.pointer}[{self._place(index)}]"
        if self._is_aligned(width):
            return f"(*({self.space} const {cl_type(self.dtype, width)} *)({self.address(index)}))"
        return f"vload{width}(0, {self.address(index)})"

    def halves(self, index: str) -> str:
        """Eight elements as float16, in a uint4."""
        if self.dtype == HALF and self._is_aligned(8):
            return f"(*({self.space} const uint4 *)({self.address(index)}))"
        return f"es_narrow8((float8)({self.load(index, 4)}, {self.load(f'{index} + 4', 4)}))"

    def store(self, index: str, value: str, width: int = 1) -> str:
        """A whole statement."""
        if self.dtype == HALF and width == 4 and self._is_aligned(4):
            return f"*({self.space} uint2 *)({self.address(index)}) = es_narrow4({value});"
        if self.dtype == HALF:
            return f"{self._half_routine('store', width)}({value}, 0, {self.address(index)});"
        if width == 1:
            return f"{self.pointer}[{self._place(index)}] = {value};"
        if self._is_aligned(width):
            return f"*({self.space} {cl_type(self.dtype, width)} *)({self.address(index)}) = {value};"
        return f"vstore{width}({value}, 0, {self.address(index)});"

    def _place(self, index: str) -> str:
        return f"(({index}) - ({self.origin}))" if self.origin else f"({index})"

    def _is_aligned(self, width: int) -> bool:
        """GPU compilers split vloadn into scalar loads, since it promises no alignment."""
        return self.alignment % (width * self.dtype.itemsize) == 0

    def _half_routine(self, verb: str, width: int) -> str:
        return f"v{verb}_half" if width == 1 else f"v{verb}{'a' * self._is_aligned(width)}_half{width}"


@dataclass(frozen=True)
class ValueView(View):
    """One value in place of an array."""

    def load(self, index: str, width: int = 1) -> str:
        return self.pointer

    def store(self, index: str, value: str, width: int = 1) -> str:
        return f"{self.pointer} = {value};"


@dataclass(frozen=True)
class StatusView(View):
    """The status word of a kernel that another has inlined, and that may therefore not just return."""

    leave: str = "return;"
