"""The target: a hybrid bundle, whose host runs all that the array does not."""

import struct
from collections.abc import Mapping
from typing import Any

from edgesmith.report.models import Report, RunReport
from edgesmith.targets.base import Build, Request
from edgesmith.targets.hybrid.target import HybridTarget, RunnerInputs
from edgesmith.targets.hybrid.timing import HybridRun, estimated_run, placement_of
from edgesmith_systolic.accelerator import SOURCE, SystolicArray
from edgesmith_systolic.hardware import PRESETS, SystolicHardware


class SystolicTarget(HybridTarget[SystolicHardware]):
    name = "systolic"
    summary = "An example: a systolic array for float dense layers, simulated cycle by cycle"
    default_hardware = "8x8"
    hardware_type = SystolicHardware

    def presets(self) -> Mapping[str, SystolicHardware]:
        return PRESETS

    def runner(self) -> tuple[bool, str]:
        self.host.runner()  # raises if the compiler does not work
        return True, "Runs on the bundle's own model of the array."

    def host_description(self, hardware: SystolicHardware) -> Mapping[str, Any]:
        return {"level": "portable", "clock_mhz": hardware.clock_mhz}

    def accelerator(self, hardware: SystolicHardware, request: Request) -> SystolicArray:
        return SystolicArray(hardware, request)

    def runner_inputs(self, build: Build, hardware: SystolicHardware) -> RunnerInputs:
        return RunnerInputs(arguments=[SOURCE])

    def timing(self, report: Report, hardware: SystolicHardware, run: HybridRun) -> RunReport:
        """Replaces the estimate of each of the array's steps with the cycles that the C code counted."""
        timing = estimated_run(report, run, f"{hardware.name}, simulated")
        steps = [step for offload in placement_of(report).offloads for step in offload.steps]
        counted = struct.unpack(f"<{len(steps)}Q", run.trace)
        for step, cycles in zip(steps, counted, strict=True):
            timing.steps[step].counters = {"cycles": cycles}
            timing.steps[step].latency_ms = cycles / (hardware.clock_mhz * 1e3)
        timing.counters = {"cycles": sum(counted)}
        timing.latency_ms = sum(step.latency_ms for step in timing.steps)
        timing.method = "The array's cycles are counted. The host's time is estimated."
        return timing
