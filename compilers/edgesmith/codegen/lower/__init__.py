"""Lowers a layer to the loop IR. Each module registers the operators of one family."""

from edgesmith.codegen.lower import (
    coupling,
    custom,
    indexing,
    linear,
    movement,
    normalise,
    pooling,
    reduction,
    squash,
)
from edgesmith.codegen.lower.program import Program, lower_head
from edgesmith.schedule.layer import Layer

__all__ = [
    "coupling",
    "custom",
    "indexing",
    "linear",
    "lower",
    "movement",
    "normalise",
    "pooling",
    "reduction",
    "squash",
]


def lower(layer: Layer, split: bool, whole_operands: bool = False) -> Program:
    program = Program(layer, split, whole_operands)
    lower_head(layer.head.op, layer.head, program)
    return program
