"""Resize and Upsample, one axis at a time."""

import math
from dataclasses import dataclass, replace

import numpy as np

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.formats import compose
from edgesmith.formats.onnx.builder import ImportBuilder
from edgesmith.formats.onnx.call import OnnxCall, Typed
from edgesmith.formats.onnx.operators.constants import places
from edgesmith.formats.onnx.registry import operator
from edgesmith.ir import Array, Tensor, ops
from edgesmith.ir.builder import axis_of
from edgesmith.ir.extents import size as sz
from edgesmith.ir.tensor import FLOAT, INT64, limits

_CROP = "tf_crop_and_resize"
_TRANSFORMS = (
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
    "tf_half_pixel_for_nn", _CROP,
)  # fmt: skip
_ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")


@dataclass(frozen=True)
class _Axis:
    axis: int
    length: int
    size: int
    scale: float
    region: tuple[float, float]

    def positions(self, transform: str) -> Array:
        """Where each output lies in the input. In float32, as runtimes do: it decides ties for `nearest`."""
        at, scale = places(self.size).astype(np.float32), np.float32(self.scale)
        last, gaps = self.length - 1, self.size - 1
        if transform in ("asymmetric", "tf_half_pixel_for_nn"):
            return np.asarray((at if transform == "asymmetric" else at + 0.5) / scale)
        if transform == _CROP:
            start, end = np.array(self.region, FLOAT)
            return np.asarray(
                start * last + at * (end - start) * last / gaps if gaps else at + (start + end) * last / 2
            )
        if transform == "align_corners":
            return np.asarray(at * last / max(gaps, 1))
        if transform == "pytorch_half_pixel" and not gaps:
            return at
        shift = (self.length - self.size / self.scale) / 2 if transform == "half_pixel_symmetric" else 0
        return np.asarray(shift + (at + 0.5) / scale - 0.5)


@operator("Resize", "Upsample", limits="32- and 64-bit integers in `nearest` mode only")
def resize(b: ImportBuilder, node: OnnxCall) -> Tensor:
    return _along_ranges(b, node) if b.varies(node[0]) else _at_fixed_sizes(b, node)


