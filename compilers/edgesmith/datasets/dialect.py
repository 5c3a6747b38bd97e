"""Splits a CSV file into rows of cells. CleverCSV detects the dialect."""

import csv
import itertools
import json
import re
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from edgesmith.datasets.numbers import is_number
from edgesmith.errors import DataError

SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "space": " "}
HEAD_ROWS = 50

_SAMPLE_CHARACTERS = 2**16
_QUOTED = re.compile(r'"[^"\n]*"')
# Excel's hint, or a comment. A label such as #1, with a separator and a number after it, starts a sample.
_COMMENT = re.compile(r"sep=|#(?!\S+?[,;|\t] *[-+.]?\d)")

Row = tuple[int, list[str]]  # a line number and its cells
TextFile = Path | zipfile.Path


@contextmanager
def reading_text(member: str = "") -> Iterator[None]:
    """Explains why a file is no text or no CSV. `member` is its name, if it lies in a folder or a zip."""
    name = f'"{member}": ' if member else ""
    try:
        yield
    except UnicodeDecodeError:
        kinds = "" if member else "an .npz, an .npy, a zip, WAV, FLAC or "
        raise DataError(f"{name}it is not {kinds}UTF-8 text. Save a table as CSV UTF-8.") from None
    except csv.Error as error:
        raise DataError(f"{name}it cannot be read as CSV ({error}).") from None
    except DataError as error:
        raise DataError(f"{name}{error}") from None


@dataclass(frozen=True)
class CsvFile:
    path: TextFile
    separator: str
    quote: str | None
    escape: str | None

    @classmethod
    def detect(cls, path: TextFile, stated: str | None) -> Self:
        # Commands that read no table should not wait for this import.
        import clevercsv

        # Spaces also pad cells and occur in text, so they are the separator only if nothing else is.
        marks = [SEPARATORS[stated]] if stated else [mark for mark in SEPARATORS.values() if mark != " "]
        lines = _sampled_lines(path)
        # Separators inside quotes must not sway the detection.
        sample = "".join(_QUOTED.sub('"text"', line) + "\n" for line in lines.values())
        found = clevercsv.Detector().detect(sample, delimiters=marks) if sample else None
        if found is None and sum(mark in sample for mark in marks) > 1:
            number, line = lines.popitem()
            raise DataError(
                f'the separator of "{line[:60]}" in line {number} is unclear. State it with '
                f"--separator: {', '.join(SEPARATORS)}."
            )
        quote = "'" if found and found.quotechar == "'" else '"'
        escape = "\\" if found and found.escapechar == "\\" else None
        separator = (
            marks[0] if stated else (found and found.delimiter) or _splitting_mark(lines.values(), marks)
        )
        return cls(path, separator, quote, escape)

    def rows(self) -> Iterator[Row]:
        """The rows that are not empty."""
        with self.path.open(encoding="utf-8-sig", newline="") as stream:
            reader = csv.reader(
                stream,
                delimiter=self.separator,
                quotechar=self.quote,
                quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
                escapechar=self.escape,
                skipinitialspace=True,
            )
            for row in reader:
                cells = list(map(str.strip, row))
                if cells and cells[-1].endswith(";") and is_number(cells[-1][:-1]):  # as WISDM ends its rows
                    cells[-1] = cells[-1][:-1]
                if any(cells):
                    yield reader.line_num, cells


def json_rows(path: TextFile) -> Iterator[Row]:
    """JSON Lines as a table, whose header is the first object's keys."""
    names: list[str] = []
    with path.open(encoding="utf-8-sig") as stream:
        for number, line in enumerate(stream, 1):
            if not line.strip():
                continue
            try:
                record = dict(json.loads(line).items())
            except (ValueError, AttributeError, RecursionError):
                raise DataError(f"line {number} is not a JSON object. Correct it.") from None
            if not names:
                yield number, (names := list(record))
            yield number, ["" if record.get(name) is None else str(record[name]).strip() for name in names]


def _splitting_mark(lines: Collection[str], marks: list[str]) -> str:
    """The mark that splits off most numbers. Time stamps or stray quotes can make CleverCSV see one column."""

    def numbers(mark: str) -> int:
        return sum(is_number(cell.strip()) for line in lines for cell in line.split(mark))

    if any(map(is_number, lines)):
        return " "
    return max([" ", *(mark for mark in marks if all(mark in line for line in lines))], key=numbers)


def _sampled_lines(path: TextFile) -> dict[int, str]:
    """Lines to detect the dialect from, by number. They come from the later half of the head, past any titles."""
    with path.open(encoding="utf-8-sig") as stream:
        filled = (
            (number, line[:_SAMPLE_CHARACTERS].rstrip())
            for number, line in enumerate(stream, 1)
            if line.strip() and not _COMMENT.match(line)
        )
        lines = list(itertools.islice(filled, HEAD_ROWS))
    lines = lines[(len(lines) - 1) // 2 :]
    fitting = _SAMPLE_CHARACTERS // max((len(line) for _, line in lines), default=1)
    return dict(lines[-max(fitting, 2) :])
