"""The inverse of broadcasting."""

import numpy as np

from edgesmith.ir.tensor import Array


def unbroadcast(array: Array) -> Array:
    """Shrink to size 1 each axis along which the array is constant."""
    for axis in reversed(range(array.ndim)):
        head = array[(slice(None),) * axis + (slice(1),)]
        if np.all(array == head):
            array = head
    return array.copy()