def _at_fixed_sizes(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x = node[0]
    mode = node.choice("mode", ("nearest", "linear", "bilinear", "cubic"))
    transform = node.choice("coordinate_transformation_mode", _TRANSFORMS, "asymmetric")
    if mode != "nearest" and not x.is_float:
        if x.dtype.kind not in "iu" or x.dtype.itemsize > 2:
            raise UnsupportedError(f"it interpolates {x.dtype} values, which only `nearest` takes")
        # The QOperator form resizes the stored values of a quantised tensor.
        if x.quant and x.quant.axis is None and x.dtype.itemsize == 1 and transform != _CROP:
            y = _resized(b, node, b.add(ops.Dequantize(), x), mode, transform)
            return b.add(ops.Quantize(x.dtype), y, quant=x.quant)
        y = _resized(b, node, b.cast(x, FLOAT), mode, transform)
        return b.cast(b.clamp(b.unary("round", y), *limits(x.dtype)), x.dtype)
    return _resized(b, node, x, mode, transform)


def _along_ranges(b: ImportBuilder, node: OnnxCall) -> Tensor:
    """By whole factors, where a position does not depend on the size. Padding repeats the edge, as taps do."""
    x, sizes = node[0], list(b.shape(node[0]))
    transform = node.choice("coordinate_transformation_mode", _TRANSFORMS, "asymmetric")
    if node.has_input(3) and node[3].size:
        axes = [axis_of(x, axis) for axis in node.ints("axes") or range(x.rank)]
        wanted = dict(zip(axes, node.sizes(3), strict=True))
        bounds = [size if isinstance(size, int) else sz.high(size) for size in wanted.values()]
        factors = (
            sz.exact_quotient(size, sizes[at]) for at, size in wanted.items() if at in b.varying_axes(x)
        )
        follows = all(isinstance(size, int) or at in b.varying_axes(x) for at, size in wanted.items())
        if not follows or not all(isinstance(factor, int) for factor in factors):
            raise b.refusal(x)
        node = replace(node, inputs=[*node.inputs[:3], Typed(b.constant(bounds, INT64), INT64)])
    is_copy = (
        node.text("mode") == "nearest"
        and transform == "asymmetric"
        and node.text("nearest_mode", "floor") == "floor"
    )
    for axis in _axes(node, transform):
        size = sizes[axis.axis]
        if isinstance(size, int):
            sizes[axis.axis] = axis.size
        elif axis.scale != 1 or transform == _CROP:
            if axis.scale % 1 or transform in ("align_corners", _CROP) or node.flag("exclude_outside"):
                raise b.refusal(node[0])
            sizes[axis.axis] = size * int(axis.scale)
            x = b.cut_off(x, axis.axis)
            with b.at_bounds():
                edge = b.binary("min", b.places(axis.length), b.scalar(sz.maximum(size - 1, 0)))
                x = x if is_copy else b.label(b.add(ops.Gather(axis.axis), x, edge), b.shape(x))
    whole = replace(node.typed(0), value=b.without_extents(x))
    return b.with_shape(_at_fixed_sizes(b, replace(node, inputs=[whole, *node.inputs[1:]])), sizes)


def _resized(b: ImportBuilder, node: OnnxCall, x: Tensor, mode: str, transform: str) -> Tensor:
    axes = _axes(node, transform)
    # Runtimes copy an image that keeps its size, even if its scales are not quite 1.
    if transform != _CROP and all(axis.size == axis.length for axis in axes):
        return x
    for axis in axes:
        if axis.size == axis.length and axis.scale == 1 and (transform != _CROP or axis.region == (0, 1)):
            continue
        positions = axis.positions(transform)
        x = _resize_axis(b, node, mode, x, axis, positions)
    # Afterwards, so that the filler is not blended into its neighbours along another axis.
    for axis in axes if transform == _CROP else ():
        positions = axis.positions(transform).reshape(-1, *[1] * (x.rank - axis.axis - 1))
        inside = (positions >= 0) & (positions <= axis.length - 1)
        if not inside.all():
            x = b.select(b.constant(inside), x, node.real("extrapolation_value"))
    return x


def _resize_axis(
    b: ImportBuilder, node: OnnxCall, mode: str, x: Tensor, axis: _Axis, positions: Array
) -> Tensor:
    if mode == "nearest":
        # Before opset 11 there is no attribute, and runtimes round up when they shrink.
        rounding = node.choice("nearest_mode", _ROUNDINGS, "ceil" if axis.scale < 1 else "floor")
        offset = {"round_prefer_floor": -0.5, "round_prefer_ceil": 0.5}.get(rounding, 0)
        function = np.ceil if rounding in ("ceil", "round_prefer_floor") else np.floor
        return compose.resize_nearest(b, x, axis.axis, function(positions.astype(np.float64) + offset))
    stretch = max(1 / axis.scale, 1) if node.flag("antialias") else 1
    excluded = node.flag("exclude_outside")
    if mode == "cubic":
        slope = node.real("cubic_coeff_a")
        return compose.resize_cubic(
            b, x, axis.axis, positions, slope=slope, stretch=stretch, exclude_outside=excluded
        )
    if stretch == 1:
        positions = np.clip(positions, 0, axis.length - 1)
    return compose.resize_linear(b, x, axis.axis, positions, stretch=stretch, exclude_outside=excluded)


def _axes(node: OnnxCall, transform: str) -> list[_Axis]:
    x = node[0]
    axes = [axis_of(x, axis) for axis in node.ints("axes") or range(x.rank)]
    lengths = [x.shape[axis] for axis in axes]
    regions = [(0.0, 1.0)] * len(axes)
    if transform == _CROP and node.has_input(1) and node[1].size:
        regions = [(start, end) for start, end in node.fixed(1).reshape(2, len(axes)).T.tolist()]
    sizes = node.fixed_ints(3)
    if sizes:
        scales, sizes = _from_sizes(node, lengths, sizes)
    else:
        scales = node.reals("scales") or node.fixed(2 if len(node.inputs) > 2 else 1).ravel().tolist()
        if len(scales) != len(axes) or not all(0 < scale < math.inf for scale in scales):
            raise ModelError(f"its scales {scales} must be {len(axes)} positive numbers")
        sizes = [int(np.float32(scale) * length) for scale, length in zip(scales, lengths, strict=True)]
    return [_Axis(*fields) for fields in zip(axes, lengths, sizes, scales, regions, strict=True)]


def _from_sizes(node: OnnxCall, lengths: list[int], sizes: list[int]) -> tuple[list[float], list[int]]:
    if len(sizes) != len(lengths) or min(sizes + lengths) < 1:
        raise ModelError(f"it cannot resize {lengths} to {sizes}")
    scales = [size / length for size, length in zip(sizes, lengths, strict=True)]
    policy = node.choice("keep_aspect_ratio_policy", ("stretch", "not_larger", "not_smaller"), "stretch")
    if policy == "stretch":
        return scales, sizes
    scale = min(scales) if policy == "not_larger" else max(scales)
    return [scale] * len(sizes), [int(scale * length + 0.5) for length in lengths]
