"""Finds the samples of a folder or a zip, and their class folders. No sample is passed over in silence."""

import codecs
import functools
import itertools
import re
import stat
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import IO, Literal, Self

from PIL import Image

from edgesmith.errors import DataError
from edgesmith.folders import walk
from edgesmith.limits import limits

MAX_FILES = 200_000
SPLIT = re.compile(r"(train(ing)?|test(ing)?|val(id|idation)?|dev|eval)(20\d\d)?", re.IGNORECASE)

# Pillow hands EPS to Ghostscript, lets IPTC wrap any format, and only identifies the others.
_NOT_DECODED = {"EPS", "IPTC", "BUFR", "GRIB", "HDF5", "MPEG", "WMF"}
_FOREIGN_PICTURES = {
    ".heic", ".heif", ".hif", ".jxl", ".svg", ".eps", ".exr", ".hdr", ".dcm",
    ".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2",
}  # fmt: skip
# Binary files that lie among images and are no samples. Text files never are.
_DOCUMENTS = {".db", ".ini", ".txt", ".csv", ".pdf", ".docx", ".xlsx"}
_SOUNDS = {".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff"}
_FOREIGN_SOUNDS = {".m4a", ".aac", ".wma", ".amr", ".webm", ".3gp", ".pcm"}
_TABLES = {".csv", ".tsv", ".jsonl"}
FOREIGN_TABLES = {
    ".parquet": "Parquet, which is not read. Save it as CSV or JSON Lines, as pandas' to_csv does.",
    ".arrow": "an Arrow file, which is not read. Save it as CSV or JSON Lines, as Dataset.to_csv does.",
    ".cbor": "CBOR, which is not read. Export the recordings as JSON or CSV.",
}
_PLAIN_TEXT = {".txt", ".log", ".dat"}
_NOTICES = ("readme", "license", "licence")
_METADATA_FILES = ("metadata.csv", "annotation.csv")
_METADATA_FOLDERS = ("meta", "metadata")
_HEAD_BYTES = 1024
# Deflate and plain storage are read in bounded pieces; zipfile's other methods are not.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)

Parts = tuple[str, ...]
Kind = Literal["images", "audio", "text"]  # text files may also be tables


@functools.cache
def picture_formats() -> tuple[str, ...]:
    Image.init()
    return tuple(name for name in Image.ID if name not in _NOT_DECODED)


@functools.cache
def _picture_suffixes() -> frozenset[str]:
    read = {*picture_formats(), "MPO"}  # a JPEG with several frames, which has no reader of its own
    return frozenset(suffix for suffix, name in Image.registered_extensions().items() if name in read)


@dataclass(frozen=True)
class Entry:
    parts: Parts
    size: int
    source: Path | zipfile.ZipInfo | None  # None for a folder

    @property
    def name(self) -> str:
        return "/".join(self.parts)

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.parts[-1]).suffix.lower()


@dataclass(frozen=True)
class ClassFolders:
    of_samples: list[str]
    vacant: dict[str, str | None]  # the folders beside those, without samples: each with a file that it holds
    kind: Kind = "images"
    are_folders: bool = True  # or else the names come from a table, or from those of the files

    def repeated(self, counts: Sequence[int]) -> Self:
        """Where each file gives this many samples."""
        names = itertools.chain.from_iterable(map(itertools.repeat, self.of_samples, counts))
        return replace(self, of_samples=list(names))


