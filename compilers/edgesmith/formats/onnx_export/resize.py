"""The IR resizes one axis at a time, by tables. Those that ONNX's Resize would give are written as Resize."""

import numpy as np

from edgesmith.formats.onnx_export.emitter import Emitter
from edgesmith.ir import Array, Node, Tensor, ops
from edgesmith.ir.tensor import FLOAT, INT8, INT64, UINT8

# Resize's `mode` and `coordinate_transformation_mode`.
_Rule = tuple[str, str]


def as_resize(out: Emitter, node: Node) -> str | None:
    """One Resize for this node and for those before it that resize other axes by the same rule."""
    rules = _rules_of(node)
    if not rules:
        return None
    x, axes = node.inputs[0], {_axis(node)}
    while (earlier := out.producers.get(x)) and x in out.sole_consumers:
        shared = [rule for rule in _rules_of(earlier) if rule in rules]
        if not shared or _axis(earlier) in axes:
            break
        x, rules = earlier.inputs[0], shared
        axes.add(_axis(earlier))
    mode, coordinates = rules[0]
    sizes = out.literal(node.output.shape, role="sizes")
    return out.emit(
        "Resize",
        x,
        "",
        "",
        sizes,
        mode=mode,
        coordinate_transformation_mode=coordinates,
        nearest_mode="floor",
    )


def weighted_taps(out: Emitter, axis: int, x: Tensor, indices: Tensor, weights: Tensor) -> str:
    """Writes a Resample that Resize cannot express, as a weighted sum of gathers."""
    taps = out.emit("Gather", x, out.typed(indices, INT64), axis=axis)
    shaped = weights.value.reshape(weights.shape + (1,) * (x.rank - axis - 1))
    products = out.emit("Mul", taps, out.literal(shaped, x.dtype, "weights"))
    return out.emit("ReduceSum", products, out.literal([axis + 1], role="axes"), keepdims=0)


def _axis(node: Node) -> int:
    assert isinstance(node.op, ops.Gather | ops.Resample)
    return node.op.axis


def _rules_of(node: Node) -> list[_Rule]:
    if not isinstance(node.op, ops.Gather | ops.Resample):
        return []
    x, indices = node.inputs[:2]
    # Runtimes resize only the rows and columns of images.
    if x.rank != 4 or node.op.axis < 2 or not indices.is_constant or x.dtype not in (FLOAT, INT8, UINT8):
        return []
    size, length = x.shape[node.op.axis], node.output.shape[node.op.axis]
    if isinstance(node.op, ops.Gather):
        repeats = length > size and np.array_equal(indices.value, np.repeat(np.arange(size), length // size))
        return [("nearest", "asymmetric")] if repeats else []
    # Two linear maps that agree on a random vector are the same map.
    probe = np.random.default_rng(0).standard_normal(size)
    seen = (probe[indices.value] * node.inputs[2].value).sum(axis=1)
    return [
        ("linear", name)
        for name, positions in _positions(size, length).items()
        if size != length
        and np.allclose(np.interp(positions, np.arange(size), probe), seen, rtol=0, atol=1e-4)
    ]


def _positions(size: int, length: int) -> dict[str, Array]:
    places = np.arange(length)
    return {
        "half_pixel": (places + 0.5) * size / length - 0.5,
        "align_corners": places * (size - 1) / max(length - 1, 1),
        "asymmetric": places * size / length,
    }
