"""ONNX's element types, and the types that a graph holds them in."""

import numpy as np
from onnx import TensorProto, helper

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.ir import Array, DType
from edgesmith.ir.ops.elementwise import NARROW_FLOATS
from edgesmith.ir.tensor import DOUBLE, FLOAT, INT8, UINT8, held_dtype

FLOAT16: DType = np.dtype(np.float16)
BFLOAT16: DType = helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)
FLOATS = (FLOAT, FLOAT16, BFLOAT16, DOUBLE)


def dtype_of(code: int) -> DType:
    try:
        return helper.tensor_dtype_to_np_dtype(code)
    except KeyError:
        raise ModelError(f"element type {code} is not one of ONNX's.") from None


def type_name(dtype: DType) -> str:
    return "string" if dtype.kind in "OSU" else dtype.name


def require_supported(dtype: DType) -> None:
    if dtype not in FLOATS and dtype.name not in NARROW_FLOATS and dtype.kind not in "iub":
        raise UnsupportedError(f"{type_name(dtype)} tensors are not supported")


def held_type(dtype: DType) -> DType:
    """The type of a computed tensor."""
    require_supported(dtype)
    return held_dtype(dtype)


def held_values(values: Array) -> Array:
    """Stored weights may also be of the types under 16 bits, which widen without loss."""
    name = values.dtype.name
    if name in ("int2", "int4", "uint2", "uint4"):
        return values.astype(INT8 if name.startswith("int") else UINT8)
    with np.errstate(over="ignore", invalid="ignore"):
        return values.astype(
            held_dtype(values.dtype) if name.startswith("float") else held_type(values.dtype), copy=False
        )
