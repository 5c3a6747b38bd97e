"""Tells a table's titles, its header and its row names from its samples."""

import itertools
import re
from collections import Counter
from dataclasses import dataclass, replace

from edgesmith.datasets.columns import names_an_input
from edgesmith.datasets.dialect import HEAD_ROWS, CsvFile, Row
from edgesmith.datasets.numbers import MISSING, is_fraction, is_number
from edgesmith.errors import DataError
from edgesmith.options import DataOptions

LABEL_NAMES = ("label", "labels", "y", "class", "target")

# The label names that could also be the name of a class, in a first row that is a sample.
_ALSO_CLASSES = ("y", "target")
# The name that pandas or readr gives an unnamed index when it reads a file and writes it again.
_INDEX_NAME = re.compile(r"|Unnamed: \d+(\.\d+)?|\.\.\.\d+|row\.names")
# A first row that counts 0, 1, 2 for longer than this is a header, not a sample.
_LONG_COUNT = 16
# A unit in brackets, or a short one such as g, m/s^2, °C or µT.
_UNIT = re.compile(
    r"[(\[].*[)\]]|.{0,3}|\S{1,6} ?[/·*] ?\S{1,6}|(deg|milli|micro|sec|volt|count|gauss|hh|yy)\S*", re.I
)


@dataclass(frozen=True)
class Head:
    """The start of a table."""

    names: list[str] | None  # one for each column; empty for an index
    header: list[str] | None  # that row as it is written, which a joined file repeats
    width: int
    rows: list[Row]  # the first samples
    units: list[str] | None = None  # a row of them below the header

    def column(self, at: int) -> list[str]:
        return _column(self.rows, at)

    def index_columns(self) -> int:
        """How many columns at the left hold a data frame's index."""
        return len(list(itertools.takewhile(_INDEX_NAME.fullmatch, self.names or ())))


def trimmed(cells: list[str]) -> list[str]:
    """Without the empty cells at the end."""
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells if end == len(cells) else cells[:end]


def is_comment(cells: list[str], width: int) -> bool:
    return cells[0].startswith("#") and (len(trimmed(cells)) != width or not any(map(is_number, cells)))


def is_text(cell: str) -> bool:
    return not is_number(cell) and cell.casefold() not in (*MISSING, "inf", "-inf")


def read_head(file: CsvFile, options: DataOptions, takes_text: bool) -> Head:
    head = _read_head(file, options, takes_text)
    return replace(head, rows=head.rows[1:], units=head.rows[0][1]) if _starts_with_units(head) else head


def _starts_with_units(head: Head) -> bool:
    if head.names is None or len(head.rows) < 2 or any(map(is_number, first := head.rows[0][1])):
        return False
    if set(first) == {"-", ""}:  # no column has a unit, and that of the labels is blank
        return True
    above_numbers = [cell for at, cell in enumerate(first) if any(map(is_number, head.column(at)))]
    words = [cell for cell in above_numbers if is_text(cell)]
    # A lone word could be a mistake in the first sample.
    return len(words) > 1 or (
        len(words) == 1 and _UNIT.fullmatch(words[0]) is not None and not _has_label(head)
    )


def _has_label(head: Head) -> bool:
    """Whether the first row has text that later rows have too."""
    return any(is_text(cell) and cell in head.column(at)[1:] for at, cell in enumerate(head.rows[0][1]))


def _read_head(file: CsvFile, options: DataOptions, takes_text: bool) -> Head:
    rows = list(itertools.islice(file.rows(), HEAD_ROWS))
    numeric = [trimmed(cells) for _, cells in rows if any(map(is_number, cells))]
    # If every row of numbers starts with "#", that is part of their labels and marks no comment.
    numeric = [cells for cells in numeric if not cells[0].startswith("#")] or numeric
    if not numeric and takes_text and rows:
        return Head(rows[0][1], rows[0][1], len(rows[0][1]), rows[1:])
    if not numeric:
        raise DataError("it holds no rows of numbers.")
    width = Counter(map(len, reversed(numeric))).most_common(1)[0][0]
    start = next(at for at, (_, cells) in enumerate(rows) if _is_in_table(cells, width, file.separator))
    start = _wider_header(rows, start, width, options)
    titles, rows = rows[:start], [row for row in rows[start:] if not is_comment(row[1], width)]
    # Above a single column, a title is as wide as the header.
    while width == 1 and len(rows) > 1 and is_text(rows[0][1][0]) and is_text(rows[1][1][0]):
        rows = rows[1:]
    if options.header == "no":
        return Head(None, None, width, rows)

    first = rows[0][1]
    above = _names_above(titles, rows, width, file, options) if any(map(is_number, first)) else None
    if above:
        return Head(_padded(above, width), titles[-1][1], width, rows)
    if options.header or _is_header(rows, width, file, options):
        width = max(width, len(trimmed(first)))
        return Head(_padded(first, width), first, width, rows[1:])
    return Head(None, None, width, rows)


def _wider_header(rows: list[Row], start: int, width: int, options: DataOptions) -> int:
    """Where the table starts, if its last columns are mostly empty, as one of remarks is."""
    first = rows[start][1]
    has_names = not any(map(is_number, first)) and not all(map(_UNIT.fullmatch, first))
    for at in range(max(start - 2, 0), start):
        cells = trimmed(rows[at][1])
        if len(cells) > width > 1 and not any(map(is_number, cells)) and not cells[0].startswith("#"):
            is_named = options.columns and any(names_an_input(cell, options.columns) for cell in cells)
            if is_named or (not has_names and any(len(each) >= len(cells) for _, each in rows[start:])):
                return at
    return start


