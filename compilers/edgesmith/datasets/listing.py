"""Finds the images of a folder or a zip, and their class folders. No sample is passed over in silence."""

import functools
import itertools
import stat
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from PIL import Image

from edgesmith.errors import DataError
from edgesmith.folders import walk

MAX_FILES = 200_000

# Pillow hands EPS to Ghostscript, lets IPTC wrap any format, and only identifies the others.
_NOT_DECODED = {"EPS", "IPTC", "BUFR", "GRIB", "HDF5", "MPEG", "WMF"}
_FOREIGN_PICTURES = {
    ".heic", ".heif", ".hif", ".jxl", ".svg", ".eps", ".exr", ".hdr", ".dcm",
    ".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2",
}  # fmt: skip
# Binary files that lie among images and are no samples. Text files never are.
_DOCUMENTS = {".db", ".ini", ".txt", ".csv", ".pdf", ".docx", ".xlsx"}
_HEAD_BYTES = 1024
# Deflate and plain storage are read in bounded pieces; zipfile's other methods are not.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)

Parts = tuple[str, ...]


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
    of_images: list[str]
    vacant: dict[str, str | None]  # the folders beside those, without images: each with a file that it holds


class Listing:
    def __init__(self, path: Path) -> None:
        self._archive = None if path.is_dir() else zipfile.ZipFile(path)
        found = list(itertools.islice(self._packed() if self._archive else _unpacked(path), MAX_FILES + 1))
        if len(found) > MAX_FILES:
            raise DataError(f"it holds more than {MAX_FILES:,} files, which is the limit.")
        self.images: list[Entry] = []
        self._others: list[Entry] = []
        for entry in sorted(found, key=lambda each: each.parts):
            if entry.parts and not any(part.startswith(".") or part == "__MACOSX" for part in entry.parts):
                (self.images if entry.source and self._is_image(entry) else self._others).append(entry)
        if not self.images:
            raise DataError("it holds no arrays and no images.")

    def open(self, entry: Entry) -> IO[bytes]:
        if isinstance(entry.source, Path):
            return entry.source.open("rb")
        assert self._archive and entry.source
        return self._archive.open(entry.source)

    def class_folders(self, stated: list[str]) -> ClassFolders | None:
        """The first level of folders at which the images differ or, if they do not, one of a stated class."""
        folders = [image.parts[:-1] for image in self.images]
        distinct = set(folders)
        if len(distinct) > 1:
            level = next(at for at in itertools.count() if len({each[at : at + 1] for each in distinct}) > 1)
        elif folders[0] and folders[0][-1] in stated:
            level = len(folders[0]) - 1
        else:
            return None
        for image, folder in zip(self.images, folders, strict=True):
            if len(folder) == level:
                raise DataError(
                    f'"{image.name}" lies beside the class folders. Move it into one, or remove it.'
                )
        names = [folder[level] for folder in folders]
        return ClassFolders(names, self._vacant(folders[0][:level], set(names)))

    def _vacant(self, parent: Parts, classes: set[str]) -> dict[str, str | None]:
        level = len(parent)
        vacant: dict[str, str | None] = {}
        for entry in self._others:
            if entry.parts[:level] != parent or len(entry.parts) <= level + bool(entry.source):
                continue
            folder = entry.parts[level]
            may_be_sample = entry.source and entry.suffix not in _DOCUMENTS and self._is_binary(entry)
            if folder not in classes:
                vacant[folder] = vacant.get(folder) or (entry.name if may_be_sample else None)
            elif may_be_sample:
                raise _unreadable(entry)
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


def _unreadable(entry: Entry) -> DataError:
    return DataError(f'"{entry.name}" is not an image of a kind that is read. Save it as PNG, or remove it.')
