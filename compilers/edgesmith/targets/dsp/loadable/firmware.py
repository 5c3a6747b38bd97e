"""Builds the one firmware that runs all loadable models, and gives it a model's files."""

import struct
from collections.abc import Mapping
from pathlib import Path

from edgesmith.codegen import kernel
from edgesmith.errors import BundleError, ToolchainError
from edgesmith.ir import Array
from edgesmith.targets.base import Build, Job
from edgesmith.targets.c import footprint, protocol, toolchain
from edgesmith.targets.c.sources import Platform, compile_flags
from edgesmith.targets.dsp.kernels.base import INCLUDE

RUNTIME = Path(__file__).parent / "runtime"
_RUNNER = (RUNTIME / "runner.c", INCLUDE / "es_platform.h")
_SHARED = (
    kernel.INCLUDE / "es_scalar.h",
    *(INCLUDE / name for name in ("es_hvx.h", "es_hvx_bytes.h", "es_hvx_requant.h")),
)
# By the exit status of runner.c.
_REFUSALS = {
    15: "they and two arenas take more than the test firmware's 1 GiB",
    18: "one is not a network or a weights file",
    19: "one is of another version of the format",
    20: "one is cut short, or longer than it says",
    21: "one is damaged, by its checksum",
    22: "the weights belong to another network",
    23: "a record is unknown or leaves its memory",
}


def model_files(name: str) -> tuple[str, str]:
    return f"{name}.esnet", f"{name}.esweights"


def runtime_files() -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in (*sorted(RUNTIME.glob("es_*")), *_SHARED)}


def runner_files() -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in _RUNNER}


def runtime_object(files: Mapping[str, bytes], platform: Platform) -> Path:
    flags = [*platform.zig_flags, *compile_flags(optimize=True), *footprint.FLAGS]
    return toolchain.build(files, [*flags, "-g0", "-c", "es_runtime.c"], ".o")


def program(files: Mapping[str, bytes], platform: Platform) -> Path:
    """From a bundle's C files, none of which depends on its model."""
    sources = {name: content for name, content in files.items() if name.endswith((".c", ".h"))}
    runtime = {name: content for name, content in sources.items() if name not in runner_files()}
    sources["runtime.o"] = runtime_object(runtime, platform).read_bytes()
    flags = [*compile_flags(optimize=True), "-g0", "-s", "-I.", *platform.zig_flags]
    return toolchain.build(sources, [*flags, "runner.c", "runtime.o"], ".exe")


def execute(
    command: list[str], build: Build, job: Job, repeat: int
) -> tuple[list[Array], bytes, protocol.Counts | None]:
    names = model_files(build.report.name)
    model = b"".join(struct.pack("<I", len(build.files[name])) + build.files[name] for name in names)
    try:
        return protocol.execute(command, build.report, job, repeat, preamble=model)
    except ToolchainError as error:
        status = error.details.get("program_status")
        if isinstance(status, int) and (cause := _REFUSALS.get(status)):
            raise BundleError(
                f"The loader refuses {' and '.join(names)}: {cause}. Compile the model again."
            ) from None
        raise
