"""Writes a model in the format that a path's suffix names. What is at the path survives any failure."""

import gzip
import importlib
import tarfile
import tempfile
from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from pathlib import Path

from edgesmith.errors import EdgesmithError, OptionError, UnsupportedError
from edgesmith.formats.archive import is_os_metadata, pack_zip
from edgesmith.formats.detect import NNEF_GRAPH
from edgesmith.formats.model import Model
from edgesmith.formats.sources import model_files
from edgesmith.outputs import Output, followed
from edgesmith.seals import Embed, as_comment, as_zip_comment, sealed_digests

# Each module has `write(graph, name, path) -> notes`, and is imported on first use. It may put other files
# beside the path.
WRITERS = {
    ".onnx": "edgesmith.formats.onnx_export",
    ".nnef": "edgesmith.formats.nnef.writing",
    ".nnl": "edgesmith.formats.nnl.writing",
}


def _pack_tar(folder: Path, archive: Path) -> None:
    # Packing gains a tenth on weights at any level, so the fastest will do.
    with (
        archive.open("wb") as file,
        gzip.GzipFile("", "wb", 1, file, mtime=0) as packed,
        tarfile.open(fileobj=packed, mode="w") as tar,
    ):
        for member in sorted(folder.iterdir()):
            info = tarfile.TarInfo(member.name)
            info.size = member.stat().st_size
            with member.open("rb") as source:
                tar.addfile(info, source)


def _pack_zip(folder: Path, archive: Path) -> None:
    pack_zip({member.name: member for member in folder.iterdir()}, archive)


# An archive holds NNEF. Neither records a time or an owner, so the same model gives the same bytes.
_PACKERS: dict[str, Callable[[Path, Path], None]] = {
    ".tgz": _pack_tar,
    ".tar.gz": _pack_tar,
    ".zip": _pack_zip,
}


def _as_onnx_metadata(file: Path, text: str) -> None:
    """Bytes that add metadata when appended to an ONNX file: concatenated protocol buffers parse as one message."""
    import onnx

    entry = onnx.StringStringEntryProto(key="edgesmith", value=text)
    with file.open("ab") as stream:
        stream.write(onnx.ModelProto(metadata_props=[entry]).SerializeToString())


def _as_gzip_member(file: Path, text: str) -> None:
    """Bytes that carry text when appended to a gzip file: an empty member with the text as its name."""
    with file.open("ab") as stream:
        gzip.GzipFile(text, "wb", 1, stream, mtime=0).close()


_EMBEDS: dict[str, Embed] = {
    ".onnx": _as_onnx_metadata,
    ".nnef": as_comment,
    ".nnl": as_comment,
    ".tgz": _as_gzip_member,
    ".tar.gz": _as_gzip_member,
    ".zip": as_zip_comment,
}


def save(model: Model, path: str | PathLike[str], *, force: bool = False) -> list[str]:
    """Returns what the user should know of the written model."""
    wanted = Path(path)
    suffix = next((known for known in _EMBEDS if wanted.name.lower().endswith(known)), None)
    if suffix is None:
        raise OptionError(
            f"{wanted.name}: its suffix names no format. Use {' or '.join(WRITERS)}, "
            "or .nnef.tgz or .nnef.zip for packed NNEF."
        )
    inputs = model_files(model.path, model.options.encoder).values() if model.path else ()
    if suffix == ".nnef":
        output = Output(wanted / NNEF_GRAPH, sealed_digests, _EMBEDS[suffix], inputs, force)
    else:
        output = Output(followed(wanted), _written_with, _EMBEDS[suffix], inputs, force)
    with output.staged() as staged:
        try:
            notes = _write(model, suffix, staged)
        except EdgesmithError as error:
            raise type(error)(f"{wanted.name} was not written: {error}") from None
        if suffix == ".nnef" and not force:
            _require_own_folder(wanted, staged.parent)
    texts = [
        port.name for port in (*model.graph.inputs, *model.graph.outputs) if port.labels and suffix != ".nnl"
    ]
    return [*notes, *(f'"{name}" was text, and is now an index into its labels.' for name in texts)]


def _write(model: Model, suffix: str, path: Path) -> list[str]:
    writer = importlib.import_module(WRITERS.get(suffix, WRITERS[".nnef"]))
    graph, name = replace(model.graph, notes=[]), model.name.split(".")[0] or "model"
    if graph.ranges:
        raise UnsupportedError(f'"{graph.ranges[0].name}" has a range, which only a bundle can keep. Pin it.')
    if suffix != ".onnx" and (varying := [port.name for port in graph.outputs if port.varying_axes]):
        raise UnsupportedError(
            f'the size of output "{varying[0]}" depends on the data, which only ONNX can say. '
            "Write that, or cut the model before it with --outputs."
        )
    if suffix in (".onnx", ".nnl"):
        return list(writer.write(graph, name, path))
    with tempfile.TemporaryDirectory(dir=path.parent) as work:
        folder = Path(work, "model")
        notes: list[str] = writer.write(graph, name, folder)
        if suffix in _PACKERS:
            _PACKERS[suffix](folder, path)
        else:
            for file in list(folder.iterdir()):
                file.rename(path.with_name(file.name))
    return notes


def _written_with(file: Path) -> dict[str, str]:
    """A copy or a renamed file does not own the weights that its seal lists: they may still serve the original."""
    own = (file.name, f"{file.name}.data", f"{file.stem}.safetensors")
    return {name: digest for name, digest in sealed_digests(file).items() if name in own}


def _require_own_folder(folder: Path, new: Path) -> None:
    """An NNEF model is a whole folder, so it is not mixed into one that holds other things."""
    ours = {new.parent.name, *sealed_digests(folder / NNEF_GRAPH), *(file.name for file in new.iterdir())}
    for entry in sorted(folder.iterdir()):
        if entry.name not in ours and not is_os_metadata(entry.name):
            raise OptionError(
                f'Nothing was written: {folder.absolute()} already holds "{entry.name}", which is no part of '
                "a model that Edgesmith wrote. Choose another output, or add --force to write the model beside it."
            )
