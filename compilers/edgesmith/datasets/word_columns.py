"""Finds a log's labels by what a column holds, where no column has a label's usual name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from edgesmith.datasets.clocks import CLOCK
from edgesmith.datasets.conventions import Conventions
from edgesmith.datasets.dialect import TextFile, reading_text
from edgesmith.datasets.header import Head, read_head
from edgesmith.datasets.labels import are_among, listed
from edgesmith.datasets.logs import channel_columns, named_label_column, open_log
from edgesmith.datasets.rows import Body, is_word, repeats_header
from edgesmith.options import DataOptions

_MOST_WORDS = 64
# The rows for which a label lasts, on average.
_LEAST_STRETCH = 8
# The names of columns that hold remarks, or say who and what recorded.
_NO_LABELS = re.compile(
    r"(?<![a-z])(note|remark|comment|bemerkung|kommentar|notiz|remarque|user|subject|person|participant|device|sensor)",
    re.IGNORECASE,
)


@dataclass
class _Column:
    words: set[str] = field(default_factory=set)  # at most one more than _MOST_WORDS
    rows: int = 0
    filled: int = 0
    stretches: int = 0  # of one word
    files: int = 0
    last: str = ""

    def add(self, cell: str) -> None:
        self.rows += 1
        self.filled += bool(cell)
        if cell and cell != self.last:
            self.stretches += 1
            if len(self.words) <= _MOST_WORDS:
                self.words.add(cell)
        self.last = cell

    @property
    def is_steady(self) -> bool:
        """Whether a few words fill most rows, in long stretches."""
        is_full = self.filled >= max(self.rows / 2, _LEAST_STRETCH * self.stretches)
        return is_full and len(self.words) <= _MOST_WORDS


def likely_label_column(
    files: Sequence[tuple[str, TextFile]], options: DataOptions, model: Conventions, has_classes: bool
) -> tuple[str | None, tuple[str, ...]]:
    """A value for --label-column if just one column suits, and notes. `has_classes`: the files have labels."""
    columns = _word_columns(files, options)
    if has_classes:
        columns = {name: x for name, x in columns.items() if x.is_steady and x.stretches > x.files}
    known = options.classes or model.classes
    steady = {name: x.words for name, x in columns.items() if x.is_steady and x.files == len(files)}
    suited = [name for name, words in steady.items() if are_among(list(words), known)] or [
        name
        for name, words in steady.items()
        if not (known or has_classes or _NO_LABELS.search(name)) and _could_be_classes(len(words), model)
    ]
    if len(suited) == 1:
        return suited[0], (
            f'The labels are taken from the column "{suited[0]}": {listed(sorted(steady[suited[0]]))}. '
            "Choose another with --label-column.",
        )
    if not columns:
        return None, ()
    names = " or ".join(f'"{name}"' for name in suited or columns)
    return None, (
        f"No column is taken for labels, so windows may cross their changes. If the column {names} holds them, "
        "name it with --label-column.",
    )


def _could_be_classes(words: int, model: Conventions) -> bool:
    if model.output is None:
        return words > 1
    return words > 1 and words in (model.class_count(1), *model.output.shape[-1:])


def _word_columns(files: Sequence[tuple[str, TextFile]], options: DataOptions) -> dict[str, _Column]:
    """By name, or else by number. Only if the first file has such a column are any rows read."""
    found: dict[str, _Column] = {}
    for name, path in files:
        with reading_text(name):
            file = open_log(path, options)
            head = read_head(file, options, takes_text=False)
            if not head.rows or named_label_column(head, options) is not None:
                return {}
            spare = {at: found.setdefault(title, _Column()) for at, title in _spare(head, options).items()}
            if not spare:
                break
            for column in spare.values():
                column.files, column.last = column.files + 1, ""
            for _, cells in Body(file, head, None, options):
                if not repeats_header(cells, head):
                    for at, column in spare.items():
                        column.add("".join(cells[at : at + 1]))
    return {title: column for title, column in found.items() if column.filled}


def _spare(head: Head, options: DataOptions) -> dict[int, str]:
    """The titles of the columns that start with nothing but words and empty cells."""
    names, channels = head.names or [""] * head.width, channel_columns(head, options)
    return {
        at: name if name and names.count(name) == 1 else str(at + 1)
        for at, name in enumerate(names)
        if at not in channels
        and not CLOCK.fullmatch(name)
        and all(map(is_word, filter(None, head.column(at))))
    }
