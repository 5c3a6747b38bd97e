"""What ONNX's own definitions say of a node: its attributes' defaults, and its function body."""

from functools import cache
from typing import Any

import onnx
from onnx import AttributeProto, defs, helper

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.formats.onnx.call import OnnxCall
from edgesmith.formats.onnx.source import Attribute, Function, SourceNode, parse_attribute, parse_function
from edgesmith.formats.onnx.storage import Storage

# The opsets that the handlers were written for. An operator that is unchanged in another is accepted too.
FIRST_OPSET = 7
LAST_OPSET = 29

Schema = Any  # a defs.OpSchema, whose type stub lacks everything about function bodies


@cache
def find_schema(domain: str, kind: str, opset: int) -> Schema | None:
    if not 0 < opset < 2**31 or not defs.has(kind, opset, domain):
        return None
    return defs.get_schema(kind, opset, domain)


def has_body(schema: Schema | None) -> bool:
    return schema is not None and (schema.has_function or schema.has_context_dependent_function)


def require_opset(opset: int) -> None:
    if opset > defs.onnx_opset_version():
        raise UnsupportedError(
            f"it uses opset {opset}, and the newest known is {LAST_OPSET}. Export it with an older one."
        )


def checked_attributes(node: SourceNode, given: dict[str, Attribute], schema: Schema) -> dict[str, Attribute]:
    """The node's attributes, with its opset's defaults. An unknown one is refused, as it could change the meaning."""
    if not node.domain:
        oldest = find_schema("", node.kind, FIRST_OPSET)
        if not (oldest.since_version if oldest else 0) <= schema.since_version <= LAST_OPSET:
            raise UnsupportedError(
                f"it is of opset {schema.since_version}; onnx.version_converter can bring the model to "
                f"one of {FIRST_OPSET} to {LAST_OPSET}"
            )
    if not schema.min_input <= len(node.inputs) <= schema.max_input:
        raise ModelError(f"it cannot have {len(node.inputs)} inputs")
    kinds, defaults = _attributes(node.domain, node.kind, schema.since_version)
    for name, attribute in given.items():
        if name not in kinds and not name.startswith("_"):
            raise ModelError(f'it has an attribute "{name}", which its opset does not define')
        if attribute.kind != kinds.get(name, attribute.kind):
            raise ModelError(f'its attribute "{name}" has the wrong type')
    for name in kinds.keys() - given.keys() - defaults.keys():
        if schema.attributes[name].required:
            raise ModelError(f'its attribute "{name}" is missing')
    return defaults | given


@cache
def _attributes(domain: str, kind: str, opset: int) -> tuple[dict[str, int], dict[str, Attribute]]:
    schema: Schema = defs.get_schema(kind, opset, domain)
    declared = schema.attributes
    defaults = {
        name: parse_attribute(item.default_value, Storage(None))
        for name, item in declared.items()
        if item.default_value.type
    }
    return {name: int(item.type) for name, item in declared.items()}, defaults


def function_body(call: OnnxCall, schema: Schema) -> Function:
    """ONNX's definition of the node in simpler operators."""
    if schema.has_context_dependent_function:
        version = _nearest(schema.context_dependent_function_opset_versions, call.opset)
        types = [_type_of(call, at).SerializeToString() for at in range(len(call.inputs))]
        try:
            data = schema.get_context_dependent_function_with_opset_version(
                version, _node_of(call).SerializeToString(), types
            )
        except (RuntimeError, onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
            raise ModelError(f"ONNX's definition of it refuses it: {error}") from None
    else:
        version = _nearest(schema.function_opset_versions, call.opset)
        data = schema.get_function_with_opset_version(version)
    function = parse_function(onnx.FunctionProto.FromString(data), Storage(None))
    if not function.body.nodes:
        raise UnsupportedError("ONNX gives no definition of it for these inputs and attributes")
    return Function(function.body, {schema.domain: version, **function.opsets}, function.defaults)


def _nearest(versions: list[int], opset: int) -> int:
    return max((version for version in versions if version <= opset), default=min(versions))


def _type_of(call: OnnxCall, at: int) -> onnx.TypeProto:
    if not call.has_input(at):
        return onnx.TypeProto()
    return helper.make_tensor_type_proto(
        helper.np_dtype_to_tensor_dtype(call.typed(at).dtype), call[at].shape
    )


def _node_of(call: OnnxCall) -> onnx.NodeProto:
    source = call.source
    inputs = [name if call.has_input(at) else "" for at, name in enumerate(source.inputs)]
    node = helper.make_node(source.kind, inputs, source.outputs, domain=source.domain)
    for name, attribute in call.attributes.items():
        if attribute.kind == AttributeProto.GRAPH:
            raise UnsupportedError(f'its subgraph "{name}" is not supported')
        node.attribute.append(helper.make_attribute(name, attribute.value, attr_type=attribute.kind))
    return node
