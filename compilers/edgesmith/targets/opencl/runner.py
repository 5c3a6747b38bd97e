"""Builds the runner around an opencl bundle, and reads its trace; templates/runner_model.h.j2 describes that."""

import contextlib
import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from edgesmith.errors import UnavailableError
from edgesmith.ir import Array
from edgesmith.runtime import toolchain
from edgesmith.runtime.launch import Launch
from edgesmith.runtime.protocol import Answer, Signature
from edgesmith.runtime.runner import Failure, Runner
from edgesmith.runtime.session.ranged import RangedSession
from edgesmith.runtime.session.resident import Resident
from edgesmith.runtime.transports import Program
from edgesmith.runtime.writer import HOSTED_PLATFORM, runner_files
from edgesmith.targets.base import Build
from edgesmith.targets.opencl.devices import Choice, host_program
from edgesmith.targets.opencl.ranges.session import ResidentSession
from edgesmith.targets.opencl.sources import HOST, TEMPLATES, Sources, runner_model

# By es_status.
_FAILURES = {4: Failure(UnavailableError, "{errors}. Compile the model again on this machine, or with --on.")}
_MOST_EVENT_RUNS = 50
# The oldest cached programs go when there are more than this.
_CACHED_PROGRAMS = 500


@dataclass(frozen=True)
class Times:
    """Medians over the timed runs, in nanoseconds."""

    cached: bool  # the program was not compiled
    native: int  # the bits of the features that the device ran itself
    whole: float  # by the host's clock
    transfers: float  # to hand over the inputs and get the outputs
    starts: Array  # of each launch, by the device's clock
    durations: Array

    @classmethod
    def of(cls, answer: Answer) -> Self:
        assert answer.counts, "the job had timed runs"
        trace, durations = np.frombuffer(answer.trace, "<i8"), answer.counts.steps[:, 0]
        row = np.median(trace[2:].reshape(-1, 1 + len(durations)), axis=0)
        return cls(
            bool(trace[0]), int(trace[1]), float(answer.counts.whole[0]), float(row[0]), row[1:], durations
        )


def build_runner(
    files: Mapping[str, bytes], name: str, signature: Signature, device: Choice, keeps_binary: bool = True
) -> Runner:
    model = files["runner_model.h"] if signature.has_ranges else runner_model(name)
    caller = runner_files(model, HOSTED_PLATFORM) | _platform(device)
    program = _program(files, name, device, keeps_binary, caller)
    return Runner(program, replace(signature, most_step_runs=_MOST_EVENT_RUNS), failures=_FAILURES)


def trial_runner(sources: Sources, device: Choice, keeps_binary: bool) -> Runner:
    """For sources that have no report yet."""
    outputs = [(port.tensor.shape, port.tensor.dtype) for port in sources.plan.graph.outputs]
    signature = Signature(outputs, sources.plan.state_bytes, len(sources.launches))
    return build_runner(sources.library(), sources.name, signature, device, keeps_binary)


def resident(build: Build, device: Choice, is_cpu: bool) -> Resident:
    program = functools.partial(_program, build.files, build.report.name, device, True)
    return Resident(build.report, TEMPLATES / "resident.c.j2", program, _FAILURES, may_spin=not is_cpu)


def ranged_resident(build: Build, device: Choice, is_cpu: bool) -> RangedSession:
    program = functools.partial(_program, build.files, build.report.name, device, True)
    return ResidentSession(build.report, program, _FAILURES, may_spin=not is_cpu)


def launch(build: Build, files: Mapping[str, bytes], device: Choice, title: str) -> Launch:
    """Of a program whose own sources are `files`."""
    program, on = (
        _program(build.files, build.report.name, device, True, _platform(device) | {**files}),
        device.on,
    )
    title = f"{title} in {on.info.title}" if on else title
    return Launch(program, device.transport, title, not (on and on.info.emulator), _FAILURES)


def _platform(device: Choice) -> dict[str, bytes]:
    more = (HOST / "private_output.h").read_bytes() if device.on else b""
    return {"es_platform.h": HOSTED_PLATFORM.read_bytes() + more}


def _program(
    files: Mapping[str, bytes], name: str, device: Choice, keeps_binary: bool, caller: Mapping[str, bytes]
) -> Program:
    """A `caller` needs only the bundle's public C interface, so it is always made from this version's sources."""
    code = {path: content for path, content in files.items() if path.startswith(("es_", f"{name}_net."))}
    sources = [path for path in caller if path.endswith(".c")]
    return Program(
        host_program({**code, **caller}, ["-O2", *sources, f"{name}_net.c", "-lm"], device.on),
        {path: files[path] for path in (f"{name}_kernels.cl", f"{name}_weights.bin")},
        device.environment
        | ({"ES_PROGRAM_CACHE": str(_binary_cache())} if keeps_binary and not device.on else {}),
    )


def _binary_cache() -> Path:
    folder = toolchain.cache_folder() / "opencl" / "programs"
    with contextlib.suppress(OSError):  # it only saves time, and another process may be pruning too
        toolchain.cache_part("opencl")
        folder.mkdir(parents=True, exist_ok=True)
        for old in sorted(folder.iterdir(), key=lambda path: path.stat().st_mtime)[:-_CACHED_PROGRAMS]:
            old.unlink()
    return folder
