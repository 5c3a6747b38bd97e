"""Seeded networks of all that the TTA takes, and seeded machines to run them on."""

from typing import get_args

import numpy as np

from edgesmith.ir import Quant, Requant, Rounding, Window, ops
from edgesmith.ir.ops.attention import Heads
from edgesmith.targets.tta.core.features import Core
from edgesmith.targets.tta.hardware import UnitName
from edgesmith.targets.tta.plan.sizing import shortages
from tests.support.attention import attend, mask
from tests.support.layers import Layers


def _conv(b, x):
    zero = b.pick(0, 0, int(b.random.integers(-100, 100)))
    return b.conv(x, b.pick(1, 5, 8, 19, 32), b.window(x.shape, most=b.pick(1, 3, 5)), weight_zero_point=zero)


def _grouped(b, x):
    groups = b.pick(*(n for n in range(1, x.shape[-1] + 1) if x.shape[-1] % n == 0))
    return b.conv(x, groups * b.pick(1, 2, 3, 7 if groups < 5 else 1), b.window(x.shape), groups)


def _depthwise(b, x):
    return b.conv(x, x.shape[-1], b.window(x.shape), x.shape[-1])


def _line(b, x):
    line = b.reshape(x, (x.shape[0], -1, x.shape[-1]))
    y = b.conv(line, 6, Window.of([3], [b.pick(1, 2)], [b.pick(1, 2)], [2], [2]))
    return b.reshape(y, (y.shape[0], 1, -1, 6))


def _dense(b, x):
    return b.dense(x, b.pick(3, 16, 21))


def _requant(b, factor, quant):
    return Requant.of(factor, b.pick(*Rounding), quant.zero_point, b.least, b.greatest)


def _pool(b, x):
    window, quant = b.window(x.shape), b.some_quant()
    rescaled = ops.AveragePool(window, requant=_requant(b, 1 / window.taps, quant))
    average = ops.AveragePool(window, offset=0 if b.is_wide else b.pick(0, 128))
    op = b.pick(ops.MaxPool(window), average, rescaled)
    return b.add(op, x, quant=quant if op is rescaled else None)


def _reduce(b, x):
    axes = b.pick((1,), (2,), (3,))
    if b.pick(True, False):
        return b.add(ops.Reduce("max", axes), x)
    return b.add(ops.Reduce("sum", axes, _requant(b, 1 / x.shape[axes[0]], x.q)), x)


def _other(b, x):
    shape = b.pick((1,), x.shape[-1:], x.shape[-2:], [b.pick(1, size) for size in x.shape])
    constant = b.constant(b.random.integers(b.least, b.greatest, shape), b.dtype, quant=b.some_quant())
    pooled = b.pick(ops.MaxPool(Window.of(x.shape[1:3])), ops.Reduce("max", (3,)))
    return b.pick(
        lambda: constant, lambda: b.conv(x, x.shape[-1], Window.of([1, 1])), lambda: b.add(pooled, x)
    )()


def _residual(b, x):
    other = _other(b, x)
    return b.sum(*b.pick((x, other), (other, x)))


def _product(b, x):
    quant = b.some_quant()
    return b.add(ops.QuantMul(_requant(b, 1 / b.greatest, quant)), x, _other(b, x), quant=quant)


def _concat(b, x):
    return b.concat([x, b.clamp(x, -20, 90)], b.pick(1, 2, 3, 3))


def _activation(b, x):
    if b.is_wide:
        return b.clamp(x, -9000, 20000)
    return b.add(ops.Lookup(), x, b.constant(b.random.permutation(256) - 128, np.int8), quant=b.some_quant())


def _rescale(b, x):
    quant = b.some_quant()
    factors = b.random.uniform(0.4, 1.6, b.pick(1, x.shape[-1]))
    return b.add(ops.Rescale(_requant(b, factors, quant), b.dtype), x, quant=quant)


def _pad(b, x):
    return b.add(ops.Pad((0, 1, 3, b.pick(0, 0, 1)), (0, 2, 0, b.pick(0, 0, 5)), 7), x)


