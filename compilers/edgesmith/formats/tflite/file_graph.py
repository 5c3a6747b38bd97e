"""A TFLite file's own graph, with all its subgraphs."""

import re
import struct
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import tflite
from flatbuffers import flexbuffers

from edgesmith.errors import EdgesmithError, ModelError
from edgesmith.formats.bounds import Bounds
from edgesmith.formats.file_draft import MOST_ITEMS, UNKNOWN_OPERATOR, FileDraft, Refusals, sentence, text
from edgesmith.formats.ports import resolve_shapes
from edgesmith.formats.tflite import flex
from edgesmith.formats.tflite.entry import declared_shape, enter_signature
from edgesmith.formats.tflite.flatbuffer import TYPES, enum_names, parse
from edgesmith.formats.tflite.operators import HANDLERS
from edgesmith.formats.tflite.reachability import advice, unsupported
from edgesmith.formats.tflite.storage import dtype_of, quant_of, values_of
from edgesmith.formats.tflite.stored import Operator, StoredModel, StoredTensor
from edgesmith.formats.tflite.translate import Translator
from edgesmith.ir import Shape, Tensor
from edgesmith.options import ImportOptions
from edgesmith.report.file_graph import FileNode, FileTensor, GraphCall

_WEIGHTED = ["input", "weights", "bias"]
_ROLES = dict.fromkeys(["CONV_2D", "CONV_3D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"], _WEIGHTED) | {
    "TRANSPOSE_CONV": ["output_shape", "weights", "input", "bias"],
    "STRIDED_SLICE": ["input", "begin", "end", "strides"],
    "RESHAPE": ["input", "shape"],
    "TRANSPOSE": ["input", "permutation"],
    "PAD": ["input", "paddings"],
    "MEAN": ["input", "axes"],
}
# The options whose numbers have names.
_ENUMS = {
    "Padding": enum_names(tflite.Padding),
    "FusedActivationFunction": enum_names(tflite.ActivationFunctionType),
    "WeightsFormat": enum_names(tflite.FullyConnectedOptionsWeightsFormat),
    "KernelType": enum_names(tflite.LSTMKernelType),
    "Mode": enum_names(tflite.MirrorPadMode),
} | dict.fromkeys(
    ["InDataType", "OutDataType", "OutType", "OutputType", "IdxOutType", "QuantizedBiasType"], TYPES
)
# What the flatbuffer's accessors raise on damaged parts that the import never reads.
_UNREADABLE = (struct.error, TypeError, ValueError, LookupError, OverflowError, AttributeError)


def describe(path: Path, options: ImportOptions, draft: FileDraft) -> None:
    content = path.read_bytes()
    model, root = parse(content), tflite.Model.GetRootAs(content, 0)
    refusals = _dry_run(model, options)
    with suppress(*_UNREADABLE):
        draft.properties["Description"] = root.Description()
        names = (text(root.Metadata(at).Name()) for at in range(min(root.MetadataLength(), MOST_ITEMS)))
        draft.properties["Metadata"] = ", ".join(names)
    draft.properties["Signatures"] = ", ".join(model.signatures)
    order = sorted(range(len(model.subgraphs)), key=lambda at: at != model.entry)
    places = {index: at for at, index in enumerate(order)}
    signatures = {index: name for name, index in model.signatures.items()}

    def make(stored: StoredTensor) -> FileTensor:
        return _tensor(stored, draft)

    for index in order:
        subgraph, table, name = model.subgraphs[index], root.Subgraphs(index), ""
        with suppress(*_UNREADABLE):
            name = text(table.Name() or "")
        own = draft.new_graph(signatures.get(index) or name or f"subgraph {index}")
        own.graph.inputs = own.number(subgraph.inputs, make)
        for at, op in enumerate(subgraph.operators):
            kind, attributes = _kind_and_options(op, table, at)
            roles = [*_ROLES.get(op.kind, ()), *[""] * len(op.inputs)]
            called = [(key, value) for key, value in op.options.items() if key.endswith("SubgraphIndex")]
            unknown = None if op.kind in HANDLERS else f"{UNKNOWN_OPERATOR} {advice([op])}".strip()
            node = FileNode(
                op=kind,
                name=op.name,
                inputs=own.number(filter(None, op.inputs), make),
                roles=[roles[at] for at, x in enumerate(op.inputs) if x] if op.kind in _ROLES else None,
                outputs=own.number(op.outputs, make),
                attributes=attributes or None,
                calls=[GraphCall(role=_snake(key[:-5]), graph=places[to]) for key, to in called] or None,
                refusal=unknown or refusals.get((op.name, op.kind)),
            )
            own.graph.nodes.append(node)
        own.graph.outputs = own.number(subgraph.outputs, make)


