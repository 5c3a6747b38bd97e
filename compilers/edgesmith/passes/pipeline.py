"""The target-independent pipelines."""

from collections.abc import Callable, Sequence

from edgesmith.ir import Graph
from edgesmith.ir.regions import rewrite_regions
from edgesmith.passes.activations import recognise_activations
from edgesmith.passes.affine import fold_affine
from edgesmith.passes.attention import expand_attention, recognise_attention, recognise_rotary
from edgesmith.passes.constants import fold_constants
from edgesmith.passes.detection import detect_in_integers
from edgesmith.passes.frame import resize_from_bytes
from edgesmith.passes.fuse_gather_sums import fuse_gather_sums
from edgesmith.passes.integer import fuse_quantised, make_signed, quantise_at_host
from edgesmith.passes.layout import sink_reshapes, sink_transposes
from edgesmith.passes.limit_suppression import limit_suppression
from edgesmith.passes.merge_trees import merge_trees
from edgesmith.passes.narrow import hoist_slices
from edgesmith.passes.norms import recognise_norms
from edgesmith.passes.packed import keep_packed, tie_weights, with_float_activations
from edgesmith.passes.permute_filters import permute_filters
from edgesmith.passes.regions import simplify_regions
from edgesmith.passes.signal import expand_bands, recognise_front_ends
from edgesmith.passes.simplify import simplify

Pass = Callable[[Graph], Graph]

# Canonicalisation: the results and the ports are unchanged.
CANONICAL: list[Pass] = [
    simplify_regions,
    merge_trees,
    recognise_norms,  # along the last axis as written, and then along channels that have become last
    sink_transposes,
    recognise_norms,
    fuse_quantised,
    keep_packed,
    fold_constants,
    tie_weights,
    fuse_gather_sums,
    simplify,
    recognise_front_ends,
    recognise_attention,
    recognise_rotary,
    recognise_activations,
    sink_reshapes,
    recognise_norms,  # and those whose means an exporter has reshaped
    permute_filters,
    simplify,
    fold_affine,
]
# From the canonical form to the one that targets take, whose ports may be quantised.
DEPLOY: list[Pass] = [
    quantise_at_host,
    detect_in_integers,
    limit_suppression,
    hoist_slices,
    simplify,
    resize_from_bytes,
]


def run_passes(graph: Graph, passes: Sequence[Pass]) -> Graph:
    """Regions go through them too, after the graph around them, and keep their ports."""
    for apply in passes:
        graph = apply(graph)
        graph.check()
    inner = [make_signed if each is quantise_at_host else each for each in passes]
    return rewrite_regions(graph, lambda region: run_passes(region, inner))


def simplify_for_export(graph: Graph) -> Graph:
    return run_passes(graph, [*CANONICAL, with_float_activations, expand_attention, expand_bands])


def prepare(graph: Graph) -> Graph:
    return run_passes(graph, [*CANONICAL, *DEPLOY])
