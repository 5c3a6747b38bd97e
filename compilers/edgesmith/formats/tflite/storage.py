"""The type, the quantisation and the values of a stored tensor."""

import math

import numpy as np

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.formats.checks import require_numbers
from edgesmith.formats.tflite.stored import Sparsity, StoredTensor
from edgesmith.ir import Array, DType, Quant
from edgesmith.ir.ops.elementwise import NARROW_FLOATS
from edgesmith.ir.scaled_integers import ScaledIntegers
from edgesmith.ir.tensor import COMPLEX, FLOAT, INT8, INT32, INT64, UINT8, limits

# The size limit of a constant that the import computes, as by filling, tiling or padding.
MAX_MADE_BYTES = 64 * 2**20

_PLAIN = "BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 FLOAT16 FLOAT32 FLOAT64"
# A resource is held as the number of its variable.
_DTYPES = {name: np.dtype(name.lower()) for name in _PLAIN.split()}
_DTYPES |= {"INT2": INT8, "INT4": INT8, "UINT4": UINT8, "RESOURCE": INT32, "COMPLEX64": COMPLEX}
# NumPy's files cannot hold these, so ports take and give them as float32.
_WIDENED = {name: NARROW_FLOATS[name.lower()] for name in ("BFLOAT16", "FLOAT8_E4M3FN", "FLOAT8_E5M2")}
_DTYPES |= dict.fromkeys(_WIDENED, FLOAT)
# Several to a byte in the file, the lowest bits first; one to a byte in the graph.
PACKED_BITS = {"INT2": 2, "INT4": 4, "UINT4": 4}


def packed_limits(type_name: str) -> tuple[int, int]:
    least, greatest = limits(_DTYPES[type_name])
    return least >> (8 - PACKED_BITS[type_name]), greatest >> (8 - PACKED_BITS[type_name])


def require_modest(what: str, count: int, itemsize: int = 4, source_bytes: int = 0) -> None:
    if count * itemsize > max(MAX_MADE_BYTES, 16 * source_bytes):
        raise UnsupportedError(
            f"{what} would take {count * itemsize:,} bytes; "
            f"the limit for values that are computed at import is {MAX_MADE_BYTES >> 20} MiB."
        )


def is_complex(tensor: StoredTensor | None) -> bool:
    return tensor is not None and tensor.type == "COMPLEX64"


def dtype_of(tensor: StoredTensor) -> DType:
    if tensor.type not in _DTYPES:
        raise UnsupportedError(f'tensor "{tensor.name}" has the type {tensor.type}, which is not supported.')
    return _DTYPES[tensor.type]


def quant_of(tensor: StoredTensor) -> Quant | None:
    scales, dtype = tensor.scales, dtype_of(tensor)
    if tensor.has_custom_quantisation:
        raise UnsupportedError(f'tensor "{tensor.name}" is quantised along several axes or by a custom rule.')
    # Older converters write a scale of 0 on tensors that are not quantised.
    if dtype.kind not in "iu" or not scales.any():
        return None
    zero_points = tensor.zero_points if tensor.zero_points.size else np.zeros(1, INT64)
    least, greatest = limits(dtype if dtype.itemsize < 4 else INT32)
    if not (np.isfinite(scales).all() and scales.min() >= 0):
        raise ModelError(f'tensor "{tensor.name}" has a scale that is negative, infinite or NaN.')
    if zero_points.min() < least or zero_points.max() > greatest:
        raise ModelError(f'tensor "{tensor.name}" has a zero point outside the range of {dtype}.')
    # Some converters give a depthwise bias the quantised axis of its weights.
    axis = 0 if len(tensor.shape) == 1 else tensor.quantised_axis
    fits_axis = 0 <= axis < len(tensor.shape) and tensor.shape[axis] == scales.size
    if zero_points.size not in (1, scales.size) or not (scales.size == 1 or fits_axis):
        raise ModelError(
            f'tensor "{tensor.name}" {list(tensor.shape)} has {scales.size} scales and '
            f"{zero_points.size} zero points along axis {axis}."
        )
    return Quant.of(scales, zero_points, axis)