class Listing:
    def __init__(self, path: Path, wants_text: bool = False, split: str | None = None) -> None:
        """Text files lie beside samples of any kind, so they count only if they are alone or wanted."""
        self._archive = None if path.is_dir() else zipfile.ZipFile(path)
        found = list(itertools.islice(self._packed() if self._archive else _unpacked(path), MAX_FILES + 1))
        if len(found) > MAX_FILES:
            raise DataError(f"it holds more than {MAX_FILES:,} files, which is the limit.")
        entries = [
            entry
            for entry in sorted(found, key=lambda each: each.parts)
            if entry.parts and not any(part.startswith(".") or part == "__MACOSX" for part in entry.parts)
        ]
        files = [entry for entry in entries if entry.source]
        metadata = _metadata(files)
        self.kind, self.samples = self._samples([x for x in files if x.parts not in metadata], wants_text)
        if not self.samples:
            raise DataError("it holds no arrays and no images, audio, CSV or text.")
        if sum(entry.size for entry in self.samples) > (most := limits().unpacked_bytes):
            raise DataError(f"its samples take more than {most:,} bytes, which is the limit.")
        taken = {entry.parts for entry in self.samples}
        self.others = [entry for entry in entries if entry.parts not in taken]
        self.notes: tuple[str, ...] = ()
        if metadata and self.kind == "text":
            first = "/".join(min(metadata))
            self.notes = (
                f'Files that describe the recordings are left out: {len(metadata):,}, such as "{first}".',
            )
        if split:
            self._keep_split(split)

    @property
    def splits(self) -> list[str]:
        folders = {part for entry in self.samples for part in entry.parts[:-1]}
        return sorted(name for name in folders if SPLIT.fullmatch(name))

    @property
    def split_notes(self) -> tuple[str, ...]:
        if len(splits := self.splits) < 2:
            return ()
        return (f"Its parts {', '.join(splits)} are taken together. Choose one with --split.",)

    def _keep_split(self, split: str) -> None:
        """One option serves calibration and validation data, of which only one may have splits."""
        if found := [x for x in self.samples if split.casefold() in map(str.casefold, x.parts[:-1])]:
            self.samples = found
        elif splits := self.splits:
            raise DataError(
                f'it has no samples in a folder "{split}". Give --split one of {", ".join(splits)}.'
            )
        else:
            self.notes += (f'It has no folder "{split}" and no other split, so all of it is taken.',)

    def _samples(self, files: list[Entry], wants_text: bool) -> tuple[Kind, list[Entry]]:
        sounds = [entry for entry in files if entry.suffix in _SOUNDS | _FOREIGN_SOUNDS]
        if len(sounds) > sum(entry.suffix in _picture_suffixes() for entry in files):
            if foreign := [entry for entry in sounds if entry.suffix in _FOREIGN_SOUNDS]:
                raise _unreadable(foreign[0], "audio")
            return "audio", sounds
        texts = _text_files(files)
        if not (wants_text and texts) and (images := list(filter(self._is_image, files))):
            return "images", images
        if not texts and (foreign := [entry for entry in files if entry.suffix in FOREIGN_TABLES]):
            raise DataError(f'"{foreign[0].name}" is {FOREIGN_TABLES[foreign[0].suffix]}')
        return "text", texts or [
            x for x in files if x.suffix == ".json" and is_recording(self.read(x, _HEAD_BYTES))
        ]

    def files(self) -> list[tuple[str, Path | zipfile.Path]]:
        """The samples, each with its name."""
        return [(entry.name, self.path(entry)) for entry in self.samples]

    def path(self, entry: Entry) -> Path | zipfile.Path:
        if isinstance(entry.source, Path):
            return entry.source
        assert self._archive and entry.source
        return zipfile.Path(self._archive, entry.source.filename)

    def open(self, entry: Entry) -> IO[bytes]:
        if isinstance(entry.source, Path):
            return entry.source.open("rb")
        assert self._archive and entry.source
        return self._archive.open(entry.source)

    def read(self, entry: Entry, most: int) -> bytes:
        try:
            with self.open(entry) as stream:
                return stream.read(most)
        except (OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise DataError(f'"{entry.name}" cannot be read ({error}). Copy it again.') from None

    def class_folders(self, stated: list[str]) -> ClassFolders | None:
        """The first level of folders at which the samples differ or, if they do not, one of a stated class."""
        folders = [entry.parts[:-1] for entry in self.samples]
        distinct = set(folders)
        if len(distinct) > 1:
            level = next(at for at in itertools.count() if len({each[at : at + 1] for each in distinct}) > 1)
        elif folders[0] and folders[0][-1] in stated:
            level = len(folders[0]) - 1
        else:
            return None
        for entry, folder in zip(self.samples, folders, strict=True):
            if len(folder) == level:
                raise DataError(
                    f'"{entry.name}" lies beside the class folders. Move it into one, or remove it.'
                )
        names = [folder[level] for folder in folders]
        return ClassFolders(names, self._vacant(folders[0][:level], set(names)), self.kind)

    def _vacant(self, parent: Parts, classes: set[str]) -> dict[str, str | None]:
        level = len(parent)
        vacant: dict[str, str | None] = {}
        for entry in self.others:
            if entry.parts[:level] != parent or len(entry.parts) <= level + bool(entry.source):
                continue
            folder = entry.parts[level]
            may_be_sample = entry.source and entry.suffix not in _DOCUMENTS and self._is_binary(entry)
            if self.kind != "images" and entry.suffix in _picture_suffixes():
                may_be_sample = False  # a plot of a recording
            if folder not in classes:
                vacant[folder] = vacant.get(folder) or (entry.name if may_be_sample else None)
            elif may_be_sample:
                raise _unreadable(entry, self.kind)
        return vacant

    def _is_image(self, entry: Entry) -> bool:
        """A file with a picture's suffix always counts, so that a damaged one is reported."""
        if entry.suffix in _picture_suffixes():
            return True
        if entry.suffix in _FOREIGN_PICTURES:
            raise _unreadable(entry)
        if entry.suffix in _DOCUMENTS or not self._is_binary(entry):
            return False
        with self.open(entry) as stream:
            return is_picture(stream)

    def _is_binary(self, entry: Entry) -> bool:
        with self.open(entry) as stream:
            return b"\0" in stream.read(_HEAD_BYTES)

    def _packed(self) -> Iterator[Entry]:
        assert self._archive
        for info in self._archive.infolist():
            if info.flag_bits & 1 or info.compress_type not in _METHODS:
                raise DataError("it has a password or an unusual compression. Pack it again as a plain zip.")
            name = info.filename.replace("\\", "/")
            parts = PurePosixPath(name).parts
            if stat.S_ISLNK(info.external_attr >> 16) and not any(part.startswith(".") for part in parts):
                raise DataError(f'"{name}" is only a link. Pack the files themselves, as `zip -r` does.')
            yield Entry(parts, info.file_size, None if name.endswith("/") else info)


def is_recording(start: bytes) -> bool:
    """Whether a file starts as Edge Impulse's JSON does."""
    return (
        re.match(rb'\s*\{\s*"(protected|signature|payload)"\s*:', start.removeprefix(codecs.BOM_UTF8))
        is not None
    )


def is_picture(stream: IO[bytes]) -> bool:
    """Whether Pillow recognises the stream by its first bytes."""
    try:
        Image.open(stream, formats=picture_formats())
    except Image.DecompressionBombError:
        return True
    except Exception:  # Pillow's many readers each fail in their own way
        return False
    return True


def _unpacked(folder: Path) -> Iterator[Entry]:
    for path in walk(folder):
        if path.is_dir():
            yield Entry(path.relative_to(folder).parts, 0, None)
        elif path.is_file():
            yield Entry(path.relative_to(folder).parts, path.stat().st_size, path)


def _metadata(files: list[Entry]) -> set[Parts]:
    """The tables that an app saves with a recording: phyphox's folder meta, and Sensor Logger's Metadata.csv."""
    tables = [entry.parts for entry in files if entry.suffix in _TABLES]
    named = {x for x in tables if x[-1].casefold() in _METADATA_FILES}
    within = {x for x in tables if len(x) > 1 and x[-2].casefold() in _METADATA_FOLDERS}
    recorded = {x[:-1] for x in tables if x not in named and x not in within}
    # Beside other folders of tables, one of that name is a class.
    parents = {folder[:-1] for folder in recorded if folder}
    return {x for x in named if x[:-1] in recorded} | {
        x for x in within if x[:-2] in recorded and x[:-2] not in parents
    }


def _text_files(files: list[Entry]) -> list[Entry]:
    """Beside class folders, or beside tables, other text files describe the data set."""
    found = [
        entry
        for entry in files
        if entry.suffix in _TABLES | _PLAIN_TEXT and not entry.parts[-1].lower().startswith(_NOTICES)
    ]
    top = min((len(entry.parts) for entry in found), default=0)
    deeper = [entry for entry in found if len(entry.parts) > top]
    found = [entry for entry in found if entry.suffix in _TABLES and not deeper] or found
    if len({entry.parts[:top] for entry in deeper}) > 1:
        tables = any(entry.suffix in _TABLES for entry in deeper)
        found = [entry for entry in found if len(entry.parts) > top or (entry.suffix in _TABLES) == tables]
    return found


def _unreadable(entry: Entry, kind: Kind = "images") -> DataError:
    noun, form = {"images": ("an image", "PNG"), "audio": ("audio", "WAV"), "text": ("text", "UTF-8")}[kind]
    return DataError(f'"{entry.name}" is not {noun} of a kind that is read. Save it as {form}, or remove it.')
