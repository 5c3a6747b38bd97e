"""Tells a data set's kind from its content, and reads it."""

import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from edgesmith.arrays import read_arrays
from edgesmith.datasets.annotations import find_annotations
from edgesmith.datasets.audio import Audio, is_audio
from edgesmith.datasets.conventions import Conventions
from edgesmith.datasets.dataset import Dataset
from edgesmith.datasets.dialect import CsvFile, TextFile, reading_text
from edgesmith.datasets.header import read_head
from edgesmith.datasets.images import Images
from edgesmith.datasets.label_files import file_classes
from edgesmith.datasets.labels import number_labels
from edgesmith.datasets.listing import FOREIGN_TABLES, ClassFolders, Listing, is_recording
from edgesmith.datasets.logs import Logs, channel_columns
from edgesmith.datasets.signals import takes_rows_as_steps
from edgesmith.datasets.table import read_table
from edgesmith.datasets.texts import Texts, holds_prose, holds_sentences
from edgesmith.datasets.tokens import find_tokenizer, takes_tokens
from edgesmith.datasets.word_columns import likely_label_column
from edgesmith.errors import DataError
from edgesmith.ir import Array, Tensor
from edgesmith.options import DataOptions

Data = Dataset | str | os.PathLike[str] | Mapping[str, ArrayLike] | Array


def read_dataset(
    data: Data,
    options: DataOptions | None = None,
    inputs: Sequence[Tensor] = (),
    model: Conventions | None = None,
    allows_gaps: bool = False,
) -> Dataset:
    """From an .npz, an .npy, CSV, audio or text, a zip or folder of files, or arrays in memory.

    The model's `inputs`, if they are known, tell a log from a table of samples, and a CSV column with such a name
    never holds the labels. With `allows_gaps`, a table's missing cell is NaN.
    """
    options, model = options or DataOptions(), model or Conventions()
    if isinstance(data, Dataset):
        return data
    if isinstance(data, Mapping):
        return Dataset("The data", {name: np.asarray(array) for name, array in data.items()})
    if not isinstance(data, str | os.PathLike):
        return Dataset("The data", {"x": np.asarray(data)})
    path = Path(data)
    with _reading(path):
        kind = _kind(path)
        if kind == "text":
            return _read_text_file(path, options, inputs, model, allows_gaps)
        if kind == "recording":
            return _read_logs(path, [("", path)], None, options, model)
        if kind == "audio":
            return Dataset(path.name, audio=Audio([("", path)]))
        if kind == "files":
            return _read_files(path, options, inputs, model)
    return Dataset(path.name, read_arrays(path, mapped=True))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"{path.name}: {error}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeDecodeError):
        raise DataError(f"{path.name} is a damaged zip or .npz. Copy or save it again.") from None
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from None


def _kind(path: Path) -> str:
    if path.is_dir():
        return "files"
    with path.open("rb") as stream:
        start = stream.read(64)
    if start.startswith(b"PAR1") or path.suffix.lower() in FOREIGN_TABLES:
        raise DataError(f"it is {FOREIGN_TABLES.get(path.suffix.lower(), FOREIGN_TABLES['.parquet'])}")
    if is_recording(start):
        return "recording"
    if start.startswith(np.lib.format.MAGIC_PREFIX):
        return "arrays"
    if not start.startswith((b"PK\3\4", b"PK\5\6")):
        return "audio" if is_audio(start) else "text"
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    if "xl/workbook.xml" in names:
        raise DataError("it is an Excel workbook. Save the sheet as CSV UTF-8.")
    return "arrays" if all(name.endswith(".npy") for name in names) else "files"


def _read_text_file(
    path: Path, options: DataOptions, inputs: Sequence[Tensor], model: Conventions, allows_gaps: bool
) -> Dataset:
    if inputs and _is_prose(path, inputs, model):
        return _read_texts(path, [("", path)], None, options)
    if _is_log(path, options, inputs, model):
        return _read_logs(path, [("", path)], None, options, model)
    try:
        return read_table(path, options, [port.name for port in inputs], model.vocabularies, allows_gaps)
    except DataError:
        if inputs or not _is_prose(path, inputs, model):
            raise
    return _read_texts(path, [("", path)], None, options)


