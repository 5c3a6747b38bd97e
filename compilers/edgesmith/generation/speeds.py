"""Tokens a second, by the program's clock or else by the cost model."""

from collections.abc import Sequence
from typing import NamedTuple

from edgesmith.generation.process import STARTED, Event
from edgesmith.report.models import Basis, Report
from edgesmith.runtime.launch import Launch


class Speeds(NamedTuple):
    prefill_tokens_per_second: float | None
    decode_tokens_per_second: float | None
    basis: Basis
    method: str


def speeds(report: Report, launch: Launch, prompt_tokens: int, events: Sequence[Event]) -> Speeds:
    times = [event.time / 1e9 for event in events if event.token >= STARTED]
    if not launch.is_timed:
        return Speeds(None, None, "estimated", "The tokens are from an emulator, which is not timed.")
    return Speeds(
        _rate(prompt_tokens, times[1] - times[0]),
        _rate(len(times) - 2, times[-1] - times[1]),
        "measured",
        "One generation by the monotonic clock, after a run of one token to warm up.",
    )


def _rate(tokens: int, seconds: float) -> float | None:
    return tokens / seconds if tokens and seconds else None
