"""The geometry of convolutions and pools, and the pools."""

from typing import Literal

from edgesmith.formats import compose
from edgesmith.formats.nnl.builtins.elementwise import real
from edgesmith.formats.nnl.builtins.integer import Rescaling
from edgesmith.formats.nnl.builtins.registry import Ints, builtin
from edgesmith.formats.nnl.faults import Fault
from edgesmith.formats.nnl.network import NnlLayer
from edgesmith.formats.nnl.values import describe, sizes
from edgesmith.ir import Shape, Tensor, Window, ops

# For all sides; or for each axis, one number or [before, after].
Pads = int | tuple[Ints, ...]
Padding = Literal["same", "valid"] | Pads


def spatial_rank(x: Tensor) -> int:
    if x.rank < 3:
        raise Fault(f"{describe(x)} is not an image", "Give it the axes [batch, height, width, channels].")
    return x.rank - 2


def per_axis(what: str, value: Ints, rank: int) -> Shape:
    values = (value,) * rank if isinstance(value, int) else value
    if len(values) != rank or min(values) < 1:
        raise Fault(f'"{what}" cannot be {list(values)}', f"Give a positive number, or a list of {rank}.")
    return sizes(values)


def sides(pads: Pads, rank: int) -> tuple[Shape, Shape]:
    axes = (pads,) * rank if isinstance(pads, int) else pads
    pairs = [(axis, axis) if isinstance(axis, int) else axis for axis in axes]
    if len(pairs) != rank or any(len(pair) != 2 for pair in pairs):
        raise Fault(f"its padding does not fit {rank} axes", "For each, give one number or [before, after].")
    return sizes(pair[0] for pair in pairs), sizes(pair[1] for pair in pairs)


def window_for(x: Tensor, size: Ints, stride: Ints, pad: Padding, dilation: Ints) -> Window:
    rank = spatial_rank(x)
    geometry = (
        per_axis("size", size, rank),
        per_axis("stride", stride, rank),
        per_axis("dilation", dilation, rank),
    )
    if isinstance(pad, str):
        return Window.of(*geometry).padded_same(x.shape[1:-1]) if pad == "same" else Window.of(*geometry)
    return Window.of(*geometry, *sides(pad, rank))


@builtin()
def max_pool(
    layer: NnlLayer, x: Tensor, size: Ints, stride: Ints | None = None, pad: Padding = 0, dilation: Ints = 1
) -> Tensor:
    window = window_for(x, size, size if stride is None else stride, pad, dilation)
    return compose.pool(layer.builder, x, ops.MaxPool(window), layer.quant)


@builtin()
def avg_pool(
    layer: NnlLayer,
    x: Tensor,
    size: Ints,
    stride: Ints | None = None,
    pad: Padding = 0,
    dilation: Ints = 1,
    count_pad: bool | Pads = False,
    requant: Rescaling | None = None,
    offset: int = 0,
) -> Tensor:
    window = window_for(x, size, size if stride is None else stride, pad, dilation)
    counted = None
    if count_pad is not False:
        counted = (window.before, window.after) if count_pad is True else sides(count_pad, window.rank)
    if abs(offset) > 2**15:
        raise Fault(f"an offset of {offset} is too large", "Give 128 for unsigned rounding of int8.")
    resolved = requant.resolved(x.dtype, layer.quant or x.quant, None) if requant else None
    return compose.pool(layer.builder, x, ops.AveragePool(window, counted, resolved, offset), layer.quant)


@builtin()
def global_avg_pool(layer: NnlLayer, x: Tensor) -> Tensor:
    """[batch, ..., channels] to [batch, channels]."""
    return layer.builder.reduce("mean", real(layer, x), range(1, 1 + spatial_rank(x)), keep=False)
