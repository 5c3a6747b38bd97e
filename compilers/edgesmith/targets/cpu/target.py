"""How cpu bundles are built, started and timed."""

import platform
import statistics
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

from edgesmith.codegen.kernel import Kernel, LoopKernel
from edgesmith.codegen.vector.dialect import Dialect
from edgesmith.devices import Device
from edgesmith.devices.programs import DeviceToolchain
from edgesmith.errors import OptionError
from edgesmith.ir import Graph, Node, ops
from edgesmith.ir.tensor import FLOAT
from edgesmith.kernels.chunks import with_padding_apart
from edgesmith.memory.plan import Plan
from edgesmith.options import CompileOptions
from edgesmith.passes.counted_reductions import count_reductions
from edgesmith.passes.tanh_tables import tabulate_tanh
from edgesmith.passes.trim_windows import trim_windows
from edgesmith.report.models import Report, RunReport, StepTime
from edgesmith.report.roofline import PeakRates
from edgesmith.runtime import toolchain
from edgesmith.runtime.launch import Launch
from edgesmith.runtime.protocol import Counts, Job
from edgesmith.runtime.session.in_process import SHARED, InProcess, Link
from edgesmith.runtime.session.ranged import LibrarySession, RangedSession
from edgesmith.runtime.transports import LocalProcess, Program, Transport, install_hint
from edgesmith.schedule.block import Block, MachineModel, Region
from edgesmith.targets.base import Build, Execution, JobRunner, Request
from edgesmith.targets.c.builder import BuiltNetwork
from edgesmith.targets.c.regions import RegionKernel, own_kernels
from edgesmith.targets.c.row_input import with_row_input
from edgesmith.targets.c.sources import Platform
from edgesmith.targets.c.target import CTarget, runner_program
from edgesmith.targets.cpu import counting, emulation, on_board, on_device
from edgesmith.targets.cpu import hardware as host
from edgesmith.targets.cpu.hardware import CpuHardware
from edgesmith.targets.cpu.isa import INSTRUCTION_SETS
from edgesmith.targets.cpu.isa.records import InstructionSet
from edgesmith.targets.cpu.kernels import FAMILIES
from edgesmith.targets.cpu.kernels.panel_dense import mark_float_products
from edgesmith.targets.cpu.kernels.winograd import WinogradKernel
from edgesmith.targets.cpu.peak_rates import peak_rates
from edgesmith.targets.cpu.platforms import emulated_program, platform_for, processor_for, serial_program
from edgesmith.targets.cpu.spec import CpuOptions
from edgesmith.targets.parts import PartSize
from edgesmith.targets.processor import Processor

# Unless told otherwise, timing goes on for about this many multiply-accumulates: a few tenths of a second.
_TIMED_MACS = 5 * 10**9
# How much more than tuned kernels plain loops slow down on Arm and RISC-V.
_LOOP_SLOWDOWN = 2
# That a microcontroller moves in a cycle of the cost model, which is two of its own.
_COPY_BYTES = 3
# Without a float64 unit, a multiply-add takes 210 to 260 instructions.
_DOUBLE_SLOWDOWN = 125
# The functions that take a polynomial.
_SERIES = ("exp", "expm1", "log", "log1p", "sin", "cos", "atan", "tanh", "sigmoid", "erf")


