"""The tuner: times candidates until a deadline, and keeps one only if it clearly beats the usual choice.

A target says what its candidates are, and how to time a batch of them.
"""

import itertools
import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

# A candidate must take less than this share of the usual choice's time, so that noise changes nothing.
_CLEAR_GAIN = 0.97
# Whole programs are timed in turn, this many times. Other load only slows a round, so the best one counts.
ROUNDS = 3


def is_clear_gain(taken: float, usual: float) -> bool:
    return taken < _CLEAR_GAIN * usual


@dataclass(eq=False)
class Search:
    """One choice among `count` candidates, which are known by their numbers."""

    count: int
    usual: int = 0  # the choice without tuning
    times: dict[int, float] = field(default_factory=dict)  # in any one unit

    def record(self, candidate: int, taken: float) -> None:
        self.times[candidate] = min(taken, self.times.get(candidate, math.inf))

    @property
    def best(self) -> int:
        times = self.times
        fastest = min(times, key=times.__getitem__, default=self.usual)
        gains = is_clear_gain(times.get(fastest, math.inf), times.get(self.usual, math.inf))
        return fastest if gains else self.usual

    def untried(self) -> list[int]:
        return [candidate for candidate in range(self.count) if candidate not in self.times]

    def proposals(self, count: int) -> list[int]:
        """The next candidates to time. A subclass may rank them by what has been measured."""
        return self.untried()[:count]


S = TypeVar("S", bound=Search)


def search_until(
    deadline: float,
    searches: Sequence[S],
    time_trials: Callable[[Sequence[tuple[S, int]]], None],
    per_round: int = 1,
    per_batch: int | None = None,
    workers: int = 1,
) -> None:
    """No batch starts after the deadline, a time by `time.monotonic`, but the first always does.

    A round takes `per_round` candidates of every search, in batches of at most `per_batch`. `time_trials`
    records a time for each candidate of a batch, and `workers` threads may call it at once.
    """
    started = itertools.count()

    def attempt(trials: Sequence[tuple[S, int]]) -> None:
        if next(started) == 0 or time.monotonic() < deadline:
            time_trials(trials)

    with ThreadPoolExecutor(workers) as pool:
        while trials := [(search, at) for search in searches for at in search.proposals(per_round)]:
            size = min(per_batch or len(trials), max(math.ceil(len(trials) / workers), per_round))
            list(pool.map(attempt, [trials[at : at + size] for at in range(0, len(trials), size)]))
            if time.monotonic() >= deadline:
                return
