"""A run's report, from the simulator's counters."""

from collections.abc import Sequence

from edgesmith.report.models import Report, RunReport, StepTime
from edgesmith.report.tta import TtaActivity, TtaUse
from edgesmith.targets.hybrid.timing import HybridRun, placement_of
from edgesmith.targets.tta.core.adopt import machine_of
from edgesmith.targets.tta.hardware import TtaHardware
from edgesmith.targets.tta.machine import Machine
from edgesmith.targets.tta.program.linking import regions
from edgesmith.targets.tta.simulator import Use, read_counters

# The units that can hold the core, and why they do.
_CAUSES = {"dma": "dma", "image": "gather", "store": "scatter"}


def _uses(report: Report, machine: Machine, trace: bytes) -> dict[int, list[Use]]:
    """By step of the report. A partition's start counts with its first step."""
    offloads = placement_of(report).offloads
    names = regions(max((len(offload.steps) for offload in offloads), default=0))
    found: dict[int, list[Use]] = {}
    for number, offload in enumerate(offloads):
        size = len(trace) // len(offloads)
        start, *steps = read_counters(machine, names, trace[number * size :][:size]).regions.values()
        found |= {step: [use] for step, use in zip(offload.steps, steps, strict=False)}
        found[offload.steps[0]].append(start)
    return found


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


def run_report(report: Report, hardware: TtaHardware, run: HybridRun) -> RunReport:
    machine = machine_of(hardware)
    uses = _uses(report, machine, run.trace)
    summed = {at: _summed(own, report.steps[at].macs, machine, hardware) for at, own in uses.items()}
    steps = [
        StepTime(
            name=step.name,
            op=step.op,
            latency_ms=summed[at].cycles / (hardware.clock_mhz * 1e3) if at in uses else estimate,
            counters=_counters(summed[at], uses[at], hardware) if at in uses else {},
        )
        for at, (step, estimate) in enumerate(zip(report.steps, placement_of(report).step_ms, strict=True))
    ]
    every = [use for own in uses.values() for use in own]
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
        latency_ms=sum(step.latency_ms for step in steps),
        basis="estimated" if on_host else "counted",
        method=method,
        counters=_counters(total, every, hardware),
        samples=run.samples,
        repeat=1,
        steps=steps,
        tta=TtaActivity(total=total, steps=[summed.get(at) for at in range(len(steps))]),
    )
