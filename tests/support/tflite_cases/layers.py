"""Convolutions, products, pools, reductions and norms."""

import numpy as np

from tests.support.tflite_builder import SAME, VALID
from tests.support.tflite_cases.common import (
    ALL,
    BYTES,
    FLOAT,
    SIGNED,
    activation,
    between,
    case,
    choice,
    fused,
    quant_for,
    sizes,
)


def parameters(net, x, shape, axis):
    """Weights with their output channels on `axis`, a bias, and a quantisation that fits the sums."""
    channels, depth = shape[axis], np.prod(shape) // shape[axis]
    if x.dtype == "float32":
        return net.random(shape), net.random([channels]), None
    if x.dtype == "uint8":
        scales, zero_point = quant_for(net, "uint8", 2)
        weights = net.random(shape, "uint8", (scales, zero_point))
    else:
        scales = np.array([quant_for(net, "int8", 2)[0] for _ in range(choice(net, 1, channels))])
        weights = net.constant(net.rng.integers(-127, 128, shape), "int8", (scales, 0, axis))
    wide = x.dtype == "int16"
    values = net.rng.integers(-5000, 5000, channels) * (256 if wide else 1)
    bias = net.constant(values, "int64" if wide else "int32", (scales * x.quant[0], 0))
    return weights, bias, quant_for(net, x.dtype, 10 * depth**0.5)


def geometry(net, dilated=True):
    """An input size, a kernel and options. Strides may exceed the kernel, and come with dilation."""
    kernel, padding = sizes(net, 2, 4), choice(net, SAME, VALID)
    dilations = sizes(net, 2, 3) if dilated else [1, 1]
    least = [1 if padding == SAME else (k - 1) * d + 1 for k, d in zip(kernel, dilations, strict=True)]
    options = {
        "padding": padding,
        "stride_h": between(net, 1, 4),
        "stride_w": between(net, 1, 3),
        **fused(net),
    }
    if dilated:
        options |= {"dilation_h_factor": dilations[0], "dilation_w_factor": dilations[1]}
    return [size + between(net, 0, 10) for size in least], kernel, options


@case(ALL)
def conv(net, dtype):
    size, kernel, options = geometry(net)
    groups, depth = choice(net, 1, 1, 2), between(net, 1, 9)
    x = activation(net, [between(net, 1, 2), *size, groups * depth], dtype)
    weights, bias, quant = parameters(net, x, [groups * between(net, 1, 9), *kernel, depth], 0)
    return net.op("CONV_2D", x, weights, bias, quant=quant, **options)


@case(ALL)
def depthwise(net, dtype):
    size, kernel, options = geometry(net)
    channels, multiplier = between(net, 1, 20), choice(net, 1, 1, 2, 3)
    x = activation(net, [between(net, 1, 2), *size, channels], dtype)
    weights, bias, quant = parameters(net, x, [1, *kernel, channels * multiplier], 3)
    return net.op("DEPTHWISE_CONV_2D", x, weights, bias, quant=quant, depth_multiplier=multiplier, **options)


@case(FLOAT)
def conv_3d(net, dtype):
    x = activation(net, [1, *(size + 2 for size in sizes(net, 3)), 2], dtype)
    strides = dict(zip(("stride_d", "stride_h", "stride_w"), sizes(net, 3, 2), strict=True))
    weights = net.random([*sizes(net, 3, 3), 2, 3])
    return net.op(
        "CONV_3D", x, weights, net.random([3]), padding=choice(net, SAME, VALID), **strides, **fused(net)
    )


