"""Tokens a second, by the program's clock or else by the cost model."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from edgesmith.generation.process import STARTED, Event
from edgesmith.report.models import Basis, Report
from edgesmith.runtime.launch import Launch


class Speeds(NamedTuple):
    prefill_tokens_per_second: float | None
    decode_tokens_per_second: float | None
    seconds: float | None
    basis: Basis
    method: str


def speeds(report: Report, launch: Launch, prompt_tokens: int, events: Sequence[Event]) -> Speeds:
    """A recording has a prompt, and a first token, in each of its windows."""
    if not launch.is_timed:
        return Speeds(None, None, None, "estimated", "The tokens are from an emulator, which is not timed.")
    first, later = list[float](), list[float]()
    for before, event in itertools.pairwise(events):
        if event.token >= 0:
            (first if before.token == STARTED else later).append((event.time - before.time) / 1e9)
    has_encoder = report.decoder and report.decoder.source_capacity
    start = "with the encoder in the prompt's time" if has_encoder else "after a run of one token to warm up"
    return Speeds(
        _rate(prompt_tokens * len(first), sum(first)),
        _rate(len(later), sum(later)),
        sum(first) + sum(later),
        "measured",
        f"One generation by the monotonic clock, {start}.",
    )


def _rate(tokens: int, seconds: float) -> float | None:
    return tokens / seconds if tokens and seconds else None
