"""Packed weights, as DequantizeLinear by blocks."""

from onnx import TensorProto, helper

from edgesmith.formats.onnx_export.emitter import Emitter
from edgesmith.ir import Node, ops
from edgesmith.ir.encoding import PackedWeights
from edgesmith.ir.ops.packed import Activations
from edgesmith.ir.tensor import FLOAT, UINT8, UINT16

_UINT4 = helper.tensor_dtype_to_np_dtype(TensorProto.UINT4)


def packed(out: Emitter, op: ops.PackedOp, node: Node) -> str:
    x, weights = node.inputs[0], _dequantised(out, op.weights(node))
    if not isinstance(op, ops.PackedDense):
        return out.emit("Gather", weights, out.widened(x), axis=0)
    assert op.activations == Activations.FLOAT
    y, bias = (
        out.emit("MatMul", x, out.emit("Transpose", weights, perm=[1, 0])),
        node.inputs[op.bias_position],
    )
    return y if bias.is_constant and not bias.value.any() else out.emit("Add", y, bias)


def _dequantised(out: Emitter, weights: PackedWeights) -> str:
    encoding, zero_points = weights.encoding, weights.real_zero_points()
    if zero_points.dtype == FLOAT:
        return out.literal(weights.decoded(), FLOAT, "weights")
    dtype = _UINT4 if encoding.bits == 4 and zero_points.max() < 16 else UINT8
    by_blocks = encoding.blocks > 1
    shape = zero_points.shape[: 1 + by_blocks]
    if weights.scales.dtype == UINT16:
        halves = out.literal(weights.real_scales().reshape(shape), "float16", "scales")
        scales = out.emit("Cast", halves, to=TensorProto.FLOAT)
    else:
        scales = out.literal(weights.scales.reshape(shape), FLOAT, "scales")
    codes = out.literal(weights.unpacked_codes(), dtype, "codes")
    zeros = out.literal(zero_points.reshape(shape), dtype, "zero_points")
    along = {"axis": 1, "block_size": encoding.block} if by_blocks else {"axis": 0}
    return out.emit("DequantizeLinear", codes, scales, zeros, **along)
