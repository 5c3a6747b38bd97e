"""Builds and starts a bundle's own host program; host/runner.c describes its arguments."""

import contextlib
import json
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgesmith.errors import ToolchainError, UnavailableError
from edgesmith.ir import Array
from edgesmith.targets.base import Build, Job
from edgesmith.targets.c import protocol, toolchain
from edgesmith.targets.opencl.devices import host_program

_NO_DEVICE = 4
# The oldest cached programs go when there are more than this.
_CACHED_PROGRAMS = 500


@dataclass(frozen=True)
class Times:
    cached: bool
    whole_seconds: Array  # [runs], by the host's clock
    events: Array  # [runs, launches, 2]: each start and end on the device's, in nanoseconds
    transfer_seconds: Array  # to hand over the inputs and get the outputs
    native: int  # the bits of the features that the device ran itself


@dataclass(frozen=True)
class InstalledRunner:
    """A runner with its model's files."""

    program: Path
    folder: Path
    device: str

    def command(self, runs: int, cache: Path | None = None) -> list[str]:
        return [str(self.program), str(self.folder), self.device, str(cache or binary_cache()), str(runs)]

    def times(self) -> Times:
        values = json.loads((self.folder / "times.json").read_text())
        events = np.array(values["events"], np.int64).reshape(len(values["events"]), -1, 2)
        return Times(
            bool(values["cached"]),
            np.array(values["seconds"]),
            events,
            np.array(values["transfers"]),
            values["native"],
        )


def binary_cache() -> Path:
    folder = toolchain.cache_folder() / "opencl" / "programs"
    with contextlib.suppress(OSError):  # it only saves time, and another process may be pruning too
        toolchain.cache_part("opencl")
        folder.mkdir(parents=True, exist_ok=True)
        for old in sorted(folder.iterdir(), key=lambda path: path.stat().st_mtime)[:-_CACHED_PROGRAMS]:
            old.unlink()
    return folder


@contextlib.contextmanager
def installed(files: Mapping[str, bytes], name: str, device: str) -> Iterator[InstalledRunner]:
    code = {
        path: content
        for path, content in files.items()
        if path.startswith(("es_", f"{name}_net.", "runner."))
    }
    program = host_program(code, [f"-DES_MODEL={name}_model", "runner.c", f"{name}_net.c"])
    with tempfile.TemporaryDirectory(prefix="edgesmith-") as scratch:
        for path in (f"{name}_kernels.cl", f"{name}_weights.bin"):
            (Path(scratch) / path).write_bytes(files[path])
        yield InstalledRunner(program, Path(scratch), device)


def execute(build: Build, job: Job, runs: int, device: str) -> tuple[list[Array], bytes, Times | None]:
    with installed(build.files, build.report.name, device) as runner:
        try:
            outputs, state, _ = protocol.execute(runner.command(runs), build.report, job, 0)
        except ToolchainError as error:
            if error.details.get("program_status") == _NO_DEVICE:
                cause = error.details["program_stderr"]
                raise UnavailableError(f"{cause}. Compile the model again on this machine.") from None
            raise
        return outputs, state, runner.times() if runs else None
