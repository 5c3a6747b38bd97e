"""Which handlers take tensors with extents.

A handler opts in here once it reads no true size from `Tensor.shape`, which is only a bound. An operator that is
written as a function needs no entry: its body's operators decide.
"""

from dataclasses import replace

from edgesmith.formats.onnx.call import OnnxCall, Results, Typed
from edgesmith.formats.onnx.registry import Handler
from edgesmith.ir import Tensor
from edgesmith.ir.extents.size import is_known_early

ALONG_ANY_AXIS = {
    "Abs", "Acos", "Acosh", "Add", "And", "ArgMax", "ArgMin", "Asin", "Asinh", "Atan", "Atanh", "BitShift",
    "BitCast", "OptionalGetElement", "OptionalHasElement", "Optional",
    "BitwiseAnd", "BitwiseNot", "BitwiseOr", "BitwiseXor", "Cast", "CastLike", "Ceil", "Clip", "Compress", "Concat",
    "ConcatFromSequence", "Cos", "Cosh", "CumProd", "CumSum", "DequantizeLinear", "Div", "Dropout",
    "DynamicQuantizeLinear", "Einsum", "Elu", "Equal", "Erf", "Exp", "Expand", "Expm1", "Flatten", "Floor",
    "Gather", "GatherElements", "GatherND", "Gelu", "Gemm", "Greater", "GreaterOrEqual", "HardSigmoid", "HardSwish",
    "Identity", "IsInf", "IsNaN", "LayerNormalization", "LeakyRelu", "Less", "LessOrEqual", "Log", "Log1p",
    "LogSoftmax", "LpNormalization", "MatMul", "Max", "Mean", "Min", "Mod", "Mul", "Neg", "NonMaxSuppression",
    "NonZero", "Not", "OneHot", "Or", "PRelu", "Pad", "Pow", "QuantizeLinear", "Reciprocal", "ReduceL1", "ReduceL2",
    "ReduceLogSum", "ReduceLogSumExp", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum",
    "ReduceSumSquare", "Relu", "Reshape", "Round", "Scatter", "ScatterElements", "ScatterND", "SequenceConstruct",
    "SequenceInsert", "Shape", "Sigmoid", "Sign", "Sin", "Sinh", "Size", "Slice", "Softmax", "Softplus", "Split",
    "Sqrt", "Squeeze", "Sub", "Sum", "Tan", "Tanh", "Tile", "TopK", "Transpose", "Trilu", "Unique", "Unsqueeze",
    "Where", "Xor", "If", "Loop", "Scan", "MatMulInteger", "com.microsoft.DequantizeLinear",
    "com.microsoft.DynamicQuantizeMatMul", "com.microsoft.GatherBlockQuantized", "com.microsoft.MatMulIntegerToFloat",
    "com.microsoft.MatMulNBits", "SimplifiedLayerNormalization", "TensorScatter",
    *(f"com.microsoft.{kind}" for kind in (
        "Attention", "BiasGelu", "EmbedLayerNormalization", "FastGelu", "FusedMatMul", "Gelu", "GroupQueryAttention",
        "MultiHeadAttention", "QuickGelu", "RotaryEmbedding", "SkipLayerNormalization",
        "SkipSimplifiedLayerNormalization",
    )),
    "QLinearMatMul", "com.microsoft.FusedGemm", "com.microsoft.QGemm", "com.microsoft.QLinearAdd",
    "com.microsoft.QLinearConcat", "com.microsoft.QLinearLeakyRelu", "com.microsoft.QLinearMul",
    "com.microsoft.QLinearSigmoid", "com.microsoft.QLinearSoftmax", "com.microsoft.QLinearWhere",
    "com.microsoft.QuantizeLinear",
}  # fmt: skip
# These keep the entries of their first input's first axis apart, so only that axis may have an extent.
ALONG_THE_BATCH = {
    "AveragePool", "BatchNormalization", "Conv", "ConvTranspose", "DepthToSpace", "GlobalAveragePool",
    "GlobalLpPool", "GlobalMaxPool", "GroupNormalization", "InstanceNormalization", "LRN", "LpPool", "MaxPool",
    "SpaceToDepth",
}  # fmt: skip
# These take ranges, but no size that depends on the data, along the axes of their first input that they slide over.
ALONG_RANGES = {
    "AveragePool", "BatchNormalization", "Conv", "ConvInteger", "ConvTranspose", "DepthToSpace", "GRU",
    "GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool", "GroupNormalization", "InstanceNormalization", "LSTM",
    "LpPool", "MaxPool", "QLinearConv", "RNN", "Resize", "STFT", "Upsample",
    "com.microsoft.FusedConv", "com.microsoft.QLinearAveragePool", "com.microsoft.QLinearGlobalAveragePool",
}  # fmt: skip


def handle(handler: Handler, node: OnnxCall) -> Results:
    b, title = node.builder, node.source.title
    tensors = [each.value for each in node.inputs if each and isinstance(each.value, Tensor)]
    if title in ALONG_ANY_AXIS or not b.varies(*tensors):
        return handler(b, node)
    is_ranged = title in ALONG_RANGES and all(map(is_known_early, b.shape(node[0])))
    if is_ranged and not (title in ALONG_THE_BATCH and b.varying_axes(node[0]) == [0]):
        for x in tensors[1:]:
            b.require_fixed(x, *range(x.rank))
        return handler(b, node)
    if title == "RoiAlign":
        return _for_each_region(handler, node)
    keeps_apart = title in ALONG_THE_BATCH and not node.flag("training_mode")
    for at, x in enumerate(tensors):
        b.require_fixed(x, *range(int(not at and keeps_apart), x.rank))
    whole = replace(node.typed(0), value=b.without_extents(node[0]))
    results = handler(b, replace(node, inputs=[whole, *node.inputs[1:]]))
    y = results[0] if isinstance(results, list) else results
    y = y.tensor if isinstance(y, Typed) else y
    assert isinstance(y, Tensor)
    return b.with_shape(y, (b.shape(node[0])[0], *y.shape[1:]))


def _for_each_region(handler: Handler, node: OnnxCall) -> Tensor:
    """Padding becomes empty regions of the first image."""
    b, (x, boxes, images) = node.builder, node.tensors
    b.require_fixed(x, *range(x.rank))
    b.require_fixed(boxes, *range(1, boxes.rank))
    count = b.shape(boxes)[0]
    listed = [b.fit(b.masked(each, 0, [0]), (boxes.shape[0], *each.shape[1:])) for each in (boxes, images)]
    y = handler(
        b, replace(node, inputs=[node.typed(0), *(Typed(b.without_extents(t), t.dtype) for t in listed)])
    )
    assert isinstance(y, Tensor)
    return b.with_shape(y, (count, *y.shape[1:]))
