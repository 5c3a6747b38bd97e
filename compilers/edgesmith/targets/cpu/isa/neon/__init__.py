"""64-bit Arm: NEON, with and without the dot product instructions, on Linux and Android."""

from dataclasses import replace
from pathlib import Path

from edgesmith.ir.tensor import FLOAT, INT8, INT16
from edgesmith.targets.cpu.isa.neon.dialect import Neon
from edgesmith.targets.cpu.isa.portable import PORTABLE
from edgesmith.targets.cpu.isa.records import (
    CodeProduct,
    CodeProducts,
    DotProduct,
    InstructionSet,
    LaneProduct,
    TileLimits,
    VectorIsa,
)

_HERE = Path(__file__).parent
_TILE = _HERE.parent / "outer_product.c.j2"

_FMA = DotProduct("fma", _TILE, FLOAT, depth=1, instructions=1, load="fload", broadcast="fsplat")
_DOT32 = DotProduct(
    "dot32", _TILE, INT16, depth=1, instructions=2, load="widen", broadcast="splat", subtract="sub"
)
# smull and sadalp. Like sdot they multiply bytes, which cannot hold a weight less its zero point.
_SDOT2 = DotProduct(
    "sdot2",
    _TILE,
    INT8,
    depth=2,
    instructions=2,
    load="load_pairs",
    broadcast="splat_pair",
    sums_activations=True,
)
_SDOT4 = replace(
    _SDOT2, routine="sdot4", depth=4, instructions=1, load="load", broadcast="splat_word", note="sdot"
)
# It is one instruction for a vector's worth of sums, but has twice the weights to load, and joins pixels in pairs.
_SMMLA = DotProduct(
    "smmla",
    _HERE / "i8mm_tile.c.j2",
    INT8,
    8,
    1,
    load="load",
    broadcast="",
    load_instructions=1,
    note="i8mm",
    paired=True,
)


def _code_products(of_nibbles: CodeProduct, of_bytes: CodeProduct, width: int) -> CodeProducts:
    by_bits = {
        4: replace(of_nibbles, unpack=("low_nibbles", "high_nibbles")),
        8: replace(of_bytes, signed=True),
    }
    return CodeProducts(_HERE / "es_neon_codes.h", by_bits, width, float_rows=min(20 // width, 8))


_SMLAL_CODES = CodeProduct("dot_nibbles", ("",), rows=4, instructions=2, partial="shorts")
_SMULL_CODES = CodeProduct("dot_bytes", ("",), rows=4, instructions=4, partial="words")
_SDOT_CODES = CodeProduct("sdot4", ("",), rows=4, instructions=1, by_lane="sdot_lane", note="sdot")
_SMMLA_CODES = replace(_SDOT_CODES, rows=8, instructions=0.6, pairs=True, note="i8mm")

_NEON = VectorIsa(
    "neon",
    _HERE / "es_neon.h",
    Neon(),
    lanes=4,
    alignment=16,
    dot_products={FLOAT: [_FMA], INT8: [_SDOT2], INT16: [_DOT32]},
    lane_products=PORTABLE.lane_products,  # its header has routines of the same names
    # Compilers spill a tile that fills all 32 registers.
    tiles=TileLimits(
        registers=29, reserved=2, pixels=14, width=8, wrapped_pixels=6, matmul_width=2, unrolls=(4, 3, 6, 2)
    ),
    cycles=0.5,
    load_cycles=0.55,
    latency=4,
    in_order=True,
    prefetches=True,
    winograd_types=(FLOAT,),
    code_products=_code_products(_SMLAL_CODES, _SMULL_CODES, width=2),
)
_NEON_DOTPROD = replace(
    _NEON,
    dot_products={**_NEON.dot_products, INT8: [_SDOT4]},
    lane_products={
        **_NEON.lane_products,
        INT8: LaneProduct("sdot4", ("widen", "rows2", "rows3", "rows4"), flip="flip"),
    },
    code_products=_code_products(_SDOT_CODES, _SDOT_CODES, width=4),
)
_NEON_I8MM = replace(
    _NEON_DOTPROD,
    dot_products={**_NEON.dot_products, INT8: [_SMMLA, _SDOT4]},
    code_products=_code_products(_SMMLA_CODES, _SMMLA_CODES, width=2),
)

_ARMV8 = InstructionSet(
    "64-bit Arm with NEON",
    (_NEON, PORTABLE),
    "aarch64",
    cpu="generic",
    user_flags="-march=armv8-a",
    user_compiler="aarch64-linux-gnu-gcc",
    macros=("aarch64", "ARM_NEON"),
    emulator="qemu-aarch64",
    emulated_cpu="cortex-a53",
)
_DOTPROD = replace(
    _ARMV8,
    summary="64-bit Arm with NEON and dot product",
    vectors=(_NEON_DOTPROD, PORTABLE),
    cpu="generic+v8_2a+dotprod",
    user_flags="-march=armv8.2-a+dotprod",
    macros=(*_ARMV8.macros, "ARM_FEATURE_DOTPROD"),
    emulated_cpu="cortex-a76",
)
_I8MM = replace(
    _DOTPROD,
    summary="64-bit Arm with NEON, dot product and int8 matrix products",
    vectors=(_NEON_I8MM, PORTABLE),
    cpu=f"{_DOTPROD.cpu}+i8mm",
    user_flags=f"{_DOTPROD.user_flags}+i8mm",
    macros=(*_DOTPROD.macros, "ARM_FEATURE_MATMUL_INT8"),
    emulated_cpu="max",
)


def _android(isa: InstructionSet) -> InstructionSet:
    compiler = "aarch64-linux-android24-clang"
    return replace(isa, summary=f"Android on {isa.summary}", system="linux-android", user_compiler=compiler)


PRESETS = {
    "aarch64": _ARMV8,
    "aarch64-dotprod": _DOTPROD,
    "aarch64-i8mm": _I8MM,
    "android": _android(_ARMV8),
    "android-dotprod": _android(_DOTPROD),
}