def _padded(cells: list[str], width: int) -> list[str]:
    return [*cells, *[""] * width][:width]


def _column(rows: list[Row], at: int) -> list[str]:
    return [cells[at] for _, cells in rows if at < len(cells)]


def _is_in_table(cells: list[str], width: int, separator: str) -> bool:
    """Whether a row is the header or a sample, even a damaged one. Titles are narrower, and mostly text."""
    filled = trimmed(cells)
    if is_comment(cells, width):
        return False
    if len(filled) == width or (len(cells) >= width and 1 < len(filled) == width - 1):
        return True
    is_mostly_numbers = 2 * sum(map(is_number, filled)) > len(filled) > 1
    return is_mostly_numbers or (separator != " " and is_fraction(cells[0]))


def _names_above(
    titles: list[Row], rows: list[Row], width: int, file: CsvFile, options: DataOptions
) -> list[str] | None:
    """A header that looks like a title: NumPy writes it as a comment, and R leaves out the cell above row names."""
    if not titles:
        return None
    line, cells = titles[-1]
    if cells[0].startswith("#"):
        first = cells[0].lstrip("# ")
        names = trimmed([first, *cells[1:]] if first or file.separator != " " else cells[1:])
        return names if len(names) == width else None
    if len(cells) != width - 1 or not all(map(is_text, cells)) or cells[0].startswith("sep="):
        return None
    row_names = _column(rows, 0)
    may_be_decimals = width == 2 and file.separator == "," and not options.separator
    if may_be_decimals and all(is_number(",".join(trimmed(each))) for _, each in rows):
        raise DataError(
            f'line {line} names one column, but "{",".join(rows[0][1])}" in line {rows[0][0]} could be two. '
            "Add --separator semicolon if that is a decimal comma, or --separator comma if it is not."
        )
    if len(set(row_names)) == len(row_names) and all(name.isdecimal() or is_text(name) for name in row_names):
        return ["", *cells]
    if any(cell.casefold() in LABEL_NAMES for cell in cells):
        raise DataError(
            f"line {line} names {width - 1} columns, but line {rows[0][0]} has {width}. Name every column."
        )
    return None


def _is_header(rows: list[Row], width: int, file: CsvFile, options: DataOptions) -> bool:
    (line, first), body = rows[0], rows[1:]
    cells = trimmed(first)
    numbers = [cell for cell in cells if is_number(cell)]
    if not body:
        return not numbers
    is_numeric = [any(map(is_number, _column(body, at))) for at in range(len(cells))]
    # Text above numbers, or a number above text, is a name.
    names = [cell for cell, numeric in zip(cells, is_numeric, strict=True) if numeric and is_text(cell)]
    label_names = {*LABEL_NAMES, (options.label_column or "").casefold()}
    if len(names) > len(numbers) or any(name.casefold() in label_names for name in names):
        return True
    if not numbers:
        return all(is_text(cell) for cell in cells if cell)
    is_counting = _counts_columns(numbers)
    above_text = [at for at, numeric in enumerate(is_numeric) if not numeric and any(_column(body, at))]
    if is_counting and (names or not cells[0] or any(is_number(cells[at]) for at in above_text)):
        return True
    if not is_counting and not _is_ordered(numbers):
        return False

    # A header could be numbers: pandas' 0, 1, 2, or wavelengths. If the row's text recurs below, it is a label.
    question = f'"{file.separator.join(cells)[:60]}" in line {line} could be a header or a sample.'
    unclear = DataError(f"{question} Add --header yes or --header no.")
    classes = {name.casefold() for name in options.classes}
    for at in above_text:
        name = cells[at].casefold()
        later = (each for number, each in file.rows() if number > line and each != first)
        if name in classes or any(each[at].casefold() == name for each in later if at < len(each)):
            return False
        if name in _ALSO_CLASSES and not is_counting and not classes and name != options.label_column:
            raise unclear
        if name in label_names:
            return True
    if not is_counting:
        return False
    if _are_written_as_floats(body, [at for at, cell in enumerate(cells) if is_number(cell)]):
        return True
    if "0" in numbers[1:] or any(each == first for _, each in body):
        return False
    if len(numbers) > _LONG_COUNT and body[0][1][0] != str(len(numbers)):
        return True
    raise unclear


def _counts_columns(numbers: list[str]) -> bool:
    """Whether they are pandas' column names: 0, 1, 2, and perhaps 0 again for a joined column of labels."""
    counted = [str(at) for at in range(len(numbers))]
    return numbers == counted or (len(numbers) > 2 and numbers == [*counted[:-1], "0"])


def _is_ordered(numbers: list[str]) -> bool:
    try:
        values = [float(number.replace(",", ".")) for number in numbers]
    except ValueError:
        return False
    return values in (sorted(set(values)), sorted(set(values), reverse=True))


def _are_written_as_floats(body: list[Row], columns: list[int]) -> bool:
    """pandas gives every float a decimal mark, so a bare whole number above them is no sample."""
    cells = [_column(body, at) for at in columns]
    if len(columns) == 1:
        return any(cell.endswith((".0", ",0")) for cell in cells[0])
    return sum(all(map(is_fraction, column)) for column in cells) >= 2
