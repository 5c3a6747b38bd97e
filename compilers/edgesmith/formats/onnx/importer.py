"""From a parsed model to a graph: its inputs and outputs, and the message for what was refused."""

import shlex
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import replace

from onnx import TensorProto

from edgesmith.errors import OptionError, UnsupportedError
from edgesmith.formats import compose
from edgesmith.formats.bounds import Bounds
from edgesmith.formats.checks import refuse_operators
from edgesmith.formats.onnx.builder import ImportBuilder, Pin
from edgesmith.formats.onnx.call import TensorSequence, Typed
from edgesmith.formats.onnx.order import needed_nodes
from edgesmith.formats.onnx.schemas import require_opset
from edgesmith.formats.onnx.source import Declaration, Source, SourceNode
from edgesmith.formats.onnx.strings import vocabulary
from edgesmith.formats.onnx.translate import Frame, Refusal, Translator
from edgesmith.formats.onnx.types import BFLOAT16, FLOAT16, FLOATS, dtype_of, held_type, type_name
from edgesmith.formats.ports import require_known, resolve_inputs
from edgesmith.formats.state import as_flags, decoder_options, keep_caches, matched_pairs
from edgesmith.ir import DType, Graph, Port, Tensor
from edgesmith.ir.rewrite import without_dead_nodes
from edgesmith.ir.tensor import BOOL, INT64
from edgesmith.ir.text import OTHER_TEXT
from edgesmith.options import ImportOptions


def import_model(source: Source, options: ImportOptions, pin: Pin | None = None) -> Graph:
    """The weights move into the graph, so a source can be imported only once."""
    builder = ImportBuilder(Bounds(options.bounds), pin)
    nodes, outputs, frame = prepare(source, options, builder)
    translator = Translator(source, builder)
    translator.walk(nodes, frame)
    if translator.refusals:
        _refuse(translator.refusals, _cut_before_refusals(nodes, outputs, frame, builder))
    builder.bounds.require_all_used()
    ports = [_output(name, translator.lookup(name, frame)) for name in outputs]
    pairs = matched_pairs(options.state, [port.name for port in builder.inputs], outputs)
    ports = keep_caches(builder, ports, pairs)
    # The host rounds a float16 output, but it never sees a state, and NumPy's files have no bfloat16.
    for at, port in enumerate(ports):
        if port.source.dtype == BFLOAT16 or port.name in pairs.values():
            with builder.source(port.name):
                ports[at] = replace(port, tensor=compose.cast(builder, port.tensor, port.source.dtype))
    types = {value.dtype for value in frame.values.values() if isinstance(value, Typed)}
    for dtype in (FLOAT16, BFLOAT16):
        if dtype in types:
            builder.note(
                f"The model's {dtype} tensors are held and computed as float32. A Cast to {dtype} rounds."
            )
    for port in builder.inputs:
        if source.inputs[port.name].is_optional:
            builder.note(f'"{port.name}" is optional in the model, but must be given here.')
        if port.labels:
            builder.note(
                f'"{port.name}" is text. C code and converted models take its place, from 1, among the '
                f"{len(port.labels) - 1:,} words that the model knows, in sorted order, or 0 for any other."
            )
    for port in ports:
        if port.labels:
            builder.note(f'"{port.name}" is text. C code and converted models give the index of the label.')
    return without_dead_nodes(replace(builder.finish(ports), is_classical=_is_classical(nodes)))


def prepare(
    source: Source, options: ImportOptions, builder: ImportBuilder
) -> tuple[list[SourceNode], list[str], Frame]:
    """The nodes to translate, the outputs' names, and the scope that holds the weights and the pinned inputs."""
    body = source.body
    require_opset(source.opsets.get("", 0))
    tensors = dict.fromkeys([*source.inputs, *(name for node in body.nodes for name in node.outputs if name)])
    require_known("--outputs", options.outputs, tensors, "tensor")
    outputs = list(dict.fromkeys(options.outputs or body.outputs))
    nodes = needed_nodes(body, outputs)

    # A weight that is widened then leaves no narrow copy behind.
    frame = Frame(ChainMap({name: body.weights.pop(name) for name in list(body.weights)}), source.opsets, {})
    read = {*outputs, *(name for node in nodes for name in node.reads)}
    declared = {name: item.shape for name, item in _inputs(source, options, read).items()}
    try:
        shapes, ranges = resolve_inputs(declared, options)
    except OptionError as error:
        if "dims" not in error.details or not (suggested := decoder_options(declared, outputs)):
            raise
        message = "it is a decoder with a cache, whose lengths are free. Give it ranges, such as"
        raise OptionError(f"{message} {as_flags(suggested)}", **error.details, suggested=suggested) from None
    builder.declare(ranges)
    for name, shape in shapes.items():
        if name in read or not options.outputs:
            dtype = _input_type(name, source.inputs[name])
            is_text = source.inputs[name].element_type == TensorProto.STRING
            labels = vocabulary(name, nodes, frame.values) if is_text else ()
            frame.values[name] = Typed(builder.ranged_input(name, shape, held_type(dtype)), dtype, labels)
            port = builder.inputs[-1]
            builder.inputs[-1] = replace(port, source=Port.of(name, port.tensor, dtype).source, labels=labels)
    return nodes, outputs, frame


