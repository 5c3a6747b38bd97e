"""The bounds of quantised results: a fused activation where one has them, else MAXIMUM and MINIMUM."""

import numpy as np

from edgesmith.ir import Node, Requant, Tensor, ops
from edgesmith.ir.tensor import FLOAT, limits
from edgesmith.kernels.rules import rule
from edgesmith.targets.nnapi.model import ACTIVATIONS, Fuse, Model


def requant_of(node: Node) -> Requant | None:
    requant: Requant | None = getattr(node.op, "requant", None)
    return requant


def bounds_of(node: Node) -> tuple[float, float]:
    """In stored values."""
    if requant := requant_of(node):
        return requant.low, requant.high
    return (node.op if isinstance(node.op, ops.Clamp) else ops.Clamp()).bounds(node.output.dtype)


def activation_of(node: Node) -> int | None:
    """The code of the fused activation that has exactly the node's bounds."""
    y, known = node.output, np.array(ACTIVATIONS, FLOAT)
    if y.dtype != FLOAT:
        steps = (known / FLOAT.type(y.q.scale)).astype(np.float64)
        known = np.clip(np.trunc(steps + np.copysign(0.5, steps)) + y.zero_point, *limits(y.dtype))
    wanted = list(bounds_of(node))
    return next((code for code, pair in enumerate(known.tolist()) if pair == wanted), None)


def fuse(node: Node) -> Fuse:
    return Fuse(activation_of(node) or 0)


def bounded(model: Model, node: Node, y: Tensor) -> Tensor:
    """Applies the bounds that `fuse` could not."""
    if activation_of(node) is not None:
        return y
    widest = ops.Clamp().bounds(node.output.dtype)
    for kind, bound, free in zip(("MAXIMUM", "MINIMUM"), bounds_of(node), widest, strict=True):
        if bound != free:
            y = model.add(kind, y, model.constant([bound], node.output))
    return y


def agrees(factor: float, expected: float) -> bool:
    """Whether a node's rescaling is the one that NNAPI derives from the scales."""
    return abs(factor - expected) <= 1e-5 * expected


@rule()
def own_zero_point(node: Node) -> str | None:
    """rescaling to the output's own zero point."""
    requant = requant_of(node)
    if requant is None or requant.zero_point == node.output.zero_point:
        return None
    return f"zero point {requant.zero_point} for an output with {node.output.zero_point}"


@rule(until=29)
def fused_bounds(node: Node) -> str | None:
    """8-bit results with no bounds but those of ReLU, ReLU1 or ReLU6."""
    if node.output.dtype == FLOAT or activation_of(node) is not None:
        return None
    return "stored bounds {:g} to {:g}".format(*bounds_of(node))


RESULT_RULES = (own_zero_point, fused_bounds)
