"""What the ONNX and NNEF writers share: passes that bring a graph to the form that those formats have."""

from edgesmith.formats.export.layouts import channels_first
from edgesmith.formats.export.ports import with_plain_ports
from edgesmith.formats.export.qdq import as_qdq
from edgesmith.formats.export.standard_ops import in_standard_ops
from edgesmith.ir import Graph
from edgesmith.passes import run_passes, simplify_for_export
from edgesmith.passes.integer import expand_norms_and_resizes
from edgesmith.passes.packed import widen_for

PIPELINE = [
    expand_norms_and_resizes,
    in_standard_ops,
    as_qdq,
    channels_first,
]


def for_export(graph: Graph, unpacked_for: str = "") -> Graph:
    """The graph without state or requantising operators, channels-first. Its notes are for the user.

    `unpacked_for` names the format, if it has no packed weights.
    """
    graph = run_passes(graph, [with_plain_ports, simplify_for_export])
    return run_passes(widen_for(graph, unpacked_for) if unpacked_for else graph, PIPELINE)
