"""Reads and writes NumPy's .npz and .npy files. Nothing is ever unpickled."""

import contextlib
import math
import mmap
import shutil
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np

from edgesmith.errors import DataError
from edgesmith.ir import Array
from edgesmith.limits import limits

# A smaller array is not worth a temporary file.
LEAST_MAPPED_BYTES = 2**22
_PIECE_BYTES = 2**20


def read_arrays(path: str | PathLike[str], mapped: bool = False) -> dict[str, Array]:
    """The array of an .npy file is named `x`.

    Large arrays that are `mapped` are read-only, and take no memory while only `read_item` reads them.
    """
    file = Path(path)
    try:
        with file.open("rb") as stream:
            if mapped and (array := _mapped(stream, file.stat().st_size)) is not None:
                return {"x": array}
            stream.seek(0)
            loaded = np.load(stream, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return {"x": loaded}
            size = sum(member.file_size for member in loaded.zip.infolist())
            if size > (most := limits().unpacked_bytes):
                raise DataError(f"{file.name} unpacks to {size:,} bytes; the limit is {most:,}.")
            arrays = {name: _member(loaded, name, mapped) for name in loaded.files}
    except OSError as error:
        raise DataError(f"{file} cannot be read: {error.strerror or error}.") from None
    except (ValueError, EOFError, MemoryError, RuntimeError, TokenError, zipfile.BadZipFile, zlib.error):
        arrays = {}
    if not arrays or not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise DataError(
            f"{file.name} is not a whole .npz or .npy file of plain arrays. Write it with numpy.savez; "
            "arrays of Python objects are not read."
        )
    return arrays


class ArraySpool:
    """Joins arrays along their first axis in a temporary file, so that memory does not grow with them."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_PIECE_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._count, self._last = 0, np.zeros(0)

    def append(self, piece: Array) -> None:
        """All pieces have one type, and one shape apart from their first axis."""
        try:
            self._file.write(piece.tobytes())
        except OSError as error:
            raise DataError(
                f"The data does not fit into {tempfile.gettempdir()}: {error.strerror}."
            ) from None
        self._count, self._last = self._count + len(piece), piece

    def array(self) -> Array:
        """Read-only. A large one is mapped."""
        is_large = self._file.tell() > _PIECE_BYTES
        self._file.seek(0)
        content = (
            mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) if is_large else self._file.read()
        )
        return np.ndarray((self._count, *self._last.shape[1:]), self._last.dtype, content)


def read_item(array: Array, index: int | slice) -> Array:
    """Along the first axis. The pages of a mapped array are given back to the system."""
    item, owner = np.array(array[index], array.dtype), array
    while isinstance(owner, np.ndarray):
        owner = owner.base  # type: ignore[assignment]
    if isinstance(owner, mmap.mmap):
        owner.madvise(mmap.MADV_DONTNEED)
    return item


def _member(archive: np.lib.npyio.NpzFile, name: str, mapped: bool) -> Array:
    if mapped and archive.zip and (file := f"{name}.npy") in archive.zip.NameToInfo:
        with archive.zip.open(file) as stream:
            if (array := _mapped(stream, archive.zip.getinfo(file).file_size)) is not None:
                return array
    return archive[name]


def _mapped(stream: IO[bytes], size: int) -> Array | None:
    """A large .npy of numbers, from a temporary copy: that is unpacked, and cannot change while it is mapped."""
    if size < LEAST_MAPPED_BYTES or stream.read(np.lib.format.MAGIC_LEN) != np.lib.format.magic(1, 0):
        return None
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    if (
        is_fortran
        or dtype.kind not in "fiub"
        or not 0 < math.prod(shape) * dtype.itemsize <= size - stream.tell()
    ):
        return None
    # With no room for the copy, the array is read into memory.
    with contextlib.suppress(OSError), tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(stream, copy)
        copy.flush()
        if copy.tell() >= math.prod(shape) * dtype.itemsize:
            return np.ndarray(shape, dtype, mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ))
    return None


def write_arrays(path: str | PathLike[str], arrays: Mapping[str, Array]) -> None:
    """Unlike numpy.savez, this takes any names, and leaves the path's suffix alone."""
    try:
        with zipfile.ZipFile(path, "w") as archive:
            for name, array in arrays.items():
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                    _write_array(member, np.asarray(array))
    except OSError as error:
        raise DataError(f"{path} cannot be written: {error.strerror or error}.") from None


def _write_array(stream: IO[bytes], array: Array) -> None:
    """A large one goes in pieces, since it may be mapped."""
    if (
        array.nbytes <= _PIECE_BYTES
        or not array.ndim
        or not array.flags.c_contiguous
        or array.dtype.hasobject
    ):
        np.lib.format.write_array(stream, array, allow_pickle=False)
        return
    np.lib.format.write_array_header_1_0(stream, np.lib.format.header_data_from_array_1_0(array))
    step = max(_PIECE_BYTES * len(array) // array.nbytes, 1)
    for start in range(0, len(array), step):
        stream.write(read_item(array, slice(start, start + step)).tobytes())
