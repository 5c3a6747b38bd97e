"""From the emulator's counters to a run report: exact counts, and the time and energy estimated from them."""

import numpy as np

from edgesmith.ir import Array
from edgesmith.report.models import Report, Roofline, RunReport, StepInfo, StepTime
from edgesmith.report.roofline import PeakRates, operands, tensor_bytes
from edgesmith.runtime.protocol import Counts
from edgesmith.targets.dsp.hardware import PEAK_MACS_PER_PACKET, DspHardware
from edgesmith.targets.dsp.report import DspReport

# In the order of es_platform.h. With threads, es_threads.h adds the last.
COUNTERS = ("packets", "instructions", "hvx_instructions", "critical_packets")
WRAP = 2**32
# Plain loops take fewer instructions than this for a multiply-accumulate.
_INSTRUCTIONS_PER_MAC = 16


def run_report(report: Report, hardware: DspHardware, counts: Counts, samples: int, repeat: int) -> RunReport:
    taken = np.maximum(counts.steps - counts.idle, 0)
    whole = _named(_unwrapped(counts.whole - counts.idle, taken.sum(axis=0)))
    counted = [_named(values) for values in taken]
    traffic = [_traffic_bytes(report, step, hardware) for step in report.steps]
    threads = report.options.get("threads", 1)
    contexts = [threads if _is_shared(counters) else 1 for counters in counted]
    stalls = [
        cycles / sharing for cycles, sharing in zip(_stall_cycles(report, hardware), contexts, strict=True)
    ]
    latency, energy = _estimates(hardware, whole, sum(stalls), sum(traffic), sum(map(_is_shared, counted)))
    method = (
        f"Packets are counted by QEMU. Time is packets x {hardware.cycles_per_packet:g} cycles at "
        f"{hardware.clock_mhz:g} MHz, plus {sum(stalls):,.0f} cycles of stalls, "
        f"plus {sum(traffic):,} bytes of memory traffic at "
        f"{hardware.memory_gb_per_s:g} GB/s. Energy is {hardware.packet_pj:g} pJ a packet, "
        f"{hardware.hvx_instruction_pj:g} pJ an HVX instruction, {hardware.memory_pj_per_byte:g} pJ a byte "
        f"of traffic and {hardware.static_mw:g} mW throughout. No silicon was used."
    )
    if threads > 1:
        method += (
            " The parts of a step ran in turn; its time takes the longest part, "
            f"and {hardware.join_packets:,} packets to start and join them."
        )
    if long := [
        step.name for step, counters in zip(report.steps, counted, strict=True) if _may_wrap(step, counters)
    ]:
        method += f" The counters have 32 bits, so the figures may be too low for: {', '.join(long)}."
    return RunReport(
        target=report.target,
        device=f"Hexagon v66 with HVX, {threads} thread{'s' * (threads > 1)}, emulated by qemu-hexagon",
        latency_ms=latency,
        energy_uj=energy,
        basis="estimated",
        method=method,
        counters=whole,
        samples=samples,
        repeat=repeat,
        steps=[
            _step_time(hardware, *step)
            for step in zip(report.steps, counted, stalls, traffic, contexts, strict=True)
        ],
    )


def peak_rates(report: Report, hardware: DspHardware) -> PeakRates:
    threads = report.options.get("threads", 1)
    method = (
        f"{threads} x {PEAK_MACS_PER_PACKET} MACs a packet, of {hardware.cycles_per_packet:g} cycles at "
        f"{hardware.clock_mhz:,g} MHz, and the description's rate of main memory."
    )
    traffic = {at: _traffic_bytes(report, step, hardware) for at, step in enumerate(report.steps)}
    gmacs = threads * PEAK_MACS_PER_PACKET / hardware.computing_ms(1) / 1e6
    return PeakRates(gmacs, hardware.memory_gb_per_s, method, traffic)


def _stall_cycles(report: Report, hardware: DspHardware) -> list[float]:
    """For each step. A bundle whose report lacks the section has none."""
    found = [hardware.stall_cycles(step) for section in report.sections(DspReport) for step in section.stalls]
    return found or [0] * len(report.steps)


def _step_time(
    hardware: DspHardware,
    step: StepInfo,
    counters: dict[str, int],
    stalls: float,
    traffic: int,
    contexts: int,
) -> StepTime:
    latency, energy = _estimates(hardware, counters, stalls, traffic, joins=int(contexts > 1))
    waiting = hardware.memory_ms(traffic)
    least = max(hardware.computing_ms(step.macs / PEAK_MACS_PER_PACKET / contexts), waiting)
    roofline = Roofline(
        traffic_bytes=traffic,
        macs_per_byte=step.macs / traffic if traffic else None,
        attainable_gmacs=step.macs / least / 1e6 if least else 0,
        attained_gmacs=step.macs / latency / 1e6 if latency else 0,
        bound="memory" if 2 * waiting > latency else "compute",
    )
    return StepTime(
        name=step.name, op=step.op, latency_ms=latency, energy_uj=energy, counters=counters, roofline=roofline
    )


def _estimates(
    hardware: DspHardware, counters: dict[str, int], stalls: float, traffic: int, joins: int
) -> tuple[float, float]:
    """Milliseconds and microjoules."""
    latency = hardware.milliseconds(_critical(counters) + joins * hardware.join_packets, stalls, traffic)
    return latency, hardware.microjoules(counters["packets"], counters["hvx_instructions"], traffic, latency)


def _critical(counters: dict[str, int]) -> int:
    return counters.get("critical_packets", counters["packets"])


def _is_shared(counters: dict[str, int]) -> bool:
    return _critical(counters) < counters["packets"]


def _named(values: Array) -> dict[str, int]:
    return dict(zip(COUNTERS[: len(values)], map(int, values), strict=True))


def _unwrapped(whole: Array, summed: Array) -> Array:
    """Undoes counter overflow. A run is its steps and a few packets more, so their sum gives the wraps."""
    return np.asarray(whole + WRAP * np.round((summed - whole) / WRAP))


def _may_wrap(step: StepInfo, counters: dict[str, int]) -> bool:
    """The scalar unit did whatever multiply-accumulates the step's HVX instructions cannot account for."""
    scalar_macs = step.macs - counters["hvx_instructions"] * PEAK_MACS_PER_PACKET
    return max(step.macs, scalar_macs * _INSTRUCTIONS_PER_MAC) >= WRAP


def _traffic_bytes(report: Report, step: StepInfo, hardware: DspHardware) -> int:
    """A step's constants, once; and its inputs and its output too, unless the arena stays in the cache."""
    cached = report.memory.arena_bytes <= hardware.cache_bytes
    return sum(tensor_bytes(tensor) for tensor in operands(report, step) if tensor.constant or not cached)
