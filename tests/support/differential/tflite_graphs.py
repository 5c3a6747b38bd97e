"""Random chains of TFLite operators, mostly quantised, and the single-operator cases among them."""

import copy

import numpy as np

from tests.support.oracles import litert
from tests.support.tflite_builder import SAME, VALID, Net, pack
from tests.support.tflite_cases import CASES, build
from tests.support.tflite_cases.common import activation, between, choice, fused, quant_for
from tests.support.tflite_cases.layers import parameters

MAX_ELEMENTS = 6000
STEPS = []


def step(weight=1):
    def register(function):
        STEPS.extend([function] * weight)
        return function

    return register


def _window(net, shape):
    """A kernel that fits the image, and its operator's options."""
    kernel = [between(net, 1, min(size, 5)) for size in shape[1:3]]
    strides = {"stride_h": choice(net, 1, 1, 2, 3), "stride_w": choice(net, 1, 1, 2, 3)}
    return kernel, {"padding": choice(net, SAME, VALID), **strides, **fused(net)}


def _dilations(net, shape, kernel):
    gaps = [choice(net, 1, 1, 2) if 2 * k <= size else 1 for k, size in zip(kernel, shape[1:3], strict=True)]
    return {"dilation_h_factor": gaps[0], "dilation_w_factor": gaps[1]}


def _weights(net, x, shape, axis):
    """As `parameters`, with an output range that follows the input's, so that a chain does not saturate."""
    weights, bias, quant = parameters(net, x, shape, axis)
    if quant is None:
        depth = np.prod(shape) // shape[axis]
        return net.constant(net.rng.standard_normal(shape) / depth**0.5, "float32"), bias, None
    steps = 2 ** (8 * np.dtype(x.dtype).itemsize)
    return weights, bias, (float(np.float32(quant[0] * x.quant[0] * steps / 12)), quant[1])


@step(4)
def convolution(net, x, shape):
    kernel, options = _window(net, shape)
    weights, bias, quant = _weights(net, x, [choice(net, 1, 3, 8, 17, 32), *kernel, shape[3]], 0)
    return net.op("CONV_2D", x, weights, bias, quant=quant, **options, **_dilations(net, shape, kernel))


@step(3)
def depthwise(net, x, shape):
    (kernel, options), multiplier = _window(net, shape), choice(net, 1, 1, 1, 2)
    weights, bias, quant = _weights(net, x, [1, *kernel, shape[3] * multiplier], 3)
    options |= _dilations(net, shape, kernel)
    return net.op("DEPTHWISE_CONV_2D", x, weights, bias, quant=quant, depth_multiplier=multiplier, **options)


@step(2)
def transposed_convolution(net, x, shape):
    kernel, channels = choice(net, 2, 3, 4, 4), between(net, 1, 6)
    weights, bias, quant = _weights(net, x, [channels, kernel, kernel, shape[3]], 0)
    size = net.ints([shape[0], 2 * shape[1], 2 * shape[2], channels])
    options = {"padding": SAME, "stride_h": 2, "stride_w": 2}
    return net.op("TRANSPOSE_CONV", size, weights, x, bias, dtype=x.dtype, quant=quant, **options)


@step(2)
def dense(net, x, shape):
    weights, bias, quant = _weights(net, x, [choice(net, 1, 7, 16, 33), shape[3]], 0)
    return net.op("FULLY_CONNECTED", x, weights, bias, quant=quant, keep_num_dims=True, **fused(net))


@step(3)
def pool(net, x, shape):
    kernel, options = _window(net, shape)
    kind = choice(net, "AVERAGE_POOL_2D", "MAX_POOL_2D")
    return net.op(kind, x, filter_height=kernel[0], filter_width=kernel[1], **options)


@step()
def mean(net, x, shape):
    return net.op("MEAN", x, net.ints(choice(net, [1, 2], [1, 2], [2], [3])), keep_dims=True)


@step(4)
def arithmetic(net, x, shape):
    kind = choice(net, "ADD", "ADD", "SUB", "MUL")
    other_shape = choice(net, shape, shape, [choice(net, size, 1) for size in shape])
    alike = [ref for ref, known in net.earlier if known == other_shape]
    fresh = choice(net, net.input, net.random, *[lambda *_: choice(net, *alike)] * bool(alike))
    other = fresh(other_shape, x.dtype, x.quant and (x.quant[0] * choice(net, 1, 0.7, 2), x.quant[1]))
    quant = None
    if x.quant:
        half_range = other.quant[0] * 2 ** (8 * np.dtype(x.dtype).itemsize - 1)
        scale = x.quant[0] * half_range if kind == "MUL" else x.quant[0] + other.quant[0]
        quant = float(np.float32(scale)), quant_for(net, x.dtype)[1]
    options = {"pot_scale_int16": False} if kind != "MUL" else {}
    return net.op(
        kind, *[x, other][:: choice(net, 1, -1)], dtype=x.dtype, quant=quant, **options, **fused(net)
    )


