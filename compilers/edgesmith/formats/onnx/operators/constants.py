"""Operators whose result is known once shapes are. The builder folds whatever is computed from them."""

import math

import numpy as np
from onnx import AttributeProto

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.formats.onnx.builder import ImportBuilder
from edgesmith.formats.onnx.call import OnnxCall, Typed
from edgesmith.formats.onnx.registry import operator
from edgesmith.formats.onnx.types import dtype_of, held_type, held_values
from edgesmith.ir import Array, DType, Tensor
from edgesmith.ir.tensor import FLOAT, INT64

# Past this, float32 cannot hold every whole number.
MAX_PLACES = 2**24

_LITERAL_TYPES: dict[int, DType] = {
    AttributeProto.INT: INT64,
    AttributeProto.INTS: INT64,
    AttributeProto.FLOAT: FLOAT,
    AttributeProto.FLOATS: FLOAT,
}


def places(count: int) -> Array:
    """The indices 0 to count - 1, for a count that comes from the file and so is checked."""
    if count > MAX_PLACES:
        raise UnsupportedError(f"it needs a table for an axis of {count:,}, and the limit is {MAX_PLACES:,}")
    return np.arange(count, dtype=INT64)


@operator("Constant")
def constant(b: ImportBuilder, node: OnnxCall) -> Typed:
    if len(node.attributes) != 1:
        raise ModelError("it must have exactly one value")
    (attribute,) = node.attributes.values()
    values = np.asarray(attribute.value, _LITERAL_TYPES.get(attribute.kind))
    held = held_values(values)
    return Typed(b.constant(held, held.dtype), values.dtype)


@operator("ConstantOfShape")
def constant_of_shape(b: ImportBuilder, node: OnnxCall) -> Typed:
    given = node.array("value")
    value = np.zeros((), FLOAT) if given is None else given.reshape(())
    held = held_values(value)
    return Typed(b.broadcast(b.constant(held, held.dtype), node.required_ints(0)), value.dtype)


@operator("Shape")
def shape(b: ImportBuilder, node: OnnxCall) -> Tensor:
    return b.constant(node[0].shape[node.integer("start", 0) : node.integer("end", node[0].rank)], INT64)


@operator("Size")
def size(b: ImportBuilder, node: OnnxCall) -> Tensor:
    return b.constant(node[0].size, INT64)


@operator("Range")
def arithmetic_range(b: ImportBuilder, node: OnnxCall) -> Tensor:
    start, limit, step = (node.fixed(at).item() for at in range(3))
    if not step:
        raise ModelError("its step is zero")
    count = max(math.ceil((limit - start) / step) if node[0].is_float else -((start - limit) // step), 0)
    steps = b.cast(b.constant(places(count)), node[0].dtype)
    return b.binary("add", b.binary("mul", steps, b.reshape(node[2], ())), b.reshape(node[0], ()))


@operator("EyeLike")
def eye_like(b: ImportBuilder, node: OnnxCall) -> Typed:
    dtype = dtype_of(node.integer("dtype")) if "dtype" in node.attributes else node.typed(0).dtype
    rows, columns = node[0].shape
    diagonal = b.binary(
        "eq", b.constant(places(rows)[:, None] + node.integer("k")), b.constant(places(columns))
    )
    return Typed(b.cast(diagonal, held_type(dtype)), dtype)


@operator("NonZero", limits="Constant input only")
def non_zero(b: ImportBuilder, node: OnnxCall) -> Tensor:
    return b.constant(np.nonzero(np.atleast_1d(selection(b, node[0]))), INT64)


def selection(b: ImportBuilder, x: Tensor) -> Array:
    """The values that decide how many elements an operator keeps."""
    values = b.known(x)
    if values is None:
        raise UnsupportedError("the size of its output depends on the data")
    return values
