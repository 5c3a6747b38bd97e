"""Every HVX kernel against the interpreter, over edge sizes: whole, in rows, and at odd addresses."""

import numpy as np
import pytest

import edgesmith
from edgesmith.errors import BudgetError
from edgesmith.ir import Quant, Requant, Rounding, Window, ops
from tests.support.layers import Layers, check

pytestmark = pytest.mark.usefixtures("emulator")

CHANNELS = (1, 2, 3, 4, 8, 9, 16, 24, 32, 33, 64, 96, 128, 130, 200)
SAME = Window.of((3, 3), before=(1, 1), after=(1, 1))


def image(b, channels):
    return b.feed(b.pick(1, 1, 1, 2), b.pick(1, 4, 7), b.pick(1, 5, 8, 12, 19), channels)


def weight_zeros(b, channels):
    return b.pick(0, 0, 0, -77, -128, 127, b.random.integers(-128, 128, channels))


def convolutions(b):
    for _ in range(10):
        groups = b.pick(1, 1, 1, 2, 3)
        x, channels = image(b, b.pick(*CHANNELS[:10]) * groups), b.pick(*CHANNELS) * groups
        window = b.pick(b.window(x.shape), b.window(x.shape, 5), Window.of((1, 1)))
        yield b.conv(x, channels, window, groups, weight_zero_point=weight_zeros(b, channels))
    yield b.dense(b.feed(1, b.pick(5, 64, 101)), b.pick(2, 70, 300))
    yield b.dense(b.feed(b.pick(1, 2), b.pick(13, 150), b.pick(20, 51, 136)), b.pick(7, 19, 128))


def depthwise(b):
    for _ in range(10):
        channels = b.pick(*CHANNELS[1:])
        x = image(b, channels)
        window = b.pick(b.window(x.shape), b.window(x.shape, 5), SAME)
        yield b.conv(x, channels, window, channels, weight_zero_point=weight_zeros(b, channels))


def pools(b):
    for _ in range(5):
        x = image(b, b.pick(*CHANNELS))
        yield b.add(ops.MaxPool(b.window(x.shape)), x)
        window = b.pick(b.window(x.shape, 4), b.window(x.shape), Window.of(x.shape[1:3]))
        yield b.add(ops.AveragePool(window, offset=b.pick(0, 128)), x)
        requant = Requant.of(1.3 / window.taps, b.pick(*Rounding), 5, -128, 127)
        yield b.add(ops.AveragePool(window, requant=requant), x, quant=Quant.of(0.1, 5))


def elementwise(b):
    for _ in range(4):
        shape = (1, b.pick(1, 3, 16), b.pick(1, 43, 128, 300))
        yield b.sum(b.feed(*shape), b.feed(*shape))
        quant = b.some_quant()
        requant = Requant.of(b.pick(0.5, 0.37, 2.5), b.pick(*Rounding), quant.zero_point, -128, 127)
        yield b.add(ops.Rescale(requant), b.feed(*shape), quant=quant)
        table = b.constant(b.random.integers(-128, 128, 256), np.int8)
        yield b.add(ops.Lookup(), b.feed(*shape), table, quant=quant)
        yield b.clamp(b.feed(*shape), -5, b.pick(90, 127))


def assert_vectorised(bundle):
    assert [step.op for step in bundle.report.steps if "loops" in step.kernel] == []


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("family", [convolutions, depthwise, pools, elementwise])
def test_kernels_match_the_interpreter(family, seed):
    b = Layers(seed, "int8")
    bundle = check(b.model(*family(b)), target="dsp")
    assert_vectorised(bundle)
    assert bundle.report.memory.stack_bytes < 4096


def test_functions_of_a_byte_fuse_where_the_vectors_are_full():
    b = Layers(0, "int8")

    def mapped(x):
        table = b.constant(b.random.permutation(256) - 128, np.int8)
        x, quant = b.add(ops.Lookup(), x, table, quant=b.some_quant()), b.some_quant()
        return b.add(ops.Rescale(Requant.of(0.7, Rounding.EVEN, quant.zero_point, -128, 127)), x, quant=quant)

    def depthwise_of(channels):
        x = b.feed(1, 5, 8, channels)
        weights = b.constant(b.random.integers(-128, 128, (channels, 3, 3, 1)), np.int8, quant=Quant.of(1.0))
        op = ops.Conv(SAME, channels, Requant.of(0.003, Rounding.TWICE, 5, -128, 127))
        return b.add(op, x, weights, b.constant(np.zeros(channels), np.int32), quant=Quant.of(0.1, 5))

    full = [b.conv(b.feed(1, 9, 12, 24), 96, SAME), b.dense(b.feed(1, 40), 512), depthwise_of(64)]
    sparse = [b.dense(b.feed(1, 40), 7), depthwise_of(3)]
    for layers, steps in ((full, 1), (sparse, 2)):
        bundle = check(b.model(*map(mapped, layers)), target="dsp")
        assert_vectorised(bundle)
        assert len(bundle.report.steps) == steps * len(layers)