@step(3)
def crop(net, x, shape):
    ends = [
        sorted(net.rng.integers(0, size, 2)) if choice(net, True, False) else (0, size - 1) for size in shape
    ]
    steps = [choice(net, 1, 1, 1, 2, 3) for _ in shape]
    limits = ([low for low, _ in ends], [high + 1 for _, high in ends], steps)
    return net.op("STRIDED_SLICE", x, *map(net.ints, limits), begin_mask=0)


@step(2)
def pad(net, x, shape):
    pads = net.rng.integers(0, 3, (4, 2)) * np.array([[0], [1], [1], [choice(net, 0, 1)]])
    return net.op("PAD", x, net.ints(pads))


@step(2)
def concatenation(net, x, shape):
    axis, other = choice(net, 0, 1, 2, 3, 3), list(shape)
    other[axis] = between(net, 1, 4)
    parts = [x, choice(net, x, net.input(other, x.dtype, x.quant))]
    return net.op("CONCATENATION", *parts[:: choice(net, 1, -1)], axis=axis)


@step()
def transposition(net, x, shape):
    return net.op("TRANSPOSE", x, net.ints(choice(net, [0, 2, 1, 3], [0, 3, 1, 2], net.rng.permutation(4))))


@step()
def reshape(net, x, shape):
    return net.op(
        "RESHAPE", x, net.ints([shape[0], *choice(net, (1, 1, -1), (-1, 1, shape[3]), (1, -1, shape[3]))])
    )


@step()
def resize(net, x, shape):
    size = net.ints([choice(net, 2 * n, between(net, 1, 14)) for n in shape[1:3]])
    kind = choice(net, "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
    return net.op(
        kind, x, size, **{choice(net, "align_corners", "half_pixel_centers"): choice(net, True, False)}
    )


@step(2)
def unary(net, x, shape):
    kind = choice(net, "RELU", "RELU6", "LEAKY_RELU", "RELU" if x.dtype == "int16" else "HARD_SWISH")
    return net.op(kind, x, **({"alpha": 0.2} if kind == "LEAKY_RELU" else {}))


@step()
def probabilities(net, x, shape):
    quant = {"int8": (1 / 256, -128), "uint8": (1 / 256, 0), "int16": (2.0**-15, 0)}.get(x.dtype)
    return (
        net.op("SOFTMAX", x, quant=quant, beta=1.0)
        if choice(net, True, False)
        else net.op("LOGISTIC", x, quant=quant)
    )


def chain(seed, most_operators, dtypes):
    net = Net(np.random.default_rng(seed))
    net.unit, dtype = choice(net, 1, 1.1, 4 / 3), choice(net, *dtypes)
    shape = [
        choice(net, 1, 1, 2),
        between(net, 1, 12),
        between(net, 1, 12),
        choice(net, 1, 2, 3, 4, 8, 13, 16, 32),
    ]
    x, title = activation(net, shape, dtype), f"{dtype}{shape}"
    net.earlier = [(x, shape)]
    for _ in range(between(net, 1, most_operators)):
        function = choice(net, *STEPS)
        x, title = function(net, x, shape), f"{title} {function.__name__}"
        shape = list(litert(net.finish(x).to_bytes(), net.feeds)[x.name].shape)
        net.earlier.append((x, shape))
        if np.prod(shape) > MAX_ELEMENTS:
            break
    return net, title


def single_operator(seed):
    name = list(CASES)[seed % len(CASES)]
    return build(name, seed), name


class TfliteGraphs:
    """Graphs side by side in one model. Each one's names start with its seed. `make(seed)` gives a Net and a title."""

    suffix = ".tflite"

    def __init__(self, seeds, make):
        whole = Net()
        self.feed, self.titles = {}, {}
        for seed in seeds:
            net, self.titles[seed] = make(seed)
            _append(whole, net, f"{seed}_")
            self.feed |= {f"{seed}_{name}": value for name, value in net.feeds.items()}
        self.content = pack(whole.model)

    def expected(self):
        return litert(self.content, self.feed)


def _append(whole, net, prefix):
    model, graph = whole.model, whole.graph

    def moved(indices):
        return [index + len(graph.tensors) * (index >= 0) for index in indices]

    for operator in map(copy.copy, net.graph.operators):
        operator.opcodeIndex += len(model.operatorCodes)
        for part in ("inputs", "outputs", "intermediates"):
            setattr(operator, part, moved(getattr(operator, part)))
        graph.operators.append(operator)
    graph.inputs += moved(net.graph.inputs)
    graph.outputs += moved(net.graph.outputs)
    for tensor in map(copy.copy, net.graph.tensors):
        tensor.name, tensor.buffer = (
            prefix + tensor.name,
            tensor.buffer and tensor.buffer + len(model.buffers),
        )
        graph.tensors.append(tensor)
    model.operatorCodes += net.model.operatorCodes
    model.buffers += net.model.buffers
