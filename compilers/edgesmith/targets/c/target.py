"""The steps from a graph to a C bundle, and from the bundle to a run."""

import functools
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from edgesmith.codegen.kernel import Kernel
from edgesmith.codegen.vector.dialect import Dialect
from edgesmith.devices.programs import DeviceToolchain
from edgesmith.errors import OptionError
from edgesmith.ir import Graph, Node
from edgesmith.ir.rewrite import without_dead_nodes
from edgesmith.kernels.rules import SupportTable
from edgesmith.kernels.selection import KernelLibrary, TunedKernel, kernel_table
from edgesmith.kernels.survey import survey_kernels
from edgesmith.memory.budget_search import BudgetSearch
from edgesmith.memory.plan import Plan
from edgesmith.options import CompileOptions
from edgesmith.partition.pins import resolve_pins
from edgesmith.passes.frame import resize_from_unsigned
from edgesmith.passes.results import isolate_results
from edgesmith.report.advice import Change
from edgesmith.report.models import Report, RunReport
from edgesmith.report.placement import NodeSupport
from edgesmith.report.sections import BuildSection
from edgesmith.runtime import toolchain
from edgesmith.runtime.launch import Launch
from edgesmith.runtime.protocol import Counts, Job, Signature
from edgesmith.runtime.runner import Runner
from edgesmith.runtime.transports import Program, Qemu, Transport
from edgesmith.schedule.block import Block, MachineModel
from edgesmith.schedule.builder import ScheduleBuilder
from edgesmith.schedule.fuse import fuse_layers
from edgesmith.schedule.layer import Layer
from edgesmith.schedule.storage import Storages
from edgesmith.targets.base import Build, Execution, H, Request, Target
from edgesmith.targets.c import reporting, threads
from edgesmith.targets.c.builder import BuiltNetwork, BundleBuilder, network_object
from edgesmith.targets.c.extents import with_last_row_switch
from edgesmith.targets.c.regions import with_regions
from edgesmith.targets.c.sources import Platform, compile_flags, library_files
from edgesmith.targets.c.tuning import tune_variants
from edgesmith.targets.costs import NodeCosts


