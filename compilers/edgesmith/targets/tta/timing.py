"""A run's report, from the simulator's counters."""

from collections.abc import Sequence

from edgesmith.ir.tensor import INT16
from edgesmith.report.models import Report, RunReport, StepTime
from edgesmith.report.overheads import LAUNCH, overhead_row
from edgesmith.report.roofline import PeakRates, multiplied_type
from edgesmith.targets.hybrid.timing import HybridRun, placement_of
from edgesmith.targets.tta.core.from_adf import machine_of
from edgesmith.targets.tta.hardware import TtaHardware
from edgesmith.targets.tta.machine import Machine
from edgesmith.targets.tta.program.linking import regions
from edgesmith.targets.tta.report import TtaActivity, TtaReport, TtaUse
from edgesmith.targets.tta.simulator import Use, read_counters

# The units that can stall the core, and why they do.
_CAUSES = {"dma": "dma", "image": "gather", "store": "scatter"}


def _uses(report: Report, machine: Machine, trace: bytes) -> tuple[list[Use], dict[int, Use]]:
    """The counts of each partition's launch, and of the core's steps by their index in the report."""
    offloads = placement_of(report).offloads
    names = regions(max((len(offload.steps) for offload in offloads), default=0))
    launches: list[Use] = []
    found: dict[int, Use] = {}
    for number, offload in enumerate(offloads):
        size = len(trace) // len(offloads)
        start, *steps = read_counters(machine, names, trace[number * size :][:size]).regions.values()
        found |= dict(zip(offload.steps, steps, strict=False))
        launches.append(start)
    return launches, found


def _summed(uses: Sequence[Use], macs: int, machine: Machine, hardware: TtaHardware) -> TtaUse:
    cycles = sum(use.cycles for use in uses)
    return TtaUse(
        cycles=cycles,
        stalls={cause: sum(use.unit_stalls[unit] for use in uses) for unit, cause in _CAUSES.items()},
        lane_use=macs / (hardware.lanes * cycles) if cycles else 0,
        buses={bus.name: sum(use.bus_moves[bus.name] for use in uses) for bus in machine.buses},
        units={unit: sum(use.unit_triggers[unit] for use in uses) for unit in machine.units},
    )


def _counters(summed: TtaUse, uses: Sequence[Use], hardware: TtaHardware) -> dict[str, int]:
    return {
        "cycles": summed.cycles,
        "mac_lanes": hardware.lanes,
        "stall_cycles": sum(summed.stalls.values()),
        "mac_steps": summed.units["mac"],
        "moves": sum(summed.buses.values()),
        "transfer_bytes": sum(use.unit_work["dma"] for use in uses),
    }


def peak_rates(report: Report, hardware: TtaHardware) -> PeakRates | None:
    """The core's. None if only the host multiplies."""
    traffic = {x.step: x.transfer_bytes for section in report.sections(TtaReport) for x in section.layers}
    if not any(report.steps[at].macs for at in traffic):
        return None
    lanes, gigacycles = (
        hardware.lanes_for(2 if multiplied_type(report) == INT16 else 1),
        hardware.clock_mhz / 1e3,
    )
    method = (
        f"{lanes} MACs and {hardware.external_bytes_per_cycle} bytes of DMA a cycle, at {hardware.clock_mhz:,g} MHz."
        + " The host's layers are left out." * (len(traffic) < len(report.steps))
    )
    return PeakRates(lanes * gigacycles, hardware.external_bytes_per_cycle * gigacycles, method, traffic)


def run_report(report: Report, hardware: TtaHardware, run: HybridRun) -> RunReport:
    machine = machine_of(hardware)
    launches, uses = _uses(report, machine, run.trace)
    steps = [
        StepTime(name=step.name, op=step.op, latency_ms=estimate, counters={})
        for step, estimate in zip(report.steps, placement_of(report).step_ms, strict=True)
    ]
    rows = steps + [overhead_row(LAUNCH, number, 0) for number in range(len(launches))]
    summed = {}
    for at, use in (*uses.items(), *enumerate(launches, len(steps))):
        summed[at] = _summed([use], report.steps[at].macs if at in uses else 0, machine, hardware)
        rows[at].latency_ms = use.cycles / (hardware.clock_mhz * 1e3)
        rows[at].counters = _counters(summed[at], [use], hardware)
    every = [*launches, *uses.values()]
    total = _summed(every, sum(report.steps[at].macs for at in uses), machine, hardware)
    method = (
        "The simulator executed the encoded program from empty data memories, and counted its cycles, stalls "
        f"included. Time is those cycles at {hardware.clock_mhz:g} MHz."
    )
    if on_host := len(steps) - len(uses):
        method += f" The host ran {on_host} of the {len(steps)} steps, whose time is estimated and not in the cycles."
    return RunReport(
        target=report.target,
        device=f"{hardware.name}, simulated",
        latency_ms=sum(row.latency_ms for row in rows),
        basis="estimated" if on_host else "counted",
        method=method,
        counters=_counters(total, every, hardware),
        samples=run.samples,
        repeat=1,
        steps=rows,
        tta=TtaActivity(total=total, steps=[summed.get(at) for at in range(len(steps))]),
    )
