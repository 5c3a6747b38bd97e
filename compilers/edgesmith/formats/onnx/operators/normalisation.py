"""Normalisation layers."""

import math

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.formats import compose
from edgesmith.formats.onnx.builder import ImportBuilder
from edgesmith.formats.onnx.call import OnnxCall, Result, Typed
from edgesmith.formats.onnx.registry import operator
from edgesmith.formats.onnx.types import dtype_of, held_type
from edgesmith.ir import Tensor, ops
from edgesmith.ir.builder import axis_of
from edgesmith.ir.extents import movement


def _per_channel(b: ImportBuilder, values: Tensor, x: Tensor) -> Tensor:
    """Shaped to broadcast along axis 1 of x. Opset 7 also allows one value per element of a sample."""
    if values.shape != x.shape[1:] and values.shape != (x.shape[1:2] or (1,)):
        raise ModelError(f"{values} does not have one value per channel of {x}")
    return b.reshape(values, values.shape + (1,) * (x.rank - 1 - values.rank))


def _scale_and_shift(b: ImportBuilder, x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return b.binary("add", b.binary("mul", x, _per_channel(b, scale, x)), _per_channel(b, shift, x))


def _standardised(b: ImportBuilder, x: Tensor, lead: tuple[int, ...], epsilon: float) -> Tensor:
    """With zero mean and unit variance within each of the blocks that `lead` counts."""
    if any(axis >= len(lead) for axis in b.varying_axes(x)):
        last = len(lead) - 1
        is_split = lead != x.shape[: len(lead)]
        blocks = b.reshape(x, (*lead, x.shape[last] // lead[last], *x.shape[len(lead) :])) if is_split else x
        axes = range(len(lead), blocks.rank)
        centred = b.binary("sub", blocks, b.reduce("mean", blocks, axes))
        variance = b.reduce("mean", b.binary("mul", centred, centred), axes)
        factor = b.binary("div", 1, b.unary("sqrt", b.binary("add", variance, epsilon)))
        return b.reshape(b.binary("mul", centred, factor), x.shape)
    return b.reshape(b.add(ops.Normalise(epsilon), b.reshape(x, (*lead, -1))), x.shape)


@operator("BatchNormalization", limits="Training mode from opset 14 on")
def batch_norm(b: ImportBuilder, node: OnnxCall) -> Tensor | list[Tensor]:
    if node.flag("training_mode"):
        return _by_batch_statistics(b, node)
    if node.wants(1):
        raise UnsupportedError("it is in training mode; export the model for inference")
    scale = b.binary("div", node[1], b.unary("sqrt", b.binary("add", node[4], node.real("epsilon"))))
    return _scale_and_shift(b, node[0], scale, b.binary("sub", node[2], b.binary("mul", node[3], scale)))


def _by_batch_statistics(b: ImportBuilder, node: OnnxCall) -> list[Tensor]:
    """As PyTorch also exports a layer that keeps no running statistics."""
    b.note(f'"{b.sources[0]}" is in training mode, so it normalises by the statistics of each batch.')
    x, momentum = node[0], node.real("momentum")
    axes = [0, *range(2, x.rank)]
    mean = b.reduce("mean", x, axes)
    centred = b.binary("sub", x, mean)
    variance = b.reduce("mean", b.binary("mul", centred, centred), axes)
    y = b.binary("div", centred, b.unary("sqrt", b.binary("add", variance, node.real("epsilon"))))
    running = [
        b.binary(
            "add", b.binary("mul", old, momentum), b.binary("mul", b.reshape(new, old.shape), 1 - momentum)
        )
        for old, new in ((node[3], mean), (node[4], variance))
    ]
    return [_scale_and_shift(b, y, node[1], node[2]), *running]


@operator("InstanceNormalization")
def instance_norm(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x = node[0]
    return _scale_and_shift(b, _standardised(b, x, x.shape[:2], node.real("epsilon")), node[1], node[2])


@operator("GroupNormalization")
def group_norm(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x, groups = node[0], node.integer("num_groups")
    if x.rank < 2 or groups < 1 or x.shape[1] % groups:
        raise ModelError(f"it cannot cut the channels of {x} into {groups} groups")
    scale, shift = node[1], node[2]
    if node.opset < 21 and scale.size == groups:
        group_of = [channel * groups // x.shape[1] for channel in range(x.shape[1])]
        scale, shift = compose.take(b, scale, 0, group_of), compose.take(b, shift, 0, group_of)
    return _scale_and_shift(b, _standardised(b, x, (x.shape[0], groups), node.real("epsilon")), scale, shift)


@operator("LayerNormalization")
def layer_norm(b: ImportBuilder, node: OnnxCall) -> list[Result]:
    x, axis, epsilon = node[0], axis_of(node[0], node.integer("axis", -1)), node.real("epsilon", 1e-5)
    y = b.binary("mul", _standardised(b, x, x.shape[:axis], epsilon), node[1])
    y = b.binary("add", y, node[2]) if node.has_input(2) else y
    if not node.wants(1) and not node.wants(2):
        return [y]
    mean = b.reduce("mean", x, range(axis, x.rank))
    centred = b.binary("sub", x, mean)
    variance = b.reduce("mean", b.binary("mul", centred, centred), range(axis, x.rank))
    inverse = b.binary("div", 1, b.unary("sqrt", b.binary("add", variance, epsilon)))
    dtype = dtype_of(node.integer("stash_type", 1))
    return [y, *(Typed(b.cast(stashed, held_type(dtype)), dtype) for stashed in (mean, inverse))]


@operator("SimplifiedLayerNormalization", limits="ONNX Runtime's RMS norm, without its deviation output")
def simplified_layer_norm(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x, sizes = node[0], b.shape(node[0])
    rows = movement.reshape(b, x, (*sizes[: axis_of(x, node.integer("axis", -1))], -1))
    y = b.add(ops.Normalise(node.real("epsilon", 1e-5), centred=False), rows)
    return b.binary("mul", movement.reshape(b, y, sizes), node[1])


@operator(
    "com.microsoft.SkipLayerNormalization",
    "com.microsoft.SkipSimplifiedLayerNormalization",
    limits="Without its mean and deviation outputs",
)
def skip_layer_norm(b: ImportBuilder, node: OnnxCall) -> list[Tensor | None]:
    centred = node.source.kind == "SkipLayerNormalization"
    shift, bias = (node.optional(3), node.optional(4)) if centred else (None, node.optional(3))
    total = b.binary("add", b.binary("add", node[0], bias) if bias else node[0], node[1])
    y = b.binary("mul", b.add(ops.Normalise(node.real("epsilon", 1e-12), centred), total), node[2])
    return [b.binary("add", y, shift) if shift else y, None, None, total]


@operator("ImageScaler", limits="Left over in models that were converted from Core ML")
def scale_image(b: ImportBuilder, node: OnnxCall) -> Tensor:
    scaled, bias = b.binary("mul", node[0], node.real("scale", 1)), node.reals("bias")
    return b.binary("add", scaled, _per_channel(b, b.constant(bias), scaled)) if bias else scaled


@operator("LRN")
def local_response_norm(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x, size = b.move_axis(node[0], 1, -1), node.integer("size")
    energy = compose.sum_neighbours(b, b.binary("mul", x, x), (size - 1) // 2, math.ceil((size - 1) / 2))
    base = b.binary("add", b.binary("mul", energy, node.real("alpha") / size), node.real("bias"))
    return b.move_axis(b.binary("div", x, b.binary("pow", base, node.real("beta"))), -1, 1)


@operator("LpNormalization")
def unit_length(b: ImportBuilder, node: OnnxCall) -> Tensor:
    if node.integer("p") not in (1, 2):
        raise ModelError(f"its p is {node.integer('p')}, and must be 1 or 2")
    return divided_by(b, node[0], norm(b, node[0], node.integer("axis"), node.integer("p")))


def norm(b: ImportBuilder, x: Tensor, axis: int, order: int) -> Tensor:
    if order == 1:
        return b.reduce("sum", b.unary("abs", x), [axis])
    return b.unary("sqrt", b.reduce("sum", b.binary("mul", x, x), [axis]))


def divided_by(b: ImportBuilder, x: Tensor, size: Tensor) -> Tensor:
    """Divides by a norm. A vector whose norm is zero stays as it is."""
    return b.binary("div", x, b.select(b.binary("eq", size, 0), 1, size))
