"""Lowers a layer to the loop IR. Each module registers the operators of one family."""

from collections.abc import Collection

from edgesmith.codegen.lower import (
    attention,
    banded,
    cache,
    cache_encoding,
    compaction,
    custom,
    detection,
    fixed_sigmoid_tanh,
    forest,
    fourier,
    indexing,
    linear,
    movement,
    normalise,
    packed,
    padding,
    pairwise_probability,
    pooling,
    quant_normalise,
    quant_tanh,
    reduction,
    ring,
    rotary,
    sorting,
    suppression,
)
from edgesmith.codegen.lower.layer_loops import LayerLoops, lower_head
from edgesmith.schedule.layer import Layer

__all__ = [
    "attention",
    "banded",
    "cache",
    "cache_encoding",
    "compaction",
    "custom",
    "detection",
    "fixed_sigmoid_tanh",
    "forest",
    "fourier",
    "indexing",
    "linear",
    "lower",
    "movement",
    "normalise",
    "packed",
    "padding",
    "pairwise_probability",
    "pooling",
    "quant_normalise",
    "quant_tanh",
    "reduction",
    "ring",
    "rotary",
    "sorting",
    "suppression",
]


def lower(
    layer: Layer, split: bool, whole_operands: bool = False, limits: Collection[int] = ()
) -> LayerLoops:
    loops = LayerLoops(layer, split, whole_operands, limits)
    lower_head(layer.head.op, layer.head, loops)
    return loops
