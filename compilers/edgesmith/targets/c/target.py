"""The steps from a graph to a C bundle, and from the bundle to a run."""

import importlib.metadata
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace

from edgesmith.codegen.kernel import Kernel
from edgesmith.errors import OptionError
from edgesmith.ir import Array, Graph
from edgesmith.ir.rewrite import without_dead_nodes
from edgesmith.memory.plan import Plan
from edgesmith.partition import partition
from edgesmith.passes.results import isolate_results
from edgesmith.report.graph import graph_info, port_info
from edgesmith.report.models import Report, RunReport
from edgesmith.schedule.block import Block, Machine
from edgesmith.targets.base import Build, Execution, H, Job, Request, Target
from edgesmith.targets.c import reporting, toolchain
from edgesmith.targets.c.assembly import Assembler, Assembly, network_object
from edgesmith.targets.c.flash import fit_flash
from edgesmith.targets.c.protocol import Counts, execute
from edgesmith.targets.c.sources import Platform, compile_flags, library_files
from edgesmith.targets.c.tuned import KernelLibrary, TunedKernel


class CTarget(Target[H]):
    families: Sequence[type[TunedKernel[H]]]

    @abstractmethod
    def machine(self, hardware: H) -> Machine: ...

    @abstractmethod
    def platform(self, hardware: H) -> Platform: ...

    @abstractmethod
    def launcher(self, hardware: H) -> list[str]:
        """What comes before a program's path on its command line. Raises UnavailableError if nothing can."""

    @abstractmethod
    def default_repeat(self, report: Report) -> int: ...

    @abstractmethod
    def run_report(
        self, report: Report, hardware: H, counts: Counts, samples: int, repeat: int
    ) -> RunReport: ...

    def notes(self, graph: Graph, plan: Plan[Kernel], request: Request) -> list[str]:
        """Hints that are particular to the target."""
        return []

    def cycles(self, block: Block[Kernel], machine: Machine, hardware: H) -> int | None:
        """The estimate for one step, if the target reports one."""
        return None

    def assemble(self, graph: Graph, hardware: H, machine: Machine, request: Request) -> Assembly:
        options = request.options
        kernels = KernelLibrary(self.families if options.optimize else (), hardware)
        assembler = Assembler(graph, kernels, machine, self.platform(hardware), request)
        return fit_flash(options.flash, assembler.assemble) if options.flash else assembler.assemble()

    def compile(self, graph: Graph, request: Request) -> Build:
        options = request.options
        hardware = self.hardware(options.hardware)
        machine, platform = replace(self.machine(hardware), cores=options.threads), self.platform(hardware)
        if options.threads > 1 and not platform.threads:
            raise OptionError(f"Code for {platform.about} runs on one thread. Leave out --threads.")
        ported = graph
        built = self.assemble(isolate_results(without_empty_ports(graph)), hardware, machine, request)
        plan, graph = built.plan, built.plan.graph
        files = built.library | built.sources.rest()
        notes = [*graph.notes, *built.fitter.scheduler.notes, *self.notes(graph, plan, request)]
        notes += reporting.memory_notes(built)
        offsets = [
            {port.name: plan.addresses[port.tensor] for port in side}
            for side in (graph.inputs, graph.outputs)
        ]
        report = Report(
            edgesmith_version=importlib.metadata.version("edgesmith"),
            name=request.name,
            model=request.model,
            target=self.name,
            hardware=hardware.model_dump(mode="json"),
            options=options.model_dump(mode="json"),
            inputs=[port_info(port, offsets[0].get(port.name, 0)) for port in ported.inputs],
            outputs=[port_info(port, offsets[1].get(port.name, 0)) for port in ported.outputs],
            macs=graph.macs,
            memory=reporting.memory_info(built, machine),
            trade_off=reporting.trade_off(built) if options.optimize else [],
            partitions=reporting.partition_infos(graph, partition(graph, self.name, self.takes)),
            steps=reporting.step_infos(plan, options, lambda block: self.cycles(block, machine, hardware)),
            graph=graph_info(graph),
            notes=notes,
            files=sorted(files),
        )
        return Build(files, report)

    def program(self, report: Report, hardware: H) -> tuple[Sequence[str], dict[str, bytes]]:
        """For the runner around the network's object: its target and libraries, and files to use instead."""
        platform = self.platform(hardware)
        return [*platform.zig_flags, *platform.libraries], {}

    def command(self, build: Build) -> list[str]:
        """Builds the bundle's runner program, and gives the command that starts it."""
        report = build.report
        hardware = self.hardware(report.hardware)
        launcher, platform, name = self.launcher(hardware), self.platform(hardware), report.name
        optimize = bool(report.options.get("optimize", True))
        network = network_object(library_files(build.files, name), name, platform.zig_flags, optimize)
        needed = {
            "runner.c",
            "es_platform.h",
            "es_scalar.h",
            "es_threads.h",
            f"{name}_net.h",
            f"{name}_weights.c",
            f"{name}_weights.bin",
        }
        files = {path: build.files[path] for path in needed & build.files.keys()}
        target_flags, replacements = self.program(report, hardware)
        files |= replacements
        arguments = [*compile_flags(optimize), "-g0", "-s", "-I."]
        arguments += ["runner.c", f"{name}_weights.c", "network.o", *target_flags]
        arguments += list(platform.thread_flags) * ("es_threads.h" in files)
        return [
            *launcher,
            str(toolchain.build(files | {"network.o": network.read_bytes()}, arguments, ".exe")),
        ]

    def execute(self, build: Build, job: Job, repeat: int) -> tuple[list[Array], bytes, Counts | None]:
        return execute(self.command(build), build.report, job, repeat)

    def run(self, build: Build, job: Job) -> Execution:
        report = build.report
        repeat = self.default_repeat(report) if job.repeat is None else job.repeat
        outputs, state, counts = self.execute(build, job, repeat)
        hardware = self.hardware(report.hardware)
        timing = self.run_report(report, hardware, counts, job.samples, repeat) if counts else None
        return Execution(outputs, state, timing)


def without_empty_ports(graph: Graph) -> Graph:
    """An array with no elements needs no place in the arena."""
    inputs, outputs = ([port for port in side if port.tensor.size] for side in (graph.inputs, graph.outputs))
    return without_dead_nodes(replace(graph, inputs=inputs, outputs=outputs))
