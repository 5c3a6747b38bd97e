"""Signals that are longer than a sample, and their cutting into windows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edgesmith.errors import DataError
from edgesmith.ir import Array
from edgesmith.options import DataOptions


class Segment(NamedTuple):
    """Steps that follow each other in one file, under one label. No window leaves a segment."""

    file: str  # within a folder or zip; empty where the data set is that one file
    steps: int
    line: int | None = None  # where it starts, unless it is the whole file

    @property
    def title(self) -> str:
        file = f'"{self.file}"' if self.file else "it"
        if self.line is None:
            return file
        return f"the stretch from line {self.line}" + (f" of {file}" if self.file else "")


@dataclass(frozen=True)
class Recordings:
    segments: Sequence[Segment]
    read: Callable[[int, int, int], Array]  # from a segment, its first step and a count: [steps, channels]
    unit: str  # what a step is called, in the plural
    slack: float = 0.0  # the share of a window that a short recording may lack without --pad
    silence: int = 0  # what fills it


class Windows:
    """The windows of all segments, in order. Only the one that is asked for is read."""

    def __init__(
        self, recordings: Recordings, length: int, options: DataOptions, shortest: int | None = None
    ) -> None:
        """With `shortest`, a recording from that length on that is shorter than a window keeps its own."""
        self._recordings, self._length, self._hop = recordings, length, options.hop or length
        self._shortest = shortest = shortest or length
        steps = np.array([segment.steps for segment in recordings.segments], np.int64)
        least = 1 if options.pad else max(1, round(shortest * (1 - recordings.slack)))
        self.counts = np.where(steps < least, 0, np.maximum(steps - length, 0) // self._hop + 1)
        self._ends = np.cumsum(self.counts)
        short = [segment for segment in recordings.segments if segment.steps < least]
        if whole := [segment for segment in short if segment.line is None]:
            others = f", as are {len(whole) - 1:,} more" if len(whole) > 1 else ""
            raise self._too_short(whole[0], f"{whole[0].title} is too short{others}")
        if not len(self):
            longest = max(short, key=lambda segment: segment.steps)
            raise self._too_short(longest, f"no label lasts for a window. The longest is {longest.title}")
        self.notes: list[str] = []
        if short:
            self.notes.append(
                f"Stretches of one label that are shorter than a window of {length:,} {recordings.unit} are "
                f"left out: {len(short):,}, such as {short[0].title}."
            )
        if padded := int(np.sum((least <= steps) & (steps < shortest))):
            self.notes.append(f"Recordings that are shorter than a window are filled with zeros: {padded:,}.")

    def __len__(self) -> int:
        return int(self._ends[-1])

    def read(self, index: int) -> Array:
        """[length, channels]"""
        at = int(np.searchsorted(self._ends, index, side="right"))
        start = (index - int(self._ends[at] - self.counts[at])) * self._hop
        steps = min(self._length, self._recordings.segments[at].steps - start)
        values = self._recordings.read(at, start, steps)
        return np.pad(
            values,
            ((0, max(self._shortest - len(values), 0)), (0, 0)),
            constant_values=self._recordings.silence,
        )

    def _too_short(self, segment: Segment, cause: str) -> DataError:
        advice = "Record more, or fill windows with zeros by --pad." if segment.steps else "Remove it."
        return DataError(
            f"{cause}: it has {segment.steps:,} {self._recordings.unit}, and the model takes "
            f"{self._shortest:,}{' or more' * (self._shortest < self._length)}. {advice}"
        )
