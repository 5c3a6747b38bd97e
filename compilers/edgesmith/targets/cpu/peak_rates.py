"""The roof of a cpu build, from the same records as the cost model."""

from edgesmith.ir import DType
from edgesmith.ir.tensor import FLOAT
from edgesmith.report.models import Report
from edgesmith.report.roofline import PeakRates, multiplied_type
from edgesmith.targets.cpu.hardware import CpuHardware
from edgesmith.targets.cpu.isa.records import InstructionSet

_LANE_BYTES = 4
# No core here starts more than two vector multiplies a cycle.
_LEAST_CYCLES = 0.5
# A sum this long hides the start and the end of a tile.
_LONG_SUM = 4096


def peak_rates(report: Report, hardware: CpuHardware) -> PeakRates:
    """Operands are held against the rate of loads from the nearest memory, as in a cache-aware roofline."""
    isa, dtype, threads = hardware.instructions, multiplied_type(report), report.options.get("threads", 1)
    macs = _macs_per_cycle(isa, dtype)
    loaded = isa.dialects[0].lanes * _LANE_BYTES / isa.vectors[0].load_cycles
    if core := isa.microcontroller:
        # The integer factor is fitted to whole layers, and a tile's inner loop does not have it.
        macs /= core.float_slowdown if dtype == FLOAT else 1
        loaded /= core.integer_slowdown
    method = (
        f"By the cost model of {hardware.level}: {macs:.3g} {dtype} MAC{'s' * (macs != 1)} and "
        f"{loaded:.3g} bytes of loads a cycle, on {threads} core{'s' * (threads > 1)} "
        f"at the description's {hardware.clock_mhz:,g} MHz."
    )
    gigacycles = threads * hardware.clock_mhz / 1e3
    return PeakRates(macs * gigacycles, loaded * gigacycles, method)


def _macs_per_cycle(isa: InstructionSet, dtype: DType) -> float:
    rates = [
        vectors.lanes * dot.depth / max(dot.instructions * vectors.cycles, _LEAST_CYCLES)
        for vectors in isa.vectors
        for dot in vectors.dot_products.get(dtype, ())
    ]
    if assembly := isa.vectors[0].assembly.get(dtype):
        rates += [
            tile.pixels * tile.channels * _LONG_SUM / assembly.tiles.tile_cycles(tile, _LONG_SUM, dtype)
            for tile in assembly.tiles.shapes
        ]
    return max(rates)
