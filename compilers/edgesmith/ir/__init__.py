"""The intermediate representation: a DAG of operators on statically shaped tensors.

Images are channels-last. A node may have several outputs. Floats are float32 or float64. The passes make
quantised 8-bit tensors signed, since the tuned kernels take int8.
"""

from edgesmith.ir.builder import Builder
from edgesmith.ir.fixedpoint import Requant, Rounding
from edgesmith.ir.graph import Graph, MultiOutputOp, Node, Op, Port, State
from edgesmith.ir.tensor import Array, DType, Quant, Shape, Tensor
from edgesmith.ir.window import Span, Window

__all__ = [
    "Array",
    "Builder",
    "DType",
    "Graph",
    "MultiOutputOp",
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
