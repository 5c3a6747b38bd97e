"""The tta target: a hybrid bundle whose partitions run on the simulator."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from edgesmith.ir import Graph
from edgesmith.kernels.rules import SupportTable
from edgesmith.report.models import Report, RunReport, ToolStatus
from edgesmith.report.roofline import PeakRates
from edgesmith.runtime import toolchain
from edgesmith.runtime.protocol import Job
from edgesmith.targets.base import Build, Execution, Request
from edgesmith.targets.hybrid.accelerator import Accelerator
from edgesmith.targets.hybrid.target import HybridTarget, RunnerInputs
from edgesmith.targets.hybrid.timing import HybridRun
from edgesmith.targets.parts import PartSize
from edgesmith.targets.tta.accelerator import ProgramMisfitError, TtaAccelerator
from edgesmith.targets.tta.core.from_adf import described_by
from edgesmith.targets.tta.diagram import diagram
from edgesmith.targets.tta.files import embedded_images, simulator_sources
from edgesmith.targets.tta.hardware import PRESETS, TtaHardware
from edgesmith.targets.tta.machine import MachineError
from edgesmith.targets.tta.plan.rules import SUPPORT
from edgesmith.targets.tta.report import TtaMachine
from edgesmith.targets.tta.rtl import verilator
from edgesmith.targets.tta.synthesis.bundles import TtaRtlFlow
from edgesmith.targets.tta.synthesis.tools import NEXTPNR, YOSYS
from edgesmith.targets.tta.timing import peak_rates, run_report


class TtaTarget(HybridTarget[TtaHardware]):
    name = "tta"
    summary = "A transport-triggered neural processor of your own design, simulated cycle by cycle"
    default_hardware = "tta64"
    hardware_type = TtaHardware
    simulators = ("verilator",)

    def presets(self) -> Mapping[str, TtaHardware]:
        return PRESETS

    def support_tables(self) -> list[SupportTable]:
        return [SUPPORT]

    def part_size(self, hardware: TtaHardware) -> PartSize:
        return PartSize("accelerator", (hardware.lanes, hardware.data_bytes, hardware.clock_mhz))

    def runner(self) -> tuple[bool, str]:
        self.host.runner()  # raises if the compiler does not work
        return True, "Edgesmith's cycle-accurate simulator"

    def optional_tools(self) -> list[ToolStatus]:
        return [verilator.status(), YOSYS.status(), NEXTPNR.status()]

    def rtl_flow(self) -> TtaRtlFlow:
        return TtaRtlFlow()

    def hardware(self, choice: str | Mapping[str, Any] | None) -> TtaHardware:
        described = super().hardware(choice)
        if described.adf is None:
            return described
        return super().hardware(described_by(described.adf, described.model_dump(exclude_unset=True)))

    def diagram(self, hardware: TtaHardware) -> TtaMachine:
        return diagram(hardware)

    def host_description(self, hardware: TtaHardware) -> Mapping[str, Any]:
        return {"level": "portable", "clock_mhz": hardware.clock_mhz}

    def accelerator(self, hardware: TtaHardware, request: Request) -> TtaAccelerator:
        return TtaAccelerator(hardware, request)

    def compile_with(
        self, graph: Graph, request: Request, hardware: TtaHardware, accelerator: Accelerator[Any]
    ) -> Build:
        """If the machine cannot hold or connect the whole program, it gets the basic one."""
        try:
            return super().compile_with(graph, request, hardware, accelerator)
        except ProgramMisfitError as error:
            note = f"The TTA runs only its basic routines, and the host the rest. {error}"
            whole = error.details.get("instruction_bytes")
        basic = TtaAccelerator(hardware, request, basic=True)
        try:
            return super().compile_with(replace(graph, notes=[*graph.notes, note]), request, hardware, basic)
        except MachineError as error:
            if whole is None or error.details.get("instruction_bytes") in (None, whole):
                raise
            more = f"That leaves some nodes to the host; with instruction_bytes = {whole} the TTA runs those too."
            raise MachineError(f"{error} {more}", **error.details) from None

    def runner_inputs(self, build: Build, hardware: TtaHardware) -> RunnerInputs:
        """The simulator's objects are built apart, so that all bundles share them in the cache."""
        sources = {path: build.files[path] for path in simulator_sources() if path in build.files}
        flags = ["-std=c11", "-O2", "-g0", *self.host_platform(hardware).zig_flags, "-c"]
        objects = {
            f"{path}.o": toolchain.build(sources, [*flags, path], ".o").read_bytes()
            for path in sources
            if path.endswith(".c")
        }
        name = build.report.name
        files = objects | embedded_images(name, build.files)
        return RunnerInputs(files, [f"{name}_tta.c", f"{name}_tta_simulated.c", *objects])

    def run(self, build: Build, job: Job) -> Execution:
        if job.simulator:
            return self.run_with(build, job, verilator.runner_inputs, verilator.timing)
        return super().run(build, job)

    def peak_rates(self, report: Report, hardware: TtaHardware) -> PeakRates | None:
        return peak_rates(report, hardware)

    def timing(self, report: Report, hardware: TtaHardware, run: HybridRun) -> RunReport:
        return run_report(report, hardware, run)
