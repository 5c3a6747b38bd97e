"""Prints a graph as NNL, with its weights in a safetensors file beside it."""

from collections import Counter
from pathlib import Path

from safetensors.numpy import save

from edgesmith.formats.export.ports import with_real_ports
from edgesmith.formats.nnl.syntax import VERSION
from edgesmith.formats.nnl.writing.calls import CallPrinter
from edgesmith.formats.nnl.writing.document import Document, element_type, literal, tensor_type
from edgesmith.formats.ports import zeros_like
from edgesmith.ir import Graph, Tensor
from edgesmith.passes.packed import widen_for
from edgesmith.passes.pipeline import simplify_for_export
from edgesmith.passes.regions.unrolling import unrolled

_COMMENT_LENGTH = 48


def write(graph: Graph, name: str, path: Path) -> list[str]:
    """Returns notes for the user."""
    graph, paired = with_real_ports(widen_for(simplify_for_export(unrolled(graph, "NNL")), "NNL"))
    out = Document()
    outputs = [out.port(port.name)[1] for port in graph.outputs]
    for port in graph.inputs:
        out.variables[port.tensor], declared = out.port(port.name)
        out.lines.append(f"input {declared}: {tensor_type(port.source)}")
    for state in graph.states:
        current = state.current
        start = Tensor("", current.shape, current.dtype, data=state.initial)
        initial = "" if (state.initial == zeros_like(current)).all() else f" = {out[start]}"
        out.variables[current] = out.numbered("state")
        out.lines.append(f"state {out[current]}: {tensor_type(current)}{initial}")
    out.lines.append("")

    uses = Counter(x for node in graph.nodes for x in node.inputs)
    calls = CallPrinter(out, {x for x, count in uses.items() if count > 1})
    for node in graph.nodes:
        variable, value = calls.assignment(node)
        out.variables[node.output] = variable
        out.lines.append(f"{variable} = {value}  # {_comment(node.name)}")
    out.lines.append("")

    for port, declared in zip(graph.outputs, outputs, strict=True):
        stated = element_type(port.source) + literal(port.source.shape)
        labels = f" labels {literal(port.labels)}" if port.labels else ""
        out.lines.append(f"output {declared}: {stated} = {out[port.tensor]}{labels}")
    if graph.states:
        # States are assigned in one statement, since one's next value may be another's current value.
        names = ", ".join(out[state.current] for state in graph.states)
        values = ", ".join(out[state.following] for state in graph.states)
        out.lines.append(f"{names} = [{values}]" if len(graph.states) > 1 else f"{names} = {values}")

    header, notes = [f"# {_comment(name)}, converted by Edgesmith.", f"nnl {VERSION}"], graph.notes + paired
    if out.stored:
        weights = path.with_suffix(".safetensors")
        weights.write_bytes(save(out.stored))
        header.append(f"weights {literal(weights.name)}")
        notes.append(f"The weights are in {weights.name}. Keep the two files together.")
    if graph.is_classical:
        notes.append("NNL does not record that this is a classical model: quantise the original instead.")
    if graph.directives or graph.pins:
        notes.append("The directives are not printed. They change no answer.")
    path.write_text("\n".join([*header, "", *out.lines, ""]), encoding="utf-8", newline="\n")
    return notes


def _comment(text: str) -> str:
    shown = "".join(letter if letter.isprintable() else "?" for letter in text)
    return shown if len(shown) <= _COMMENT_LENGTH else f"...{shown[3 - _COMMENT_LENGTH :]}"
