"""Non-maximum suppression on the host, for a detector that gives all its candidates."""

import numpy as np

from edgesmith.ir import Array

# As Ultralytics validates.
LEAST_SCORE, _MOST_CANDIDATES, _MOST_KEPT = 0.001, 30_000, 300


def suppressed(corners: Array, scores: Array, overlap: float) -> tuple[Array, Array, Array]:
    """From [N, 4] and [N, classes]: the corners, scores and classes that remain, best first.

    A box stands for each class that it scores, and suppresses only its own.
    """
    boxes, classes = np.nonzero(scores > LEAST_SCORE)
    order = np.argsort(-scores[boxes, classes], kind="stable")[:_MOST_CANDIDATES]
    boxes, classes = boxes[order], classes[order]
    found, is_left = corners[boxes], np.ones(len(boxes), bool)
    kept: list[int] = []
    while len(kept) < _MOST_KEPT and is_left.any():
        kept.append(best := int(is_left.argmax()))
        rivals = np.flatnonzero(is_left & (classes == classes[best]))
        is_left[rivals] = ious(found[[best]], found[rivals], np.zeros(len(rivals), bool))[0] <= overlap
        is_left[best] = False
    return found[kept], scores[boxes[kept], classes[kept]], classes[kept]


def ious(found: Array, truth: Array, crowds: Array) -> Array:
    """Against a crowd, the overlap is a share of the detection alone."""
    low, high = np.maximum(found[:, None, :2], truth[:, :2]), np.minimum(found[:, None, 2:], truth[:, 2:])
    shared = (high - low).clip(0).prod(axis=2)
    own, other = ((each[:, 2:] - each[:, :2]).prod(axis=1) for each in (found, truth))
    union = np.where(crowds, own[:, None], own[:, None] + other - shared)
    return np.asarray(np.divide(shared, union, out=np.zeros_like(shared), where=shared > 0))
