"""How a cache stores an entry: one head's vector for one token.

float32   as it is
float16   the bits of the nearest finite float16, as uint16
int8      round(value / scale), and then the four bytes of the scale, a little-endian float32: the greatest size / 127
"""

from enum import StrEnum

import numpy as np

from edgesmith.ir.tensor import FLOAT, INT8, UINT16, Array, DType

GREATEST_HALF = float(np.finfo(np.float16).max)
GREATEST_CODE = 127


class CacheEncoding(StrEnum):
    FLOAT32 = "float32"
    FLOAT16 = "float16"
    INT8 = "int8"

    @property
    def dtype(self) -> DType:
        return {"float32": FLOAT, "float16": UINT16, "int8": INT8}[self.value]

    def width(self, depth: int) -> int:
        """The elements of an entry."""
        return depth + FLOAT.itemsize * (self is CacheEncoding.INT8)

    def entries_of(self, values: Array) -> Array:
        if self is CacheEncoding.FLOAT16:
            return np.asarray(values.clip(-GREATEST_HALF, GREATEST_HALF).astype(np.float16).view(UINT16))
        if self is CacheEncoding.INT8:
            scales = np.ascontiguousarray(np.abs(values).max(-1, keepdims=True) / FLOAT.type(GREATEST_CODE))
            with np.errstate(all="ignore"):
                codes = np.nan_to_num(np.rint(values / scales)).clip(-GREATEST_CODE, GREATEST_CODE)
            return np.concatenate([codes.astype(INT8), scales.view(INT8)], -1)
        return values

    def values_of(self, entries: Array) -> Array:
        if self is CacheEncoding.FLOAT16:
            return entries.view(np.float16).astype(FLOAT)
        if self is CacheEncoding.INT8:
            codes, scales = np.split(entries, [-FLOAT.itemsize], -1)
            return np.asarray(codes * np.ascontiguousarray(scales).view(FLOAT))
        return entries
