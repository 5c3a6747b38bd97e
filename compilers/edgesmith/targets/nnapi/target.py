"""How nnapi bundles are built and run."""

from collections.abc import Mapping

from edgesmith.report.models import Report, RunReport
from edgesmith.targets.base import Build, Request
from edgesmith.targets.cpu.hardware import CpuHardware, require_toolchain
from edgesmith.targets.hybrid.target import HybridTarget, RunnerInputs
from edgesmith.targets.hybrid.timing import HybridRun, estimated_run
from edgesmith.targets.nnapi import emulation
from edgesmith.targets.nnapi.accelerator import NnapiAccelerator
from edgesmith.targets.nnapi.hardware import PRESETS, NnapiHardware


class NnapiTarget(HybridTarget[NnapiHardware]):
    name = "nnapi"
    summary = "Android's Neural Networks API, levels 27 to 30, with the rest of the model in C on the host"
    default_hardware = "api30"
    hardware_type = NnapiHardware

    def presets(self) -> Mapping[str, NnapiHardware]:
        return PRESETS

    def runner(self) -> tuple[bool, str]:
        require_toolchain()
        if not emulation.is_available():
            return False, emulation.NEEDS_LINUX
        return True, f"Runs against Edgesmith's own {emulation.LIBRARY}, with estimated times."

    def host(self, hardware: NnapiHardware) -> CpuHardware:
        return CpuHardware(name=hardware.host, level=hardware.host, clock_mhz=hardware.host_clock_mhz)

    def accelerator(self, hardware: NnapiHardware, request: Request) -> NnapiAccelerator:
        return NnapiAccelerator(hardware, request)

    def runner_inputs(self, build: Build, hardware: NnapiHardware) -> RunnerInputs:
        return RunnerInputs(
            {emulation.LIBRARY: emulation.library().read_bytes()},
            [f"{build.report.name}_nnapi.c", emulation.LIBRARY],
            emulation.environment(hardware.api_level),
        )

    def timing(self, report: Report, hardware: NnapiHardware, run: HybridRun) -> RunReport:
        return estimated_run(report, run, f"Edgesmith's NNAPI emulator at API {hardware.api_level}")