@case(ALL)
def transpose_conv(net, dtype):
    output, kernel, options = geometry(net, dilated=False)
    strides = options["stride_h"], options["stride_w"]
    reaches = [1, 1] if options["padding"] == SAME else kernel
    size = [(n - k) // s + 1 for n, k, s in zip(output, reaches, strides, strict=True)]
    depth, channels = sizes(net, 2, 6)
    x = activation(net, [1, *size, depth], dtype)
    weights, bias, quant = parameters(net, x, [channels, *kernel, depth], 0)
    inputs = [net.ints([1, *output, channels]), weights, x, bias][: choice(net, 3, 4, 4)]
    return net.op("TRANSPOSE_CONV", *inputs, dtype=dtype, quant=quant, **options)


@case(ALL)
def dense(net, dtype):
    depth = choice(net, between(net, 1, 70), between(net, 1, 70), 1500)
    x = activation(net, [*sizes(net, between(net, 0, 2), 9), depth], dtype)
    weights, bias, quant = parameters(net, x, [between(net, 1, 40), depth], 0)
    options = {"keep_num_dims": choice(net, False, True), **fused(net)}
    return net.op("FULLY_CONNECTED", x, weights, choice(net, bias, bias, None), quant=quant, **options)


@case((*FLOAT, *SIGNED))
def batch_matmul(net, dtype):
    rows, depth, columns = sizes(net, 3, 12)
    adj_x, adj_y = choice(net, False, True), choice(net, False, True)
    a = activation(net, [2, 1, *([depth, rows] if adj_x else [rows, depth])], dtype)
    shape = [*choice(net, [], [3]), *([columns, depth] if adj_y else [depth, columns])]
    b = choice(net, net.input, net.random)(shape, dtype, quant_for(net, dtype, 2))
    return net.op(
        "BATCH_MATMUL", a, b, quant=quant_for(net, dtype, 10 * depth**0.5), adj_x=adj_x, adj_y=adj_y
    )


@case(ALL, "AVERAGE_POOL_2D", "MAX_POOL_2D")
@case(FLOAT, "L2_POOL_2D")
def pool(net, dtype, kind):
    size, kernel, options = geometry(net, dilated=False)
    x = activation(net, [between(net, 1, 2), *size, between(net, 1, 20)], dtype)
    return net.op(kind, x, filter_height=kernel[0], filter_width=kernel[1], **options)


@case(ALL, "MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN")
@case(("int32",), "MEAN", "SUM")
@case(("float32", "int32"), "REDUCE_PROD")
@case(("bool",), "REDUCE_ANY", "REDUCE_ALL")
def reduce(net, dtype, kind):
    x = activation(net, sizes(net, 4, 2 if kind == "REDUCE_PROD" else 9), dtype)
    axes = choice(net, [1, 2], [1, 2], [-1], [0, 2, 2], [2, 1])
    rescaled = kind in ("MEAN", "SUM") and choice(net, True, True, False)
    quant = quant_for(net, dtype, 4 if kind == "MEAN" else 60) if rescaled else x.quant
    return net.op(kind, x, net.ints(axes), quant=quant, keep_dims=choice(net, False, True))


@case((*FLOAT, *BYTES), "ARG_MAX", "ARG_MIN")
def arg(net, dtype, kind):
    x, wide = activation(net, sizes(net, 3, 30), dtype), choice(net, False, True)
    axis = net.ints([between(net, -3, 2)])
    return net.op(kind, x, axis, dtype="int64" if wide else "int32", output_type=4 if wide else 2)


@case(("float32", "int32"))
def cumsum(net, dtype):
    options = {"exclusive": choice(net, False, True), "reverse": choice(net, False, True)}
    return net.op("CUMSUM", net.input(sizes(net, 3), dtype), net.ints(between(net, -3, 2)), **options)


@case((*FLOAT, *BYTES))
def top_k(net, dtype):
    x = activation(net, [3, 40], dtype)
    outputs = [net.tensor((), dtype, x.quant), net.tensor((), "int32")]
    return net.call("TOPK_V2", [x, net.ints(between(net, 1, 40))], outputs)


@case(ALL)
def softmax(net, dtype):
    x = activation(net, [30, choice(net, 1, 2, 10, 100, 400)], dtype, 2 ** net.rng.uniform(-2, 8))
    quant = {"int8": (1 / 256, -128), "uint8": (1 / 256, 0), "int16": (2.0**-15, 0)}.get(dtype)
    return net.op("SOFTMAX", x, quant=quant, beta=choice(net, 1.0, 1.0, 0.3, 2.5))


@case(FLOAT)
def log_softmax(net, dtype):
    return net.op("LOG_SOFTMAX", activation(net, sizes(net, 3, 9), dtype))


@case((*FLOAT, *BYTES))
def l2_normalization(net, dtype):
    shape, quant = [40, choice(net, 1, 2, 16, 300)], quant_for(net, dtype)
    if quant is None:
        return net.op("L2_NORMALIZATION", net.input(shape), fused_activation_function=0)
    # Rows of every length, down to all zeros.
    values = quant[1] + np.round(net.rng.uniform(-1, 1, shape) * np.geomspace(0.4, 27, 40)[:, None])
    x = net.input(shape, dtype, quant, values)
    return net.op(
        "L2_NORMALIZATION", x, quant=(1 / 128, 128 * (dtype == "uint8")), fused_activation_function=0
    )


@case(ALL, "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def resize(net, dtype, kind):
    size = sizes(net, 2, 9)
    x = activation(net, [between(net, 1, 2), *size, 3], dtype)
    output = choice(
        net, sizes(net, 2, 25), sizes(net, 2, 25), [2 * n for n in size], [4 * n - 3 for n in size]
    )
    mode = choice(net, "align_corners", "half_pixel_centers")
    return net.op(kind, x, net.ints(output), **{mode: choice(net, True, True, False)})


@case(BYTES, "LOG_SOFTMAX", "SOFTMAX")
def softmax_in_steps(net, dtype, kind):
    x = activation(net, [60, choice(net, 1, 2, 10, 200)], dtype, 2 ** net.rng.uniform(0, 8))
    if kind == "SOFTMAX":
        return net.op(kind, x, dtype="int16", quant=(2.0**-16, -(2**15)), beta=choice(net, 1, 0.7))
    return net.op(kind, x, quant=(1 / 16, int(np.iinfo(dtype).max)))


@case(("int8", "int16"))
def quantised_product(net, dtype):
    x, axes = activation(net, [3, 40, 2], dtype, 3), choice(net, [0], [2], [0, 2])
    return net.op(
        "REDUCE_PROD", x, net.ints(axes), quant=quant_for(net, dtype, 4), keep_dims=choice(net, False, True)
    )


@case(BYTES)
def long_l2_normalization(net, dtype):
    x = net.input([2, 30_000], dtype, (0.1, np.iinfo(dtype).min))
    return net.op("L2_NORMALIZATION", x, quant=(1 / 128, 128 * (dtype == "uint8")))


@case(("int8",))
def matmul_to_int32(net, dtype):
    a, b = activation(net, [2, 5, 7], dtype), activation(net, [7, 3], dtype)
    return net.op(
        "BATCH_MATMUL",
        a,
        b,
        dtype="int32",
        quant=(choice(net, 0.01, a.quant[0] * b.quant[0]), 0),
        adj_x=False,
    )
