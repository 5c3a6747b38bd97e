"""Text samples: a line each, a row of CSV or JSON Lines each, or a file each in class folders."""

import array
import csv
import itertools
import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath

from edgesmith.datasets.columns import chosen_columns
from edgesmith.datasets.dialect import HEAD_ROWS, SEPARATORS, CsvFile, Row, TextFile, json_rows, reading_text
from edgesmith.datasets.header import LABEL_NAMES, is_text, trimmed
from edgesmith.datasets.labels import listed
from edgesmith.datasets.numbers import is_number
from edgesmith.datasets.rows import stated_column
from edgesmith.datasets.spool import Spool
from edgesmith.errors import DataError
from edgesmith.options import DataOptions

_TEXT_NAMES = ("text", "sentence", "review", "content", "message", "tweet", "utterance", "query", "prompt")
_PAIR_NAMES = (("sentence1", "sentence2"), ("premise", "hypothesis"), ("question", "sentence"))
_LABEL_NAMES = (*LABEL_NAMES, "sentiment", "category", "intent")
# Two words, or writing that has no spaces.
_WORDS = re.compile(r"[^\W\d] [^\W\d]|[\u0e00-\u0e7f\u3040-\u9fff]{4}")
_HEAD_CHARACTERS = 2**16

Record = tuple[Sequence[str], str | None]  # a text or a pair, and its label


class Texts:
    """The texts wait in a spool, each as a JSON list of its parts."""

    def __init__(
        self, files: Iterable[tuple[str, TextFile]], options: DataOptions, is_file_each: bool = False
    ) -> None:
        self._spool, self._ends = Spool(), array.array("q", [0])
        self.labels: list[str | None] = []
        self.counts: list[int] = []  # of each file's samples
        for name, path in files:
            with reading_text(name):
                before = len(self)
                for parts, label in _records(path, options, is_file_each):
                    self._spool.append(json.dumps(parts).encode())
                    self._ends.append(self._spool.size)
                    self.labels.append(label and sys.intern(label))
                if len(self) == before:
                    raise DataError("it holds no text.")
                self.counts.append(len(self) - before)

    def __len__(self) -> int:
        return len(self.labels)

    def read(self, index: int) -> list[str]:
        start, stop = self._ends[index : index + 2]
        return list(json.loads(self._spool.read(start, stop - start)))


