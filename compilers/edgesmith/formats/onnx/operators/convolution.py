"""Convolutions. ONNX is channels-first, so each is wrapped in transposes, which a pass cancels."""

import math
from collections.abc import Sequence

import numpy as np

from edgesmith.errors import ModelError
from edgesmith.formats import compose
from edgesmith.formats.onnx.builder import ImportBuilder
from edgesmith.formats.onnx.call import OnnxCall
from edgesmith.formats.onnx.operators.indexing import scatter
from edgesmith.formats.onnx.registry import operator
from edgesmith.ir import Quant, Tensor, Window, ops
from edgesmith.ir.extents import size as sz
from edgesmith.ir.extents import windows
from edgesmith.ir.tensor import INT32


def auto_pad(node: OnnxCall) -> str:
    return node.choice("auto_pad", ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""), "NOTSET")


def explicit_window(node: OnnxCall, size: Sequence[int]) -> Window:
    if not size:
        raise ModelError("its window has no axes")
    pads = node.ints("pads") if auto_pad(node) in ("NOTSET", "") else None
    before, after = (pads[: len(size)], pads[len(size) :]) if pads else (None, None)
    return Window.of(size, node.ints("strides") or None, node.ints("dilations") or None, before, after)


def window_of(
    node: OnnxCall, size: Sequence[int], x: Tensor, fill: float | None = None
) -> tuple[Tensor, Window]:
    """The node's window over `x`, which is channels-last, with `x` as `windows.padded_same` leaves it."""
    window = explicit_window(node, size)
    if x.rank != window.rank + 2:
        raise ModelError(f"a {window.rank}-D window needs an input of rank {window.rank + 2}, not {x.rank}")
    if auto_pad(node).startswith("SAME"):
        return windows.padded_same(node.builder, x, window, fill, extra_before=auto_pad(node) == "SAME_LOWER")
    return x, window


def without_skipped(
    b: ImportBuilder, node: OnnxCall, x: Tensor, size: Sequence[int], slack: int = 0
) -> Tensor:
    """A stride larger than the kernel can make SAME padding negative. ONNX Runtime then crops the input.

    Its convolutions crop as if there were one pixel less to spare than its pools do: that is the `slack`.
    """
    window = window_of(node, size, b.without_extents(x))[1]
    cuts = {}
    for axis, length in enumerate(x.shape[1:-1] if auto_pad(node).startswith("SAME") else ()):
        if window.strides[axis] - window.extents[axis] - slack > 1:
            b.require_fixed(x, 1 + axis)
        spare = (length - 1) % window.strides[axis] + 1 - window.extents[axis]
        skipped = (spare - slack - (auto_pad(node) == "SAME_LOWER")) // 2
        if skipped > 0:
            cuts[1 + axis] = slice(skipped, length - spare + skipped)
    if cuts:
        b.note(
            f'The SAME padding of node "{b.sources[0]}" is negative, so its input is cropped as ONNX Runtime '
            "crops it. TensorFlow would start at the first pixel: export explicit pads to be sure."
        )
    return b.slice(x, cuts)


def _kernel(node: OnnxCall, weights: Tensor) -> Sequence[int]:
    stated = node.ints("kernel_shape")
    if stated and tuple(stated) != weights.shape[2:]:
        raise ModelError(f"its kernel_shape {stated} does not match its weights {weights}")
    return weights.shape[2:]


def seen_by(b: ImportBuilder, node: OnnxCall, x: Tensor, weights: Tensor) -> tuple[Tensor, Window]:
    """The channels-last image that a convolution of x slides over, and its window."""
    size = _kernel(node, weights)
    image = without_skipped(b, node, b.move_axis(x, 1, -1), size, slack=1)
    return window_of(node, size, image, image.zero_point)


def convolve(b: ImportBuilder, node: OnnxCall, x: Tensor, weights: Tensor, bias: Tensor | None) -> Tensor:
    filters = b.move_axis(b.stored(weights, 0), 1, -1)
    image, window = seen_by(b, node, x, weights)
    return b.move_axis(compose.conv(b, image, filters, bias, window, node.integer("group", 1)), -1, 1)


