"""Class probabilities from those of pairs of classes: the second method of Wu, Lin and Weng (2004)."""

from dataclasses import dataclass

import numpy as np

from edgesmith.ir.graph import Node, Op
from edgesmith.ir.ops.rules import require, require_kind
from edgesmith.ir.tensor import Array, DType, Shape, Tensor


@dataclass(frozen=True)
class Couple(Op):
    """For each matrix Q of [N, K, K], the p of sum 1 that minimises p'Qp, to libsvm's tolerance.

    libsvm stops so early that the exact minimum differs from its answer in the third decimal. Its sweeps
    depend on the data, so other operators could only unroll them all.
    """

    @staticmethod
    def sweeps(classes: int) -> int:
        return max(100, classes)

    @staticmethod
    def tolerance(classes: int) -> float:
        """The search ends once every element of Qp is within this distance of p'Qp."""
        return 0.005 / classes

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        (x,) = inputs
        require_kind(x, "f")
        require(x.rank == 3 and x.shape[1] == x.shape[2] > 0, f"{x} is not a stack of square matrices")
        return x.shape[:2], x.dtype

    def evaluate(self, node: Node, *values: Array) -> Array:
        return np.stack([self._minimum(matrix) for matrix in values[0].astype(np.float64)])

    def _minimum(self, matrix: Array) -> Array:
        classes = len(matrix)
        shares = np.full(classes, 1 / classes)
        for _ in range(self.sweeps(classes)):
            slopes = matrix @ shares
            if not np.abs(slopes - shares @ slopes).max() >= self.tolerance(classes):
                break
            for at in range(classes):
                slopes = matrix @ shares
                shares[at] += (shares @ slopes - slopes[at]) / matrix[at, at]
                shares /= shares.sum()
        return shares
