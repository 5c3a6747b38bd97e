"""x86-64: AVX2 and AVX-512, each with and without the VNNI dot products."""

from dataclasses import replace
from pathlib import Path

from edgesmith.ir.tensor import FLOAT, INT8, INT16, UINT8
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
from edgesmith.targets.cpu.isa.x86.dialect import Avx2, Avx512

_HERE = Path(__file__).parent
_TILE = _HERE.parent / "outer_product.c.j2"

_FMA = DotProduct("fma", _TILE, FLOAT, depth=1, instructions=1, load="fload", broadcast="fsplat")
# vpmaddwd, which multiplies pairs of int16, and an add.
_DOT16 = DotProduct(
    "dot16",
    _TILE,
    INT16,
    depth=2,
    instructions=2,
    load="widen16",
    load_instructions=1,
    broadcast="splat_word",
    subtract="sub16",
)
# vpdpbusd, which multiplies four unsigned bytes by four signed ones.
_DOT8 = DotProduct(
    "dot8",
    _TILE,
    UINT8,
    depth=4,
    instructions=1,
    load="load",
    broadcast="splat_word",
    convert="unsign",
    offset=128,
    sums_activations=True,
    note="vnni",
)
# vpmaddubsw, whose int16 sums hold 16 products of a nibble and a byte.
_NIBBLES = CodeProduct(
    "dot_nibbles", ("low_nibbles", "high_nibbles"), rows=5, instructions=2, partial="shorts"
)
_CODES = CodeProducts(
    _HERE / "es_x86_codes.h",
    {4: _NIBBLES, 8: CodeProduct("dot_widened", ("even_bytes", "odd_bytes"), 5, 2, INT16)},
    width=2,
    float_rows=6,
    bounded=CodeProduct("dot_bounded", ("",), 3, 2, UINT8, "shorts", signed=True, note="bounded"),
)

_AVX2 = VectorIsa(
    "avx2",
    _HERE / "es_avx2.h",
    Avx2(),
    lanes=8,
    alignment=32,
    dot_products={FLOAT: [_FMA], INT8: [replace(_DOT16, convert="widen16")], INT16: [_DOT16]},
    lane_products={
        FLOAT: LaneProduct("fma", ("fload",)),
        INT8: LaneProduct("dot16", ("widen", "interleave16"), "sub16"),
        INT16: LaneProduct("dot16", ("widen_shorts", "interleave_shorts"), "sub16"),
    },
    tiles=TileLimits(
        registers=16, reserved=2, pixels=14, width=8, wrapped_pixels=6, matmul_width=2, unrolls=(4, 3, 6, 2)
    ),
    cycles=0.3,
    load_cycles=0.55,
    latency=4,
    in_order=False,
    prefetches=True,
    winograd_types=(FLOAT, INT8),
    code_products=_CODES,
)
_AVX512 = replace(
    _AVX2,
    name="avx512",
    header=_HERE / "es_avx512.h",
    dialect=Avx512(),
    lanes=16,
    alignment=64,
    # Clang spills a tile of 28 sums.
    tiles=replace(_AVX2.tiles, registers=32, reserved=3),
    cycles=0.5,
    code_products=replace(_CODES, width=4),
)


_BYTE_ROWS = LaneProduct("dot8", ("widen", "rows2", "rows3", "rows4"), flip="flip", offset=128)


def _with_byte_rows(isa: InstructionSet) -> InstructionSet:
    """Depthwise products of bytes pay only with AVX-512's shuffles."""
    widest, *others = isa.vectors
    return replace(
        isa, vectors=(replace(widest, lane_products={**widest.lane_products, INT8: _BYTE_ROWS}), *others)
    )


def _preset(summary: str, level: str, macros: tuple[str, ...], *vectors: VectorIsa) -> InstructionSet:
    return InstructionSet(
        summary,
        (*vectors, PORTABLE),
        "x86_64",
        cpu=level.replace("-", "_"),
        zig_flags=(f"-I{_HERE / 'quick'}",),
        user_flags=f"-march={level}",
        macros=macros,
    )


def _with_feature(base: InstructionSet, summary: str, feature: str) -> InstructionSet:
    return replace(
        base,
        summary=summary,
        cpu=f"{base.cpu}+{feature}",
        user_flags=f"{base.user_flags} -m{feature}",
        macros=(*base.macros, feature.upper()),
    )


def _with_byte_products(vectors: VectorIsa) -> VectorIsa:
    assert vectors.code_products
    of_bytes = CodeProduct("dot_codes", ("",), rows=5, instructions=1, note="vnni")
    by_bits = {4: replace(of_bytes, unpack=_NIBBLES.unpack), 8: of_bytes}
    return replace(
        vectors,
        dot_products={FLOAT: [_FMA], INT8: [_DOT8], INT16: [replace(_DOT16, instructions=1)]},
        code_products=replace(vectors.code_products, by_bits=by_bits, bounded=None),
    )


def _with_vnni(base: InstructionSet, summary: str, feature: str) -> InstructionSet:
    return replace(
        # Otherwise Clang splits some vpdpwssd into a multiply and an add.
        _with_feature(replace(base, cpu=f"{base.cpu}+fast_dpwssd"), summary, feature),
        vectors=(*map(_with_byte_products, base.vectors[:-1]), PORTABLE),
    )


_V2 = _preset("x86-64 with SSE4.2; plain C11", "x86-64-v2", ("x86_64", "SSE4_2", "POPCNT"))
_V3 = _preset("x86-64 with AVX2", "x86-64-v3", (*_V2.macros, "AVX2", "FMA", "BMI2"), _AVX2)
_V4_MACROS = (*_V3.macros, "AVX512F", "AVX512BW", "AVX512CD", "AVX512DQ", "AVX512VL")
_V4 = replace(_preset("x86-64 with AVX-512", "x86-64-v4", _V4_MACROS, _AVX512, _AVX2), cache_bytes=2**20)
_V4_VNNI = _with_byte_rows(_with_vnni(_V4, "x86-64 with AVX-512 and VNNI", "avx512vnni"))

PRESETS = {
    "x86-64": _preset("Any x86-64; plain C11", "x86-64", ("x86_64",)),
    "x86-64-v2": _V2,
    "x86-64-v3": _V3,
    "x86-64-v3-vnni": _with_vnni(_V3, "x86-64 with AVX2 and AVX-VNNI", "avxvnni"),
    "x86-64-v4": _V4,
    "x86-64-v4-vnni": _V4_VNNI,
    "x86-64-v4-vbmi": _with_feature(_V4_VNNI, "x86-64 with AVX-512, VNNI and VBMI", "avx512vbmi"),
}
