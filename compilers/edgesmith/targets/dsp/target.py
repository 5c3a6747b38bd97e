"""How dsp bundles are built and started."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from edgesmith.codegen.kernel import Kernel
from edgesmith.codegen.vector.dialect import Dialect
from edgesmith.errors import OptionError, UnavailableError
from edgesmith.ir import Graph, ops
from edgesmith.kernels.rules import SupportTable
from edgesmith.memory.plan import Plan
from edgesmith.options import CompileOptions
from edgesmith.passes.integer import integer_instance_norms, integer_prelus
from edgesmith.passes.packed.integer_form import fixed_point_notes
from edgesmith.report.models import Report, RunReport
from edgesmith.report.roofline import PeakRates
from edgesmith.report.sections import BuildSection
from edgesmith.runtime import toolchain
from edgesmith.runtime.protocol import Counts, Signature
from edgesmith.runtime.runner import Runner
from edgesmith.runtime.transports import INSTALL_QEMU, Program, Qemu
from edgesmith.schedule.block import Block, MachineModel
from edgesmith.targets.base import Build, Request
from edgesmith.targets.c.builder import BuiltNetwork
from edgesmith.targets.c.network import Prefetch
from edgesmith.targets.c.sources import Platform
from edgesmith.targets.c.target import CTarget, runner_program
from edgesmith.targets.costs import NodeCosts
from edgesmith.targets.dsp import stalls, timing
from edgesmith.targets.dsp.dialect import Hvx
from edgesmith.targets.dsp.hardware import LEAST_PREFETCH_BYTES, PRESETS, DspHardware
from edgesmith.targets.dsp.kernels import FAMILIES
from edgesmith.targets.dsp.kernels.base import INCLUDE, SLACK, VECTOR
from edgesmith.targets.dsp.loadable import builder, firmware
from edgesmith.targets.dsp.report import DspReport
from edgesmith.targets.dsp.spec import DspOptions

_EMULATOR = "qemu-hexagon"
_PROCESSOR = ("-target", "hexagon-freestanding", "-mcpu=hexagonv66+hvxv66+hvx_length128b")
_ZIG_FLAGS = (
    *_PROCESSOR,
    # QuRT loads a library as a shared object.
    "-fPIC",
    # Clang 22's pass that aligns neighbouring vector loads drops those that only a loop's next turn uses.
    *("-mllvm", "-hvc-va=false"),
    # It counts inline assembly as one instruction when it picks a jump of up to 1 KB, and crashes if that falls short.
    *("-mllvm", "-branch-relax-safety-buffer=1024"),
)
_NO_EMULATOR = (
    "Running a dsp bundle needs qemu-hexagon, which is not on the PATH. "
    f"Install it with {INSTALL_QEMU}; compiling works without it."
)


class DspTarget(CTarget[DspHardware]):
    name = "dsp"
    summary = "Hexagon v66 with HVX kernels for int8, run under QEMU with exact packet counts"
    default_hardware = "v66"
    hardware_type = DspHardware
    families = FAMILIES

    def presets(self) -> Mapping[str, DspHardware]:
        return PRESETS

    def runner(self) -> tuple[bool, str]:
        toolchain.predefined_macros(_ZIG_FLAGS)  # raises if the compiler does not work
        if emulator := Qemu.find(_EMULATOR):
            return True, f"Runs under {Path(emulator.launcher[0]).name}, built by Zig {toolchain.version()}."
        return False, _NO_EMULATOR

    def peak_rates(self, report: Report, hardware: DspHardware) -> PeakRates:
        return timing.peak_rates(report, hardware)

    def dialects(self, hardware: DspHardware) -> list[Dialect]:
        return [Hvx()]

    def machine(self, hardware: DspHardware) -> MachineModel:
        """The machine model counts packets as its cycles, as the kernels' costs do."""
        return MachineModel(
            VECTOR,
            copy_bytes_per_cycle=VECTOR / 3,
            call_cycles=25,
            slack=SLACK,
            join_cycles=hardware.join_packets,
            share_bytes_per_cycle=math.inf,  # all contexts work from one L2
        )

    def cycles(self, block: Block[Kernel], machine: MachineModel, hardware: DspHardware) -> int:
        waits = (
            hardware.stall_cycles(stalls.of_block(block, hardware, machine, prefetches=True)) / block.cores
        )
        return round(block.cycles(machine) * hardware.cycles_per_packet + waits)

    def node_costs(self, graph: Graph, options: CompileOptions) -> NodeCosts | None:
        costs = super().node_costs(graph, options)
        return costs and replace(costs, weight_byte=self.hardware(options.hardware).memory_ms(1))

    def spare_threads(self, hardware: DspHardware) -> int:
        return hardware.hvx_contexts

    def unusable_options(self, options: CompileOptions) -> set[str]:
        return super().unusable_options(options) | {"tune"}

    def compile(self, graph: Graph, request: Request) -> Build:
        threads, contexts = request.options.threads, self.hardware(request.options.hardware).hvx_contexts
        if threads > contexts:
            raise OptionError(
                f"Each of {threads} threads needs an HVX context, and this DSP has {contexts}. "
                f"Use --threads {contexts}, or raise hvx_contexts in a hardware file."
            )
        return super().compile(graph, request)

    def platform(self, hardware: DspHardware) -> Platform:
        return Platform(
            about="Hexagon v66 with 128-byte HVX",
            header=INCLUDE / "es_platform.h",
            zig_flags=_ZIG_FLAGS,
            elf_flags=_ZIG_FLAGS,
            user_flags=_ZIG_FLAGS,
            user_compiler="python3 -m ziglang cc",
            user_launcher=_EMULATOR,
            user_link_flags=("-s",),  # without debug information, Zig builds its runtime library sooner
            threads=INCLUDE / "es_threads.h",
            thread_flags=(),
            prefetch=Prefetch(INCLUDE / "es_prefetch.h", LEAST_PREFETCH_BYTES, hardware.resident_bytes),
            tcm_bytes=hardware.tcm_bytes,
            inline_cycles=400,
            entry_points=Path(__file__).with_name("entry_points.c.j2"),
        )

    def transport(self, hardware: DspHardware) -> Qemu:
        if emulator := Qemu.find(_EMULATOR):
            return emulator
        raise UnavailableError(_NO_EMULATOR)

    def build_network(
        self, graph: Graph, hardware: DspHardware, machine: MachineModel, request: Request
    ) -> BuiltNetwork:
        if DspOptions.of(request.options).loadable:
            return builder.build_network(graph, hardware, machine, self.platform(hardware), request)
        graph = integer_instance_norms(integer_prelus(graph)) if request.options.optimize else graph
        return super().build_network(graph, hardware, machine, request)

    def build_runner(self, build: Build, hardware: DspHardware) -> Runner:
        platform = self.platform(hardware)
        # A stored bundle from before this section keeps the flags of its Makefile, and so its counts.
        if not build.report.sections(DspReport):
            platform = replace(platform, zig_flags=_PROCESSOR)
        if build.report.options.get("loadable"):
            return firmware.build_runner(build, platform)
        program = runner_program(build, platform, platform.zig_flags, {})
        return Runner(Program(program), Signature.of(build.report))

    def sections(
        self, plan: Plan[Kernel], hardware: DspHardware, options: CompileOptions
    ) -> dict[str, BuildSection]:
        return {self.name: stalls.section(plan, hardware, self.machine(hardware), options.optimize)}

    def support_tables(self) -> list[SupportTable]:
        return [*super().support_tables(), builder.SUPPORT]

    def default_repeat(self, report: Report) -> int:
        """Counts are exact, so one run is enough."""
        return 1

    def run_report(
        self, report: Report, hardware: DspHardware, counts: Counts, samples: int, repeat: int
    ) -> RunReport:
        return timing.run_report(report, hardware, counts, samples, repeat)

    def notes(self, graph: Graph, plan: Plan[Kernel], request: Request) -> list[str]:
        floating, notes = _float_macs(graph), fixed_point_notes(graph) if request.options.optimize else []
        if not floating:
            return notes
        share = "All" if floating == graph.macs else f"{floating:,}"
        return [
            *notes,
            f"{share} of the model's multiply-accumulates are float, and run on the DSP's scalar unit: "
            "its vector unit takes only integers.",
        ]


def _float_macs(graph: Graph) -> int:
    return sum(
        node.op.most_runs * max(map(_float_macs, node.op.regions))
        if isinstance(node.op, ops.ControlFlow)
        else node.macs * (node.outputs[0].is_float and not isinstance(node.op, ops.PackedDense))
        for node in graph.nodes
    )
