"""Reads the flatbuffer, whose accessors trust every offset and length, into checked plain values."""

import functools
import struct
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import tflite
from flatbuffers import flexbuffers, number_types

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.formats.checks import require_node_count
from edgesmith.formats.tflite import flex
from edgesmith.formats.tflite.stored import (
    DETECTION,
    Blocks,
    Operator,
    SparseLevel,
    Sparsity,
    StoredModel,
    StoredTensor,
    Subgraph,
)
from edgesmith.ir import Array, Shape

MAX_RANK = 16
SCHEMA_VERSION = 3
T = TypeVar("T")


def enum_names(enumeration: type) -> dict[int, str]:
    return {value: name for name, value in vars(enumeration).items() if not name.startswith("_")}


_BUILTIN_CODE_SLOT = 10  # in an OperatorCode's vtable
_BLOCKWISE = 2  # a kind of QuantizationDetails that the `tflite` package does not know
_SCALES_SLOT, _ZERO_POINTS_SLOT, _BLOCK_SIZE_SLOT, _BLOCK_SHAPE_SLOT = 4, 6, 8, 10
_OPERATORS = enum_names(tflite.BuiltinOperator)
# The `tflite` package's schema is older than LiteRT's.
TYPES = enum_names(tflite.TensorType) | {19: "INT2", 20: "UINT4", 21: "FLOAT8_E4M3FN", 22: "FLOAT8_E5M2"}
_OPTIONS = enum_names(tflite.BuiltinOptions)
_MORE_OPTIONS = enum_names(tflite.BuiltinOptions2)
_INDEX_VECTORS = enum_names(tflite.SparseIndexVector)


def damaged(cause: str) -> ModelError:
    return ModelError(f"the TFLite file is cut short or damaged: {cause}. Download or export it again.")


def parse(content: bytes) -> StoredModel:
    try:
        return _Parser(content).model()
    except (struct.error, TypeError, ValueError, IndexError, OverflowError):
        raise damaged(f"it refers to data outside its {len(content):,} bytes") from None