def _slice(b, x):
    return b.slice(x, {axis: slice(x.shape[axis] // 4, None, b.pick(1, 1, 2)) for axis in (1, 2, 3)})


def _transpose(b, x):
    y = b.add(ops.Transpose(tuple(b.random.permutation(4).tolist())), x)
    return b.reshape(y, y.shape if y.shape[0] < 3 else (1, -1, *y.shape[2:]))


def _broadcast(b, x):
    return b.add(ops.Broadcast(x.shape), b.add(ops.Reduce("max", (b.pick(1, 2, 3),)), x))


def _positions(b, x):
    """An axis, and where each output of a resizing lies along it."""
    axis, factor = b.pick(1, 2), b.pick(2, 2, 4, 1.5, 0.6, 1.37)
    return axis, (np.arange(np.ceil(x.shape[axis] * factor)) + 0.5) / factor - 0.5


def _nearest(b, x):
    axis, positions = _positions(b, x)
    places = b.pick(positions.round(), b.random.permutation(positions.round())).clip(0, x.shape[axis] - 1)
    return b.add(ops.Gather(axis), x, b.constant(places, np.int32))


def _linear(b, x):
    (axis, positions), bits = _positions(b, x), b.pick(2, 7, 14)
    places = (np.floor(positions)[:, None] + [0, 1]).clip(0, x.shape[axis] - 1)
    weights = (np.stack([1 - positions % 1, positions % 1], 1) * 2**bits).round()
    constants = b.constant(places, np.int32), b.constant(weights, np.int16)
    return b.add(ops.QuantResample(axis, bits, b.dtype), x, *constants, quant=x.quant)


def _norm(b, x):
    size = x.shape[-1] * b.pick(1, x.shape[-2])
    if size == 1:
        return _rescale(b, x)
    op = ops.QuantNormalise(
        1e-5, b.pick(True, True, False), 14 if b.is_wide else 22, b.least, b.greatest, b.dtype
    )
    gains, offsets = (b.random.integers(-most, most, size) for most in (2**15, 2**26))
    constants = b.constant(gains, np.int16), b.constant(offsets, np.int32)
    return b.reshape(b.add(op, b.reshape(x, (-1, size)), *constants, quant=b.some_quant()), x.shape)


def _matrix_product(b, x):
    depth, quant = x.shape[-1], b.some_quant()
    if b.is_wide:
        right = b.constant(
            b.random.integers(-128, 128, (x.shape[1], depth, 5)), np.int8, quant=Quant.of(0.1, 3)
        )
    else:
        right = b.add(ops.Transpose((0, 1, 3, 2)), b.pick(x, b.add(ops.Reduce("max", (1,)), x)))
    return b.add(ops.MatMul(_requant(b, 0.003 / depth, quant)), x, right, quant=quant)


def _attention(b, x):
    if b.is_wide:
        return _norm(b, x)
    heads, depth = b.pick(1, 2), b.pick(3, 8)
    tokens = b.dense(b.reshape(x, (x.shape[0], -1, x.shape[-1])), 3 * heads * depth)
    if tokens.shape[1] > 40:
        tokens = b.slice(tokens, {1: slice(0, b.pick(9, 40))})
    layouts, count = (Heads.packed(heads, depth, at * heads * depth) for at in range(3)), tokens.shape[1]
    bias = [mask(b, 1, b.pick(1, heads), b.pick(1, count), count) for _ in range(b.pick(0, 1))]
    y = attend(b, ops.Attention(*layouts, 1), tokens, tokens, tokens, *bias)
    return b.reshape(y, (y.shape[0], 1, *y.shape[1:]))


def _softmax(b, x):
    return _dense(b, x) if b.is_wide else b.add(ops.QuantSoftmax(), x, quant=Quant.of(1 / 256, -128))


LAYERS = (
    _conv, _grouped, _depthwise, _line, _dense, _pool, _reduce, _residual, _product, _concat, _activation,
    _rescale, _pad, _slice, _softmax, _transpose, _broadcast, _nearest, _linear, _norm, _matrix_product,
    _attention,
)  # fmt: skip


def random_network(seed, dtype="int8", layers=None):
    """Every layer's result is an output or leads to one. By default it has eight layers."""
    b = Layers(seed, dtype)
    made = [b.feed(b.pick(1, 1, 1, 2), b.pick(5, 9, 14), b.pick(4, 7, 13), b.pick(1, 3, 6, 12))]
    for at, layer in enumerate(layers or [b.pick(_conv, _pool, *LAYERS) for _ in range(8)]):
        x = b.pick(*(tensor for tensor in made[-3:] if tensor.size < 6000), made[0])
        with b.source(f"{layer.__name__[1:]}{at}"):
            made.append(layer(b, x))
    read = {tensor for node in b.nodes for tensor in node.inputs}
    return b.model(*dict.fromkeys([b.pick(*made[1:]), *(tensor for tensor in made if tensor not in read)]))


def least_memories(model, hardware):
    """The sizes that the compiler's message gives for a machine with next to no memory."""
    tiny = dict.fromkeys(("image_bytes", "weight_bytes", "bias_bytes"), 1)
    short = shortages(model.graph.nodes, Core.model_validate(hardware | tiny))
    return tiny | {name: need for name, (need, _) in short.items()}


def random_machine(seed, model, slack=None):
    """Each memory is `slack` times the least that the model needs: 1 pages everything."""
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    requant, buses = pick(1, 2, 3, 4, 8, 16), pick(1, 2, 3, 4, 6, 8, 10)
    shared = int(random.integers(vector_buses := min(pick(1, 2, 4), buses)))
    hardware = {
        "lanes": requant * pick(2, 4, 6),
        "requant_lanes": requant,
        "buses": buses,
        "vector_buses": vector_buses,
        "connections": {
            unit: [bus for bus in range(buses) if bus == shared or pick(True, False)]
            for unit in get_args(UnitName)
            if pick(True, False, False)
        },
        "immediate_bits": pick(6, 8, 12),
        "register_files": pick(1, 2),
        "registers": pick(24, 32),
        "read_ports": pick(1, 2),
        "write_ports": pick(1, 2),
        "hardware_loops": pick(True, True, False),
        "delay_slots": pick(0, 1, 3),
        "config_bytes": pick(256, 333, 1024),
        "external_bytes_per_cycle": pick(1, 8, 64),
        "external_latency": pick(0, 32, 300),
        "dma_queue": pick(1, 4, 15),
    }
    hardware |= {
        f"{unit}_latency": pick(1, 2, 3, 4, 6, 8)
        for unit in ("alu", "load", "mac", "pool", "requant", "table")
    }
    least = least_memories(model, hardware)
    return hardware | {name: size * (slack or pick(1, 3, 10, 100)) for name, size in least.items()}