class CTarget(Target[H]):
    families: Sequence[type[TunedKernel[H]]]

    @abstractmethod
    def machine(self, hardware: H) -> MachineModel: ...

    @abstractmethod
    def platform(self, hardware: H) -> Platform: ...

    @abstractmethod
    def transport(self, hardware: H) -> Transport:
        """How this machine runs a program for the hardware. Raises UnavailableError if it cannot."""

    @abstractmethod
    def default_repeat(self, report: Report) -> int: ...

    @abstractmethod
    def run_report(
        self, report: Report, hardware: H, counts: Counts, samples: int, repeat: int
    ) -> RunReport: ...

    def notes(self, graph: Graph, plan: Plan[Kernel], request: Request) -> list[str]:
        """Hints that are particular to the target."""
        return []

    def cycles(self, block: Block[Kernel], machine: MachineModel, hardware: H) -> int | None:
        """The estimate for one step, if the target reports one."""
        return None

    def spare_threads(self, hardware: H) -> int:
        """How many threads are worth advising."""
        return 1

    def changes(self, graph: Graph, options: CompileOptions, report: Report) -> Iterator[Change]:
        hardware = self.hardware(options.hardware)
        machine = replace(self.machine(hardware), cores=self.spare_threads(hardware))

        def cycles_on(cores: int) -> float:
            cycles = self.node_cycles(runnable(graph), hardware, replace(machine, cores=cores), options)
            return sum(cycles.values())

        return threads.more_threads(report, options, machine, cycles_on)

    def sections(self, plan: Plan[Kernel], hardware: H, options: CompileOptions) -> dict[str, BuildSection]:
        """The target's own part of the report, under its name."""
        return {}

    def dialects(self, hardware: H) -> Sequence[Dialect]:
        """In which layers that have no tuned kernel are vectorised, widest first."""
        return ()

    def kernels(self, hardware: H, options: CompileOptions) -> KernelLibrary[H]:
        if not options.optimize:
            return KernelLibrary((), hardware, fusing=False)
        return KernelLibrary(self.families, hardware, dialects=self.dialects(hardware))

    def build_network(
        self, graph: Graph, hardware: H, machine: MachineModel, request: Request
    ) -> BuiltNetwork:
        kernels = self.kernels(hardware, request.options)
        return BundleBuilder(graph, kernels, machine, self.platform(hardware), request).within_flash()

    def unusable_options(self, options: CompileOptions) -> set[str]:
        has_threads = self.platform(self.hardware(options.hardware)).threads
        return super().unusable_options(options) | (set() if has_threads else {"threads"})

    def compile(self, graph: Graph, request: Request) -> Build:
        options = request.options
        hardware = self.hardware(options.hardware)
        machine, platform = replace(self.machine(hardware), cores=options.threads), self.platform(hardware)
        if options.threads > 1 and not platform.threads:
            raise OptionError(f"Code for {platform.about} runs on one thread. Leave out --threads.")
        notes = resolve_pins(graph, options.pins, (self.name,), {}).notes
        ready = runnable(with_last_row_switch(resize_from_unsigned(graph)))
        built = self.build_network(ready, hardware, machine, request)
        notes += self.notes(built.plan.graph, built.plan, request)
        cycles = functools.partial(self.cycles, machine=machine, hardware=hardware)
        sections = self.sections(built.plan, hardware, options)
        return reporting.bundle_of(
            built, graph, self.name, hardware, machine, request, notes, cycles, **sections
        )

    def survey(self, graph: Graph, options: CompileOptions) -> list[NodeSupport]:
        library = self.kernels(self.hardware(options.hardware), options)
        return survey_kernels(graph, self.name, library.families, library.fuses, library.choice)

    def node_costs(self, graph: Graph, options: CompileOptions) -> NodeCosts | None:
        hardware = self.hardware(options.hardware)
        if not (clock_mhz := getattr(hardware, "clock_mhz", None)):
            return None
        machine = replace(self.machine(hardware), cores=options.threads)
        cycles = self.node_cycles(runnable(graph), hardware, machine, options)
        return NodeCosts({node: each / (clock_mhz * 1e3) for node, each in cycles.items()})

    def estimate_ram(self, graph: Graph, options: CompileOptions) -> int:
        hardware = self.hardware(options.hardware)
        builder = self._schedule_builder(hardware, self.machine(hardware), options)
        return BudgetSearch(runnable(graph), builder).fastest().arena_bytes

    def _schedule_builder(
        self, hardware: H, machine: MachineModel, options: CompileOptions
    ) -> ScheduleBuilder[Kernel]:
        kernels = self.kernels(hardware, options)
        return with_regions(ScheduleBuilder(machine, kernels.kernel, kernels.fuses))

    def node_cycles(
        self, graph: Graph, hardware: H, machine: MachineModel, options: CompileOptions
    ) -> dict[Node, float]:
        """A view is free, and fused nodes split the time that they add to a layer."""
        builder = self._schedule_builder(hardware, machine, options)

        def price(block: Block[Kernel]) -> float:
            own = self.cycles(block, machine, hardware)
            return block.cycles(machine) if own is None else own

        def cycles(layer: Layer) -> float:
            return threads.shared_cycles(builder.kernel(layer), machine, price)

        costs = dict.fromkeys(graph.nodes, 0.0)
        for layer in fuse_layers(graph, Storages(graph).views, builder.fuses):
            head, *fused = layer.nodes
            costs[head] = cycles(Layer((head,)))
            if fused:
                costs.update(dict.fromkeys(fused, max(cycles(layer) - costs[head], 0) / len(fused)))
        return costs

    def support_tables(self) -> list[SupportTable]:
        return [kernel_table(self.name, self.families)]

    def program(self, report: Report, hardware: H) -> tuple[Sequence[str], dict[str, bytes]]:
        """For the runner around the network's object: its target and libraries, and files to use instead."""
        platform = self.platform(hardware)
        return [*platform.zig_flags, *platform.libraries], {}

    def device_platform(self, hardware: H, chain: DeviceToolchain) -> Platform:
        """With the flags that compile the network for a Linux board or a phone. Raises if that cannot run it."""
        raise chain.device.fault(f"cannot run the code of the {self.name} target.")

    def build_runner(self, build: Build, hardware: H) -> Runner:
        target_flags, replacements = self.program(build.report, hardware)
        executable = runner_program(build, self.platform(hardware), target_flags, replacements)
        return Runner(Program(executable), Signature.of(build.report))

    def run(self, build: Build, job: Job) -> Execution:
        report, hardware = build.report, self.hardware(build.report.hardware)
        repeat = self.default_repeat(report) if job.repeat is None else job.repeat
        transport = self.transport(hardware)
        answer = self.build_runner(build, hardware).run(transport, replace(job, repeat=repeat))
        timing = (
            self.run_report(report, hardware, answer.counts, job.samples, repeat) if answer.counts else None
        )
        return Execution(answer.outputs, answer.state, timing)

    def launch(self, build: Build, files: Mapping[str, bytes]) -> Launch:
        hardware = self.hardware(build.report.hardware)
        transport, platform = self.transport(hardware), self.platform(hardware)
        target_flags, replacements = self.program(build.report, hardware)
        executable = runner_program(
            build, platform, [*other_sources(files), *target_flags], {**files, **replacements}
        )
        is_emulated = isinstance(transport, Qemu)
        device = f"{hardware.name}, emulated by QEMU" if is_emulated else platform.about
        return Launch(Program(executable), transport, device, is_timed=not is_emulated)

    def tune(self, graph: Graph, request: Request, seconds: float) -> CompileOptions:
        return tune_variants(self, graph, request, seconds)


def runnable(graph: Graph) -> Graph:
    """Without the ports that have no elements, and with a place of its own for each result."""
    inputs, outputs = ([port for port in side if port.tensor.size] for side in (graph.inputs, graph.outputs))
    return isolate_results(without_dead_nodes(replace(graph, inputs=inputs, outputs=outputs)))


def other_sources(files: Mapping[str, bytes]) -> list[str]:
    return [name for name in files if name.endswith(".c") and name != "runner.c"]


def runner_program(
    build: Build,
    platform: Platform,
    linked: Sequence[str],
    more: Mapping[str, bytes],
    main: str = "runner.c",
    link: Callable[[Mapping[str, bytes], Sequence[str]], Path] = toolchain.build_program,
) -> Path:
    """`linked` are the last arguments of the C compiler, and `more` files are added or used instead."""
    name, optimize = build.report.name, bool(build.report.options.get("optimize", True))
    network = network_object(library_files(build.files, name), name, platform.zig_flags, optimize)
    needed = {"runner.c", "runner_model.h", "es_platform.h", "es_scalar.h", "es_threads.h", "es_ranges.h"}
    needed |= {f"{name}_net.h", f"{name}_weights.c", f"{name}_weights.bin"}
    files = {path: build.files[path] for path in needed & build.files.keys()} | dict(more)
    arguments = [*compile_flags(optimize), "-g0", "-s", "-I."]
    arguments += [main, f"{name}_weights.c", "network.o", *linked]
    arguments += list(platform.thread_flags) * ("es_threads.h" in files)
    return link(files | {"network.o": network.read_bytes()}, arguments)
