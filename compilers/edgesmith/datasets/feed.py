"""The items that a data set gives one input."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from edgesmith.datasets.values import Input, convert
from edgesmith.ir import Array, Tensor
from edgesmith.ir.tensor import resized
from edgesmith.options import DataOptions


@dataclass(frozen=True)
class Feed:
    """The items for one input. `batch` of them make one run."""

    taker: Input
    count: int
    item: Callable[[int], Array]
    batch: int = 1
    layout: str | None = None  # of the items, if it is not the input's
    ranged_axis: int | None = None  # of the input, along which each run has its items' own length

    def items(self, number: int) -> Array:
        """Those of one run. The last run is filled up with its final item."""
        places = range(number * self.batch, (number + 1) * self.batch)
        return np.stack([self.item(min(at, self.count - 1)) for at in places])

    def run(self, number: int, options: DataOptions) -> Array:
        items = self.items(number)
        taker = replace(self.taker, port=self.sized(items))
        return convert(taker.from_layout(items, self.layout), taker, options)

    def sized(self, items: Array) -> Tensor:
        """The input, at the size of one run's items."""
        port, axis = self.taker.port, self.ranged_axis
        if axis is None:
            return port
        return replace(port, shape=resized(port.shape, axis, items.size * port.shape[axis] // port.size))
