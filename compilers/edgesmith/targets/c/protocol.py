"""The bytes that go to and come from a bundle's runner program; runner.c.j2 describes them."""

import io
import math
import os
import struct
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from edgesmith.errors import DataError, ToolchainError
from edgesmith.ir import Array
from edgesmith.report.models import Report
from edgesmith.targets.base import Job

_BAD_INDEX, _DEVICE_FAILED = 2, 5
# Steps are timed in runs of their own, since reading a clock between them slows the whole.
MAX_STEP_REPEAT = 200


@dataclass(frozen=True)
class Counts:
    """The platform's counters, along the last axis, as medians over the timed runs."""

    idle: Array  # between two readings with nothing in between
    whole: Array
    steps: Array


def execute(
    command: Sequence[str],
    report: Report,
    job: Job,
    repeat: int,
    preamble: bytes = b"",
    environment: Mapping[str, str] | None = None,
) -> tuple[list[Array], bytes, Counts | None]:
    step_repeat = min(repeat, MAX_STEP_REPEAT)
    header = struct.pack("<5I", job.samples, repeat, step_repeat, job.consecutive, job.state is not None)
    rows = [
        np.ascontiguousarray(array).reshape(job.samples, -1).view(np.uint8)
        for array in job.inputs
        if array.size
    ]
    request = header + (job.state or b"") + (np.concatenate(rows, axis=1).tobytes() if rows else b"")
    try:
        done = subprocess.run(
            command,
            input=preamble + request,
            capture_output=True,
            env={**os.environ, **(environment or {})},
            check=False,
        )
    except OSError as error:
        raise ToolchainError(f"The compiled model cannot start: {error.strerror}: {command[0]}") from None
    if done.returncode == _BAD_INDEX:
        raise DataError("The input holds, or leads to, an index that is outside the tensor it looks into.")
    if done.returncode:
        ending = f"signal {-done.returncode}" if done.returncode < 0 else f"status {done.returncode}"
        ending += ": its accelerator failed" * (done.returncode == _DEVICE_FAILED)
        stderr = done.stderr[-500:].decode(errors="replace").strip()
        raise ToolchainError(
            f"The compiled model ended with {ending}. {stderr}",
            program_status=done.returncode,
            program_stderr=stderr,
        )

    answer = io.BytesIO(done.stdout)
    counts = None
    if repeat:
        (width,) = struct.unpack("<I", answer.read(4))

        def median(*shape: int) -> Array:
            values = np.frombuffer(answer.read(8 * width * math.prod(shape)), np.uint64).reshape(
                *shape, width
            )
            return np.asarray(np.median(values, axis=0))

        counts = Counts(median(step_repeat), median(repeat), median(step_repeat, len(report.steps)))
    held = [port.held for port in report.outputs]
    sizes = [math.prod(tensor.shape) * np.dtype(tensor.dtype).itemsize for tensor in held]
    table = np.frombuffer(answer.read(job.samples * sum(sizes)), np.uint8).reshape(job.samples, sum(sizes))
    outputs = [
        np.frombuffer(bytearray(part.tobytes()), tensor.dtype).reshape(job.samples, *tensor.shape)
        for tensor, part in zip(held, np.split(table, np.cumsum(sizes)[:-1], axis=1), strict=True)
    ]
    return outputs, answer.read(), counts