class CpuTarget(CTarget[CpuHardware]):
    name = "cpu"
    summary = "Standalone C11, with kernels for x86, Arm and RISC-V processors and for microcontrollers"
    default_hardware = "native"
    hardware_type = CpuHardware
    families = FAMILIES
    takes_ranges = True
    device_systems = ("linux", "android", "bare-metal")

    def presets(self) -> Mapping[str, CpuHardware]:
        level = host.host_level()
        native = CpuHardware(
            name="native",
            summary=f"This machine: {INSTRUCTION_SETS[level].summary}",
            level=level,
            separate_adders=host.host_has_separate_adders(),
        )
        named = {
            name: CpuHardware(name=name, summary=isa.summary, level=name)
            for name, isa in INSTRUCTION_SETS.items()
        }
        return {"native": native} | named

    def part_size(self, hardware: CpuHardware) -> PartSize:
        """Microcontrollers by how many of an FPU and a vector unit they have; others by the width of their vectors."""
        isa = hardware.instructions
        if core := isa.microcontroller:
            has_vectors = isa.dialects[0].lanes > 1
            return PartSize("microcontroller", (core.has_fpu + has_vectors, hardware.clock_mhz))
        return PartSize("application processor", (isa.vectors[0].lanes, hardware.clock_mhz))

    def searched_presets(self) -> list[str]:
        """Android's have the code of the aarch64 ones, and those for x86 cannot all be timed on one machine."""
        emulated = (name for name, isa in INSTRUCTION_SETS.items() if isa.emulated_cpu)
        return [*(name for name in emulated if "android" not in INSTRUCTION_SETS[name].system), "native"]

    def runner(self) -> tuple[bool, str]:
        host.require_toolchain()
        native = [level for level in INSTRUCTION_SETS if host.host_runs(level)]
        others = {
            level: isa for level, isa in INSTRUCTION_SETS.items() if isa.emulated_cpu and level not in native
        }
        emulated = [level for level, isa in others.items() if emulation.find_emulator(isa)]
        detail = (
            f"Runs natively, built by Zig {toolchain.version()}. This processor takes: {', '.join(native)}."
        )
        if emulated:
            detail += f" QEMU runs, with estimated times: {', '.join(emulated)}."
        if missing := [level for level in others if level not in emulated]:
            command = install_hint(*(others[level].emulator for level in missing))
            detail += f" To run {', '.join(missing)}, install QEMU with {command}."
        return True, detail

    def dialects(self, hardware: CpuHardware) -> Sequence[Dialect]:
        return hardware.instructions.dialects

    def machine(self, hardware: CpuHardware) -> MachineModel:
        alignment, core = hardware.instructions.alignment, hardware.instructions.microcontroller
        return MachineModel(
            alignment,
            # With caches, the rows of a line buffer slide within L2.
            copy_bytes_per_cycle=min(alignment, 12)
            if hardware.cache_bytes
            else _COPY_BYTES
            if core
            else alignment,
            call_cycles=30,
            slack=hardware.instructions.vectors[0].slack,
            regions=tuple(Region(each.name, each.bytes) for each in hardware.ram_regions),
            view_alignment=4 if hardware.instructions.vectors[0].assembly else 1,
            join_cycles=1500,
            share_bytes_per_cycle=16,
            cache_bytes=hardware.cache_bytes,
        )

    def build_network(
        self, graph: Graph, hardware: CpuHardware, machine: MachineModel, request: Request
    ) -> BuiltNetwork:
        graph = trim_windows(graph) if request.options.optimize else graph
        if request.options.optimize and hardware.instructions.dialects[0].lanes == 1:
            graph = tabulate_tanh(graph)
        if request.options.optimize and hardware.instructions.vectors[0].code_products:
            graph = mark_float_products(graph, hardware.separate_adders)
        graph = with_padding_apart(count_reductions(graph)) if graph.ranges else graph
        if graph.ranges and CpuOptions.of(request.options).row_input:
            raise OptionError(
                f'--row-input needs fixed sizes, but "{graph.ranges[0].name}" has a range. Pin it.'
            )
        graph = with_row_input(graph) if CpuOptions.of(request.options).row_input else graph
        return super().build_network(graph, hardware, machine, request)

    def processor(self, report: Report) -> Processor:
        return processor_for(self.hardware(report.hardware))

    def platform(self, hardware: CpuHardware) -> Platform:
        return platform_for(hardware)

    def transport(self, hardware: CpuHardware) -> Transport:
        return LocalProcess() if host.host_runs(hardware.level) else emulation.require_emulator(hardware)

    def program(self, report: Report, hardware: CpuHardware) -> tuple[Sequence[str], dict[str, bytes]]:
        if host.host_runs(hardware.level):
            return super().program(report, hardware)
        return emulated_program(
            hardware, report.options.get("threads", 1), emulation.board_of(report, hardware)
        )

    def cycles(self, block: Block[Kernel], machine: MachineModel, hardware: CpuHardware) -> int:
        costs = [kernel.cost(kernel.layer.rows) + 1 for kernel in block.kernels]
        slowdowns = [_slowdown(kernel, hardware.instructions) for kernel in block.kernels]
        return round(block.cycles(machine) * statistics.fmean(slowdowns, costs))

    def spare_threads(self, hardware: CpuHardware) -> int:
        """A description does not say how many cores there are, but any processor with an OS has two."""
        return 2 if self.platform(hardware).threads and not hardware.instructions.microcontroller else 1

    def unusable_options(self, options: CompileOptions) -> set[str]:
        is_timed = host.host_runs(self.hardware(options.hardware).level)
        return super().unusable_options(options) | (set() if is_timed else {"tune"})

    def peak_rates(self, report: Report, hardware: CpuHardware) -> PeakRates:
        return peak_rates(report, hardware)

    def run(self, build: Build, job: Job) -> Execution:
        """An emulator is never timed."""
        hardware = self.hardware(build.report.hardware)
        if host.host_runs(hardware.level):
            return super().run(build, job)
        report = build.report
        emulator = emulation.require_emulator(hardware, emulation.board_of(report, hardware))
        runner, profile = self.build_runner(build, hardware), None
        if job.repeat == 0 or not counting.can_count(emulator):
            answer = runner.run(emulator, replace(job, repeat=0))
        elif report.options.get("threads", 1) == 1:
            answer, profile = counting.profiled_run(runner, emulator, job, hardware.flash_wait_states > 0)
        else:
            answer = runner.run(emulator, replace(job, repeat=0))
            serial = runner_program(build, self.platform(hardware), *serial_program(hardware))
            first = replace(job, inputs=[samples[:1] for samples in job.inputs], samples=1)
            _, profile = counting.profiled_run(replace(runner, program=Program(serial)), emulator, first)
        timing = None if job.repeat == 0 else emulation.estimated_run(report, hardware, job.samples, profile)
        return Execution(answer.outputs, answer.state, timing)

    def launch(self, build: Build, files: Mapping[str, bytes]) -> Launch:
        report, launch = build.report, super().launch(build, files)
        if launch.is_timed:
            return replace(launch, device=on_device.with_threads(processor_name(), report))
        hardware = self.hardware(report.hardware)
        return replace(
            launch, transport=emulation.require_emulator(hardware, emulation.board_of(report, hardware))
        )

    def launch_on(self, build: Build, files: Mapping[str, bytes], device: Device) -> Launch:
        if device.info.chip:
            raise device.fault(
                "runs no operating system, so link the bundle's loop into its firmware to generate."
            )
        return on_device.launch_on_system(build, files, self.hardware(build.report.hardware), device)

    def deploy(self, build: Build, device: Device) -> AbstractContextManager[JobRunner]:
        if not device.info.chip:
            return on_device.deploy_on_system(self, build, device)
        return on_board.deploy_on_board(build, self.hardware(build.report.hardware), device)

    def require_match(self, report: Report, device: Device) -> None:
        hardware = self.hardware(report.hardware)
        if device.info.chip:
            on_board.require_board(report, hardware, device)
        else:
            self.device_platform(hardware, DeviceToolchain(device))

    def hardware_for(self, device: Device) -> str | dict[str, Any]:
        return on_board.board_hardware(device) if device.info.chip else on_device.best_level(device.info)

    def device_platform(self, hardware: CpuHardware, chain: DeviceToolchain) -> Platform:
        return on_device.device_platform(hardware, chain)

    def load(self, build: Build) -> InProcess | None:
        link = self._library_linker(build)
        return InProcess(build.report, host.host_triple(), link) if link else None

    def load_ranged(self, build: Build) -> RangedSession | None:
        link = self._library_linker(build)
        return LibrarySession(build.report, host.host_triple(), link) if link else None

    def _library_linker(self, build: Build) -> Link | None:
        hardware, triple = self.hardware(build.report.hardware), host.host_triple()
        if hardware.ram_regions or build.report.options.get("row_input"):
            return None  # such code names arrays or a function that the program defines
        # Only there is the network's object known to be position-independent.
        if not (host.host_runs(hardware.level) and triple.endswith("linux-gnu")):
            return None
        system = self.platform(hardware)
        linked = [*system.zig_flags, *system.libraries, *SHARED]
        return lambda files: runner_program(build, system, linked, files, "library.c")

    def notes(self, graph: Graph, plan: Plan[Kernel], request: Request) -> list[str]:
        return [*_winograd_notes(plan), *self._float_notes(graph, request)]

    def _float_notes(self, graph: Graph, request: Request) -> list[str]:
        core = self.hardware(request.options.hardware).instructions.microcontroller
        if core and not core.has_double and any(node.uses_double for node in graph.nodes):
            return [
                "This core is built without a float64 unit, so such operators call the compiler's routines, which "
                "are slow and are not in the code size. --float32 is faster, and less exact."
            ]
        floating = [node for node in ops.all_nodes(graph) if any(y.dtype == FLOAT for y in node.outputs)]
        if not core or core.has_fpu or not floating:
            return []
        return [
            "This core has no FPU, so float operators call the compiler's routines, which are slow and are "
            "not in the code size."
        ]

    def default_repeat(self, report: Report) -> int:
        kernel = (
            report.macs * (1 if report.options.get("optimize", True) else 20) + 10 * report.memory.arena_bytes
        )
        return min(max(_TIMED_MACS // kernel, 3), 1000)

    def run_report(
        self, report: Report, hardware: CpuHardware, counts: Counts, samples: int, repeat: int
    ) -> RunReport:
        return RunReport(
            target=self.name,
            device=on_device.with_threads(processor_name(), report),
            latency_ms=counts.whole[0] / 1e6,
            basis="measured",
            method=f"The median of {repeat} run{'s' * (repeat > 1)} by the monotonic clock, after one to warm up. "
            "Steps are timed in runs of their own.",
            counters={},
            samples=samples,
            repeat=repeat,
            steps=[
                StepTime(name=step.name, op=step.op, latency_ms=taken[0] / 1e6, counters={})
                for step, taken in zip(report.steps, counts.steps, strict=True)
            ],
        )


def _winograd_notes(plan: Plan[Kernel]) -> list[str]:
    kernels = own_kernels(plan)
    count = sum(
        isinstance(kernel, WinogradKernel) and kernel.uses_winograd(kernel.layer.rows) for kernel in kernels
    )
    note = (
        f"Winograd's method speeds up {count} of the convolutions, and makes their weights up to 9 times as "
        "large. A --flash budget gives it up."
    )
    return [note] if count else []


def _slowdown(kernel: Kernel, isa: InstructionSet) -> float:
    """The cost model describes a large x86 core. These factors are fitted to instructions executed under QEMU."""
    if isinstance(kernel, RegionKernel):
        inner = [each for plan in kernel.plans for each in own_kernels(plan)]
        costs = [each.cost(each.layer.rows) + 1 for each in inner]
        return statistics.fmean([_slowdown(each, isa) for each in inner], costs) if inner else 1
    loops = _LOOP_SLOWDOWN if isinstance(kernel, LoopKernel) and isa.emulated_cpu else 1
    if not (core := isa.microcontroller):
        return loops
    if not core.has_double and any(node.uses_double for node in kernel.layer.nodes):
        return _DOUBLE_SLOWDOWN
    is_float = any(tensor.dtype == FLOAT for tensor in (*kernel.layer.outputs, *kernel.layer.head.inputs))
    nodes, work = kernel.layer.nodes, 1.0
    if isinstance(kernel, LoopKernel) and isinstance(nodes[0].op, ops.Elementwise):
        # The cost model counts one unit for reading an element, and one for each node.
        work = (1 + sum(map(_element_work, nodes))) / (1 + len(nodes))
    if not is_float:
        return core.integer_slowdown * loops * work
    return core.float_slowdown * (loops if core.has_fpu else 1) * work


def _element_work(node: Node) -> float:
    """On a microcontroller, where a float sum or a requantisation is 1."""
    op = node.op
    if node.outputs[0].is_float:
        return 3 if isinstance(op, ops.Unary) and op.function in _SERIES else 1
    return 1 / 8 if isinstance(op, ops.Cast | ops.Binary | ops.Interpolate) else 1


def processor_name() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())
