"""Runs a bundle with ranges on arrays at their true sizes."""

import contextlib
import itertools
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from edgesmith.bundle import ports
from edgesmith.errors import DataError
from edgesmith.ir import Array, ragged
from edgesmith.ir.ranges import require_within, sample_sizes, sizes_in_shapes, true_shape, with_sums
from edgesmith.report.models import PortInfo, Report, RunReport
from edgesmith.runtime.protocol import Job, stacked
from edgesmith.runtime.session.ranged import Arena, RangedSession
from edgesmith.targets.base import JobRunner

Sample = Sequence[Array]  # an array for each port


class _Samples(NamedTuple):
    each: list[Sample]
    stacking: ports.Stacking
    is_ragged: bool


class RangedRuns:
    """Keeps the state: in an arena while runs are made in this process, and otherwise as bytes."""

    def __init__(self, report: Report) -> None:
        self._report, self._splitter = report, ports.Splitter(report.inputs)
        self._state: Arena | bytes | None = None
        self._idle: list[Arena] = []
        self._lock = threading.Lock()
        self._is_held_as_given = not any(
            port.encoding or port.permutation or port.labels or port.source.dtype != port.held.dtype
            for port in (*report.inputs, *report.outputs)
        )

    def __getstate__(self) -> tuple[Report, bytes | None]:
        return self._report, self._saved()

    def __setstate__(self, saved: tuple[Report, bytes | None]) -> None:
        vars(self).update(vars(RangedRuns(saved[0])), _state=saved[1])

    def reset(self) -> None:
        self._keep(None)

    def seeded_shapes(self) -> list[tuple[int, ...]]:
        """Of the inputs, for the longest run that the state leaves room for."""
        sizes = sample_sizes(self._report.ranges, self._kept(self._state), 1)
        return [true_shape(x.source.shape, x.source.ranges, sizes) for x in self._report.inputs]

    def in_process(
        self, session: RangedSession, given: Mapping[str, ArrayLike], consecutive: bool
    ) -> dict[str, Array]:
        samples = self._split(given, consecutive)
        if self._report.memory.state_bytes and (consecutive or samples.stacking == "single"):
            with self._lock:
                if not isinstance(arena := self._state, Arena):
                    state, arena = arena, self._arena(session)
                    arena.restore(state)
                    self._state = arena
                return self._joined([self._run(arena, sample) for sample in samples.each], samples)
        arena, state, results = self._arena(session), self._saved(), []
        for sample in samples.each:
            arena.restore(state)
            results.append(self._run(arena, sample))
        self._idle.append(arena)
        return self._joined(results, samples)

    def by_jobs(
        self, run: JobRunner, given: Mapping[str, ArrayLike], repeat: int | None, consecutive: bool
    ) -> tuple[dict[str, Array], RunReport | None]:
        """Neighbours of one size share a job. The first is timed."""
        samples, report = self._split(given, consecutive), self._report
        carries, state = consecutive or samples.stacking == "single", self._saved()
        grows = carries and any(each.state_offset is not None for each in report.ranges)
        results: list[Sample] = []
        timing = None
        for group in [[each] for each in samples.each] if grows else _alike(samples.each):
            sizes = self._sizes(group[0], state)
            columns = zip(report.inputs, zip(*group, strict=True), strict=True)
            held = [ports.to_held(port, np.stack(column)) for port, column in columns if all(port.held.shape)]
            job = Job(
                held, len(group), 0 if results else repeat, state, consecutive, sizes=self._given(sizes)
            )
            execution = run(job)
            if execution.report:
                timing = execution.report.model_copy(update={"sizes": sizes, "samples": len(samples.each)})
            outputs = list(map(ports.from_held, report.outputs, execution.outputs))
            results += [[y[at, ...] for y in outputs] for at in range(len(group))]
            if carries:
                self._keep(state := execution.state)
        return self._joined(results, samples), timing

    def _run(self, arena: Arena, sample: Sample) -> Sample:
        report, sizes = self._report, self._given(self._sizes(sample, arena))
        if self._is_held_as_given:
            return [y.copy() for y in arena.run(sample, sizes)]
        held = [ports.to_held(port, x[None])[0, ...] for port, x in zip(report.inputs, sample, strict=True)]
        outputs = zip(report.outputs, arena.run(held, sizes), strict=True)
        return [np.array(ports.from_held(port, y[None])[0, ...], order="C") for port, y in outputs]

    def _arena(self, session: RangedSession) -> Arena:
        with contextlib.suppress(IndexError):
            while not (arena := self._idle.pop()).is_usable():
                continue
            return arena
        return session.new_arena()

    def _keep(self, state: bytes | None) -> None:
        with self._lock:
            self._idle += [self._state] if isinstance(self._state, Arena) else []
            self._state = state

    def _saved(self) -> bytes | None:
        with self._lock:
            return self._state.saved() if isinstance(self._state, Arena) else self._state

    def _kept(self, state: Arena | bytes | None) -> dict[str, int]:
        """The sizes that are part of the state. A cache starts empty."""
        content = state.state.data if isinstance(state, Arena) else state
        places = {x.name: x.state_offset for x in self._report.ranges if x.state_offset is not None}
        return {
            name: int.from_bytes(content[at : at + 4], "little", signed=True) if content else 0
            for name, at in places.items()
        }

    def _sizes(self, sample: Sample, state: Arena | bytes | None) -> dict[str, int]:
        """Of every range. Raises SizeError if one is outside its own."""
        ranges, kept = self._report.ranges, self._kept(state)
        arrays = zip((port.source for port in self._report.inputs), sample, strict=True)
        sizes = sizes_in_shapes((x.name, x.ranges, array.shape) for x, array in arrays)
        for name, size in kept.items():
            if sizes.setdefault(name, size) != size:
                raise DataError(f'"{name}" is {sizes[name]} in the inputs, but {size} in the state.')
        require_within(ranges, sizes, kept)
        sizes = with_sums(ranges, {each.name: each.low for each in ranges if not each.parts} | sizes)
        require_within(ranges, sizes, kept)
        return sizes

    def _given(self, sizes: Mapping[str, int]) -> list[int]:
        return [sizes[each.name] for each in self._report.ranges if each.is_given]

    def _split(self, given: Mapping[str, ArrayLike], as_steps: bool) -> _Samples:
        inputs = self._report.inputs
        # The usual call needs few checks. The others cost a short run a twentieth of its time, in cache misses.
        if self._is_held_as_given and isinstance(given, dict):
            sample = [given.get(port.source.name) for port in inputs]
            if all(map(_is_exact, inputs, sample)):
                return _Samples([cast(Sample, sample)], "single", False)
        split = self._splitter.split(given, as_steps and self._report.memory.state_bytes > 0)
        names = [ports.array_name(ports.as_tensor(x.source), given, len(inputs) == 1) for x in inputs]
        is_ragged = split.stacking != "single" and any(ragged.shapes_name(name) in given for name in names)
        shapes = given if is_ragged else {}
        columns = [
            ragged.parted(name, array, shapes) for name, array in zip(names, split.arrays, strict=True)
        ]
        for port, column in zip(inputs, columns, strict=True) if is_ragged else ():
            if not all(ports.fits(port.source, x.shape) for x in column):
                raise DataError(
                    f'"{ragged.shapes_name(port.source.name)}" changes an axis that has no range.'
                )
        return _Samples(list(zip(*columns, strict=True)), split.stacking, is_ragged)

    def _joined(self, results: Sequence[Sample], samples: _Samples) -> dict[str, Array]:
        outputs, split = self._report.outputs, ports.Split([], len(results), samples.stacking)
        columns = dict(zip((port.source.name for port in outputs), zip(*results, strict=True), strict=True))
        shape_ports, arrays = ports.shape_ports(outputs), {}
        if samples.stacking == "single":
            return ports.at_true_sizes({name: column[0] for name, column in columns.items()}, shape_ports)
        for port in (port for port in outputs if port.source.name not in shape_ports.values()):
            name, is_padded = port.source.name, _is_padded(port, samples.is_ragged)
            arrays[name] = split.restore((_padded if is_padded else stacked)(columns[name]), is_padded)
            if is_padded and port.shape_port:
                arrays[port.shape_port] = np.stack(columns[port.shape_port])
        return arrays


def _is_exact(port: PortInfo, array: object) -> bool:
    return (
        type(array) is np.ndarray
        and array.dtype == port.source.dtype
        and ports.fits(port.source, array.shape)
    )


def _is_padded(port: PortInfo, is_ragged: bool) -> bool:
    return bool(port.shape_port) and (is_ragged or not port.source.ranges)


def _padded(samples: Sequence[Array]) -> Array:
    return ragged.joined(samples)[0]


def _alike(samples: Sequence[Sample]) -> Iterator[list[Sample]]:
    return (list(group) for _, group in itertools.groupby(samples, lambda each: [x.shape for x in each]))
