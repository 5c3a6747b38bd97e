"""Sensor logs: CSV with a row for each moment, as one file or a file for each recording."""

import array
import functools
import sys
from collections.abc import Iterable, Sequence

import numpy as np

from edgesmith.datasets.clocks import CLOCK, Clock, rate_notes
from edgesmith.datasets.columns import chosen_columns
from edgesmith.datasets.dialect import CsvFile, TextFile, reading_text
from edgesmith.datasets.edge_impulse import read_recording
from edgesmith.datasets.header import Head, is_text, read_head, trimmed
from edgesmith.datasets.labels import listed, plain_name
from edgesmith.datasets.listing import is_recording
from edgesmith.datasets.numbers import is_number
from edgesmith.datasets.recordings import Recordings, Segment
from edgesmith.datasets.rows import Body, label_column, number_parser, place, repeats_header
from edgesmith.datasets.spool import Spool
from edgesmith.errors import DataError
from edgesmith.ir import Array
from edgesmith.options import DataOptions

_FLUSHED_VALUES = 2**14
# Such a column holds the labels if it holds words.
_ACTIVITY_NAMES = ("activity", "gesture", "action", "exercise", "category")


class Logs:
    """Parses each file once. The values wait in a spool, as float64 [rows, channels]."""

    def __init__(self, files: Iterable[tuple[str, TextFile]], options: DataOptions) -> None:
        """Each file comes with its name within the data set, which is empty for a lone one."""
        self._options, self._spool = options, Spool()
        self._first_rows: list[int] = []  # of each segment, in the spool
        self._first_file = ""
        self.channels: tuple[str, ...] = ()
        self.segments: list[Segment] = []
        self.labels: list[str | None] = []  # of each segment, if its file has a column of them
        self.counts: list[int] = []  # of each file's segments
        self._unlabelled_rows = 0
        self._gaps: list[int] = []  # the segments that start after one
        self._endings: tuple[str, ...] = ()  # notes on the first file whose last rows are no samples
        self._rates: dict[
            str, dict[str, float]
        ] = {}  # by the clock's name, which may give its unit, and file
        self._renamed = ""  # a note on the first file whose chosen columns have other names
        for name, path in files:
            with reading_text(name):
                self._add(name, open_log(path, options))

    @property
    def notes(self) -> tuple[str, ...]:
        notes = list(self._endings)
        if self._unlabelled_rows:
            notes.append(f"Rows without a label are left out: {self._unlabelled_rows:,}.")
        if self._gaps:
            notes.append(
                f"Gaps in the time stamps, which no window crosses: {len(self._gaps):,}, such as before "
                f"{self.segments[self._gaps[0]].title}."
            )
        notes += [note for rates in self._rates.values() for note in rate_notes(rates)]
        if self._renamed:
            notes.append(self._renamed)
        if not self._options.columns and len(self.channels) > 1:
            notes.append(
                f"The channels are the columns {listed(self.channels)}. Choose or order them with --columns."
            )
        return tuple(notes)

    @property
    def recordings(self) -> Recordings:
        return Recordings(self.segments, self._read, "rows")

    def _read(self, segment: int, start: int, steps: int) -> Array:
        row_bytes = 8 * len(self.channels)
        content = self._spool.read((self._first_rows[segment] + start) * row_bytes, steps * row_bytes)
        return np.frombuffer(content).reshape(steps, len(self.channels))

    def _add(self, name: str, file: CsvFile) -> None:
        options = self._options
        head = read_head(file, options, takes_text=False)
        if not head.rows:
            raise DataError("it holds no rows of numbers.")
        label = named_label_column(head, options)
        columns = self._in_first_order(name, head, channel_columns(head, options))
        numbers = number_parser(head, columns, file, options, allows_gaps=False)
        needed, clock, body = max(columns) + 1, Clock(head), Body(file, head, label, options)
        # A remark at the end of a row may be left out, and may hold a separator.
        is_ragged = max(needed - 1, label or 0) < head.width - 1 and not any(
            map(is_number, head.column(head.width - 1))
        )
        values, row, first_segment = (
            array.array("d"),
            self._spool.size // (8 * len(columns)),
            len(self.labels),
        )
        is_open = False  # the next row may continue the last segment
        cut: DataError | None = None  # forgiven in the last row, as when a logger loses power
        for line, cells in body:
            if cut:
                raise cut
            if repeats_header(cells, head):
                is_open = False
                continue
            if len(cells) < needed or not (is_ragged or len(trimmed(cells)) <= head.width <= len(cells)):
                cut = DataError(
                    f"line {line} has {len(trimmed(cells))} columns, but the table has {head.width}."
                )
                if len(cells) >= head.width or line == head.rows[0][0]:
                    raise cut
                continue
            named = None if label is None else "".join(cells[label : label + 1])
            if named == "":
                self._unlabelled_rows += 1
                is_open = False
                continue
            is_open = is_open and _is_same(named, self.labels[-1])
            if clock.jumps(cells) and is_open:
                self._gaps.append(len(self.segments))
                is_open = False
            if not is_open:
                self.segments.append(Segment(name, 0, line))
                self.labels.append(named and sys.intern(named))
                self._first_rows.append(row)
                is_open = True
            where = functools.partial(place, head, columns, line, cells)
            values.extend(numbers.parse([cells[at] for at in columns], where))
            row += 1
            if len(values) >= _FLUSHED_VALUES:
                self._spool.append(values.tobytes())
                del values[:]
        self._spool.append(values.tobytes())
        numbers.check_marks()
        within = f' of "{name}"' if name else ""
        ending = (f"The last row{within} is cut short, and left out.",) if cut else body.notes(name)
        self._endings = self._endings or ending
        self._close_segments(first_segment, row)
        if clock.rate:
            self._rates.setdefault(clock.name, {})[name] = clock.rate

    def _close_segments(self, first: int, end: int) -> None:
        """Gives a file's segments their lengths."""
        starts = self._first_rows[first:]
        if not starts:
            raise DataError("none of its rows has a label. Fill that column, or remove it.")
        self.counts.append(len(starts))
        for at, (start, stop) in enumerate(zip(starts, [*starts[1:], end], strict=True), first):
            file, _, line = self.segments[at]
            self.segments[at] = Segment(file, stop - start, line if len(starts) > 1 else None)

    def _in_first_order(self, name: str, head: Head, columns: list[int]) -> list[int]:
        """Every file gives the channels of the first, wherever it has them."""
        titles = tuple(head.names[at] if head.names else str(at + 1) for at in columns)
        if not self.channels:
            self.channels, self._first_file = titles, name
        if any(map(str.isdecimal, self._options.columns)) and titles != self.channels and not self._renamed:
            self._renamed = (
                f'The chosen columns are {listed(self.channels)} in "{self._first_file}", but {listed(titles)} '
                f'in "{name}". If that is another sensor, remove its files.'
            )
        if self._options.columns or titles == self.channels:
            return columns
        by_place = self._options.header == "ignore" and len(titles) == len(self.channels)
        if not by_place and sorted(titles) != sorted(self.channels):
            raise DataError(
                f'its columns of numbers are {listed(titles)}, but those of "{self._first_file}" are '
                f"{listed(self.channels)}. Choose the same ones in both with --columns."
            )
        return columns if by_place else [columns[titles.index(title)] for title in self.channels]


