"""The loop IR's vectors on AArch64."""

from pathlib import Path
from types import MappingProxyType

from edgesmith.codegen.vector.dialect import FIXED_POINT, HEADER, Dialect


class Neon(Dialect):
    name, lanes = "neon", 4
    headers = (HEADER, Path(__file__).with_name("es_neon_vector.h"))
    routines = FIXED_POINT | {"rescale_up", "sqrt", "silu", "signed_bits", "gather", "lookup"}
    routine_instructions = MappingProxyType({
        "widen": 3, "float_max": 1, "multiply_high": 1, "div": 1,
        "rescale_up": 2, "rescale_positive": 2, "rescale_twice": 5, "rescale_away": 8, "rescale_even": 12,
    })  # fmt: skip
    pack_instructions = 8
