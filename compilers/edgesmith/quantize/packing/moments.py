"""The second moments of the rows that meet a layer's weights, by which its rounding errors are weighed."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from edgesmith.ir import Array, Node, Tensor, ops
from edgesmith.ir.tensor import FLOAT
from edgesmith.quantize.covariance import some_windows
from edgesmith.quantize.packing.matrices import BLOCK, Matrix

# Longer rows are cut into parts of at most this length, so that memory grows with the depth and not its square.
LONGEST_PART = 2048
# Of one tensor in one run.
MOST_ROWS = 2048
# Rows wait until there are so many, since adding a product to the sums costs as much as making it from few.
_ROWS_AT_ONCE = 512


class Moments:
    def __init__(self, depth: int) -> None:
        length = -(-depth // (BLOCK * -(-depth // LONGEST_PART))) * BLOCK
        self.parts = [slice(start, min(start + length, depth)) for start in range(0, depth, length)]
        self.count = 0
        self._sums: list[Array] = []
        self._waiting: list[Array] = []

    def add(self, rows: Array) -> None:
        if len(rows) and np.isfinite(rows).all():
            self._waiting.append(rows)
            self.count += len(rows)
        if sum(map(len, self._waiting)) >= _ROWS_AT_ONCE:
            self._flush()

    def take(self) -> list[Array]:
        """For each part, the sum of its rows' outer products. It keeps none."""
        self._flush()
        sums, self._sums = self._sums, []
        return sums

    def _flush(self) -> None:
        if not self._waiting:
            return
        rows, self._waiting = np.concatenate(self._waiting, dtype=FLOAT), []
        for at, part in enumerate(self.parts):
            columns = np.ascontiguousarray(rows[:, part])
            with np.errstate(over="ignore", invalid="ignore"):
                if at < len(self._sums):
                    self._sums[at] += columns.T @ columns
                else:
                    self._sums.append(columns.T @ columns)


class Observer:
    """Matrices that meet the same rows, as those of queries, keys and values do, form a group with one `Moments`."""

    def __init__(self, matrices: Sequence[Matrix]) -> None:
        alike: dict[object, list[Matrix]] = defaultdict(list)
        for matrix in matrices:
            seen = tuple((node.inputs[0], getattr(node.op, "window", None)) for node in matrix.products)
            alike[seen if not matrix.lookups else matrix].append(matrix)
        self.groups = [(group, Moments(group[0].depth)) for group in alike.values()]
        self._readers: dict[Tensor, list[tuple[Node, Moments]]] = defaultdict(list)
        for group, moments in self.groups:
            for node in group[0].products:
                self._readers[node.inputs[0]].append((node, moments))
        self._random = np.random.default_rng(0)

    def see(self, x: Tensor, value: Array, in_use: Array | None) -> None:
        """`in_use` tells a run's tokens from its padding."""
        for node, moments in self._readers.get(x, ()):
            if in_use is not None and isinstance(node.op, ops.Dense) and x.size == in_use.size * x.shape[-1]:
                moments.add(value.reshape(in_use.size, -1)[in_use])
            else:
                moments.add(some_windows(node, value, MOST_ROWS, self._random)[0])
