"""CSV: one sample a row, with an optional header and an optional column of labels."""

import functools
import sys
from collections.abc import Collection
from pathlib import Path

import numpy as np

from edgesmith.arrays import ArraySpool
from edgesmith.datasets.columns import chosen_columns, names_an_input
from edgesmith.datasets.dataset import Dataset, TextColumn
from edgesmith.datasets.dialect import CsvFile, reading_text
from edgesmith.datasets.header import is_text, read_head, trimmed
from edgesmith.datasets.labels import number_labels
from edgesmith.datasets.numbers import is_number
from edgesmith.datasets.rows import Body, label_column, number_parser, place, repeats_header
from edgesmith.errors import DataError
from edgesmith.options import DataOptions

MAX_BYTES = 512 * 2**20


def read_table(
    path: Path, options: DataOptions, inputs: Collection[str], texts: Collection[str], allows_gaps: bool
) -> Dataset:
    if path.stat().st_size > MAX_BYTES:
        raise DataError(f"it is larger than {MAX_BYTES >> 20} MiB, the limit for CSV. Save it as .npz.")
    with reading_text():
        return _read(CsvFile.detect(path, options.separator), options, inputs, texts, allows_gaps)


def _read(
    file: CsvFile,
    options: DataOptions,
    inputs: Collection[str],
    text_inputs: Collection[str],
    allows_gaps: bool,
) -> Dataset:
    head = read_head(file, options, bool(text_inputs))
    names, width = head.names, head.width
    label = label_column(head, options.label_column, [*inputs, *options.columns])
    columns = [
        at
        for at in range(head.index_columns(), width)
        if at != label and ((names and names[at]) or any(head.column(at)))
    ]
    if options.columns:
        columns = chosen_columns(names, width, options.columns)
    # A column of text, such as a time stamp, is harmless if the header names all the inputs' columns.
    named = names if names and options.header != "ignore" else None
    texts = {
        at: (named[at] or str(at + 1), position, list[str]())
        for position, at in enumerate(columns)
        if named and (_is_text_column(head.column(at)) or names_an_input(named[at], text_inputs))
    }
    columns = [at for at in columns if at not in texts]
    if not head.rows or not (columns or text_inputs):
        raise DataError("it holds no rows of numbers.")

    numbers = number_parser(head, columns, file, options, allows_gaps)
    values, labels, body = ArraySpool(), [], Body(file, head, label, options)
    for line, cells in body:
        if repeats_header(cells, head):
            continue
        if not len(trimmed(cells)) <= width <= len(cells):
            raise DataError(f"line {line} has {len(trimmed(cells))} columns, but the table has {width}.")
        row = numbers.parse(
            [cells[at] for at in columns], functools.partial(place, head, columns, line, cells)
        )
        values.append(np.array([row], np.float64))
        for at, (_, _, kept) in texts.items():
            kept.append(sys.intern(cells[at]))
        if label is not None:
            if not cells[label]:
                raise DataError(f"line {line} has no label.")
            labels.append(sys.intern(cells[label]))
    numbers.check_marks()
    numbered, classes = number_labels(labels, options.classes) if labels else (None, ())
    return Dataset(
        file.path.name,
        table=values.array(),
        notes=body.notes(),
        columns=tuple(named[at] for at in columns) if named and (texts or not options.columns) else (),
        text_columns=tuple(TextColumn(name, at, np.array(kept, object)) for name, at, kept in texts.values()),
        gap=numbers.gap,
        label_column=None if label is None else label + 1,
        labels=numbered,
        classes=classes,
    )


def _is_text_column(cells: list[str]) -> bool:
    return any(map(is_text, cells)) and not any(map(is_number, cells))