def blockwise_of(tensor: StoredTensor) -> ScaledIntegers:
    blocks, steps = tensor.blocks, values_of(tensor)
    assert blocks
    fault = f'tensor "{tensor.name}" {list(tensor.shape)} is quantised by blocks of {blocks.size}, but'
    if steps.dtype not in (INT8, UINT8) or not steps.size or not steps.ndim or blocks.size < 1:
        raise ModelError(f"{fault} cannot be.")
    count = steps.size // steps.shape[-1] * -(-steps.shape[-1] // blocks.size)
    scales = values_of(blocks.scales).ravel() if blocks.scales else np.zeros(0)
    if scales.size != count or scales.dtype.kind != "f":
        raise ModelError(f"{fault} does not have {count:,} scales.")
    # Some writers leave the index of absent zero points at its default, 0.
    given = blocks.zero_points
    zero_points = (
        values_of(given).ravel() if given and given is not tensor and given.data is not None else None
    )
    if zero_points is not None and (zero_points.size != count or zero_points.dtype.kind not in "iu"):
        if blocks.indices[1]:
            raise ModelError(f"{fault} does not have {count:,} zero points.")
        zero_points = None
    return ScaledIntegers.along(
        steps, scales.astype(FLOAT), 0 if zero_points is None else zero_points, -1, blocks.size
    )


def values_of(tensor: StoredTensor) -> Array:
    dtype, count = dtype_of(tensor), math.prod(tensor.shape)
    raw = np.zeros(0, np.uint8) if tensor.data is None else tensor.data
    if min(tensor.shape, default=0) < 0 or math.prod(filter(None, tensor.shape)) >= 2**31:
        raise ModelError(f'tensor "{tensor.name}" has the impossible shape {list(tensor.shape)}.')
    bits = PACKED_BITS.get(tensor.type, 8 * _WIDENED.get(tensor.type, dtype).itemsize)
    places = _sparse_places(tensor, tensor.sparsity, raw.size) if tensor.sparsity else None
    stored = count if places is None else len(places)
    needed = (stored * bits + 7) // 8
    if raw.size < needed:
        raise ModelError(
            f'tensor "{tensor.name}" {list(tensor.shape)} needs {needed:,} bytes, '
            f"but the file holds {raw.size:,}."
        )
    values = _decoded(tensor.type, raw[:needed], dtype)[:stored]
    require_numbers(tensor.name, values)
    if places is not None:
        dense = np.zeros(count, dtype)
        dense[places] = values
        values = dense
    return (
        values.view(FLOAT).reshape(*tensor.shape, 2) if is_complex(tensor) else values.reshape(tensor.shape)
    )


def _decoded(type_name: str, raw: Array, dtype: DType) -> Array:
    if bits := PACKED_BITS.get(type_name):
        # Each field goes to the top of a byte, so that the shift back extends its sign.
        raised = raw[:, None] << np.arange(8 - bits, -1, -bits, dtype=UINT8)
        return np.asarray(raised.ravel().view(dtype) >> (8 - bits))
    if type_name in _WIDENED:
        return raw.view(_WIDENED[type_name]).astype(FLOAT)
    if type_name == "BOOL":
        return np.asarray(raw != 0)
    # NumPy is many times slower on arrays that are not aligned.
    return np.require(raw.view(dtype), requirements="A")


def _sparse_places(tensor: StoredTensor, sparsity: Sparsity, stored_bytes: int) -> Array:
    """The flat index of each stored value, by walking the levels from the root."""
    shape, rank, levels = tensor.shape, len(tensor.shape), sparsity.levels
    broken = ModelError(f'tensor "{tensor.name}" has a sparse layout that does not fit {list(shape)}.')
    require_modest(f'tensor "{tensor.name}"', math.prod(shape), 4, 8 * stored_bytes)
    if sorted(sparsity.order) != list(range(rank + len(sparsity.blocked_axes))) or len(levels) != len(
        sparsity.order
    ):
        raise broken
    steps = [math.prod(shape[axis + 1 :]) for axis in range(rank)]
    for block, axis in enumerate(sparsity.blocked_axes):
        size = levels[sparsity.order.index(rank + block)].size
        if not 0 <= axis < rank or not 0 < size <= shape[axis]:
            raise broken
        steps.append(steps[axis])
        steps[axis] *= size
    places = np.zeros(1, INT64)
    for axis, level in zip(sparsity.order, levels, strict=True):
        if level.segments is None or level.indices is None:
            if not 0 < level.size * max(len(places), 1) <= math.prod(shape):
                raise broken
            places = (places[:, None] + np.arange(level.size) * steps[axis]).ravel()
        else:
            counts = np.diff(level.segments.astype(INT64))
            if len(counts) != len(places) or (counts < 0).any() or counts.sum() != len(level.indices):
                raise broken
            places = np.repeat(places, counts) + level.indices.astype(INT64) * steps[axis]
    if ((places < 0) | (places >= math.prod(shape))).any():
        raise broken
    return places