def test_the_add_is_exact_for_every_pair_of_bytes():
    b = Layers(0, "int8")
    model = b.model(*(b.sum(b.feed(256, 256), b.feed(256, 256)) for _ in range(6)))
    ramp = np.broadcast_to(np.arange(-128, 128, dtype=np.int8), (256, 256))
    inputs = {port.name: ramp.T if at % 2 else ramp for at, port in enumerate(model.graph.inputs)}
    assert_vectorised(check(model, inputs, "dsp"))


@pytest.mark.parametrize("rounding", Rounding)
def test_requantising_is_exact_for_ties_and_for_sums_and_factors_of_any_size(rounding):
    """Each channel's sums are 256 in a row, about a tie of its factor or an end of the int32 range."""
    b = Layers(0, "int8")
    x = b.input("x", (256, 1), np.int8, Quant.of(1.0))
    outputs = []
    for largest, low in ((-3, -128), (-3, 3), (-3, 127), (28, -128), (28, 3)):
        exponents = np.tile(np.arange(-31, largest + 1), 8)
        count = len(exponents)
        factors = 2.0**exponents * b.random.choice([1, 1, 1.5, 1.25, 1.2345678, 1.9999999], count)
        ties = (b.random.integers(-100, 100, count) >> b.random.choice([0, 6], count)) + 0.5
        bias = b.constant(np.clip(np.rint(ties / factors), 128 - 2**31, 2**31 - 129), np.int32)
        weights = b.constant(np.ones((count, 1)), np.int8, quant=Quant.of(1.0))
        op = ops.Dense(Requant.of(factors, rounding, 3, low, 127))
        outputs.append(b.add(op, x, weights, bias, quant=Quant.of(1.0, 3)))
    assert_vectorised(check(b.model(*outputs), {"x": np.arange(-128, 128, dtype=np.int8)[:, None]}, "dsp"))


@pytest.mark.parametrize("channels", [7, 141])
def test_kernels_write_nothing_outside_their_output(channels):
    """Joined tensors lie side by side. Each is written just before the one that it is computed from."""
    b = Layers(0, "int8")
    x = b.feed(1, 3, 5, channels)
    table = b.constant(b.random.permutation(256) - 128, np.int8)
    pooled = Requant.of(0.2, Rounding.TWICE, x.zero_point, -128, 127)
    b.some_quant = lambda: x.quant
    parts = [b.conv(x, channels, SAME)]
    for layer in (
        lambda y: b.conv(y, channels, Window.of((1, 1))),
        lambda y: b.conv(y, channels, SAME, channels),
        lambda y: b.conv(y, channels, SAME),
        lambda y: b.add(ops.AveragePool(SAME, requant=pooled), y, quant=x.quant),
        lambda y: b.add(ops.QuantAdd.of(x, y, x.quant, -128, 127), x, y, quant=x.quant),
        lambda y: b.add(ops.Lookup(), y, table, quant=x.quant),
        lambda y: b.add(ops.MaxPool(SAME), y),
    ):
        parts.insert(0, layer(parts[0]))
    assert_vectorised(check(b.model(b.add(ops.Concat(1), *parts, quant=x.quant)), target="dsp"))


def chain(b):
    """Odd widths and channel counts, so that rows start at any address."""
    x = b.conv(b.feed(1, 61, b.pick(23, 30), 3), b.pick(7, 24), SAME)
    channels = x.shape[-1]
    wide = b.conv(x, 45, Window.of((1, 1)))
    wide = b.conv(wide, 45, SAME, 45)
    x = b.sum(x, b.conv(wide, channels, Window.of((1, 1))))
    x = b.add(ops.Lookup(), x, b.constant(b.random.permutation(256) - 128, np.int8), quant=b.some_quant())
    x = b.add(b.pick(ops.MaxPool, ops.AveragePool)(SAME), x)
    x = b.conv(x, 40, b.window(x.shape))
    x = b.conv(x, 40, b.window(x.shape), 40)
    return b.add(ops.AveragePool(Window.of((2, 2), (2, 2))), x)


@pytest.mark.parametrize("seed", range(2))
def test_kernels_match_when_split_into_rows(seed):
    b = Layers(seed, "int8")
    model = b.model(chain(b))
    with pytest.raises(BudgetError) as refusal:
        edgesmith.compile(model, target="dsp", ram=1000)
    bundle = check(model, target="dsp", ram=refusal.value.details["smallest_tuned_ram_bytes"] + 9000 * seed)
    assert_vectorised(bundle)
    assert any("Split into stripes" in step.reason for step in bundle.report.steps)