def open_log(path: TextFile, options: DataOptions) -> CsvFile:
    with path.open("rb") as stream:
        is_json = is_recording(stream.read(64))
    return read_recording(path) if is_json else CsvFile.detect(path, options.separator)


def named_label_column(head: Head, options: DataOptions) -> int | None:
    if (found := label_column(head, options.label_column, options.columns)) is not None:
        return found
    named = [at for at, name in enumerate(head.names or ()) if name.casefold() in _ACTIVITY_NAMES]
    return named[0] if len(named) == 1 and any(map(is_text, head.column(named[0]))) else None


def _is_same(label: str | None, other: str | None) -> bool:
    return label == other or plain_name(label or "") == plain_name(other or "")


def channel_columns(head: Head, options: DataOptions) -> list[int]:
    """Those that the user chose, or else all of numbers that are no label, index or clock."""
    if options.columns:
        return chosen_columns(head.names, head.width, options.columns)
    label = named_label_column(head, options)
    names: Sequence[str] = head.names or [""] * head.width
    found = [
        at
        for at in range(head.index_columns(), head.width)
        if at != label and not CLOCK.fullmatch(names[at]) and any(map(is_number, head.column(at)))
    ]
    if not found:
        raise DataError("it has no column of measurements. Choose them with --columns.")
    return found
