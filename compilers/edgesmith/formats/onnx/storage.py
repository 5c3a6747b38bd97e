"""The values of stored tensors, in the model's file or beside it."""

import math
import os
from pathlib import Path, PurePosixPath, PureWindowsPath

import numpy as np
from onnx import SparseTensorProto, TensorProto, numpy_helper

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.formats.onnx.types import dtype_of
from edgesmith.ir import Array
from edgesmith.limits import MAX_TENSOR_BYTES


class Storage:
    """`folder` holds the external data. It is None for a model that came from no file."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder and folder.resolve()
        self._files: dict[Path, bytes] = {}
        self._expanded = 0

    def dense(self, tensor: TensorProto) -> Array:
        dtype, shape = dtype_of(tensor.data_type), tuple(tensor.dims)
        if min(shape, default=0) < 0:
            raise ModelError(f'tensor "{tensor.name}" has a negative size: {list(shape)}.')
        try:
            if tensor.data_location != TensorProto.EXTERNAL:
                return numpy_helper.to_array(tensor)
            data, size = self._external(tensor), math.prod(shape) * dtype.itemsize
            if dtype.kind in "fiub" and len(data) >= size:
                return np.frombuffer(data[:size], dtype).reshape(shape)
            inline = TensorProto(data_type=tensor.data_type, dims=shape, raw_data=bytes(data[:size]))
            return numpy_helper.to_array(inline)
        except (ValueError, TypeError, OverflowError):
            raise ModelError(
                f'the data of tensor "{tensor.name}" does not fit its type and shape, {dtype}{list(shape)}. '
                "The file is damaged: export or copy it again."
            ) from None

    def sparse(self, tensor: SparseTensorProto) -> Array:
        values, indices, shape = self.dense(tensor.values), self.dense(tensor.indices), tuple(tensor.dims)
        self._expanded += abs(math.prod(shape)) * values.itemsize
        if self._expanded > MAX_TENSOR_BYTES:
            raise UnsupportedError(
                "its sparse tensors take more than 2 GiB once filled in, which is the limit."
            )
        try:
            dense = np.zeros(shape, values.dtype)
            dense.flat[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), shape)] = (
                values
            )
        except (ValueError, TypeError, IndexError):
            raise ModelError(f'the indices of sparse tensor "{tensor.values.name}" do not fit it.') from None
        return dense

    def _external(self, tensor: TensorProto) -> memoryview:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = entries.get("location", "")
        path = self._locate(tensor.name, location)
        # Read once and shared: many tensors may name the same bytes.
        if path not in self._files:
            self._files[path] = path.read_bytes()
        data = memoryview(self._files[path])
        start = int(entries.get("offset", 0))
        stop = start + int(entries["length"]) if "length" in entries else len(data)
        if not 0 <= start <= stop <= len(data):
            raise ModelError(
                f'tensor "{tensor.name}" is at bytes {start:,} to {stop:,} of "{location}", which has '
                f"{len(data):,}. That file is cut short, or belongs to another model."
            )
        return data[start:stop]

    def _locate(self, name: str, location: str) -> Path:
        place = f'tensor "{name}" is stored in "{location}"'
        if self.folder is None:
            raise ModelError(f"{place}. Load the model with its external data.")
        # Exporters on Windows write either separator.
        relative = PureWindowsPath(location)
        path = Path(os.path.realpath(self.folder / PurePosixPath(*relative.parts)))
        if relative.anchor or not path.is_relative_to(self.folder):
            raise ModelError(
                f"{place}, which leads outside the model's folder. Put the file beside the model."
            )
        if not path.is_file():
            raise ModelError(f"{place}, which is missing. Put it beside the model, or upload both together.")
        return path