def _snake(name: str) -> str:
    return re.sub(r"(?<=.)(?=[A-Z])", "_", name).lower()


def _kind_and_options(op: Operator, subgraph: Any, at: int) -> tuple[str, dict[str, str]]:
    """A custom operator's options are a FlexBuffer, of which only a map's plain values are shown."""
    if op.kind.endswith("(custom)") or op.kind == "STRIDED_SLICE":
        with suppress(*_UNREADABLE):
            table = subgraph.Operators(at)
            if op.kind == "STRIDED_SLICE" and table.CustomOptionsLength():
                return flex.STRIDED_SLICE, {_snake(key): text(value) for key, value in op.options.items()}
            entries = flexbuffers.GetRoot(table.CustomOptionsAsNumpy().tobytes()).AsMap
            pairs = ((entries.Keys[i], entries.Values[i]) for i in range(min(len(entries), MOST_ITEMS)))
            return op.kind, {
                text(key.AsKey): text(value.Value)
                for key, value in pairs
                if value.IsNumeric or value.IsBool or value.IsString
            }
    return op.kind, {
        _snake(key): text(
            _ENUMS[key].get(value, value) if key in _ENUMS and isinstance(value, int) else value
        )
        for key, value in op.options.items()
        if value is not None
    }


def _tensor(stored: StoredTensor, draft: FileDraft) -> FileTensor:
    shape = ["?" if size is None else size for size in declared_shape(stored)]
    tensor, properties = FileTensor(name=stored.name, dtype=stored.type.lower(), shape=shape), {}
    if not np.isfinite(stored.scales).all():
        properties["Scales"] = "Some are infinite or NaN."
    elif stored.scales.any():
        tensor.scale, tensor.zero_point = stored.scales.tolist(), stored.zero_points.tolist()
    if stored.scales.size > 1:
        properties["Scales along"] = f"axis {stored.quantised_axis}"
    if stored.is_variable:
        properties["Variable"] = "It keeps its values between runs."
    if stored.sparsity:
        properties["Sparse"] = "Its zeros are not stored."
    if stored.data is not None:
        tensor.constant, tensor.size_bytes = True, stored.data.size
        try:
            draft.show_values(tensor, values_of(stored))
        except ModelError as error:
            properties["No values"] = sentence(str(error))
    tensor.properties = properties or None
    return tensor


def _dry_run(model: StoredModel, options: ImportOptions) -> Refusals:
    """The import stops at a refused node. This goes on, with stand-ins of the shapes that the file states."""
    refusals = Refusals()
    try:
        enter_signature(model, options.signature)
        shapes = resolve_shapes({x.name: declared_shape(x) for x in model.main.inputs}, options)
    except EdgesmithError:
        return refusals
    walker = Translator(model, Bounds(options.bounds))
    values: dict[StoredTensor, Tensor | None] = {}

    def stand_in(stored: StoredTensor, shape: Shape | None) -> None:
        values[stored] = None
        if shape is not None:
            with suppress(ModelError):
                values[stored] = walker.builder.input(stored.name, shape, dtype_of(stored), quant_of(stored))

    for tensor in model.main.inputs:
        stand_in(tensor, shapes[tensor.name])
    is_pinned = any(shapes[x.name] != x.shape for x in model.main.inputs)
    for op in model.main.operators:
        given = {x: value for x in op.inputs if x and (value := values.get(x))}
        if not unsupported(model, [op]) and all(x in given for x in op.inputs if x in values):
            with refusals.at(op.name, op.kind):
                values |= zip(op.outputs, walker.run([op], given, op.outputs), strict=True)
        # The readers of a constant may need its values, and a stated shape holds only for the stated inputs.
        is_computed = any(not x.is_constant for x in given.values())
        for y in (y for y in op.outputs if y not in values):
            stand_in(y, y.shape if is_computed and y.shape and not is_pinned else None)
    return refusals
