"""The type in which tuned kernels hold weights."""

import numpy as np

from edgesmith.ir import Array, DType
from edgesmith.ir.tensor import FLOAT, INT8, INT16, INT32
from edgesmith.kernels.contraction import Contraction
from edgesmith.targets.opencl.views import HALF

# Leaves room for Winograd's transform to grow a weight.
_LARGEST_HALF = 2.0**14


def fits_halves(weights: Array) -> bool:
    return bool(np.abs(weights).max() < _LARGEST_HALF)


def stored_dtype(contraction: Contraction, float16: bool) -> DType:
    """The narrowest type that holds the centred weights."""
    weights = contraction.weights
    if weights.dtype == FLOAT:
        return HALF if float16 and fits_halves(weights.value) else FLOAT
    if not contraction.has_weight_zero_points and weights.dtype.kind == "i":
        return weights.dtype
    values = contraction.centred()
    low, high = values.min(), values.max()
    return next(
        dtype for dtype in (INT8, INT16, INT32) if np.iinfo(dtype).min <= low <= high <= np.iinfo(dtype).max
    )
