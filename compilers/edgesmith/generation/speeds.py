"""Tokens a second, by the program's clock or else by the cost model."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from edgesmith.generation.process import STARTED, Event
from edgesmith.report.generation import DecoderInfo
from edgesmith.report.models import Basis, Report
from edgesmith.report.ranges import RangeInfo
from edgesmith.runtime.launch import Launch


class Speeds(NamedTuple):
    prefill_tokens_per_second: float | None
    decode_tokens_per_second: float | None
    seconds: float | None
    basis: Basis
    method: str


class _Wait(NamedTuple):
    """For one token."""

    place: int  # 0 for the first after a prompt
    seconds: float


def speeds(
    report: Report, decoder: DecoderInfo, launch: Launch, prompt_tokens: int, events: Sequence[Event]
) -> Speeds:
    """A recording has a prompt, and a first token, in each of its windows."""
    waits = list(_waits(events))
    if launch.is_timed:
        has_encoder = decoder.source_capacity
        start = (
            "with the encoder in the prompt's time" if has_encoder else "after a run of one token to warm up"
        )
        method = f"One generation by the monotonic clock, {start}."
    else:
        model = _CostModel(report, decoder)
        waits = [_Wait(index, model.seconds(prompt_tokens, index)) for index, _ in waits]
        method = (
            "The tokens are from an emulator, which is not timed. Time is that of the compiler's cost model at "
            "the hardware's clock, without sampling. No silicon was used."
        )
    first, later = (
        [each.seconds for each in waits if bool(each.place) == is_later] for is_later in (False, True)
    )
    return Speeds(
        _rate(prompt_tokens * len(first), sum(first)),
        _rate(len(later), sum(later)),
        sum(first) + sum(later) or None,
        "measured" if launch.is_timed else "estimated",
        method,
    )


def _waits(events: Sequence[Event]) -> Iterator[_Wait]:
    index = 0
    for before, event in itertools.pairwise(events):
        index = 0 if before.token == STARTED else index + 1
        if event.token >= 0:
            yield _Wait(index, (event.time - before.time) / 1e9)


def _rate(tokens: int, seconds: float) -> float | None:
    return tokens / seconds if tokens and seconds else None


class _CostModel:
    """From the report's time against each size. All is 0 if the hardware states no clock."""

    def __init__(self, report: Report, decoder: DecoderInfo) -> None:
        timed = [each for each in report.ranges if each.times]
        self._past = next((each for each in timed if each.state_offset is not None), None)
        self._new = next((each for each in timed if each.is_given), None)
        self._report, self._decoder = report, decoder

    def seconds(self, prompt_tokens: int, index: int) -> float:
        if self._decoder.source_capacity:
            return self._at_bounds(has_encoder=not index)
        if index:
            return self._run(1, prompt_tokens + index - 1)
        chunk = self._decoder.chunk
        return sum(self._run(min(chunk, prompt_tokens - at), at) for at in range(0, prompt_tokens, chunk))

    def _run(self, count: int, past: int) -> float:
        """Each new token attends to the past ones."""
        least = _seconds_at(self._past, 0)
        alone = _seconds_at(self._new, count) if self._new else least
        return alone + count * (_seconds_at(self._past, past) - least)

    def _at_bounds(self, has_encoder: bool) -> float:
        steps = self._report.steps[0 if has_encoder else self._report.prologue_steps :]
        point = self._past.times[0] if self._past else None
        cycle_ms = point.latency_ms / point.cycles if point and point.latency_ms else 0
        return sum(step.estimated_cycles or 0 for step in steps) * cycle_ms / 1e3


def _seconds_at(along: RangeInfo | None, size: int) -> float:
    if not along:
        return 0
    return (
        float(np.interp(size, [x.size for x in along.times], [x.latency_ms or 0 for x in along.times])) / 1e3
    )
