"""Encodes a job for a bundle's runner, and decodes the answer. include/runner.c describes the bytes.

A stored bundle keeps the runner that it was compiled with, so the format can be added to but not changed.
"""

import io
import itertools
import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from edgesmith.errors import DataError
from edgesmith.ir import Array
from edgesmith.report.models import Report


@dataclass(frozen=True)
class Job:
    """Samples to run: for each input, an array as the bundle holds it, with a leading axis of `samples`."""

    inputs: list[Array]
    samples: int
    repeat: int | None = 0  # timed runs of the first sample: 0 for none, None for the target's choice
    state: bytes | None = None  # as an earlier job left it; None for the initial state
    consecutive: bool = False  # samples follow each other in time, and are not each run from `state`
    simulator: str | None = None  # one of the target's `simulators`; None for its usual way to run
    sizes: Sequence[int] | None = (
        None  # if the network has ranges: those to set. The arrays have their true shapes
    )


@dataclass(frozen=True)
class Signature:
    """What the host must know of a network to read its runner's answer."""

    outputs: Sequence[tuple[Sequence[int], DTypeLike]]  # the shape and type of each
    state_bytes: int
    steps: int  # that the runner times
    # Steps are timed in runs of their own, since reading a clock between them slows the whole.
    most_step_runs: int = 200
    has_ranges: bool = False

    @classmethod
    def of(cls, report: Report) -> Self:
        outputs = [(port.held.shape, port.held.dtype) for port in report.outputs]
        return cls(outputs, report.memory.state_bytes, len(report.steps), has_ranges=bool(report.ranges))

    def step_runs(self, job: Job) -> int:
        return min(job.repeat or 0, self.most_step_runs)


@dataclass(frozen=True)
class Counts:
    """The platform's counters, along the last axis, as medians over the timed runs."""

    idle: Array  # between two readings with nothing in between
    whole: Array
    steps: Array


@dataclass(frozen=True)
class Answer:
    outputs: list[Array]  # like a job's inputs
    state: bytes
    counts: Counts | None  # if there were timed runs
    trace: bytes  # in the target's own format


def encode(job: Job, step_runs: int = 0) -> bytes:
    header = struct.pack(
        "<5I", job.samples, job.repeat or 0, step_runs, job.consecutive, job.state is not None
    )
    arrays = job.inputs if job.sizes is None else _with_sizes(job, job.sizes)
    rows = [
        np.ascontiguousarray(array).reshape(job.samples, -1).view(np.uint8) for array in arrays if array.size
    ]
    return header + (job.state or b"") + (np.concatenate(rows, axis=1).tobytes() if rows else b"")


def _with_sizes(job: Job, sizes: Sequence[int]) -> list[Array]:
    def repeated(numbers: Sequence[int]) -> Array:
        return np.tile(np.array(numbers, "<i4"), (job.samples, 1))

    arrays = [repeated(sizes), *(each for x in job.inputs for each in (repeated(x.shape[1:]), x))]
    return [repeated([sum(x.nbytes for x in arrays) // job.samples]), *arrays]


def decode(data: bytes, job: Job, signature: Signature) -> Answer:
    stream = io.BytesIO(data)

    def read(dtype: DTypeLike, *shape: int) -> Array:
        return np.frombuffer(stream.read(np.dtype(dtype).itemsize * math.prod(shape)), dtype).reshape(shape)

    counts = None
    if job.repeat:
        counters, step_runs = int(read("<u4")), signature.step_runs(job)
        shapes = [(step_runs,), (job.repeat,), (step_runs, signature.steps)]
        counts = Counts(*(np.median(read("<u8", *shape, counters), axis=0) for shape in shapes))
    if signature.has_ranges:
        samples = [
            [
                read(dtype, *(read("<i4", len(shape)) if all(shape) else shape))
                for shape, dtype in signature.outputs
            ]
            for _ in range(job.samples)
        ]
        outputs = [stacked(each) for each in zip(*samples, strict=True)]
        return Answer(outputs, stream.read(signature.state_bytes), counts, stream.read())
    sizes = [math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in signature.outputs]
    table, ends = read(np.uint8, job.samples, sum(sizes)), itertools.accumulate(sizes, initial=0)
    outputs = [
        np.frombuffer(bytearray(table[:, start:stop].tobytes()), dtype).reshape(job.samples, *shape)
        for (shape, dtype), (start, stop) in zip(signature.outputs, itertools.pairwise(ends), strict=True)
    ]
    return Answer(outputs, stream.read(signature.state_bytes), counts, stream.read())


def stacked(samples: Sequence[Array]) -> Array:
    """One output's arrays along a new first axis."""
    if len({each.shape for each in samples}) > 1:
        raise DataError(
            "An output's size changes from one of these samples to the next. Run them one at a time."
        )
    return np.stack(samples)