def _inputs(source: Source, options: ImportOptions, read: set[str]) -> dict[str, Declaration]:
    """The inputs to pin. One that --outputs leaves unread needs no shape, but the options may still give it one."""
    inputs = {}
    for name, declared in source.inputs.items():
        if name in read or not options.outputs:
            _input_type(name, declared)
            inputs[name] = declared
        elif name in options.shapes:
            inputs[name] = declared
        else:
            inputs[name] = replace(
                declared, shape=[size for size in declared.shape or () if size in options.dims]
            )
    return inputs


def _input_type(name: str, declared: Declaration) -> DType:
    if declared.kind != "tensor":
        raise UnsupportedError(
            f'input "{name}" is of the kind "{declared.kind}"; only tensors can be inputs.'
        )
    if declared.element_type == TensorProto.STRING:
        return INT64
    return _port_type(f'input "{name}"', dtype_of(declared.element_type))


def _port_type(port: str, dtype: DType) -> DType:
    if dtype not in FLOATS and dtype.kind not in "iub":
        raise UnsupportedError(
            f"{port} is of type {type_name(dtype)}. It must be boolean, an integer of at least 8 bits "
            "or a float of at least 16."
        )
    return dtype


def _output(name: str, value: Typed | None) -> Port:
    assert value, "only a refused node leaves no value"
    if isinstance(value.value, TensorSequence):
        raise UnsupportedError(f'output "{name}" is a sequence. Name tensors with --outputs instead.')
    if OTHER_TEXT in value.labels:
        raise UnsupportedError(
            f'output "{name}" repeats the text of an input, which is held only as a category.'
        )
    port = Port.of(name, value.value, _port_type(f'output "{name}"', value.dtype))
    return replace(port, labels=value.labels)


def _is_classical(nodes: Sequence[SourceNode]) -> bool:
    """Whether it is an SVM, a forest or a linear model, which may be one MatMul. Several mean a neural network."""
    kinds = [node.kind for node in nodes if node.domain == "ai.onnx.ml"]
    products = sum(node.kind in ("MatMul", "Gemm") for node in nodes)
    if any(node.kind in ("Conv", "ConvTranspose") for node in nodes):
        return False
    return any(kind.startswith(("SVM", "Linear", "Tree")) for kind in kinds) or (
        bool(kinds) and products == 1
    )


def _refuse(refusals: Sequence[Refusal], cut: Sequence[str]) -> None:
    flag = f"--outputs {shlex.quote(','.join(cut))}"
    advice = f"Export the model without them, or cut it before them with {flag}" if cut else ""
    listed = [
        (f"{item.title} ({item.reason})" if item.reason else item.title, item.node) for item in refusals
    ]
    refuse_operators(dict.fromkeys(listed), advice, cut)


def _cut_before_refusals(
    nodes: Sequence[SourceNode], outputs: Sequence[str], frame: Frame, builder: ImportBuilder
) -> list[str]:
    """The computed tensors at which the translated part of the model ends."""

    def computed(name: str) -> Tensor | None:
        value = frame.values.get(name)
        tensor = value.value if isinstance(value, Typed) else None
        return tensor if isinstance(tensor, Tensor) and tensor in builder.made else None

    makers = {name: node for node in nodes for name in node.outputs if name}
    stopped = [node for name, node in makers.items() if frame.values[name] is None]
    pending = [name for node in stopped for name in node.reads] + list(outputs)
    ends: dict[str, bool] = {}
    for name in pending:
        tensor = computed(name)
        if tensor is not None and name not in ends and builder.known(tensor) is None:
            # Scores are of more use than a mask of those over a threshold.
            ends[name] = tensor.dtype != BOOL or name in outputs
            if not ends[name]:
                pending += makers[name].reads
    return [name for name, kept in ends.items() if kept]
