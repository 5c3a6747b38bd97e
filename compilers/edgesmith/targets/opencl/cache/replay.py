"""Replays launches in a simulated cache: work-groups one after another, each reading and then writing."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edgesmith.ir import Array
from edgesmith.memory.plan import LaunchPlan
from edgesmith.targets.opencl.arena import MACHINE, Place
from edgesmith.targets.opencl.cache.lru import Cache
from edgesmith.targets.opencl.dependent.derived import CachePolicyKernel
from edgesmith.targets.opencl.dependent.patterns import expand_ranges
from edgesmith.targets.opencl.hardware import OpenClHardware
from edgesmith.targets.opencl.kernel import Constant, Launch

# Accesses that go to the cache in one call.
_BATCH = 2**20


class ByteRuns(NamedTuple):
    """Runs of bytes, [start, stop), of the arena or of the weights."""

    of_weights: bool
    writes: bool
    streamed: bool
    starts: Array
    stops: Array


@dataclass
class CacheCounts:
    """In lines. A work-group counts once for each line of an array, since nearer caches serve its repeats."""

    accesses: int = 0
    misses: int = 0
    weight_misses: int = 0


def byte_runs(
    launch: Launch, group: int, plan: LaunchPlan, weights: Mapping[Constant, int]
) -> Iterator[ByteRuns]:
    kernel = launch.kernel
    for access in kernel.accesses(group):
        if constant := kernel.constants.get(access.name):
            place = Place(weights[constant], constant.dtype)
        else:
            place = Place.of(kernel.inputs.get(access.name) or kernel.outputs[access.name], plan)
        streamed = isinstance(kernel, CachePolicyKernel) and access.name in kernel.streamed
        starts, stops = (place.offset + each * place.dtype.itemsize for each in (access.starts, access.stops))
        yield ByteRuns(constant is not None, access.writes, streamed, starts, stops)


def replay(launches: Sequence[Launch], plan: LaunchPlan, hardware: OpenClHardware) -> CacheCounts:
    """One run, from an empty cache. The weights lie just after the arena, in the order of their use."""
    line = hardware.cache_line_bytes
    cache, tally = Cache(hardware.cache_bytes, line, hardware.cache_ways), CacheCounts()
    constants = list(dict.fromkeys(x for launch in launches for x in launch.kernel.constants.values()))
    weights = dict(
        zip(
            constants,
            itertools.accumulate((MACHINE.aligned(x.nbytes) for x in constants), initial=0),
            strict=False,
        )
    )
    first_weight = -(-plan.arena_bytes // line)
    stream = (
        access
        for launch in launches
        for group in launch.groups
        for access in byte_runs(launch, group, plan, weights)
    )
    for lines, streamed in _batches(stream, line, first_weight):
        missed, is_activation = cache.access(lines, streamed), lines < first_weight
        tally.accesses += int(is_activation.sum())
        tally.misses += int((missed & is_activation).sum())
        tally.weight_misses += int((missed & ~is_activation).sum())
    return tally


def _batches(stream: Iterator[ByteRuns], line: int, first_weight: int) -> Iterator[tuple[Array, Array]]:
    """Lines, and whether each is streamed."""
    lines, streamed, count = [], [], 0
    for access in stream:
        starts, stops = access.starts // line, -(-access.stops // line)
        # Runs are sorted, so one can share a line only with the run before.
        starts[1:] = np.maximum(starts[1:], stops[:-1])
        lines.append(expand_ranges(starts, stops) + first_weight * access.of_weights)
        streamed.append(np.full(len(lines[-1]), access.streamed))
        count += len(lines[-1])
        if count >= _BATCH:
            yield np.concatenate(lines), np.concatenate(streamed)
            lines, streamed, count = [], [], 0
    if count:
        yield np.concatenate(lines), np.concatenate(streamed)
