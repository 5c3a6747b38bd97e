"""Links the files of an encoder-decoder model into one source, with the ports of a plain decoder.

The source calls three functions: the encoder; the decoder's first step, for the keys and values of its cross
attention alone; and its later step, which gives the same as the first when its cache is empty.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from edgesmith.errors import ModelError
from edgesmith.formats.hub import EncoderDecoder
from edgesmith.formats.onnx.order import needed_nodes
from edgesmith.formats.onnx.source import Body, Function, Source, SourceNode, load_source
from edgesmith.formats.ports import quoted

_DOMAIN = "edgesmith"
_SWITCH, _ENCODED = "use_cache_branch", "encoder_hidden_states"
_CROSS = re.compile(r"past_key_values\.\d+\.encoder\.\w+")
PAST, PRESENT = "past_key_values.", "present."


class Linked(NamedTuple):
    source: Source
    encoder_inputs: list[str]
    inner_dimensions: set[str]  # of the decoder's inputs that the encoder now gives


def link(files: EncoderDecoder) -> Linked:
    encoder, decoder = _loaded(files, "encoder"), load_source(files.decoder)
    first = _branch(decoder if files.first == files.decoder else _loaded(files, "first"), "else_branch")
    later = _branch(decoder, "then_branch")
    cross = {_present(name): name for name in later.inputs if _CROSS.fullmatch(name)}
    if _ENCODED not in first.inputs or not cross.keys() <= set(first.body.outputs):
        raise ModelError(
            f'it is not the decoder of an encoder-decoder model, which takes "{_ENCODED}" and gives a cache. '
            "Export it with Optimum, for a task whose name ends in -with-past."
        )
    caches = [_present(name) for name in later.inputs if name.startswith(PAST) and not _CROSS.fullmatch(name)]
    results = [later.body.outputs[0], *caches]
    if missing := [name for name in caches if name not in later.body.outputs]:
        raise ModelError(f"it takes a cache, but does not give {quoted(missing[:4])}.")
    # Both halves of a text model have input_ids, and both read the encoder's attention_mask.
    renamed = {
        name: f"encoder_{name}" if name in ("input_ids", "attention_mask") else name
        for name in encoder.inputs
    }
    hidden = "last_hidden_state" if "last_hidden_state" in encoder.body.outputs else encoder.body.outputs[0]
    calls = [
        _call("encoder", encoder, renamed, {hidden: _ENCODED}),
        _call("first_step", first, {}, cross),
        _call("decoder", later, {}, dict(zip(results, results, strict=True))),
    ]
    nodes = [node for node, _ in calls]
    read, made = {x for node in nodes for x in node.inputs}, {y for node in nodes for y in node.outputs}
    declared = first.inputs | later.inputs | {renamed[name]: each for name, each in encoder.inputs.items()}
    inputs = {name: declared[name] for name in [*renamed.values(), *declared] if name in read - made}
    functions = {**encoder.functions, **first.functions, **later.functions}
    functions |= {(_DOMAIN, node.kind, ""): function for node, function in calls}
    source = Source(Body(nodes, list(inputs), results), inputs, later.opsets, functions)
    inner, outer = (
        {size for name in names for size in declared[name].shape or () if isinstance(size, str)}
        for names in (declared, inputs)
    )
    return Linked(source, [name for name in renamed.values() if name in inputs], inner - outer)


def _loaded(files: EncoderDecoder, part: str) -> Source:
    path = getattr(files, part)
    try:
        return load_source(path)
    except ModelError as error:
        raise type(error)(f"{path.name}: {error}", **error.details) from None


def _present(past: str) -> str:
    return PRESENT + past.removeprefix(PAST)


def _branch(source: Source, which: str) -> Source:
    """A merged decoder with one branch in place of its If. Any other source as it is."""
    body = source.body
    switch = next((node for node in body.nodes if node.kind == "If" and node.inputs == (_SWITCH,)), None)
    if switch is None:
        return source
    branch = switch.attributes[which].value if which in switch.attributes else None
    if not isinstance(branch, Body) or len(branch.outputs) != len(switch.outputs):
        raise ModelError(f'the {which} of node "{switch.name}" does not give its outputs.')
    copies = [
        SourceNode(outer, "", "Identity", "", (inner,), (outer,), {})
        for inner, outer in zip(branch.outputs, switch.outputs, strict=True)
        if inner != outer
    ]
    nodes = [*(node for node in body.nodes if node is not switch), *branch.nodes, *copies]
    return replace(source, body=Body(nodes, body.inputs, body.outputs, body.weights | branch.weights))


def _call(
    name: str, source: Source, inputs: Mapping[str, str], outputs: Mapping[str, str]
) -> tuple[SourceNode, Function]:
    """`inputs` and `outputs` give the caller's names for the source's own."""
    # A call's name and a slash come before those of its nodes.
    nodes = [replace(x, name=x.name.removeprefix("/")) for x in needed_nodes(source.body, list(outputs))]
    read = {each for node in nodes for each in node.reads}
    taken = [each for each in source.inputs if each in read]
    body = Body(nodes, taken, list(outputs), source.body.weights)
    arguments = tuple(inputs.get(each, each) for each in taken)
    call = SourceNode(name, _DOMAIN, name, "", arguments, tuple(outputs.values()), {})
    return call, Function(body, source.opsets, {})
