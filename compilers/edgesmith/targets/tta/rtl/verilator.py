"""Runs a bundle on its Verilog. The core is built once, as a library, and a runner reaches it through the C driver."""

import functools
import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from edgesmith.codegen.templates import render
from edgesmith.errors import OptionError, ToolchainError, UnavailableError
from edgesmith.report.models import Report, RunReport, ToolStatus
from edgesmith.runtime import toolchain
from edgesmith.targets.base import Build
from edgesmith.targets.hybrid.target import RunnerInputs
from edgesmith.targets.hybrid.timing import HybridRun, placement_of
from edgesmith.targets.tta.files import embedded_images
from edgesmith.targets.tta.hardware import TtaHardware
from edgesmith.targets.tta.rtl.driver import SYSTEM, TEMPLATES, driver_files, network_on_core, sources
from edgesmith.targets.tta.rtl.files import BUNDLED_CORE, CORE, has_fitted_encoding, machine_verilog
from edgesmith.targets.tta.timing import most_steps, verilated_report

INSTALL = "apt install verilator g++ make, or brew install verilator"
# Merging conditions takes Verilator ten times as long as all else, and gains nothing here.
_VERILATE = (
    "verilator", "--cc", "--exe", "--build", "-j", "0", "-fno-merge-cond", "--top-module", "tta_system",
    "-DTTA_HOST_MEMORY", "-CFLAGS", "-fPIC -I..", "-LDFLAGS", "-shared", "-o", "../output.so",
    "-MAKEFLAGS", "OPT_FAST=-Og OPT_GLOBAL=-O0",
)  # fmt: skip
# Settings of the memory model, from the user's environment: the runner's name for each, and its greatest value.
_SETTINGS = {
    "EDGESMITH_TTA_STALL_PERCENT": ("TTA_STALL_PERCENT", 99),
    "EDGESMITH_TTA_FAILING_BEAT": ("TTA_FAILING_BEAT", 2**31),
}


def _call(command: Sequence[str], folder: Path | None = None) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise ToolchainError(f"{command[0]} failed on the core's Verilog:\n{done.stderr[-2000:].strip()}")
    return done.stdout


def _missing_tools() -> list[str]:
    return [tool for tool in ("verilator", "g++", "make") if not shutil.which(tool)]


def status() -> ToolStatus:
    return ToolStatus(
        name="Verilator",
        needed_by="run --simulator verilator",
        installed=not _missing_tools(),
        install=INSTALL,
    )


@functools.cache
def version() -> str:
    if missing := _missing_tools():
        raise UnavailableError(f"Running the Verilog needs {' and '.join(missing)}. To install: {INSTALL}.")
    return " ".join(_call(["verilator", "--version"]).split()[:2])


def model_library(core: bytes, beat_bytes: int) -> Path:
    """Any warning of Verilator's lint fails the build."""
    files = {CORE: core} | sources(*SYSTEM, "tta_verilated.cpp", "tta_verilated.h")
    command = [*_VERILATE, f"-GBEAT_BYTES={beat_bytes}", *SYSTEM, CORE, "tta_verilated.cpp"]
    return toolchain.cached((version(), command), files, ".so", functools.partial(_call, command))


def memory_settings() -> dict[str, str]:
    settings = {}
    for variable, (name, most) in _SETTINGS.items():
        if text := os.environ.get(variable, "").strip():
            if not (text.isascii() and text.isdigit() and int(text) <= most):
                raise OptionError(f'{variable} takes a whole number from 0 to {most:,}, not "{text}".')
            settings[name] = text
    return settings


def _core_of(build: Build, hardware: TtaHardware) -> bytes:
    if own := build.files.get(BUNDLED_CORE):
        return own
    if has_fitted_encoding(build.report):
        raise OptionError(
            "The bundle's encoding is fitted to its network, and it has no Verilog for that. "
            "Compile it again: for the machine's own core, or with --encoding fitted --rtl."
        )
    return machine_verilog(hardware)


def runner_inputs(build: Build, hardware: TtaHardware) -> RunnerInputs:
    name, settings = build.report.name, memory_settings()
    version()
    platform = render(
        TEMPLATES / "verilated_platform.c.j2",
        name=name,
        NAME=name.upper(),
        partitions=len(placement_of(build.report).offloads),
        steps=most_steps(build.report) + 1,
        latency=hardware.external_latency,
    )
    files = driver_files(hardware) | network_on_core(name) | {"tta_platform.c": platform.encode()}
    arguments = [f"{name}_tta.c", *(path for path in files if path.endswith(".c")), "-ldl"]
    library = model_library(_core_of(build, hardware), hardware.beat_bytes)
    files |= sources("tta_verilated.h") | embedded_images(name, build.files)
    return RunnerInputs(files, arguments, settings | {"TTA_MODEL": str(library)})


def timing(report: Report, hardware: TtaHardware, run: HybridRun) -> RunReport:
    memory = f"External memory answered after {hardware.external_latency} cycles"
    if percent := int(memory_settings().get("TTA_STALL_PERCENT", 0)):
        memory += f", and stalled at random in {percent}% of cycles"
    return verilated_report(report, hardware, run, version(), f"{memory}.")
