"""Imports TFLite models. Quantised operators mean what LiteRT's reference kernels compute."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np

from edgesmith.errors import ModelError, OptionError
from edgesmith.formats.bounds import Bounds
from edgesmith.formats.checks import refuse_operators
from edgesmith.formats.class_names import from_appended_zip, with_class_names
from edgesmith.formats.ports import Dimension, quoted, require_known, resolve_shapes
from edgesmith.formats.tflite.flatbuffer import parse
from edgesmith.formats.tflite.reachability import advice, needed_operators, unsupported
from edgesmith.formats.tflite.storage import dtype_of, quant_of
from edgesmith.formats.tflite.stored import DETECTION, StoredModel, StoredTensor, Subgraph
from edgesmith.formats.tflite.translate import Translator
from edgesmith.ir import Graph, Port
from edgesmith.ir.graph import Detected
from edgesmith.ir.rewrite import without_dead_nodes
from edgesmith.options import ImportOptions

DEFAULT_SIGNATURE = "serving_default"


def read(path: Path, options: ImportOptions) -> Graph:
    content = path.read_bytes()
    model = parse(content)
    signature = _signature(model, options.signature)
    model.entry = 0 if signature is None else model.signatures[signature]
    main = model.main
    wanted = _outputs(main, options)
    operators = needed_operators(model, wanted)
    refused = unsupported(model, operators)
    refuse_operators([(op.kind, op.name) for op in refused], advice(refused))

    read_by_some = {tensor for op in operators for tensor in op.inputs} | set(wanted)
    inputs = [tensor for tensor in main.inputs if tensor in read_by_some or not options.outputs]
    shapes = resolve_shapes({tensor.name: _declared_shape(tensor) for tensor in inputs}, options)

    walker = Translator(model, Bounds(options.bounds))
    builder = walker.builder
    if others := [name for name in model.signatures if name != signature]:
        builder.note(f'This is the signature "{signature}". --signature chooses another: {quoted(others)}.')
    given = {t: builder.input(t.name, shapes[t.name], dtype_of(t), quant_of(t)) for t in inputs}
    # Corrupt scales overflow on their way to the checks that refuse them.
    with np.errstate(all="ignore"):
        results = walker.run(operators, given, wanted)
    walker.variables.close()
    walker.bounds.require_all_used()
    ends = (op.outputs for op in operators if op.kind == DETECTION)
    detects = {t: role for outputs in ends for t, role in zip(outputs, get_args(Detected), strict=True)}
    ports = [
        replace(Port.of(t.name, value, dtype_of(t)), detects=detects.get(t))
        for t, value in zip(wanted, results, strict=True)
    ]
    graph = without_dead_nodes(builder.finish(ports))
    return with_class_names(graph, from_appended_zip(content), any(port.detects for port in ports))


def _signature(model: StoredModel, wanted: str | None) -> str | None:
    names = list(model.signatures)
    if wanted is None and (len(names) < 2 or DEFAULT_SIGNATURE in names):
        return DEFAULT_SIGNATURE if len(names) > 1 else next(iter(names), None)
    if wanted is None:
        raise OptionError(
            f'it has the signatures {quoted(names)}, and none is "{DEFAULT_SIGNATURE}". '
            f"Choose one, as in --signature {shlex.quote(names[0])}",
            signatures=names,
        )
    require_known("--signature", [wanted], names, "signature", signatures=names)
    return wanted


def _outputs(main: Subgraph, options: ImportOptions) -> list[StoredTensor]:
    made = {tensor.name: tensor for op in main.operators for tensor in op.outputs}
    known = {tensor.name: tensor for tensor in main.inputs} | made
    require_known("--outputs", options.outputs, known, "tensor")
    wanted = [known[name] for name in options.outputs] or main.outputs
    if not wanted:
        raise ModelError("the model has no outputs.")
    return list(dict.fromkeys(wanted))


def _declared_shape(tensor: StoredTensor) -> list[Dimension]:
    """`shape` holds a 1 where `signature` holds the -1 of a free dimension."""
    sizes = tensor.signature if len(tensor.signature) == len(tensor.shape) else tensor.shape
    return [None if size < 0 else size for size in sizes]
