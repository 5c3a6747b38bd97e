"""The classes of files that are not sorted into class folders: from a table beside them, or from their names."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from edgesmith.datasets.dialect import HEAD_ROWS, CsvFile, TextFile, json_rows, reading_text
from edgesmith.datasets.edge_impulse import descriptions
from edgesmith.datasets.labels import are_among
from edgesmith.datasets.listing import ClassFolders, Entry, Listing, Parts
from edgesmith.datasets.rows import stated_column
from edgesmith.errors import DataError
from edgesmith.options import DataOptions

# As Hugging Face, Roboflow, ESC-50, UrbanSound8K and NeMo name them. The first that a table has counts.
_FILE_COLUMNS = (
    "file_name",
    "filename",
    "slice_file_name",
    "fname",
    "audio_filepath",
    "file",
    "path",
    "image",
)
_LABEL_COLUMNS = ("label", "labels", "class", "target", "category")
_SNIFFED_BYTES = 2**12


def file_classes(
    listing: Listing, options: DataOptions, known: Sequence[str], count: int | None
) -> tuple[ClassFolders | None, tuple[str, ...]]:
    """Also gives notes. `known` are the model's class names and `count` its number of classes, if they show."""
    source, names = _listed(listing, options)
    if names and all(names):
        notes = (f"The labels are those of {source}.", *listing.split_notes)
        return ClassFolders(names, {}, listing.kind, are_folders=False), notes
    if folders := listing.class_folders(list(known)):
        return folders, ()
    if any(names):
        missing = listing.samples[names.index("")].name
        raise DataError(f'{source} gives "{missing}" no label. Add one, or remove the file.')
    # As Edge Impulse and Kaggle write them: yes.17.wav.
    parts = [entry.parts[-1].split(".") for entry in listing.samples]
    starts = [each[0] for each in parts]
    distinct = list(dict.fromkeys(starts))
    is_all = len(distinct) == count and len(starts) >= 2 * count and all(x[:1].isalpha() for x in distinct)
    if min(map(len, parts)) > 2 and (is_all or are_among(distinct, known)):
        note = "The labels are the files' names, up to the first dot."
        return ClassFolders(starts, {}, listing.kind, are_folders=False), (note,)
    return None, ()


def _listed(listing: Listing, options: DataOptions) -> tuple[str, list[str]]:
    """The file that lists labels, and each sample's. That is empty for a sample that it leaves out."""
    if any(names := [(each and each.label.label) or "" for each in descriptions(listing)]):
        return '"info.labels"', names
    by_name: dict[str, list[tuple[Parts, str, Entry]]] = defaultdict(list)
    for entry in listing.others if listing.kind != "text" else ():
        if entry.source and entry.suffix in (".csv", ".tsv", ".jsonl"):
            with reading_text(entry.name):
                for file, label in _labels(listing.path(entry), options):
                    if parts := PurePosixPath(file.replace("\\", "/")).parts:
                        by_name[parts[-1]].append(((*entry.parts[:-1], *parts), label, entry))
    names, source = [], ""
    for sample in listing.samples:
        alike = by_name.get(sample.parts[-1], [])
        alike = [each for each in alike if each[0] == sample.parts] or alike
        names.append(alike[0][1] if len({label for _, label, _ in alike}) == 1 else "")
        if alike and not source:
            source = f'"{alike[0][2].name}"'
    return source, names


def _labels(path: TextFile, options: DataOptions) -> Iterator[tuple[str, str]]:
    """Each row's file and label. Nothing for a table of another kind."""
    with path.open("rb") as stream:
        start = _as_name(stream.read(_SNIFFED_BYTES).decode(errors="replace"))
    if not any(name in start for name in _FILE_COLUMNS):
        return
    is_json = path.name.lower().endswith(".jsonl")
    rows = json_rows(path) if is_json else CsvFile.detect(path, options.separator).rows()
    for _, header in itertools.islice(rows, HEAD_ROWS):
        names = list(map(_as_name, header))
        if len(names) > 1 and (file := _first_of(_FILE_COLUMNS, names)) is not None:
            break
    else:
        return
    label = _first_of(_LABEL_COLUMNS, names)
    if options.label_column:
        label = stated_column([name.casefold() for name in header], len(header), options.label_column)
    for _, row in rows:
        cells = [*row, *[""] * len(header)]
        if label is not None:
            yield cells[file], cells[label]
        elif path.name == "_classes.csv":  # Roboflow's has a column of 0 and 1 for each class
            marked = list(itertools.compress(header, (cell == "1" for cell in cells)))
            yield cells[file], marked[0] if len(marked) == 1 else ""


def _as_name(title: str) -> str:
    return title.casefold().replace(" ", "_")


def _first_of(wanted: Sequence[str], names: list[str]) -> int | None:
    return next((names.index(name) for name in wanted if name in names), None)
