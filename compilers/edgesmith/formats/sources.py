"""Finds all the files that make up a model, without importing it."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

from edgesmith.errors import EdgesmithError
from edgesmith.formats import detect


def model_files(path: Path) -> dict[str, Path]:
    """The model's files, by name relative to its folder. The import, not this, reports damaged or missing ones."""
    if path.is_dir():
        return {name: path / name for name in detect.files_in(path)}
    files, root = {path.name: path}, path.parent.resolve()
    for location in _locations(path):
        # Either slash separates, as in the importers. They refuse a file outside the model's folder.
        name = PureWindowsPath(location).as_posix()
        with suppress(OSError, ValueError):
            file = (root / name).resolve()
            if file.is_relative_to(root) and file.is_file():
                files.setdefault(name, file)
    return files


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


def _nnl_weights(file: Path) -> set[str]:
    from edgesmith.formats.nnl.faults import Fault
    from edgesmith.formats.nnl.syntax import parse, read_source

    try:
        lines = parse(read_source(file)).find_data("weights")
        return {json.loads(str(line.children[0]), strict=False) for line in lines}
    except (Fault, ValueError):
        return set()
