"""The intermediate representation: a DAG of operators on statically shaped tensors.

Images are channels-last. Every node has one output. Floats are float32 or float64, and quantised
8-bit tensors inside a graph are signed wherever a tuned kernel is wanted.
"""

from edgesmith.ir.builder import Builder
from edgesmith.ir.fixedpoint import Requant, Rounding
from edgesmith.ir.graph import Graph, Node, Op, Port, State
from edgesmith.ir.tensor import Array, DType, Quant, Shape, Tensor
from edgesmith.ir.window import Span, Window

__all__ = [
    "Array",
    "Builder",
    "DType",
    "Graph",
    "Node",
    "Op",
    "Port",
    "Quant",
    "Requant",
    "Rounding",
    "Shape",
    "Span",
    "State",
    "Tensor",
    "Window",
]
