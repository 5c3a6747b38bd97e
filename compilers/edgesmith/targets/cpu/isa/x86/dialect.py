"""The loop IR's vectors on x86."""

from pathlib import Path

from edgesmith.codegen.vector.dialect import FIXED_POINT, HEADER, Dialect


class Avx2(Dialect):
    name, lanes, cycles = "avx2", 8, 0.3
    headers = (HEADER, Path(__file__).with_name("es_avx2_vector.h"))
    # A look-up of bytes would take sixteen shuffles, which is slower than scalar loads.
    routines = FIXED_POINT | {"sqrt", "gather"}


class Avx512(Dialect):
    name, lanes, cycles = "avx512", 16, 0.5
    headers = (HEADER, Path(__file__).with_name("es_avx512_vector.h"))
    routines = FIXED_POINT | {"sqrt", "gather", "lookup"}
    lookup_instructions = 24
