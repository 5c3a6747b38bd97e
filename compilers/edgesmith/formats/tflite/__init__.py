"""Imports TFLite models. Quantised operators mean what LiteRT's reference kernels compute."""

from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np

from edgesmith.formats.bounds import Bounds
from edgesmith.formats.checks import refuse_operators
from edgesmith.formats.class_names import from_appended_zip, with_class_names
from edgesmith.formats.ports import quoted, resolve_inputs
from edgesmith.formats.state import keep_caches
from edgesmith.formats.tflite.entry import declared_shape, enter_signature, wanted_outputs
from edgesmith.formats.tflite.flatbuffer import parse
from edgesmith.formats.tflite.reachability import advice, needed_operators, unsupported
from edgesmith.formats.tflite.storage import dtype_of, quant_of
from edgesmith.formats.tflite.stored import DETECTION
from edgesmith.formats.tflite.translate import Translator
from edgesmith.ir import Graph, Port
from edgesmith.ir.graph import Detected
from edgesmith.ir.rewrite import without_dead_nodes
from edgesmith.options import ImportOptions


def read(path: Path, options: ImportOptions) -> Graph:
    content = path.read_bytes()
    model = parse(content)
    signature = enter_signature(model, options.signature)
    main = model.main
    wanted = wanted_outputs(main, options)
    operators = needed_operators(model, wanted)
    refused = unsupported(model, operators)
    refuse_operators([(op.kind, op.name) for op in refused], advice(refused))

    read_by_some = {tensor for op in operators for tensor in op.inputs} | set(wanted)
    inputs = [tensor for tensor in main.inputs if tensor in read_by_some or not options.outputs]
    shapes, ranges = resolve_inputs({tensor.name: declared_shape(tensor) for tensor in inputs}, options)

    walker = Translator(model, Bounds(options.bounds))
    builder = walker.builder
    if others := [name for name in model.signatures if name != signature]:
        builder.note(f'This is the signature "{signature}". --signature chooses another: {quoted(others)}.')
    builder.declare(ranges)
    given = {t: builder.ranged_input(t.name, shapes[t.name], dtype_of(t), quant_of(t)) for t in inputs}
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
    graph = without_dead_nodes(builder.finish(keep_caches(builder, ports, options.state)))
    return with_class_names(graph, from_appended_zip(content), any(port.detects for port in ports))