def holds_prose(path: TextFile) -> bool:
    """Whether its rows are words, and not numbers with a label."""
    lines = _head_lines(path)
    cells = [cell for line in lines[len(lines) // 2 :] for cell in re.split(r'[\s,;|"]+', line) if cell]
    words = sum(is_text(cell) and any(map(str.isalpha, cell)) for cell in cells)
    return words >= max(len(cells) / 3, 1)


def holds_sentences(path: TextFile) -> bool:
    """A stricter test, where no model shows that text is meant."""
    lines = _head_lines(path)
    return holds_prose(path) and 2 * sum(bool(_WORDS.search(line)) for line in lines) >= len(lines)


def is_text_file(path: TextFile) -> bool:
    """For a file of any kind."""
    try:
        return holds_sentences(path)
    except (OSError, UnicodeDecodeError):
        return False


def _head_lines(path: TextFile) -> list[str]:
    with path.open(encoding="utf-8-sig") as stream:
        return [line for line in stream.read(_HEAD_CHARACTERS).split("\n") if line.strip()][:HEAD_ROWS]


def _records(path: TextFile, options: DataOptions, is_file_each: bool) -> Iterator[Record]:
    suffix, lines = PurePosixPath(path.name).suffix.lower(), _head_lines(path)
    is_stated = options.columns or options.label_column or options.separator
    if not lines:
        return
    if suffix == ".jsonl":
        yield from _json_records(path, options)
    elif is_file_each and suffix not in (".csv", ".tsv"):
        yield [path.read_text(encoding="utf-8-sig").strip()], None
    elif is_stated or suffix in (".csv", ".tsv") or all("\t" in line.strip() for line in lines):
        yield from _table_records(path, lines, options)
    else:
        with path.open(encoding="utf-8-sig") as stream:
            yield from (([line.strip()], None) for line in stream if line.strip())


def _json_records(path: TextFile, options: DataOptions) -> Iterator[Record]:
    rows = json_rows(path)
    _, names = next(rows)
    for row in rows:
        yield _record(row, *_columns(names, [row[1]], options))


def _table_records(path: TextFile, lines: list[str], options: DataOptions) -> Iterator[Record]:
    known = {*_TEXT_NAMES, *_LABEL_NAMES, *itertools.chain(*_PAIR_NAMES), *map(str.casefold, options.columns)}
    known = {name for name in (*known, (options.label_column or "").casefold()) if is_text(name)}
    file = _dialect(path, lines, known, options)
    head = list(itertools.islice(file.rows(), HEAD_ROWS))
    found = (row for row in head if known & {cell.casefold() for cell in row[1]} and _are_names(row[1]))
    header = None if options.header == "no" else next(found, None)
    if header and header != head[0] and len(trimmed(head[0][1])) >= len(trimmed(header[1])) > 1:
        header = None  # a sample that is one of those words
    if header is None and head and (options.header in ("yes", "ignore") or _starts_with_names(head, options)):
        header = head[0]
    start = header[0] if header else 0
    body = [cells for line, cells in head if line > start]
    if not body:
        return
    names = trimmed(header[1]) if header else [""] * len(trimmed(body[0]))
    texts, label = _columns(names, body, options)
    for line, cells in file.rows():
        if line <= start or (header and cells == header[1]):
            continue
        if len(trimmed(cells)) > len(names):
            raise DataError(
                f"line {line} has {len(trimmed(cells))} columns, but the table has {len(names)}. Put text that "
                "holds the separator in quotes."
            )
        yield _record((line, cells + [""] * len(names)), texts, label)


def _dialect(path: TextFile, lines: list[str], known: set[str], options: DataOptions) -> CsvFile:
    """Prose is full of commas and apostrophes, so a header shows the separator best."""
    marks = [mark for mark in SEPARATORS.values() if mark != " "]
    headed = (
        mark
        for line in lines
        for mark in marks
        if known & {cell.strip(' "').casefold() for cell in line.split(mark)} and _are_names(line.split(mark))
    )
    if options.separator:
        separator = SEPARATORS[options.separator]
    elif all("\t" in line for line in lines):
        separator = "\t"
    elif (separator := next(headed, None) or CsvFile.detect(path, None).separator) == " ":
        separator = ","
    file = CsvFile(path, separator, '"', None)
    try:
        with path.open(encoding="utf-8-sig") as stream:
            for _ in csv.reader(stream, delimiter=separator, skipinitialspace=True, strict=True):
                pass
    except csv.Error:
        # Tab-separated corpora quote nothing, so there a quotation mark is part of the text.
        if separator != "\t":
            raise
        return CsvFile(path, separator, None, None)
    return file


def _are_names(cells: list[str]) -> bool:
    return not any(is_number(cell.strip()) or len(cell.split()) > 3 for cell in cells)


def _starts_with_names(head: list[Row], options: DataOptions) -> bool:
    """A first row of other names: short, with text above numbers or above labels that repeat without it."""
    first, body = head[0][1], [cells for _, cells in head[1:]]
    if options.header == "no" or not body or not _are_names(first) or any(" " in cell for cell in first):
        return False
    for at, cell in enumerate(first):
        below = [cells[at] for cells in body if at < len(cells)]
        if below and cell not in below and (all(map(is_number, below)) or 2 * len(set(below)) <= len(below)):
            return True
    return False


def _columns(names: list[str], body: list[list[str]], options: DataOptions) -> tuple[list[int], int | None]:
    """Those of the text or the pair, and that of the labels."""
    folded, width = [name.casefold() for name in names], len(names)
    label = None if options.label_column is None else stated_column(folded, width, options.label_column)
    if label is None:
        label = next((folded.index(name) for name in _LABEL_NAMES if name in folded), None)
    if options.columns:
        texts = chosen_columns(names if any(names) else None, width, options.columns)
        if len(texts) > 2:
            raise DataError(f"--columns names {len(texts)} columns, but a sample is one text or a pair.")
    elif pair := next((each for each in _PAIR_NAMES if set(each) <= set(folded)), None):
        texts = [folded.index(name) for name in pair]
    else:
        texts = [folded.index(name) for name in _TEXT_NAMES if name in folded]
        texts = texts or _wordy_columns([at for at in range(width) if at != label], body)
        if len(texts) != 1:
            choices = listed(name or str(at) for at, name in enumerate(names, 1))
            raise DataError(f"it is unclear which of its columns ({choices}) is the text. Give --columns.")
    if label is None and width == len(texts) + 1 and not any(names):
        (label,) = set(range(width)) - set(texts)
    return texts, None if label in texts else label


def _wordy_columns(columns: list[int], body: list[list[str]]) -> list[int]:
    """The columns of text that are at least half as long as the longest."""
    sizes = {at: sum(len(row[at]) for row in body if at < len(row) and is_text(row[at])) for at in columns}
    return [at for at, size in sizes.items() if size and 2 * size > max(sizes.values())]


def _record(row: Row, texts: list[int], label: int | None) -> Record:
    line, cells = row
    if label is not None and not cells[label]:
        raise DataError(f"line {line} has no label.")
    if not any(cells[at] for at in texts):
        raise DataError(f"line {line} has no text.")
    return [cells[at] for at in texts], None if label is None else cells[label]