@operator("Conv")
def conv(b: ImportBuilder, node: OnnxCall) -> Tensor:
    return convolve(b, node, node[0], node[1], node.optional(2))


@operator("ConvTranspose")
def conv_transpose(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x, groups = b.move_axis(node[0], 1, -1), node.integer("group")
    window = explicit_window(node, _kernel(node, node[1]))
    if x.rank != node[1].rank or groups < 1 or x.shape[-1] != node[1].shape[0] or x.shape[-1] % groups:
        raise ModelError(f"its weights {node[1]}, in {groups} groups, do not fit {node[0]}")
    before, output = _transposed_extent(node, window, x.shape[1:-1])
    filters = _by_output_channel(b, node[1], groups)
    bias = b.stored(node[2], 0) if node.has_input(2) else None
    if node.ints("output_shape"):
        b.require_fixed(x, *range(1, x.rank))
    sizes, whole = b.shape(x), b.without_extents(b.masked(x, x.zero_point, windows.ranged_space(b, x)))
    y = compose.transposed_conv(
        b, whole, filters, bias, strides=window.strides, dilations=window.dilations, before=before, output=output,
        groups=groups,
    )  # fmt: skip
    axes = zip(output, sizes[1:], x.shape[1:], window.strides, strict=False)
    space = [most - (bound - size) * stride for most, size, bound, stride in axes]
    for size in space:
        b.require_natural(size - 1)
    y = b.with_shape(y, (sizes[0], *(sz.maximum(size, 1) for size in space), y.shape[-1]))
    return b.move_axis(y, -1, 1)


def _by_output_channel(b: ImportBuilder, weights: Tensor, groups: int) -> Tensor:
    """Weights [C, M / groups, *window] as [M, *window, C / groups], still quantised if they can be."""
    depthwise = weights.shape[0] == groups
    weights = b.stored(weights, 0, 1) if depthwise else b.stored(weights, 1)
    quant, width = weights.quant, weights.shape[1]
    if quant and quant.axis is not None:
        channels = np.arange(groups * width)
        source = channels // width if quant.axis == 0 else channels % width
        quant = Quant.of(np.take(quant.scales, source), np.take(quant.zero_points, source), 0)
    grouped = b.move_axis(b.reshape(weights, (groups, -1, *weights.shape[1:])), 1, -1)
    return b.add(ops.Reshape((groups * width, *grouped.shape[2:])), grouped, quant=quant)


def _transposed_extent(node: OnnxCall, window: Window, space: Sequence[int]) -> tuple[list[int], list[int]]:
    """How much is cut from the start of the full result, and the output's size."""
    extra = node.ints("output_padding") or [0] * window.rank
    axes = zip(space, window.strides, window.extents, extra, strict=True)
    full = [(length - 1) * stride + extent + more for length, stride, extent, more in axes]
    output = (node.ints("output_shape") or [])[-window.rank :]
    if not output and auto_pad(node).startswith("SAME"):
        output = [length * stride for length, stride in zip(space, window.strides, strict=True)]
    if not output:
        cuts = zip(full, window.before, window.after, strict=True)
        return list(window.before), [size - lead - tail for size, lead, tail in cuts]
    odd_before = auto_pad(node) != "SAME_UPPER"
    return [(max(size - kept, 0) + odd_before) // 2 for size, kept in zip(full, output, strict=True)], output


@operator("Col2Im")
def columns_to_image(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x, space, window = node[0], node.required_ints(1), explicit_window(node, node.required_ints(2))
    batch, channels, pixels = x.shape[0], x.shape[1] // window.taps, math.prod(space)
    # One more row than the image has pixels takes whatever falls on the padding.
    canvas = b.broadcast(b.constant(0, x.dtype), (pixels + 1, batch * channels))
    blocks = math.prod(window.output((1, *space, 1)))
    columns = b.reshape(x, (batch * channels, window.taps * blocks))
    numbered = np.arange(pixels).reshape(1, *space, 1)
    rows = b.constant([seen for _, seen in window.slide(numbered, pixels)], INT32)
    summed = scatter(b, canvas, 1, rows, b.transpose(columns, (1, 0)), "add")
    return b.reshape(b.transpose(b.slice(summed, {0: slice(pixels)}), (1, 0)), (batch, channels, *space))
