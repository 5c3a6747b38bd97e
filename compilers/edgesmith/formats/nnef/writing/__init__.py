"""Writes NNEF 1.0 in the part of it that both Khronos's tools and tract read."""

from pathlib import Path

from edgesmith.errors import UnsupportedError
from edgesmith.formats.checks import refuse_operators
from edgesmith.formats.export import for_export
from edgesmith.formats.export.names import Names
from edgesmith.formats.nnef.writing.decompose import decomposed
from edgesmith.formats.nnef.writing.document import Document, Identifier, cleaned
from edgesmith.formats.nnef.writing.exactness import in_scalars
from edgesmith.formats.nnef.writing.operators import obstacle, translate
from edgesmith.formats.nnef.writing.values import Form, Values, port_form
from edgesmith.ir import Graph, Port, Tensor, ops
from edgesmith.ir.tensor import FLOAT
from edgesmith.passes.regions.unrolling import unrolled

_ADVICE = "NNEF 1.0 cannot express them. Write ONNX, or cut the model before them with --outputs TENSOR."
_INEXACT_ADVICE = (
    "NNEF computes in float32 alone, which rounds float64 and integers past 2^24. Write ONNX or NNL, "
    "or add --float32 if your values are small enough."
)


def write(graph: Graph, name: str, folder: Path) -> list[str]:
    """Write a new folder. Returns notes for the user."""
    scalars, inexact = in_scalars(for_export(unrolled(graph, "NNEF"), "NNEF"))
    prepared = decomposed(scalars)
    _require_expressible(prepared)
    if not graph.accepts_float32:
        refuse_operators(inexact, _INEXACT_ADVICE)
    ports = prepared.inputs + prepared.outputs
    identifiers = _identifiers(ports)
    inputs, outputs = identifiers[: len(prepared.inputs)], identifiers[len(prepared.inputs) :]
    document = Document(identifiers)
    values = Values(document)

    for port, identifier in zip(prepared.inputs, inputs, strict=True):
        form = port_form(port.tensor)
        document.call(f"external<{form.value}>", result=identifier, shape=list(port.tensor.shape))
        values.bind(port.tensor, form, identifier)
    output_names = {port.tensor: wish for port, wish in zip(prepared.outputs, outputs, strict=True)}
    written = set()
    for node in prepared.nodes:
        y, first = node.output, len(document)
        document.stem = y.name
        form, value = translate(values, node)
        # A conversion of an input is kept for other readers, under the name that it has.
        is_own = len(document) > first and document.is_last(value) and not values.is_kept(value)
        if is_own:
            is_output = y in output_names and form == port_form(y)
            value = document.rename_last(output_names[y] if is_output else document.fresh(y.name))
            written.add(value)
        values.bind(y, form, value)
    for port, identifier in zip(prepared.outputs, outputs, strict=True):
        if identifier not in written:
            document.stem = identifier
            _connect(values, port.tensor, identifier)

    document.save(folder, name, inputs, outputs)
    rounding = ["NNEF computes integers as floats: they are exact up to 2^24, and do not wrap."] * bool(
        inexact
    )
    return [*prepared.notes, *rounding, *_port_notes(ports, identifiers), *_notes(prepared, document)]


def _connect(values: Values, tensor: Tensor, output: Identifier) -> None:
    form = port_form(tensor)
    value = values.get(tensor, form)
    if form == Form.SCALAR:
        values.call("copy", value, result=output)
    else:
        # Khronos's interpreter copies only scalars.
        values.call("unsqueeze", value, result=output, axes=[])


def _require_expressible(graph: Graph) -> None:
    refuse_operators(((reason, node.name) for node in graph.nodes if (reason := obstacle(node))), _ADVICE)
    if not graph.inputs:
        raise UnsupportedError("the model has no input, and an NNEF graph needs one. Write ONNX instead.")
    for port in graph.inputs + graph.outputs:
        if not port.source.size:
            raise UnsupportedError(f"{port.source} is empty, which NNEF does not allow. Write ONNX instead.")


def _identifiers(ports: list[Port]) -> list[Identifier]:
    """Names that are already valid identifiers are reserved first, so that they stay unchanged."""
    unclaimed = {port.name for port in ports if cleaned(port.name) == port.name}
    names = Names(unclaimed)
    found = []
    for port in ports:
        found.append(Identifier(port.name if port.name in unclaimed else names.fresh(cleaned(port.name))))
        unclaimed.discard(port.name)
    return found


def _port_notes(ports: list[Port], identifiers: list[Identifier]) -> list[str]:
    pairs = list(zip(ports, identifiers, strict=True))
    renamed = [f'"{port.name}" is now {name}' for port, name in pairs if port.name != name]
    notes = [f"NNEF's names are identifiers: {', '.join(renamed)}."] if renamed else []
    for port, name in pairs:
        source = port.source
        if port_form(source) == Form.SCALAR and source.dtype != FLOAT:
            note = f"NNEF has no {source.dtype}, so {name} is a scalar tensor that holds the same numbers"
            if source.quant and source.quant.axis is None:
                note += f" (scale {source.q.scale:.9g}, zero point {source.q.zero_point})"
            notes.append(f"{note}.")
    return notes


def _notes(graph: Graph, document: Document) -> list[str]:
    notes = []
    if any(isinstance(node.op, ops.Quantize) for node in graph.nodes):
        notes.append(
            "Quantised layers compute in float and round their results with div, round, max, min and mul, "
            "because tract reads no per-channel scales from graph.quant. A layer's result can differ by one "
            "step, and the differences add up through the model."
        )
    if beyond := sorted(document.operations & {"cast", "gather"}):
        notes.append(
            f"The graph needs NNEF's standard {' and '.join(beyond)}, which tract 0.23 does not load."
        )
    return notes
