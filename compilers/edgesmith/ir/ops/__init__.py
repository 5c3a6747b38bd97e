"""Every operator of the IR.

A new one is a class here, with its loops in `codegen/lower/` under `@lower_head.register`, for all targets.
List it in `passes/layout.py` if it can follow a layout, and in `ir/batch_dependence.py` if it keeps samples apart.
Give the writers its form in `formats/onnx_export/`, `formats/nnef/writing/` and `formats/nnl/writing/`.
"""

from edgesmith.ir.ops.attention import Attention
from edgesmith.ir.ops.banded import Banded
from edgesmith.ir.ops.cache import Append, EncodeHeads
from edgesmith.ir.ops.control import (
    ControlFlow,
    If,
    LoopInputs,
    LoopOutputs,
    While,
    WithinBound,
    all_nodes,
    with_inner,
)
from edgesmith.ir.ops.custom import Custom
from edgesmith.ir.ops.detection import DetectBoxes, SoftSuppression
from edgesmith.ir.ops.elementwise import (
    Binary,
    BinaryFunction,
    BitCast,
    Cast,
    Clamp,
    Elementwise,
    RoundFloat,
    Select,
    Unary,
    UnaryFunction,
)
from edgesmith.ir.ops.fixed_sigmoid_tanh import FixedSquash
from edgesmith.ir.ops.forest import Forest
from edgesmith.ir.ops.fourier import Fourier, Framing, Spectrum
from edgesmith.ir.ops.indexing import Gather, GatherElements, QuantResample, Resample, Scatter
from edgesmith.ir.ops.linear import Conv, Dense, MatMul
from edgesmith.ir.ops.movement import Broadcast, Concat, Pad, Reshape, Slice, Transpose
from edgesmith.ir.ops.normalise import Normalise, QuantSoftmax, Softmax
from edgesmith.ir.ops.packed import PackedDense, PackedGather, PackedOp
from edgesmith.ir.ops.padding import CountedReduce, MaskPadding
from edgesmith.ir.ops.pairwise_probability import Couple
from edgesmith.ir.ops.pooling import AveragePool, MaxPool
from edgesmith.ir.ops.quant_normalise import QuantNormalise
from edgesmith.ir.ops.quant_tanh import QuantTanh
from edgesmith.ir.ops.quantised import Dequantize, Interpolate, Lookup, QuantAdd, Quantize, QuantMul, Rescale
from edgesmith.ir.ops.reduction import ArgReduce, ArgSort, CumSum, Reduce, ReduceKind
from edgesmith.ir.ops.ring import RingRead, RingWrite
from edgesmith.ir.ops.rotary import Rotary
from edgesmith.ir.ops.selection import Compress, NonMaxSuppression, NonZero, Unique

__all__ = [
    "Append",
    "ArgReduce",
    "ArgSort",
    "Attention",
    "AveragePool",
    "Banded",
    "Binary",
    "BinaryFunction",
    "BitCast",
    "Broadcast",
    "Cast",
    "Clamp",
    "Compress",
    "Concat",
    "ControlFlow",
    "Conv",
    "CountedReduce",
    "Couple",
    "CumSum",
    "Custom",
    "Dense",
    "Dequantize",
    "DetectBoxes",
    "Elementwise",
    "EncodeHeads",
    "FixedSquash",
    "Forest",
    "Fourier",
    "Framing",
    "Gather",
    "GatherElements",
    "If",
    "Interpolate",
    "Lookup",
    "LoopInputs",
    "LoopOutputs",
    "MaskPadding",
    "MatMul",
    "MaxPool",
    "NonMaxSuppression",
    "NonZero",
    "Normalise",
    "PackedDense",
    "PackedGather",
    "PackedOp",
    "Pad",
    "QuantAdd",
    "QuantMul",
    "QuantNormalise",
    "QuantResample",
    "QuantSoftmax",
    "QuantTanh",
    "Quantize",
    "Reduce",
    "ReduceKind",
    "Resample",
    "Rescale",
    "Reshape",
    "RingRead",
    "RingWrite",
    "Rotary",
    "RoundFloat",
    "Scatter",
    "Select",
    "Slice",
    "SoftSuppression",
    "Softmax",
    "Spectrum",
    "Transpose",
    "Unary",
    "UnaryFunction",
    "Unique",
    "While",
    "WithinBound",
    "all_nodes",
    "with_inner",
]
