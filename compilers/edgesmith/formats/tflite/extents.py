"""Which handlers take tensors with extents. One opts in once it reads no true size from `Tensor.shape`."""

from collections.abc import Sequence

from edgesmith.ir import Tensor
from edgesmith.ir.extents import ExtentBuilder
from edgesmith.ir.extents.size import is_known_early

ALONG_ANY_AXIS = {
    "ABS", "ADD", "ADD_N", "ARG_MAX", "ARG_MIN", "BATCH_MATMUL", "BITWISE_XOR", "BROADCAST_TO", "CAST", "CEIL",
    "CONCATENATION", "COS", "CUMSUM", "DEQUANTIZE", "DIV", "ELU", "EQUAL", "EXP", "EXPAND_DIMS", "FLOOR",
    "FLOOR_DIV", "FLOOR_MOD", "FULLY_CONNECTED", "GATHER", "GATHER_ND", "GELU", "GREATER", "GREATER_EQUAL",
    "HARD_SWISH", "IF", "LEAKY_RELU", "LESS", "LESS_EQUAL", "LOG", "LOGICAL_AND", "LOGICAL_NOT", "LOGICAL_OR",
    "LOGISTIC", "LOG_SOFTMAX", "MAXIMUM", "MEAN", "MINIMUM", "MUL", "NEG", "NON_MAX_SUPPRESSION_V4",
    "NON_MAX_SUPPRESSION_V5", "NOT_EQUAL", "ONE_HOT", "PACK", "PAD", "PADV2", "POW", "PRELU", "QUANTIZE", "RANK",
    "REDUCE_ALL", "REDUCE_ANY", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "RELU", "RELU6", "RELU_0_TO_1",
    "RELU_N1_TO_1", "RESHAPE", "REVERSE_V2", "RIGHT_SHIFT", "ROUND", "RSQRT", "SCATTER_ND", "SELECT", "SELECT_V2",
    "SHAPE", "SIGN", "SIN", "SLICE", "SOFTMAX", "SPLIT", "SPLIT_V", "SQRT", "SQUARE", "SQUARED_DIFFERENCE",
    "SQUEEZE", "STRIDED_SLICE", "SUB", "SUM", "TANH", "TILE", "TOPK_V2", "TRANSPOSE", "UNIQUE", "UNPACK", "WHERE",
    "WHILE", "ZEROS_LIKE",
}  # fmt: skip
# The rules of these operators take ranges, and refuse other extents, along an image's rows and columns.
ALONG_RANGES = {"AVERAGE_POOL_2D", "CONV_2D", "DEPTHWISE_CONV_2D", "L2_POOL_2D", "MAX_POOL_2D", "MIRROR_PAD"}


def require_taken(builder: ExtentBuilder, kind: str, inputs: Sequence[Tensor | None]) -> None:
    for x in filter(None, inputs) if kind not in ALONG_ANY_AXIS else ():
        if kind not in ALONG_RANGES or not all(map(is_known_early, builder.shape(x))):
            builder.require_fixed(x, *range(x.rank))
