"""The tensor files of a model's folder."""

import os
from collections.abc import Sequence
from pathlib import Path

import nnef
import numpy as np

from edgesmith.errors import ModelError
from edgesmith.formats.checks import require_numbers
from edgesmith.formats.ports import quoted
from edgesmith.ir import Array, Shape

_HEADER_BYTES = 128
_NAMES_SHOWN = 5


def inside(folder: Path, name: str) -> Path:
    """The path of one of the model's files. A leading slash means the model's folder."""
    root = folder.resolve()
    path = Path(os.path.realpath(root / name.replace("\\", "/").lstrip("/")))
    if not path.is_relative_to(root):
        raise ModelError(f'"{name}" points outside the model\'s folder. Put the file inside, and name it so.')
    return path


def require_weights(folder: Path, labels: Sequence[str]) -> None:
    names = list(dict.fromkeys(f"{label}.dat" for label in labels))
    missing = [name for name in names if not inside(folder, name).is_file()]
    if not missing:
        return
    shown = quoted(missing[:_NAMES_SHOWN]) + (" and others" if len(missing) > _NAMES_SHOWN else "")
    if missing == names:
        raise ModelError(
            f"it is a graph without weights: no .dat file of its variables is there ({shown}). "
            "Give the whole folder, or an archive of it."
        )
    raise ModelError(
        f"it lacks {len(missing)} of its {len(names)} weight files: {shown}. Copy the whole folder."
    )


def read_tensor(folder: Path, label: str, shape: Shape) -> tuple[Array, bool]:
    """A variable's values, and whether its file says that they are quantised."""
    name = f"{label}.dat"
    path = inside(folder, name)
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
        if header.startswith(b"version https://git-lfs"):
            raise ModelError(f'"{name}" is a Git LFS pointer, not the weights. Run `git lfs pull`')
        stated = _HEADER_BYTES + int.from_bytes(header[4:8], "little")
        if b"\x4e\xef".startswith(header[:2]) and (size := path.stat().st_size) < stated:
            raise ModelError(f'"{name}" is cut short: it has {size:,} of {stated:,} bytes. Copy it again')
        file.seek(0)
        try:
            values, is_quantised = nnef.read_tensor(file, return_quantization=True)
        except (ValueError, OverflowError, MemoryError) as error:
            raise ModelError(f'"{name}" cannot be read as an NNEF tensor: {error}') from None
    # Sizes of 1 at the end are implied, and writers differ in how many they store.
    if _trimmed(values.shape) != _trimmed(shape):
        raise ModelError(f'"{name}" holds a tensor of {list(values.shape)}, but the graph says {list(shape)}')
    # A lone NaN is a value to fill with or compare to, not a weight.
    if values.size > 1:
        require_numbers(label, values)
    return np.reshape(values, shape), is_quantised


def _trimmed(shape: Shape) -> Shape:
    while shape and shape[-1] == 1:
        shape = shape[:-1]
    return shape