def _read_files(path: Path, options: DataOptions, inputs: Sequence[Tensor], model: Conventions) -> Dataset:
    listing = Listing(
        path, wants_text=bool(options.columns or options.hop) or takes_tokens(inputs), split=options.split
    )
    output = model.output.shape if model.output else ()
    if listing.kind == "images" and (annotations := find_annotations(listing, output)):
        return Dataset(
            path.name,
            images=Images(listing),
            annotations=annotations,
            notes=(*listing.notes, *listing.split_notes),
        )
    folders, notes = file_classes(listing, options, options.classes or model.classes, model.class_count(1))
    dataset = _read_listed(path, listing, folders, options, inputs, model)
    return replace(dataset, notes=(*listing.notes, *notes, *dataset.notes))


def _read_listed(
    path: Path,
    listing: Listing,
    folders: ClassFolders | None,
    options: DataOptions,
    inputs: Sequence[Tensor],
    model: Conventions,
) -> Dataset:
    if listing.kind == "images":
        return _labelled(Dataset(path.name, images=Images(listing)), [], folders, options)
    files = listing.files()
    if listing.kind == "audio":
        return _labelled(Dataset(path.name, audio=Audio(files)), [], folders, options)
    if _is_prose(files[0][1], inputs, model, files[0][0]):
        return _read_texts(path, files, folders, options)
    return _read_logs(path, files, folders, options, model)


def _is_prose(path: TextFile, inputs: Sequence[Tensor], model: Conventions, member: str = "") -> bool:
    """A model whose inputs are categories reads words from a table."""
    if inputs and (model.vocabularies or not takes_tokens(inputs)):
        return False
    with reading_text(member):
        return holds_prose(path) if inputs else holds_sentences(path)


def _is_log(path: Path, options: DataOptions, inputs: Sequence[Tensor], model: Conventions) -> bool:
    is_chosen = bool(options.columns or options.hop or options.pad)
    if not inputs:
        return is_chosen and not _is_prose(path, inputs, model)
    if model.vocabularies or not (is_chosen or all(port.rank > 2 for port in inputs)):
        return False
    if options.columns:
        return takes_rows_as_steps(inputs, len(options.columns), model, is_chosen)
    try:
        with reading_text():
            head = read_head(CsvFile.detect(path, options.separator), options, takes_text=False)
            return takes_rows_as_steps(inputs, len(channel_columns(head, options)), model, is_chosen)
    except DataError:
        return False  # reading it as a table says why


def _read_logs(
    path: Path,
    files: Sequence[tuple[str, TextFile]],
    folders: ClassFolders | None,
    options: DataOptions,
    model: Conventions,
) -> Dataset:
    column, notes = likely_label_column(files, options, model, has_classes=folders is not None)
    logs = Logs(files, options.model_copy(update={"label_column": column}) if column else options)
    dataset = Dataset(path.name, logs=logs, notes=(*logs.notes, *notes))
    return _labelled(dataset, logs.labels, folders and folders.repeated(logs.counts), options)


def _read_texts(
    path: Path, files: Sequence[tuple[str, TextFile]], folders: ClassFolders | None, options: DataOptions
) -> Dataset:
    # A class that is a single file has a sample on each line.
    texts = Texts(files, options, folders is not None and len(set(folders.of_samples)) < len(files))
    dataset = Dataset(path.name, texts=texts, tokenizer=find_tokenizer(path))
    return _labelled(dataset, texts.labels, folders and folders.repeated(texts.counts), options)


def _labelled(
    dataset: Dataset, column: Sequence[str | None], folders: ClassFolders | None, options: DataOptions
) -> Dataset:
    """A column of labels counts before folders, which then stand for people or days."""
    names = [name for name in column if name is not None]
    if names and len(names) == len(column):
        folders = None
    elif folders:
        names = folders.of_samples
    elif names:
        raise DataError("only some of its files have a column of labels. Give it to all, or to none.")
    labels, classes = number_labels(names, options.classes) if names else (None, ())
    return replace(
        dataset, labels=labels, classes=classes, folders=folders if folders and folders.are_folders else None
    )
