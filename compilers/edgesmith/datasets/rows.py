"""What tables of samples and sensor logs share: their column of labels, and the parsing of their rows."""

from collections.abc import Collection, Iterator, Sequence

from edgesmith.datasets.columns import names_an_input
from edgesmith.datasets.dialect import HEAD_ROWS, CsvFile, Row
from edgesmith.datasets.header import LABEL_NAMES, Head, is_comment, is_text
from edgesmith.datasets.numbers import Numbers, decimal_shown_by
from edgesmith.errors import DataError
from edgesmith.options import DataOptions

_TOTALS = {"total", "totals", "grand total", "sum", "average", "avg", "mean", "summe", "gesamt"}


class Body:
    """A table's rows below its header, without comments and without a spreadsheet's totals at the end."""

    def __init__(self, file: CsvFile, head: Head, label: int | None, options: DataOptions) -> None:
        self._file, self._head, self._label = file, head, label or 0
        self._words = _TOTALS - {name.casefold() for name in options.classes}
        self._held: dict[str, Row] = {}

    def __iter__(self) -> Iterator[Row]:
        first_line, width, held = self._head.rows[0][0], self._head.width, self._held
        for line, cells in self._file.rows():
            if line < first_line or is_comment(cells, width):
                continue
            titles = (
                cell.casefold().rstrip(":") for cell in (cells[0], *cells[self._label : self._label + 1])
            )
            word = next((title for title in titles if title in self._words), None)
            if word and word not in held and line > first_line:
                held[word] = line, cells
                continue
            if word or held:  # a word that repeats, or that samples follow, is a class or a name
                self._words -= {word, *held}
                yield from held.values()
                held.clear()
            yield line, cells

    def notes(self, member: str = "") -> tuple[str, ...]:
        """Once the rows are read. `member` is the file's name within a folder or a zip."""
        within = f' of "{member}"' if member else ""
        return tuple(
            f'Line {line}{within} is taken for a row of totals ("{word}"), and left out.'
            for word, (line, _) in self._held.items()
        )


def number_parser(
    head: Head, columns: Sequence[int], file: CsvFile, options: DataOptions, allows_gaps: bool
) -> Numbers:
    shown = (cell for at in columns[:HEAD_ROWS] for cell in head.column(at))
    return Numbers(
        options.decimal or decimal_shown_by(shown), file.separator, _advice(head, options), allows_gaps
    )


def place(head: Head, columns: Sequence[int], line: int, cells: list[str], at: int) -> str:
    """Describes a row's cell in the column `columns[at]`."""
    column = columns[at]
    name = f'"{head.names[column]}"' if head.names and head.names[column] else column + 1
    return f'"{cells[column][:40]}" in line {line}, column {name},'


def _advice(head: Head, options: DataOptions) -> str:
    """What to do about a cell that is no number. It names no flag that is already in effect."""
    advice = "Correct it."
    if options.label_column is None:
        advice += " If its column holds the labels, name that with --label-column."
    if head.names is None and options.header is None:
        advice += " If it is a heading, add --header yes."
    return advice


def repeats_header(cells: list[str], head: Head) -> bool:
    """Whether the row is the header again, as in joined files. A row of numbers alone may be a sample."""
    return cells == head.units or (cells == head.header and (not cells[0] or any(map(is_text, cells))))


def label_column(head: Head, stated: str | None, inputs: Collection[str]) -> int | None:
    names = [name.casefold() for name in head.names or ()]
    if stated is not None:
        return stated_column(names, head.width, stated)
    if not names:
        texts = [at for at in range(head.width) if all(is_word(cell) for cell in head.column(at))]
        return texts[0] if len(texts) == 1 else None
    # Beside a column x, a column y is a coordinate, unless x is the model's only input.
    has_coordinates = "x" in names and (len(names) > 2 or [name.casefold() for name in inputs] != ["x"])
    found = [
        at
        for at, name in enumerate(names)
        if name in LABEL_NAMES and not (name == "y" and has_coordinates) and not names_an_input(name, inputs)
    ]
    if len(found) > 1:
        choices = " or ".join(f'"{names[at]}"' for at in found)
        raise DataError(f"its labels could be in column {choices}. Choose with --label-column.")
    return found[0] if found else None


def is_word(cell: str) -> bool:
    return cell[:1].isalpha() and is_text(cell)


def stated_column(names: list[str], width: int, stated: str) -> int:
    meant = {at for at, name in enumerate(names) if name == stated.casefold()}
    if stated.isdecimal() and 1 <= int(stated) <= width:
        meant.add(int(stated) - 1)
    if not meant:
        raise DataError(
            f'it has no column "{stated}". Give --label-column a name or a number from 1 to {width}.'
        )
    # Under pandas' header 0, 1, 2 a number is also a name. Labels come first or last.
    at_an_end = meant & {0, width - 1}
    if len(meant) > 1 and len(at_an_end) != 1:
        choices = " or ".join(str(at + 1) for at in sorted(meant))
        raise DataError(f'--label-column "{stated}" could mean column {choices}. Name the column "label".')
    return min(at_an_end or meant)
