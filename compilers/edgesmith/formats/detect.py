"""Finds a model, and tells its format from its first bytes. Nothing here loads one."""

import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from edgesmith.errors import ModelError
from edgesmith.formats import hub, unreadable
from edgesmith.formats.archive import MAX_MEMBERS, is_os_metadata
from edgesmith.formats.ports import quoted

ARCHIVE = "archive"
NNEF_GRAPH = "graph.nnef"
_HEAD_BYTES = 1 << 16
_MODEL_SUFFIXES = (".onnx", ".tflite", ".lite", ".nnef", ".nnl")

_TEXT_START = rb"(?:\xef\xbb\xbf)?"
# The first matching signature decides. It gives a format's name, or the reason for a refusal.
_SIGNATURES: list[tuple[bytes, str | ModelError]] = [
    (rb"....TFL3", "tflite"),
    (rb"PK\x03\x04|PK\x05\x06|\x1f\x8b|BZh[1-9]|\xfd7zXZ|.{257}ustar", ARCHIVE),
    (_TEXT_START + rb"(?:\s|#[^\r\n]*+)*+version\s+\d", "nnef"),
    (_TEXT_START + rb"(?:\s|#[^\r\n]*+)*+(?:nnl|weights|dim|input|block|operator)[ \t]", "nnl"),
    (rb"\Z", ModelError(unreadable.EMPTY)),
    (_TEXT_START + rb"version https://git-lfs", ModelError(unreadable.LFS_POINTER)),
    (_TEXT_START + rb"\s*+<(?i:!doctype html|html|head|!--)", ModelError(unreadable.WEB_PAGE)),
    (rb"\x89HDF\r\n", ModelError(unreadable.KERAS)),
    (rb"\x93NUMPY", ModelError(unreadable.ARRAYS)),
    (rb"....ORTM", ModelError(unreadable.ORT)),
    (rb"....ET\d\d", ModelError(unreadable.EXECUTORCH)),
    (rb'....\0\0\0\0\{\s*"', ModelError(unreadable.SAFETENSORS)),
    (rb"\x80[\x02-\x05]", ModelError(unreadable.PICKLE)),
    # Protocol buffers have no signature, only a first field: a SavedModel's schema version (always 1),
    # a frozen graph's first node with its name, or ONNX's IR version (3 and up) or producer.
    (rb"\x08\x01\x12", ModelError(unreadable.SAVED_MODEL)),
    (rb"\x0a[\x80-\xff]{0,4}[\x01-\x7f]\x0a.[ -~]{1,127}\x12", ModelError(unreadable.FROZEN_GRAPH)),
    (rb"\x08[\x00-\x7f]|\x12[\x00-\x7f]", "onnx"),
]
# Files by which another framework's folder or archive is known.
_FOREIGN_MEMBERS = {
    "saved_model.pb": unreadable.SAVED_MODEL,
    "saved_model.pbtxt": unreadable.SAVED_MODEL,
    "*.weights.h5": unreadable.KERAS,
    "data.pkl": unreadable.PYTORCH,
    "archive_format": unreadable.PYTORCH,
    "*.keras": unreadable.KERAS,
    "*.h5": unreadable.KERAS,
    "*.pt": unreadable.PYTORCH,
    "*.pth": unreadable.PYTORCH,
    "pytorch_model*.bin": unreadable.PYTORCH,
    "*.safetensors": unreadable.SAFETENSORS,
    "*.pb": unreadable.FROZEN_GRAPH,
    "*.npy": unreadable.ARRAYS,
}


def format_of(file: Path) -> str:
    """A format's name or ARCHIVE. Any other file gets the best message that its content allows."""
    if not file.is_file():
        raise ModelError("this is a pipe or a device. Save the model as a file first.")
    with file.open("rb") as stream:
        head = stream.read(_HEAD_BYTES)
    for pattern, verdict in _SIGNATURES:
        if re.match(pattern, head, re.DOTALL):
            if isinstance(verdict, ModelError):
                raise ModelError(*verdict.args)
            return verdict
    if file.suffix.lower() == ".nnl":
        return "nnl"
    raise ModelError(f"this is not a model, or its start is damaged. {unreadable.READABLE}")


def is_nnl(name: str) -> bool:
    return PurePosixPath(name.lower()).suffix == ".nnl"


def models_among(names: Sequence[str]) -> list[str]:
    return [name for name in names if PurePosixPath(name.lower()).suffix in _MODEL_SUFFIXES]


def choose_model(names: Sequence[str]) -> str:
    """Picks the model among a folder's or an archive's files, by name: a weights file can start with any bytes."""
    paths = [PurePosixPath(name.lower()) for name in names]
    models = models_among(names)
    if len(models) == 1:
        return models[0]
    if decoder := hub.main_decoder(models):
        return decoder
    if models:
        raise ModelError(f"it holds {len(models)} models: {quoted(sorted(models)[:8])}. Give one of them.")
    for pattern, message in _FOREIGN_MEMBERS.items():
        if any(path.match(pattern) for path in paths):
            raise ModelError(message)
    if len(paths) == 1:
        return names[0]
    raise ModelError(f"it holds no .onnx, .tflite, .nnl or {NNEF_GRAPH} file. {unreadable.READABLE}")


def files_in(folder: Path) -> list[str]:
    """A folder's files, by their relative paths."""
    root = folder.resolve()
    names: list[str] = []
    seen = 0
    for parent, folders, files in os.walk(root):
        folders[:] = [name for name in folders if not is_os_metadata(name)]
        for name in [*folders, *files]:
            seen += 1
            if seen > MAX_MEMBERS:
                raise ModelError(f"it holds more than {MAX_MEMBERS:,} files. Give the model's own folder.")
            path = Path(parent, name)
            relative = path.relative_to(root).as_posix()
            if path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(root):
                raise ModelError(f'"{relative}" is a link to outside the folder. Put a copy in its place.')
            if path.is_file() and not is_os_metadata(relative):
                names.append(relative)
    return names
