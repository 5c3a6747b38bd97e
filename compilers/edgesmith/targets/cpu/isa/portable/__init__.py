"""Plain C11, for any little-endian processor. Other instruction sets fall back on it."""

from dataclasses import replace
from pathlib import Path

from edgesmith.ir.tensor import FLOAT, INT8, INT16
from edgesmith.targets.cpu.isa.portable.dialect import Portable
from edgesmith.targets.cpu.isa.records import DotProduct, InstructionSet, LaneProduct, TileLimits, VectorIsa

_HERE = Path(__file__).parent
_TILE = _HERE / "gemm_tile.c.j2"

_FMA = DotProduct("fma", _TILE, FLOAT, depth=1, instructions=1, load="fload", broadcast="fsplat")
_DOT32 = DotProduct(
    "dot32", _TILE, INT8, depth=1, instructions=2, load="widen", broadcast="splat", subtract="sub"
)

PORTABLE = VectorIsa(
    "portable",
    _HERE / "es_portable.h",
    Portable(),
    lanes=4,
    alignment=8,
    dot_products={FLOAT: [_FMA], INT8: [_DOT32], INT16: [replace(_DOT32, activations=INT16)]},
    lane_products={
        FLOAT: LaneProduct("fma", ("fload",)),
        INT8: LaneProduct("dot32", ("widen",), "sub"),
        INT16: LaneProduct("dot32", ("widen_shorts",), "sub"),
    },
    tiles=TileLimits(
        registers=6, reserved=0, pixels=14, width=8, wrapped_pixels=0, matmul_width=1, unrolls=(1,)
    ),
    cycles=2.0,
    load_cycles=0.55,
    latency=4,
    in_order=False,
)

PRESETS = {"portable": InstructionSet("Plain C11 for any little-endian processor", (PORTABLE,))}


def scalar_vectors(integer_registers: int, float_registers: int) -> tuple[VectorIsa, ...]:
    """The portable vectors on an in-order core with no vector unit, whose registers are counted in fours."""
    return tuple(
        replace(
            PORTABLE,
            dot_products={dtype: PORTABLE.dot_products[dtype] for dtype in types},
            lane_products={dtype: PORTABLE.lane_products[dtype] for dtype in types},
            tiles=replace(PORTABLE.tiles, registers=registers),
            in_order=True,
        )
        for types, registers in (((INT8, INT16), integer_registers), ((FLOAT,), float_registers))
    )
