"""An ONNX file as plain objects.

Nothing here keeps a part of the parsed message: a part keeps all of it alive, and with it a second copy
of every weight.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import AttributeProto

from edgesmith.errors import ModelError
from edgesmith.formats.checks import require_node_count
from edgesmith.formats.dimensions import Dimension
from edgesmith.formats.onnx.storage import Storage
from edgesmith.ir import Array

DAMAGED = "it is not a whole ONNX model: the file is cut short or damaged. Export or copy it again."

Opsets = Mapping[str, int]  # by domain; ONNX's own is ""


@dataclass(frozen=True)
class Attribute:
    kind: int  # an AttributeProto type
    value: Any
    reference: str = ""  # in a function: the caller's attribute that gives the value


@dataclass(frozen=True, eq=False)
class SourceNode:
    name: str
    domain: str
    kind: str
    overload: str
    inputs: tuple[str, ...]  # "" for one that is left out
    outputs: tuple[str, ...]
    attributes: dict[str, Attribute]

    @property
    def title(self) -> str:
        return f"{self.domain}.{self.kind}" if self.domain else self.kind

    @property
    def bodies(self) -> list["Body"]:
        return [item.value for item in self.attributes.values() if isinstance(item.value, Body)]

    @cached_property
    def reads(self) -> list[str]:
        """Its inputs, and what its subgraphs take from around them."""
        return [name for name in self.inputs if name] + [
            name for body in self.bodies for name in body.captures
        ]


@dataclass(frozen=True, eq=False)
class Body:
    """A graph, a subgraph or a function's nodes."""

    nodes: list[SourceNode]
    inputs: list[str]
    outputs: list[str]
    weights: dict[str, Array] = field(default_factory=dict)

    @cached_property
    def captures(self) -> list[str]:
        own = {*self.inputs, *self.weights, *(name for node in self.nodes for name in node.outputs)}
        read = [*(name for node in self.nodes for name in node.reads), *self.outputs]
        return [name for name in dict.fromkeys(read) if name not in own]


@dataclass(frozen=True)
class Function:
    body: Body
    opsets: Opsets
    defaults: dict[str, Attribute]


@dataclass(frozen=True)
class Declaration:
    """What a model says of an input. `kind` is "tensor", "sequence", "map" and so on."""

    kind: str
    element_type: int
    shape: list[Dimension] | None
    is_optional: bool = False


@dataclass(frozen=True)
class Source:
    body: Body
    inputs: dict[str, Declaration]  # without those that a weight of the same name fills
    opsets: Opsets
    functions: dict[tuple[str, str, str], Function]  # by domain, name and overload
    sample_rate: int | None = None
    metadata: dict[str, str] = field(default_factory=dict)


def load_message(path: Path) -> onnx.ModelProto:
    try:
        model: onnx.ModelProto = onnx.ModelProto.FromString(path.read_bytes())
    except DecodeError:
        raise ModelError(DAMAGED) from None
    return model


def load_source(path: Path) -> Source:
    return parse_model(load_message(path), path.parent)


def parse_model(model: onnx.ModelProto, folder: Path | None = None) -> Source:
    if not model.graph.output or not model.opset_import:
        raise ModelError(DAMAGED)
    storage = Storage(folder)
    body = _body(model.graph, storage)
    inputs = {
        item.name: declaration_of(item.type) for item in model.graph.input if item.name not in body.weights
    }
    functions = {
        (domain_of(item.domain), item.name, item.overload): parse_function(item, storage)
        for item in model.functions
    }
    metadata = {str(entry.key): str(entry.value) for entry in model.metadata_props}
    return Source(body, inputs, opsets_of(model.opset_import), functions, _sample_rate(model), metadata)


def _sample_rate(model: onnx.ModelProto) -> int | None:
    """As sherpa-onnx, NeMo and others write it into the metadata."""
    for entry in model.metadata_props:
        is_rate = re.fullmatch(r"(audio.?)?sampl(e|ing).?(rate|frequency)|sr", str(entry.key), re.IGNORECASE)
        if is_rate and (found := re.fullmatch(r"([1-9]\d{2,5})(\.0*)?( ?Hz)?", str(entry.value).strip())):
            return int(found[1])
    return None


def parse_function(function: onnx.FunctionProto, storage: Storage) -> Function:
    nodes = [_node(node, storage) for node in function.node]
    body = Body(nodes, list(map(_text, function.input)), list(map(_text, function.output)))
    defaults = {_text(item.name): parse_attribute(item, storage) for item in function.attribute_proto}
    return Function(body, opsets_of(function.opset_import), defaults)


def parse_attribute(attribute: AttributeProto, storage: Storage) -> Attribute:
    kind = attribute.type
    if attribute.ref_attr_name:
        return Attribute(kind, None, _text(attribute.ref_attr_name))
    value: Any = None
    if kind == AttributeProto.TENSOR:
        value = storage.dense(attribute.t)
    elif kind == AttributeProto.SPARSE_TENSOR:
        value = storage.sparse(attribute.sparse_tensor)
    elif kind == AttributeProto.GRAPH:
        value = _body(attribute.g, storage)
    elif kind == AttributeProto.STRING:
        value = attribute.s.decode(errors="replace")
    elif kind == AttributeProto.STRINGS:
        value = [item.decode(errors="replace") for item in attribute.strings]
    elif kind in (AttributeProto.INT, AttributeProto.INTS, AttributeProto.FLOAT, AttributeProto.FLOATS):
        value = onnx.helper.get_attribute_value(attribute)
    return Attribute(kind, value)


def _body(graph: onnx.GraphProto, storage: Storage) -> Body:
    require_node_count(len(graph.node))
    weights = {_text(tensor.name): storage.dense(tensor) for tensor in graph.initializer}
    weights |= {_text(tensor.values.name): storage.sparse(tensor) for tensor in graph.sparse_initializer}
    inputs = [_text(item.name) for item in graph.input if item.name not in weights]
    nodes = [_node(node, storage) for node in graph.node]
    return Body(nodes, inputs, [_text(item.name) for item in graph.output], weights)


def _node(node: onnx.NodeProto, storage: Storage) -> SourceNode:
    inputs, outputs = tuple(map(_text, node.input)), tuple(map(_text, node.output))
    name = _text(node.name) or next(filter(None, outputs), "")
    attributes = {_text(item.name): parse_attribute(item, storage) for item in node.attribute}
    return SourceNode(
        name, domain_of(node.domain), _text(node.op_type), node.overload, inputs, outputs, attributes
    )


def declaration_of(declared: onnx.TypeProto) -> Declaration:
    if declared.HasField("optional_type"):
        return replace(declaration_of(declared.optional_type.elem_type), is_optional=True)
    kind = (declared.WhichOneof("value") or "value without a type").removesuffix("_type")
    tensor = declared.tensor_type
    shape = [_dimension(size) for size in tensor.shape.dim] if tensor.HasField("shape") else None
    return Declaration(kind, tensor.elem_type, shape)


def _dimension(size: onnx.TensorShapeProto.Dimension) -> Dimension:
    if size.HasField("dim_value"):
        return size.dim_value if size.dim_value >= 0 else None
    # Some exporters write one placeholder for sizes that have nothing to do with each other.
    return None if size.dim_param in ("", "?", "None", "-1") else _text(size.dim_param)


def opsets_of(imports: Iterable[onnx.OperatorSetIdProto]) -> Opsets:
    return {domain_of(item.domain): item.version for item in imports}


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else _text(name)


def _text(name: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not UTF-8."""
    if isinstance(name, bytes):
        raise ModelError(DAMAGED)
    return name