class _Parser:
    def __init__(self, content: bytes) -> None:
        self.content = content
        # Tables may share their parts, so a small file could describe an endless model. A sound one holds
        # at least a byte for each item that is read.
        self.budget = 2 * len(content)
        self.root = tflite.Model.GetRootAs(content, 0)
        self.buffers = self.each(self.root, "Buffers", self.buffer)
        self.kinds = self.each(self.root, "OperatorCodes", self.kind)

    def model(self) -> StoredModel:
        version = self.root.Version()
        if version != SCHEMA_VERSION:
            raise UnsupportedError(f"its schema is version {version}, but TFLite's is {SCHEMA_VERSION}.")
        subgraphs = self.each(self.root, "Subgraphs", self.subgraph)
        if not subgraphs:
            raise damaged("it has no graph")
        for op in (op for subgraph in subgraphs for op in subgraph.operators):
            if not all(0 <= index < len(subgraphs) for index in op.subgraph_indices):
                raise damaged(f'node "{op.name}" calls a subgraph that does not exist')
        signatures = dict(self.each(self.root, "SignatureDefs", self.signature))
        for index in signatures.values():
            _pick(subgraphs, index, "subgraph")
        return StoredModel(subgraphs, signatures)

    def signature(self, table: Any) -> tuple[str, int]:
        return self.text(table.SignatureKey()), table.SubgraphIndex()

    def spend(self, items: int) -> None:
        self.budget -= items
        if self.budget < 0:
            raise damaged(f"it describes more than its {len(self.content):,} bytes can hold")

    def each(self, table: Any, field: str, read: Callable[[Any], T]) -> list[T]:
        count = getattr(table, f"{field}Length")()
        self.spend(8 * count)
        return [read(getattr(table, field)(at)) for at in range(count)]

    def array(self, table: Any, field: str) -> Array:
        if table is None or not getattr(table, f"{field}Length")():
            return np.zeros(0, np.int32)
        values: Array = getattr(table, f"{field}AsNumpy")()
        self.spend(values.size)
        return values

    def sizes(self, table: Any, field: str) -> Shape:
        values = self.array(table, field)
        if values.size > MAX_RANK:
            raise UnsupportedError(f"a tensor has {values.size:,} axes; the limit is {MAX_RANK}.")
        return tuple(values.tolist())

    def text(self, value: bytes | None) -> str:
        self.spend(len(value or b""))
        return (value or b"").decode(errors="replace")

    def buffer(self, table: Any) -> Array | None:
        # Models over 2 GB, and some converters always, put the data after the flatbuffer.
        if table.Offset() > 1:
            return np.frombuffer(self.content, np.uint8, table.Size(), table.Offset())
        return table.DataAsNumpy() if table.DataLength() else None

    def kind(self, table: Any) -> str:
        # The package's BuiltinCode() gives the deprecated field for small codes, which LiteRT's quantiser leaves at 0.
        field = table._tab.Offset(_BUILTIN_CODE_SLOT)
        (builtin,) = struct.unpack_from("<i", self.content, table._tab.Pos + field) if field else (0,)
        code = max(builtin, table.DeprecatedBuiltinCode())
        if code == tflite.BuiltinOperator.CUSTOM:
            return f"{self.text(table.CustomCode())} (custom)"
        return _OPERATORS.get(code, f"builtin operator {code}")

    def subgraph(self, table: Any) -> Subgraph:
        require_node_count(table.OperatorsLength())
        tensors = self.each(table, "Tensors", self.tensor)
        _make_names_unique(tensors)
        for blocks in filter(None, (tensor.blocks for tensor in tensors)):
            blocks.scales, blocks.zero_points = (
                None if at < 0 else _pick(tensors, at, "tensor") for at in blocks.indices
            )
        operators = self.each(table, "Operators", functools.partial(self.operator, tensors))
        inputs, outputs = (self.listed(table, field, tensors) for field in ("Inputs", "Outputs"))
        if len(set(inputs)) < len(inputs):
            raise damaged("it lists an input twice")
        return Subgraph(inputs, outputs, operators)

    def listed(self, table: Any, field: str, tensors: list[StoredTensor]) -> list[StoredTensor]:
        return [_pick(tensors, at, "tensor") for at in self.array(table, field).tolist()]

    def tensor(self, table: Any) -> StoredTensor:
        quantisation, sparsity = table.Quantization(), table.Sparsity()
        details = quantisation.DetailsType() if quantisation else 0
        blocks = self.blocks(quantisation.Details()) if details == _BLOCKWISE else None
        return StoredTensor(
            name=self.text(table.Name()),
            type=TYPES.get(table.Type(), f"number {table.Type()}"),
            shape=self.sizes(table, "Shape"),
            signature=self.sizes(table, "ShapeSignature"),
            data=_pick(self.buffers or [None], table.Buffer(), "buffer"),
            scales=self.array(quantisation, "Scale"),
            zero_points=self.array(quantisation, "ZeroPoint"),
            quantised_axis=quantisation.QuantizedDimension() if quantisation else 0,
            has_custom_quantisation=bool(details and not blocks),
            is_variable=table.IsVariable(),
            sparsity=self.sparsity(sparsity) if sparsity else None,
            blocks=blocks,
        )

    def blocks(self, table: Any) -> Blocks | None:
        """None for blocks along several axes."""
        if table is None or table.Offset(_BLOCK_SHAPE_SLOT):
            return None
        size, scales, zero_points = (
            table.GetSlot(slot, 0, number_types.Int32Flags)
            for slot in (_BLOCK_SIZE_SLOT, _SCALES_SLOT, _ZERO_POINTS_SLOT)
        )
        return Blocks(size, (scales, zero_points))

    def sparsity(self, table: Any) -> Sparsity:
        levels = self.each(table, "DimMetadata", self.sparse_level)
        return Sparsity(self.sizes(table, "TraversalOrder"), self.sizes(table, "BlockMap"), levels)

    def sparse_level(self, table: Any) -> SparseLevel:
        if table.Format() == tflite.DimensionType.DENSE:
            return SparseLevel(table.DenseSize(), None, None)
        segments = _member(_INDEX_VECTORS, table.ArraySegmentsType(), table.ArraySegments())
        indices = _member(_INDEX_VECTORS, table.ArrayIndicesType(), table.ArrayIndices())
        return SparseLevel(table.DenseSize(), self.array(segments, "Values"), self.array(indices, "Values"))

    def operator(self, tensors: list[StoredTensor], table: Any) -> Operator:
        kind = _pick(self.kinds, table.OpcodeIndex(), "operator code")
        # -1 marks an optional input that is left out.
        places = self.array(table, "Inputs").tolist()
        inputs = [None if at == -1 else _pick(tensors, at, "tensor") for at in places]
        outputs, intermediates = (
            self.listed(table, field, tensors) for field in ("Outputs", "Intermediates")
        )
        options = _member(_OPTIONS, table.BuiltinOptionsType(), table.BuiltinOptions()) or _member(
            _MORE_OPTIONS, table.BuiltinOptions2Type(), table.BuiltinOptions2()
        )
        name = outputs[0].name if outputs else kind.lower()
        fields = self.numbers(table, name) if kind == DETECTION else self.fields(options)
        if kind == flex.STRIDED_SLICE:
            masks = flex.integer_options(self.array(table, "CustomOptions").tobytes())
            if masks is None:
                raise damaged(f'the options of node "{name}" cannot be read')
            kind, fields = "STRIDED_SLICE", masks
        return Operator(kind, name, inputs, outputs, intermediates, fields)

    def numbers(self, table: Any, name: str) -> dict[str, Any]:
        """A custom operator's options, which are a FlexBuffer map. Only its numbers and flags are read."""
        values = {}
        try:
            entries = flexbuffers.GetRoot(self.array(table, "CustomOptions").tobytes()).AsMap
            for at in range(len(entries)):
                key, value = self.text(bytes(entries.Keys[at].AsKeyBytes)), entries.Values[at]
                self.spend(1)
                if value.IsNumeric or value.IsBool:
                    values[key] = value.Value
        except (struct.error, TypeError, ValueError, LookupError, OverflowError):
            raise damaged(f'the options of node "{name}" cannot be read') from None
        return values

    def fields(self, table: Any) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for name in _accessors(table.__class__) if table else ():
            if hasattr(table, f"{name}AsNumpy"):
                values[name] = self.array(table, name).tolist()
            else:
                value = getattr(table, name)()
                values[name] = self.text(value) if isinstance(value, bytes) else value
        return values


@functools.cache
def _accessors(table_type: type) -> list[str]:
    helpers = ("Init", "AsNumpy", "Length", "IsNone", "BufferHasIdentifier")
    return [
        name
        for name in vars(table_type)
        if not name.startswith(("_", "GetRoot")) and not name.endswith(helpers)
    ]


def _member(names: dict[int, str], code: int, table: Any) -> Any:
    """The table that a union holds, or None."""
    if table is None or not code or code not in names:
        return None
    member = getattr(tflite, names[code])()
    member.Init(table.Bytes, table.Pos)
    return member


def _pick(items: Sequence[T], index: int, noun: str) -> T:
    if not 0 <= index < len(items):
        raise damaged(f"it refers to {noun} {index}, but has {len(items)}")
    return items[index]


def _make_names_unique(tensors: list[StoredTensor]) -> None:
    """Names may be stripped or repeated: such a tensor gets its index."""
    taken = {tensor.name for tensor in tensors}
    seen = {""}
    for index, tensor in enumerate(tensors):
        if tensor.name in seen:
            tensor.name = f"{tensor.name or 'tensor'}_{index}"
            while tensor.name in taken:
                tensor.name += "_"
            taken.add(tensor.name)
        seen.add(tensor.name)
