"""Reads and writes NumPy's .npz and .npy files. Nothing is ever unpickled."""

import zipfile
import zlib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from tokenize import TokenError

import numpy as np

from edgesmith.errors import DataError
from edgesmith.ir import Array
from edgesmith.limits import limits


def read_arrays(path: str | PathLike[str]) -> dict[str, Array]:
    """The array of an .npy file is named `x`."""
    file = Path(path)
    try:
        with file.open("rb") as stream:
            loaded = np.load(stream, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return {"x": loaded}
            size = sum(member.file_size for member in loaded.zip.infolist())
            if size > (most := limits().unpacked_bytes):
                raise DataError(f"{file.name} unpacks to {size:,} bytes; the limit is {most:,}.")
            arrays = {name: loaded[name] for name in loaded.files}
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


def write_arrays(path: str | PathLike[str], arrays: Mapping[str, Array]) -> None:
    """Unlike numpy.savez, this takes any names, and leaves the path's suffix alone."""
    try:
        with zipfile.ZipFile(path, "w") as archive:
            for name, array in arrays.items():
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)
    except OSError as error:
        raise DataError(f"{path} cannot be written: {error.strerror or error}.") from None
