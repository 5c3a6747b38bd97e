"""ONNX Runtime's operators on weights that are quantised by blocks."""

import math

import numpy as np

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.formats.onnx.builder import ImportBuilder
from edgesmith.formats.onnx.call import OnnxCall, Typed
from edgesmith.formats.onnx.registry import operator
from edgesmith.ir import Array, Tensor, ops
from edgesmith.ir.builder import axis_of
from edgesmith.ir.encoding import BlockEncoding, PackedWeights, nibbles
from edgesmith.ir.ops.packed import Activations
from edgesmith.ir.scaled_integers import ScaledIntegers
from edgesmith.ir.tensor import UINT8

# The accuracy_level at which activations are quantised to int8.
_INT8_LEVEL = 4


def _constant(node: OnnxCall, at: int, role: str, size: int | None = None) -> Array:
    value = node.builder.known(node[at])
    if value is None:
        raise UnsupportedError(f"its {role} are computed in a run, but must be constants")
    if size not in (None, value.size):
        raise ModelError(f"its {role} {node[at]} should have {size:,} values")
    return value


def _bits(b: ImportBuilder, node: OnnxCall) -> int:
    bits = node.integer("bits", 4)
    if bits not in (2, 4, 8):
        raise UnsupportedError(f"its weights have {bits} bits, and not 2, 4 or 8")
    if bits == 2:
        b.note("2-bit weights are widened to 4 bits.")
    return bits


def _fields(packed: Array, bits: int) -> Array:
    """The codes in the bytes along the last axis, the lowest bits first."""
    if bits == 2:
        return np.reshape(packed[..., None] >> np.arange(0, 8, 2, dtype=UINT8) & 3, (*packed.shape[:-1], -1))
    return nibbles(np.ascontiguousarray(packed)) if bits == 4 else packed


def _matrix(b: ImportBuilder, node: OnnxCall) -> PackedWeights:
    depth, rows, block, bits = (
        node.integer("K"),
        node.integer("N"),
        node.integer("block_size"),
        _bits(b, node),
    )
    if min(depth, rows, block) < 1 or block * bits % 8:
        raise ModelError(f"it cannot have K {depth}, N {rows} and blocks of {block}")
    if node[1].dtype != UINT8 or not node[2].is_float:
        raise ModelError(f"its weights {node[1]} must be bytes, and its scales {node[2]} floats")
    blocks = -(-depth // block)
    codes = _constant(node, 1, "weights", rows * blocks * block * bits // 8).reshape(rows, -1)
    scales = _constant(node, 2, "scales", rows * blocks).reshape(rows, blocks)
    zero_points = np.array(1 << (bits - 1))
    if node.has_input(3) and node[3].dtype == UINT8:
        packed = _constant(node, 3, "zero points", rows * -(-blocks * bits // 8))
        zero_points = _fields(packed.reshape(rows, -1), bits)[:, :blocks]
    elif node.has_input(3):
        zero_points = _constant(node, 3, "zero points", rows * blocks).reshape(rows, blocks)
    if node.has_input(4) and np.any(
        _constant(node, 4, "groups").ravel()[:depth] != np.arange(depth) // block
    ):
        raise UnsupportedError("its g_idx reorders the blocks. Quantise the model without desc_act")
    if bits == 2:
        return PackedWeights.of(_fields(codes, bits)[:, :depth], 4, block, scales, zero_points)
    return PackedWeights.of_bytes(codes, BlockEncoding(bits, depth, block), scales, zero_points)


@operator("com.microsoft.MatMulNBits", limits="2 bits are stored as 4. No g_idx that reorders the blocks")
def matmul_n_bits(b: ImportBuilder, node: OnnxCall) -> Tensor:
    is_int8 = node.integer("accuracy_level", 0) == _INT8_LEVEL
    activations = Activations.BLOCKS if is_int8 else Activations.FLOAT
    return b.packed_dense(node[0], _matrix(b, node), node.optional(5), activations)


@operator(
    "com.microsoft.GatherBlockQuantized", limits="Packed if it reads rows of a matrix, with blocks along them"
)
def gather_block_quantised(b: ImportBuilder, node: OnnxCall) -> Typed:
    steps, scales = _constant(node, 0, "weights"), _constant(node, 2, "scales")
    axis, block = axis_of(node[0], node.integer("quantize_axis", 1)), node.integer("block_size", 128)
    zero_points = _constant(node, 3, "zero points") if node.has_input(3) else np.array(0)
    if steps.dtype.itemsize != 1 or not steps.size or block < 1 or scales.ndim != steps.ndim:
        raise ModelError(f"it cannot take {node[0]} in blocks of {block}, with the scales {node[2]}")
    # Unlike the 4-bit types, plain bytes hold packed codes, whose zero point is by default in the middle.
    if node.typed(0).dtype == UINT8:
        bits = _bits(b, node)
        steps = _fields(steps, bits)
        if node.has_input(3):
            zero_points = _fields(zero_points, bits)[..., : scales.shape[-1]]
        else:
            zero_points = np.array(1 << (bits - 1))
    if scales.size != math.prod(steps.shape) // steps.shape[axis] * -(-steps.shape[axis] // block):
        raise ModelError(f"its scales {node[2]} do not fit {node[0]} in blocks of {block}")
    table = b.scaled(ScaledIntegers.along(steps, scales, zero_points, axis, block))
    y = b.add(ops.Gather(axis_of(table, node.integer("gather_axis", 0))), table, node[1])
    return Typed(y, node.typed(2).dtype)
