"""The inverse of broadcasting."""

import numpy as np

from edgesmith.ir.tensor import Array


def unbroadcast(array: Array) -> Array:
    """With a size of 1 on each axis along which it is the same."""
    for axis in reversed(range(array.ndim)):
        head = array[(slice(None),) * axis + (slice(1),)]
        if np.all(array == head):
            array = head
    return array.copy()
