"""Running a bundle that this processor cannot: the emulator, and a time that is estimated without it."""

from edgesmith.errors import UnavailableError
from edgesmith.report.models import Report, RunReport, StepTime
from edgesmith.runtime.transports import INSTALL_QEMU, Qemu
from edgesmith.targets.cpu.hardware import CpuHardware, host_level
from edgesmith.targets.cpu.isa.records import InstructionSet


def find_emulator(isa: InstructionSet) -> Qemu | None:
    return Qemu.find(isa.emulator, isa.emulated_cpu)


def require_emulator(hardware: CpuHardware) -> Qemu:
    isa = hardware.instructions
    if not isa.emulated_cpu:
        raise UnavailableError(
            f"The bundle is for {hardware.level}, but this processor goes up to {host_level()}. "
            "Run it on such a machine, or compile it with --hardware native."
        )
    if emulator := find_emulator(isa):
        return emulator
    raise UnavailableError(
        f"The bundle is for {hardware.level}. Running it here needs {isa.emulator}, which is not on "
        f"the PATH. Install it with {INSTALL_QEMU}; compiling works without it."
    )


def estimated_run(report: Report, hardware: CpuHardware, samples: int) -> RunReport:
    cycles = [step.estimated_cycles or 0 for step in report.steps]
    per_ms = hardware.clock_mhz * 1e3
    return RunReport(
        target=report.target,
        device=f"{hardware.level}, emulated by {hardware.instructions.emulator}",
        latency_ms=sum(cycles) / per_ms,
        basis="estimated",
        method=f"The outputs are from the emulator, which is not timed. Time is the {sum(cycles):,} cycles "
        f"of the compiler's cost model at {hardware.clock_mhz:g} MHz. No silicon was used.",
        counters={},
        samples=samples,
        repeat=1,
        steps=[
            StepTime(name=step.name, op=step.op, latency_ms=taken / per_ms, counters={})
            for step, taken in zip(report.steps, cycles, strict=True)
        ],
    )
