"""A log's column of time stamps, which shows where recording was interrupted."""

import itertools
import math
import re
import statistics
from collections.abc import Mapping
from datetime import UTC, datetime

from edgesmith.datasets.header import Head

# A column that counts time or rows, perhaps with a unit: t, Time (s), timestamp_ms, seconds_elapsed, sample.
CLOCK = re.compile(
    r"(.*[\W_])?(time(stamp)?|date(time)?|elapsed|epoch|millis|micros|ticks?)([\W_].*)?"
    r"|(t|ts|ms|us|secs?|seconds|(?P<counter>index|sample|frame))([\W_]+([mnuµ]?s|secs?|no|id|index)\W*)?",
    re.IGNORECASE,
)
_TIME_OF_DAY = re.compile(r"(?:^|[ T])(\d{1,2}):(\d\d):(\d\d)(?:[.,:](\d+))?")
# A gap is this many long steps. Phones jitter, and radios deliver rows in bursts.
_GAP_STEPS = 4.5
# The share of the first steps that are no longer than a long one.
_USUAL_STEPS = 0.95
# A clock must advance this often to show a rate. Some count whole seconds.
_LEAST_TICKS = 8
# A recording is at another rate if it is this many times faster or slower. Phones vary by less.
_OTHER_RATE = 1.4


class Clock:
    """The first column of time that advances in the log's first rows. Without one, there are no gaps."""

    def __init__(self, head: Head) -> None:
        self._column, self._longest, self._last = 0, math.inf, math.nan
        self.name = ""
        self._elapsed, self._steps, self._ticks = 0.0, 0, 0  # outside the gaps
        for at, name in enumerate(head.names or ()):
            # Counters wrap around, as do the milliseconds beside a column of seconds.
            if not (named := CLOCK.fullmatch(name)) or named["counter"]:
                continue
            times = map(_time, head.column(at))
            steps = sorted(b - a for a, b in itertools.pairwise(times) if b > a)
            if steps:
                self.name = name
                self._column, self._longest = at, _GAP_STEPS * steps[int(_USUAL_STEPS * (len(steps) - 1))]
            if steps or "date" not in name.casefold():
                break

    def jumps(self, cells: list[str]) -> bool:
        """Whether this row is far later or earlier than the last one that it was given."""
        if self._longest == math.inf or self._column >= len(cells):
            return False
        before, self._last = self._last, _time(cells[self._column])
        step = self._last - before
        if abs(step) <= self._longest:
            self._elapsed += step
            self._steps += 1
            self._ticks += step > 0
        return abs(step) > self._longest

    @property
    def rate(self) -> float | None:
        """The rows that it was given, for each unit of its time."""
        return self._steps / self._elapsed if self._ticks >= _LEAST_TICKS and self._elapsed > 0 else None


def rate_notes(rates: Mapping[str, float]) -> list[str]:
    """`rates` are by file, and in one unit."""
    usual = statistics.median_high(rates.values())
    odd = [name for name, rate in rates.items() if not 1 / _OTHER_RATE < rate / usual < _OTHER_RATE]
    if not odd:
        return []
    return [
        f'Recordings at another rate than the rest, by their time stamps: {len(odd):,}, such as "{odd[0]}" at '
        f"{rates[odd[0]] / usual:.3g} times the rate. Rows are not resampled, so resample or remove them."
    ]


def _time(cell: str) -> float:
    """In any one unit. NaN for a form that is not known."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        pass
    try:
        moment = datetime.fromisoformat(cell)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except ValueError:
        found = _TIME_OF_DAY.search(cell)
    if not found:
        return math.nan
    hours, minutes, seconds, fraction = found.groups("0")
    return 3600 * int(hours) + 60 * int(minutes) + float(f"{seconds}.{fraction}")
