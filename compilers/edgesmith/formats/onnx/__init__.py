"""Reads ONNX models.

`source` parses a file, `translate` walks its nodes, and `operators/` has a handler for each kind of node.
ONNX's own shape inference is never used: the builder infers shapes, and theirs can abort the process.
"""

from dataclasses import replace
from pathlib import Path

from edgesmith.formats.class_names import from_metadata, with_class_names
from edgesmith.formats.onnx.importer import import_model
from edgesmith.formats.onnx.source import load_source
from edgesmith.formats.onnx.types import BFLOAT16
from edgesmith.ir import Graph, Port
from edgesmith.ir.audio import with_sample_rate
from edgesmith.options import ImportOptions

__all__ = ["read"]

# As Ultralytics names them in its metadata.
_BOX_TASKS = ("detect", "segment", "pose")


def read(path: Path, options: ImportOptions) -> Graph:
    source = load_source(path)
    graph = import_model(source, options)
    is_detector = source.metadata.get("task") in _BOX_TASKS and not options.outputs
    graph = with_class_names(graph, from_metadata(source.metadata), is_detector)
    if source.sample_rate:
        graph = with_sample_rate(graph, source.sample_rate)
    return replace(
        graph, inputs=list(map(_storable, graph.inputs)), outputs=list(map(_storable, graph.outputs))
    )


def _storable(port: Port) -> Port:
    """NumPy's files cannot hold bfloat16, so such a port takes or gives float32."""
    return (
        replace(port, source=Port.of(port.name, port.tensor).source)
        if port.source.dtype == BFLOAT16
        else port
    )
