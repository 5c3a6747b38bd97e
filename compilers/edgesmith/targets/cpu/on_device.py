"""Runs a cpu bundle on a Linux board or a phone."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace

from edgesmith.devices import Device
from edgesmith.devices.programs import DeviceToolchain
from edgesmith.report.device import DeviceInfo
from edgesmith.report.models import Report, RunReport
from edgesmith.runtime.launch import Launch
from edgesmith.runtime.protocol import Job, Signature
from edgesmith.runtime.runner import Runner
from edgesmith.runtime.transports import Program
from edgesmith.targets.base import Build, Execution, JobRunner
from edgesmith.targets.c.sources import Platform
from edgesmith.targets.c.target import CTarget, other_sources, runner_program
from edgesmith.targets.cpu import emulation
from edgesmith.targets.cpu.hardware import CpuHardware, host_architecture
from edgesmith.targets.cpu.isa import INSTRUCTION_SETS
from edgesmith.targets.cpu.isa.records import InstructionSet
from edgesmith.targets.cpu.platforms import platform_for

# Linux's names for what a compiler's macros stand for. The others are the macros in lower case.
_FEATURES = {
    "ARM_NEON": "asimd",
    "ARM_FEATURE_DOTPROD": "asimddp",
    "ARM_FEATURE_MATMUL_INT8": "i8mm",
    "AVXVNNI": "avx_vnni",
    "AVX512VNNI": "avx512_vnni",
    "riscv_v": "v",
}


def best_level(info: DeviceInfo) -> str:
    systems = ("", f"linux-{info.system}")
    return next(
        level
        for level, isa in reversed(INSTRUCTION_SETS.items())
        if isa.system in systems and isa.architecture in ("", info.architecture) and not _lacking(isa, info)
    )


def device_platform(hardware: CpuHardware, chain: DeviceToolchain) -> Platform:
    """With the flags that compile the network for the device. Raises if that cannot run it."""
    isa, platform, info = hardware.instructions, platform_for(hardware), chain.device.info
    _require_instructions(hardware, chain.device)
    # The object that the compile built to learn its size is then used again.
    is_built = (isa.architecture or host_architecture()) == info.architecture
    return replace(platform, zig_flags=platform.elf_flags if is_built else chain.flags)


@contextlib.contextmanager
def deploy_on_system(target: CTarget[CpuHardware], build: Build, device: Device) -> Iterator[JobRunner]:
    report, info, chain = build.report, device.info, DeviceToolchain(device)
    hardware = target.hardware(report.hardware)
    platform = device_platform(hardware, chain)
    executable = runner_program(build, platform, platform.libraries, {}, link=chain.program)
    with Runner(Program(executable), Signature.of(report)).installed(device) as ask:

        def run(job: Job) -> Execution:
            repeat = target.default_repeat(report) if job.repeat is None else job.repeat
            answer, timing = ask(replace(job, repeat=0 if info.emulator else repeat)), None
            if answer.counts:
                timing = target.run_report(report, hardware, answer.counts, job.samples, repeat)
                timing.device = with_threads(info.title, report)
            elif repeat:
                timing = _emulated_run(report, hardware, info, job.samples)
            return Execution(answer.outputs, answer.state, timing)

        yield run


def launch_on_system(
    build: Build, files: Mapping[str, bytes], hardware: CpuHardware, device: Device
) -> Launch:
    info, chain = device.info, DeviceToolchain(device)
    platform = device_platform(hardware, chain)
    linked = [*other_sources(files), *platform.libraries]
    executable = runner_program(build, platform, linked, files, link=chain.program)
    return Launch(
        Program(executable), device, with_threads(info.title, build.report), is_timed=not info.emulator
    )


def with_threads(processor: str, report: Report) -> str:
    threads = report.options.get("threads", 1)
    return f"{processor}, {threads} thread{'s' * (threads > 1)}"


def _emulated_run(report: Report, hardware: CpuHardware, info: DeviceInfo, samples: int) -> RunReport:
    method = (
        f"The outputs are from {info.name}, which is {info.emulator} and so is not timed. Time is the cycles of "
        f"the compiler's cost model at {hardware.clock_mhz:g} MHz. No silicon was used."
    )
    run = emulation.estimated_run(report, hardware, samples, None)
    return run.model_copy(update={"device": info.title, "method": method})


def _lacking(isa: InstructionSet, info: DeviceInfo) -> list[str]:
    needed = (_FEATURES.get(macro, macro.lower()) for macro in isa.macros if macro != isa.architecture)
    return [feature for feature in needed if feature not in info.features]


def _require_instructions(hardware: CpuHardware, device: Device) -> None:
    isa, info = hardware.instructions, device.info
    if isa.microcontroller or isa.architecture not in ("", info.architecture):
        cause = f"has the architecture {info.architecture}"
    elif info.features and (lacking := _lacking(isa, info)):  # one that lists none is given the chance
        cause = f"has a processor without {', '.join(lacking)}"
    else:
        return
    raise device.fault(
        f"{cause}, but the bundle is for {hardware.level}. Compile it with --hardware {best_level(info)}."
    )
