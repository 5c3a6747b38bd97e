"""Splits a CSV file into rows of cells. CleverCSV detects the dialect."""

import csv
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from edgesmith.errors import DataError

SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "space": " "}
HEAD_ROWS = 50

_SAMPLE_CHARACTERS = 2**16

Row = tuple[int, list[str]]  # a line number and its cells


@dataclass(frozen=True)
class CsvFile:
    path: Path
    separator: str
    quote: str
    escape: str | None

    @classmethod
    def detect(cls, path: Path, stated: str | None) -> Self:
        # Commands that read no table should not wait for this import.
        import clevercsv

        # Spaces also pad cells and part words, so they separate only where nothing else does.
        marks = [SEPARATORS[stated]] if stated else [mark for mark in SEPARATORS.values() if mark != " "]
        sample = _sample(path)
        found = clevercsv.Detector().detect(sample, delimiters=marks) if sample else None
        if found is None and sample and not stated and sum(mark in sample for mark in marks) > 1:
            raise DataError(
                f"the separator in a line such as {sample.splitlines()[-1][:60]!r} is unclear. State it with "
                f"--separator: {', '.join(SEPARATORS)}."
            )
        quote = "'" if found and found.quotechar == "'" else '"'
        escape = "\\" if found and found.escapechar == "\\" else None
        return cls(path, marks[0] if stated else (found and found.delimiter) or " ", quote, escape)

    def rows(self) -> Iterator[Row]:
        """Those that hold anything."""
        with self.path.open(encoding="utf-8-sig", newline="") as stream:
            reader = csv.reader(
                stream,
                delimiter=self.separator,
                quotechar=self.quote,
                escapechar=self.escape,
                skipinitialspace=True,
            )
            for row in reader:
                cells = list(map(str.strip, row))
                if any(cells):
                    yield reader.line_num, cells


def _sample(path: Path) -> str:
    """Lines from the later half of the file's head, where titles have ended."""
    with path.open(encoding="utf-8-sig") as stream:
        filled = (line for line in stream if line.strip() and not line.startswith(("#", "sep=")))
        lines = list(itertools.islice(filled, HEAD_ROWS))
    lines = lines[(len(lines) - 1) // 2 :]
    fitting = _SAMPLE_CHARACTERS // max(map(len, lines), default=1)
    return "".join(f"{line[:_SAMPLE_CHARACTERS].rstrip()}\n" for line in lines[-max(fitting, 2) :])
