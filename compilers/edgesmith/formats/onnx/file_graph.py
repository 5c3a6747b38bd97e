"""An ONNX file's own graph. It reads the message itself, so that missing weights hide nothing else."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx
from onnx import AttributeProto, SparseTensorProto, TensorProto, helper

from edgesmith.errors import ModelError
from edgesmith.formats.checks import require_node_count
from edgesmith.formats.file_draft import MOST_ITEMS, UNKNOWN_OPERATOR, FileDraft, GraphDraft, sentence, text
from edgesmith.formats.onnx import schemas
from edgesmith.formats.onnx.dry_run import DryRun, dry_run
from edgesmith.formats.onnx.source import DAMAGED, Opsets, declaration_of, domain_of, load_message, opsets_of
from edgesmith.formats.onnx.storage import Storage
from edgesmith.formats.onnx.translate import is_supported
from edgesmith.formats.onnx.types import dtype_of, type_name
from edgesmith.options import ImportOptions
from edgesmith.report.file_graph import FileNode, FileTensor, GraphCall

# By name, the tensors that a graph and those around it define, the innermost first.
Scopes = Sequence[GraphDraft]


def describe(path: Path, options: ImportOptions, draft: FileDraft) -> None:
    found = dry_run(path, options)
    model = load_message(path)
    if not model.graph.node and not model.graph.output:
        raise ModelError(DAMAGED)
    opsets = opsets_of(model.opset_import)
    draft.properties = {
        "Producer": f"{text(model.producer_name)} {text(model.producer_version)}".strip(),
        "IR version": model.ir_version,
        "Opsets": ", ".join(f"{domain or 'ai.onnx'} {version}" for domain, version in opsets.items()),
        "Description": model.doc_string or model.graph.doc_string,
    }
    draft.properties |= {text(entry.key): entry.value for entry in model.metadata_props[:MOST_ITEMS]}
    main = draft.new_graph(text(model.graph.name) or "main")
    reader = _Reader(draft, Storage(path.parent), found, model.functions)
    reader.graph(model.graph, [main], opsets)
    for function, target in reader.functions.values():
        reader.function(function, target, {**opsets, **opsets_of(function.opset_import)})
    draft.properties["In Constant nodes"] = reader.literals and f"{reader.literals:,} more values"


class _Reader:
    def __init__(
        self, draft: FileDraft, storage: Storage, found: DryRun, functions: Sequence[onnx.FunctionProto]
    ) -> None:
        self.draft, self.storage, self.found = draft, storage, found
        self.literals = 0
        self.functions = {
            (domain_of(each.domain), each.name, each.overload): (
                each,
                draft.new_graph(_title(each, each.name)),
            )
            for each in functions
        }
        # In a function, the import puts the caller's name and a slash before a node's.
        self._called_refusals = {
            (name[at + 1 :], kind): reason
            for (name, kind), reason in found.refusals.items()
            for at, letter in enumerate(name if functions else "")
            if letter == "/"
        }
        self._in_function = False

    def graph(self, message: onnx.GraphProto, scopes: Scopes, opsets: Opsets) -> None:
        own = scopes[0]
        for stored in (*message.initializer, *message.sparse_initializer):
            tensor = self._stored(stored)
            own.add(tensor.name, tensor)
        inputs = [item for item in message.input if item.name not in own.numbers]
        declared = {text(item.name): item.type for item in (*message.value_info, *inputs, *message.output)}
        ports = [item.name for item in inputs], [item.name for item in message.output]
        self._body(message.node, *ports, declared, scopes, opsets)

    def function(self, message: onnx.FunctionProto, target: GraphDraft, opsets: Opsets) -> None:
        self._in_function = True
        declared = {text(item.name): item.type for item in message.value_info}
        self._body(message.node, message.input, message.output, declared, [target], opsets)

    def _body(
        self,
        nodes: Sequence[onnx.NodeProto],
        inputs: Sequence[str],
        outputs: Sequence[str],
        declared: dict[str, onnx.TypeProto],
        scopes: Scopes,
        opsets: Opsets,
    ) -> None:
        require_node_count(len(nodes))
        own = scopes[0]

        def make(name: str) -> FileTensor:
            tensor = _declared(text(name), declared.get(name))
            if tensor.shape is None and own.index == 0 and name in self.found.types:
                dtype, shape = self.found.types[name]
                tensor.dtype, tensor.shape, tensor.inferred = type_name(dtype), list(shape), True
            return tensor

        own.graph.inputs += own.number(inputs, make)
        own.number((name for node in nodes for name in node.output if name), make)
        own.graph.nodes = [self._node(node, scopes, opsets) for node in nodes]
        own.graph.outputs = [_visible(name, scopes) for name in outputs]

    def _node(self, message: onnx.NodeProto, scopes: Scopes, opsets: Opsets) -> FileNode:
        own, domain, op = scopes[0], domain_of(message.domain), _title(message, message.op_type)
        name = message.name or next(filter(None, message.output), "")
        function = self.functions.get((domain, message.op_type, message.overload))
        schema = schemas.find_schema(domain, text(message.op_type), opsets.get(domain, 1))
        formal = (
            list(function[0].input) if function else [each.name for each in schema.inputs] if schema else []
        )
        given = [at for at, each in enumerate(message.input) if each]
        inputs = [_visible(message.input[at], scopes) for at in given]
        roles = [text(formal[min(at, len(formal) - 1)]) if formal else "" for at in given]
        outputs = [own.numbers[each] for each in message.output if each]
        attributes, calls = {}, [GraphCall(role="function", graph=function[1].index)] if function else []
        for attribute in message.attribute:
            key = text(attribute.name)
            if attribute.ref_attr_name:
                attributes[key] = f"the caller's {text(attribute.ref_attr_name)}"
            elif attribute.type in (AttributeProto.GRAPH, AttributeProto.GRAPHS):
                for body in attribute.graphs or [attribute.g]:
                    inner = self.draft.new_graph(f"{text(name)}: {key}")
                    self.graph(body, [inner, *scopes], opsets)
                    calls.append(GraphCall(role=key, graph=inner.index))
                    for captured in (inner.graph.tensors[at].name for at in inner.graph.inputs):
                        is_new = all(item.name != captured for item in body.input)
                        if is_new and (at := _visible(captured, scopes)) not in inputs:
                            inputs.append(at)
                            roles.append(f"read in {key}")
            elif op == "Constant" and key in ("value", "sparse_value") and outputs:
                stored = attribute.t if key == "value" else attribute.sparse_tensor
                own.graph.tensors[outputs[0]] = self._stored(stored, own.graph.tensors[outputs[0]].name)
                self.literals += math.prod(stored.dims)
            else:
                attributes[key] = self._attribute(attribute)
        refusal = self.found.refusals.get((name, op))
        if self._in_function:
            refusal = self._called_refusals.get((name, op))
        return FileNode(
            op=op,
            name=name if isinstance(name, str) else text(name),
            scope=f"{text(name)}/" if function else None,
            inputs=inputs,
            roles=roles if any(roles) else None,
            outputs=outputs,
            attributes=attributes or None,
            calls=calls or None,
            doc=text(message.doc_string) or None,
            refusal=refusal if function or is_supported(op, schema) else UNKNOWN_OPERATOR,
        )

    def _attribute(self, attribute: AttributeProto) -> str:
        if attribute.type == AttributeProto.TENSOR:
            try:
                values = self.storage.dense(attribute.t)
            except ModelError as error:
                return sentence(str(error))
            return f"{type_name(values.dtype)}{list(values.shape)} {text(values.ravel().tolist())}"
        return text(helper.get_attribute_value(attribute)) if attribute.type else ""

    def _stored(self, message: TensorProto | SparseTensorProto, name: str | None = None) -> FileTensor:
        dense = message.values if isinstance(message, SparseTensorProto) else message
        properties = {} if dense is message else {"Sparse": f"{math.prod(dense.dims):,} values are stored"}
        if dense.data_location == TensorProto.EXTERNAL:
            entries = {entry.key: text(entry.value) for entry in dense.external_data}
            properties["Stored in"] = f"{entries.get('location', '')}, from byte {entries.get('offset', 0)}"
        tensor = FileTensor(name=name or text(dense.name), shape=list(message.dims), constant=True)
        try:
            tensor.dtype = type_name(dtype := dtype_of(dense.data_type))
            tensor.size_bytes = len(dense.raw_data) or max(0, math.prod(dense.dims)) * dtype.itemsize
            is_sparse = isinstance(message, SparseTensorProto)
            self.draft.show_values(
                tensor, self.storage.sparse(message) if is_sparse else self.storage.dense(dense)
            )
        except ModelError as error:
            properties["No values"] = sentence(str(error))
        tensor.properties = properties or None
        return tensor


def _visible(name: str, scopes: Scopes) -> int:
    """The tensor's index in the innermost graph. One from a graph around it becomes an input there."""
    own, *outer = scopes
    if name not in own.numbers:
        if outer:
            at = _visible(name, outer)
            own.graph.inputs.append(own.add(name, outer[0].graph.tensors[at].model_copy(deep=True)))
        else:
            own.add(
                name, FileTensor(name=text(name), properties={"Missing": "Nothing in the model makes it."})
            )
    return own.numbers[name]


def _title(message: Any, kind: str) -> str:
    return ".".join(filter(None, [domain_of(message.domain), text(kind)]))


def _declared(name: str, stated: onnx.TypeProto | None) -> FileTensor:
    tensor = FileTensor(name=name)
    if stated is not None and stated.WhichOneof("value"):
        declared = declaration_of(stated)
        if declared.kind != "tensor":
            tensor.dtype = declared.kind
        elif declared.element_type in helper.get_all_tensor_dtypes():
            tensor.dtype = type_name(dtype_of(declared.element_type))
        if declared.shape is not None:
            tensor.shape = ["?" if size is None else size for size in declared.shape]
    return tensor
