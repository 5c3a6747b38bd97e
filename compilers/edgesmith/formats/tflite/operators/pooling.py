"""Pools, and the windows that they share with convolutions."""

from collections.abc import Sequence

from edgesmith.errors import ModelError
from edgesmith.formats.tflite.arithmetic import activate
from edgesmith.formats.tflite.call import TfliteCall, handles
from edgesmith.ir import Tensor, Window, ops
from edgesmith.ir.extents import windows

_SAME, _VALID = 0, 1


def window_of(call: TfliteCall, size: Sequence[int], spatial: Sequence[int]) -> Window:
    axes = "DHW"[-len(size) :]
    strides = [call.option(f"Stride{axis}") for axis in axes]
    window = Window.of(size, strides, [call.option(f"Dilation{axis}Factor", 1) for axis in axes])
    padding = call.option("Padding")
    if padding not in (_SAME, _VALID):
        raise ModelError(f"its padding (number {padding}) is neither SAME nor VALID")
    if max(window.extents + window.strides) >= 2**16:
        raise ModelError(f"its window ({window}) is larger than the 65,535 that LiteRT can hold")
    return window.padded_same(spatial) if padding == _SAME else window


def window_over(
    call: TfliteCall, size: Sequence[int], x: Tensor, fill: float | None
) -> tuple[Tensor, Window]:
    """As `window_of`, for an image that may have ranges. It comes back as `windows.padded_same` leaves it."""
    window = window_of(call, size, x.shape[1:3])
    return (
        windows.padded_same(call.builder, x, window, fill) if call.option("Padding") == _SAME else (x, window)
    )


def _pool_window(call: TfliteCall, fill: float | None = None) -> tuple[Tensor, Window]:
    size = call.option("FilterHeight"), call.option("FilterWidth")
    return window_over(call, size, call.input(0, rank=4), fill)


@handles("AVERAGE_POOL_2D", "MAX_POOL_2D")
def pool(call: TfliteCall) -> Tensor:
    """Quantised pools work on stored values, whatever the output's scale."""
    op = ops.MaxPool if call.kind == "MAX_POOL_2D" else ops.AveragePool
    x, window = _pool_window(call, windows.least_value(call.input(0)) if op is ops.MaxPool else None)
    return activate(call, call.builder.add(op(window), x))


@handles("L2_POOL_2D")
def l2_pool(call: TfliteCall) -> Tensor:
    builder, (x, window) = call.builder, _pool_window(call)
    mean = builder.add(ops.AveragePool(window), builder.binary("mul", x, x))
    return activate(call, builder.unary("sqrt", mean))
