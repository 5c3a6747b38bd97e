"""Reads and writes model files. Only here do a format's quirks exist."""

import functools
import importlib
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from edgesmith.errors import EdgesmithError, ModelError, OptionError
from edgesmith.formats import archive, detect, hub
from edgesmith.formats.batch import Reader, read_with_batch
from edgesmith.formats.bounds import Bounds
from edgesmith.formats.checks import check_weights
from edgesmith.formats.file_draft import FileDraft
from edgesmith.formats.model import Model
from edgesmith.formats.sources import main_model, model_digest
from edgesmith.formats.state import pair_state
from edgesmith.ir import Graph
from edgesmith.options import ImportOptions
from edgesmith.passes.precision import in_float32
from edgesmith.report.file_graph import ModelFile

__all__ = ["Model", "load", "read_file_graph"]

# Each package has `read(path, options) -> Graph` and `file_graph.describe(file, options, draft)`.
# It is imported on first use: onnx takes a while.
# A new format takes a line here and a signature in `detect`.
READERS = {
    "onnx": "edgesmith.formats.onnx",
    "tflite": "edgesmith.formats.tflite",
    "nnef": "edgesmith.formats.nnef",
    "nnl": "edgesmith.formats.nnl",
}


def load(
    path: str | PathLike[str], options: ImportOptions | None = None, *, with_digest: bool = False
) -> Model:
    """Import a model from a file, a folder or an archive. Every error starts with its name.

    A bundle's manifest needs the digest. It is taken here, since the file may be gone or changed by then.
    """
    source = Path(path)
    name = source.absolute().name
    options = options or ImportOptions()
    with _named_errors(name):
        with _model_file(source) as file:
            format_name, read = reader_of(file, options)
            if parts := hub.parts_to_link(file, options, is_whole=file != source):
                graph, completed = _read_encoder_decoder(format_name, parts, options)
            else:
                graph, completed = read_with_batch(read, options), options
        graph = pair_state(graph, completed.state)
        graph = in_float32(graph) if options.float32 else graph
        graph = replace(graph, notes=[*graph.notes, *check_weights(graph)])
        digest = model_digest(source, options.encoder) if with_digest else None
        return Model(name, format_name, graph, digest, options, source.absolute())


def _read_encoder_decoder(
    format_name: str, parts: hub.EncoderDecoder, options: ImportOptions
) -> tuple[Graph, ImportOptions]:
    from edgesmith.formats.onnx import encoder_decoder

    if format_name != "onnx":
        raise OptionError(f"--encoder is for ONNX models, and this is {format_name.upper()}. Leave it out.")
    return encoder_decoder.read(parts, options)


def read_file_graph(path: str | PathLike[str], options: ImportOptions) -> ModelFile:
    """The file's own graph. It fails only if the file cannot be parsed: a refused node is marked instead."""
    source = Path(path)
    with _named_errors(source.absolute().name), _model_file(source) as file, np.errstate(all="ignore"):
        format_name = _format_of(file)
        draft = FileDraft(format_name)
        importlib.import_module(f"{READERS[format_name]}.file_graph").describe(file, options, draft)
        return draft.finish()


@contextmanager
def _named_errors(name: str) -> Iterator[None]:
    try:
        yield
    except EdgesmithError as error:
        raise type(error)(f"{name}: {error}", **error.details) from None
    except OSError as error:
        raise ModelError(f"{name}: it cannot be read: {error.strerror or error}.") from None


@contextmanager
def _model_file(source: Path) -> Iterator[Path]:
    """The file itself, or the main one of a folder or an archive."""
    if not source.exists():
        raise ModelError(
            f"there is no such file or folder{f' in {source.parent}' if source.parent.name else ''}."
        )
    if source.is_dir():
        yield main_model(source)
    elif detect.format_of(source) != detect.ARCHIVE:
        yield source
    else:
        with tempfile.TemporaryDirectory(prefix="edgesmith-") as folder:
            archive.unpack(source, Path(folder), _check_members)
            yield main_model(Path(folder))


def _check_members(names: Sequence[str]) -> None:
    """NNL may call the other models, which only its text shows."""
    if not any(map(detect.is_nnl, names)):
        detect.choose_model(names)


def _format_of(file: Path) -> str:
    format_name = detect.format_of(file)
    if format_name == detect.ARCHIVE:
        raise ModelError(f'it holds another archive, "{file.name}". Give that one.')
    return format_name


def reader_of(file: Path, options: ImportOptions) -> tuple[str, Reader]:
    """The file's format, and its importer, if these options suit that."""
    format_name = _format_of(file)
    # An NNEF model is the folder around its graph.
    path = file.parent if file.name == detect.NNEF_GRAPH and format_name == "nnef" else file
    if options.signature is not None and format_name != "tflite":
        raise OptionError(
            f"--signature is for TFLite models, and this is {format_name.upper()}. Leave it out."
        )
    if format_name not in ("onnx", "tflite"):
        Bounds(options.bounds).require_all_used()
        if ranged := list(options.dim_ranges):
            raise OptionError(
                f'--dim gives "{ranged[0]}" a range, which {format_name.upper()} models cannot take. Pin it.'
            )
    read = importlib.import_module(READERS[format_name]).read
    return format_name, functools.partial(read, path)
