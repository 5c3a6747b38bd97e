"""The loop IR's vectors on x86."""

from pathlib import Path

from edgesmith.codegen.expr import VectorLoad
from edgesmith.codegen.vector.dialect import BY_FLOATS, FIXED_POINT, HEADER, Dialect


class _X86(Dialect):
    routines = FIXED_POINT | {"rescale_up", "sqrt", "silu", "signed_bits", "gather", "lookup"}
    masked_bytes: int  # the unit of its masked load

    def readable(self, load: VectorLoad) -> str:
        """A whole load of a partial copy would wait until the copy's stores have reached the cache."""
        size = load.count * load.dtype.itemsize
        if load.count == load.lanes or size % self.masked_bytes:
            return super().readable(load)
        address = self.address(load.array, load.index, load.offset)
        return f"(es_i8x{self.lanes_for(1)}[1]){{es_{self.name}_first_bytes({address}, {size})}}"


class Avx2(_X86):
    name, lanes, cycles = "avx2", 8, 0.3
    headers = (HEADER, Path(__file__).with_name("es_avx2_vector.h"))
    routines = _X86.routines | {"rescale_symmetric"}
    masked_bytes = 4
    lookup_instructions = 36


class Avx512(_X86):
    name, lanes, cycles = "avx512", 16, 0.5
    headers = (HEADER, Path(__file__).with_name("es_avx512_vector.h"))
    routines = _X86.routines | BY_FLOATS | {"in_order"}
    masked_bytes = 1
    lookup_instructions = 12  # 4 with VBMI, and 20 without
