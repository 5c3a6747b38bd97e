"""Finds all the files that make up a model, without importing it."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import TYPE_CHECKING, Any

from edgesmith.digests import digest_of, digest_of_files
from edgesmith.errors import EdgesmithError
from edgesmith.formats import detect, hub

if TYPE_CHECKING:
    from edgesmith.formats.nnl.faults import Syntax


# A folder with more models than this is not searched for one that calls the others.
_MOST_MODELS = 64


def main_model(folder: Path) -> Path:
    """The folder's only model, or else the NNL file that calls all the others."""
    names = detect.files_in(folder)
    models = detect.models_among(names)
    for name in filter(detect.is_nnl, models if 1 < len(models) <= _MOST_MODELS else ()):
        used = {file.resolve() for file in model_files(folder / name).values()}
        if all((folder / other).resolve() in used for other in models):
            return folder / name
    return folder / detect.choose_model(names)


def model_digest(path: Path, encoder: str | None = None) -> str:
    """Of the file or folder; for a file that brings in other models, of all that they are made of."""
    has_others = path.is_file() and (_called(path) or _parts(path, encoder))
    return digest_of_files(model_files(path, encoder)) if has_others else digest_of(path)


def model_files(path: Path, encoder: str | None = None) -> dict[str, Path]:
    """The model's files, by name relative to its folder. The import, not this, reports damaged or missing ones."""
    if path.is_dir():
        return {name: path / name for name in detect.files_in(path)}
    if parts := _parts(path, encoder):
        own = {name: file for part in dict.fromkeys(parts) for name, file in _with_references(part).items()}
        return own | {file.name: file for file in parts.settings}
    return _with_references(path)


def _parts(path: Path, encoder: str | None) -> hub.EncoderDecoder | None:
    with suppress(EdgesmithError, OSError):
        return hub.encoder_decoder(path, encoder)
    return None


def _with_references(path: Path) -> dict[str, Path]:
    files, root = {path.name: path}, path.parent.resolve()
    models, seen = [(PurePosixPath(), path)], {path.resolve()}
    for folder, model in models:
        called = _called(model)
        for location in sorted(_locations(model) | called):
            # Either slash separates, as in the importers. They refuse a file outside the model's folder.
            name = folder / PureWindowsPath(location).as_posix()
            with suppress(OSError, ValueError):
                name = name / detect.NNEF_GRAPH if location in called and (root / name).is_dir() else name
                file = (root / name).resolve()
                if file.is_relative_to(root) and file.is_file():
                    files.setdefault(name.as_posix(), file)
                    if location in called and file not in seen:
                        seen.add(file)
                        models.append((PurePosixPath(file.parent.relative_to(root).as_posix()), file))
    return files


def _called(file: Path) -> set[str]:
    """The paths of the models that an NNL file calls."""
    with suppress(EdgesmithError, OSError):
        if detect.format_of(file) == "nnl":
            from edgesmith.formats.nnl.called_models import called_locations

            return called_locations(syntax) if (syntax := _parsed(file)) else set()
    return set()


def _locations(file: Path) -> set[str]:
    """The paths of the weights that are stored beside the model's file."""
    with suppress(EdgesmithError, OSError):
        match detect.format_of(file):
            case "onnx":
                return _external_data(file)
            case "nnl":
                return _nnl_weights(file)
            case "nnef" if file.name == detect.NNEF_GRAPH:
                tensors = (each.relative_to(file.parent).as_posix() for each in file.parent.rglob("*.dat"))
                return {"graph.quant", *tensors}
    return set()


def _external_data(file: Path) -> set[str]:
    import onnx
    from google.protobuf.message import DecodeError, Message

    def tensors(message: Any) -> Iterator[onnx.TensorProto]:
        """Initialisers and attributes, in graphs and functions at any depth."""
        if isinstance(message, onnx.TensorProto):
            yield message
            return
        for field, value in message.ListFields():
            if field.message_type:
                for each in [value] if isinstance(value, Message) else value:
                    yield from tensors(each)

    try:
        model = onnx.ModelProto.FromString(file.read_bytes())
    except DecodeError:
        return set()
    external = (tensor for tensor in tensors(model) if tensor.data_location == onnx.TensorProto.EXTERNAL)
    return {str(entry.value) for each in external for entry in each.external_data if entry.key == "location"}


def _parsed(file: Path) -> "Syntax | None":
    from edgesmith.formats.nnl.faults import Fault
    from edgesmith.formats.nnl.syntax import parse, read_source

    try:
        return parse(read_source(file))
    except Fault:
        return None


def _nnl_weights(file: Path) -> set[str]:
    lines = syntax.find_data("weights") if (syntax := _parsed(file)) else ()
    try:
        return {json.loads(str(line.children[0]), strict=False) for line in lines}
    except ValueError:
        return set()
