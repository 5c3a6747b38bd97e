"""GridSample: reading an image at positions that are computed in the run."""

import functools
import itertools
import math

import numpy as np

from edgesmith.errors import ModelError
from edgesmith.formats.onnx.builder import ImportBuilder
from edgesmith.formats.onnx.call import OnnxCall
from edgesmith.formats.onnx.registry import operator
from edgesmith.ir import Tensor, ops
from edgesmith.ir.tensor import FLOAT, INT32

_CUBIC_SLOPE = -0.75


@operator("GridSample")
def grid_sample(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x, grid = b.move_axis(node[0] if node[0].is_float else b.cast(node[0], FLOAT), 1, -1), node[1]
    batch, *space, channels = x.shape
    if not x.size or grid.rank != x.rank or (grid.shape[0], grid.shape[-1]) != (batch, len(space)):
        raise ModelError(f"its grid {grid} does not fit {node[0]}")
    taps = []
    for axis, length in enumerate(space):
        # The grid lists its coordinates from the last axis to the first.
        at = len(space) - 1 - axis
        coordinates = b.reshape(b.slice(grid, {-1: slice(at, at + 1)}), grid.shape[:-1])
        stride = math.prod(space[axis + 1 :])
        taps.append(
            [
                (b.binary("mul", index, stride), weight)
                for index, weight in _taps(b, node, coordinates, length)
            ]
        )

    pixels = b.reshape(x, (-1, channels))
    starts = b.constant(np.arange(batch).reshape(-1, *[1] * len(space)) * math.prod(space), INT32)
    add, multiply = functools.partial(b.binary, "add"), functools.partial(b.binary, "mul")
    terms = []
    for corner in itertools.product(*taps):
        rows = functools.reduce(add, (index for index, _ in corner), starts)
        weight = functools.reduce(multiply, (weight for _, weight in corner))
        terms.append(multiply(b.add(ops.Gather(0), pixels, rows), b.reshape(weight, (*weight.shape, 1))))
    return b.cast(b.move_axis(functools.reduce(add, terms), -1, 1), node[0].dtype)


def _taps(b: ImportBuilder, node: OnnxCall, coordinates: Tensor, length: int) -> list[tuple[Tensor, Tensor]]:
    """Along one axis, the indices that each output reads, with their weights."""
    mode = node.choice("mode", ("nearest", "linear", "bilinear", "cubic", "bicubic")).removeprefix("bi")
    padding = node.choice("padding_mode", ("zeros", "border", "reflection"))
    # The positions that -1 and 1 stand for.
    low, high = (0, length - 1) if node.flag("align_corners") else (-0.5, length - 0.5)
    position = b.binary("add", b.binary("mul", b.binary("add", coordinates, 1), (high - low) / 2), low)
    if mode == "nearest":
        spots = [(b.unary("round", position), b.broadcast(b.constant(1.0), position.shape))]
    else:
        floor = b.unary("floor", position)
        offsets = range(2) if mode == "linear" else range(-1, 3)
        fraction = b.binary("sub", position, floor)
        spots = [(b.binary("add", floor, offset), _weight(b, mode, fraction, offset)) for offset in offsets]

    taps = []
    for spot, weight in spots:
        if padding == "reflection" and high > low:
            span = high - low
            within = b.binary("rem", b.unary("abs", b.binary("sub", spot, low)), 2 * span)
            spot = b.binary("sub", high, b.unary("abs", b.binary("sub", within, span)))
        inside = b.clamp(spot, 0, length - 1)
        if padding == "zeros":
            weight = b.select(b.binary("eq", inside, spot), weight, 0)
        taps.append((b.cast(inside, INT32), weight))
    return taps


def _weight(b: ImportBuilder, mode: str, fraction: Tensor, offset: int) -> Tensor:
    distance = b.binary("sub", fraction, offset) if offset <= 0 else b.binary("sub", offset, fraction)
    a = _CUBIC_SLOPE
    polynomial = (
        [-1, 1]
        if mode == "linear"
        else [a + 2, -a - 3, 0, 1]
        if offset in (0, 1)
        else [a, -5 * a, 8 * a, -4 * a]
    )
    value = b.constant(polynomial[0], FLOAT)
    for coefficient in polynomial[1:]:
        value = b.binary("add", b.binary("mul", value, distance), coefficient)
    return value
