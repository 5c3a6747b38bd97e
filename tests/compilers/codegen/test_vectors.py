"""Vectorised loops against the interpreter, over edge sizes, in every dialect."""

import numpy as np
import pytest

from edgesmith.ir import Quant, Requant, Rounding, Window, ops
from tests.support.layers import Layers, check

DIALECTS = {
    "avx2": ("cpu", "x86-64-v3"),
    "avx512": ("cpu", "x86-64-v4"),
    "neon": ("cpu", "aarch64"),
    "hvx": ("dsp", None),
}
# Below, at and above a vector and a turn of a loop, in each dialect.
SIZES = (29, 32, 64, 67, 128, 131, 300)
SAME = Window.of((3, 3), (2, 2), before=(1, 1), after=(1, 1))


def multiply(b, x, y, rounding=Rounding.TWICE, factor=0.011):
    quant = b.some_quant()
    requant = Requant.of(factor, rounding, quant.zero_point, b.pick(b.least, quant.zero_point), b.greatest)
    return b.add(ops.QuantMul(requant), x, y, quant=quant)


def lookup(b, x, dtype=np.int8):
    return b.add(
        ops.Lookup(), x, b.constant(b.random.integers(0, 256, 256).astype(dtype)), quant=b.some_quant()
    )


def integer_maps(b):
    """An operand that is computed, and not read again, is overwritten."""
    for size, rounding in zip(SIZES, [*Rounding] * 3, strict=False):
        yield multiply(b, b.feed(1, 3, size), b.feed(size), rounding, b.pick(0.011, 2.0**-6, 0.5, 3.0))
    for size in SIZES[::3]:
        yield b.sum(b.feed(2, size), b.feed(2, 1))
        yield lookup(b, b.feed(size))
        yield multiply(b, lookup(b, b.feed(size)), b.feed(size))
    x = b.feed(2, 67)
    for rounding, dtype in zip(Rounding, (np.uint8, np.int16, np.uint16), strict=True):
        info = np.iinfo(dtype)
        requant = Requant.of(2.0 ** b.random.integers(-3, 12, 67) * 0.75, rounding, 3, info.min, info.max - 9)
        yield b.add(ops.Rescale(requant, np.dtype(dtype)), x, quant=Quant.of(1, 3))
    yield b.add(ops.Rescale(Requant.of(0.37, Rounding.EVEN, 5, -100, 127)), b.feed(300), quant=Quant.of(1, 5))
    yield b.clamp(b.feed(131), -5, 90)


def integer_moves_and_folds(b):
    yield b.add(ops.Concat(2), *(b.input(f"part{n}", (1, 3, n), np.int8) for n in (5, 128, 150)))
    yield b.add(ops.Pad((0, 1, 0), (0, 2, 0), 7), b.feed(1, 3, 131))
    yield b.add(ops.Gather(1), b.feed(1, 4, 67), b.constant([3, 0, 0], np.int32))
    for size in (67, 300):
        x = b.input(f"words{size}", (3, size), np.int32)
        yield from (b.reduce("sum", x, [1]), b.reduce("min", x, [1]), b.reduce("max", b.feed(3, size), [1]))
    yield b.reduce("max", b.feed(1, 3, 5, 131), [1, 2])
    requant = Requant.of(0.004, Rounding.TWICE, 0, -128, 127)
    yield b.add(ops.MatMul(requant), b.feed(3, 9), b.feed(9, 67), quant=Quant.of(1))


def plain_integers(b):
    """Every operator that wraps, on lanes that are as narrow as its type and on wider ones."""
    for dtype in ("int8", "uint16", "int32"):
        x, y = (b.input(f"{name}_{dtype}", (131,), dtype) for name in "xy")
        z = b.binary("sub", b.binary("mul", b.binary("add", x, y), y), b.unary("not", x))
        z = b.binary("max", b.binary("xor", z, b.binary("shr", y, 3)), b.binary("min", x, y))
        yield z
        amount = b.binary("and", y, 63)
        z = b.binary("add", b.binary("shl", b.unary("abs", x), amount), b.binary("shr", x, amount))
        z = b.select(b.binary("lt", x, y), b.binary("mul", z, b.unary("sign", y)), b.binary("div", y, 4))
        yield b.cast(b.cast(z, "int16"), "int32")
        yield b.binary("or", b.binary("le", x, y), b.cast(b.binary("and", x, 2), bool))


def floats(b):
    for size in SIZES[::2]:
        normal = b.add(ops.Normalise(1e-5), b.feed(3, size))
        yield b.binary("add", b.binary("mul", normal, b.constant(b.random.normal(size=size))), b.feed(size))
        yield b.add(ops.Softmax(), b.feed(2, size))
        yield b.reduce(b.pick("mean", "max"), b.feed(2, size), [1])
        taps = b.constant(b.random.integers(0, 5, (41, 2)), np.int32), b.constant(b.random.random((41, 2)))
        yield b.add(ops.Resample(1), b.feed(2, 5, size), *taps)
    yield b.add(ops.Resample(1), b.feed(3, 5), *taps)
    x = b.feed(67)
    yield b.binary("mul", b.unary("erf", b.unary("tanh", x)), b.unary("sqrt", b.unary("sigmoid", x)))
    yield b.add(ops.Dequantize(), b.add(ops.Quantize(), b.feed(67), quant=Quant.of(0.02, 3)))
    for channels in (12, 67):
        yield from (b.add(pool(SAME), b.feed(1, 5, 4, channels)) for pool in (ops.MaxPool, ops.AveragePool))


def assert_vectorised(bundle, but=None):
    scalar = {step.op: step.reason for step in bundle.report.steps if step.kernel == "loops"}
    assert list(scalar) == [but] * bool(but), scalar
    assert all(
        reason.endswith("It is scalar, since vectors would save too little.") for reason in scalar.values()
    )
    assert bundle.report.memory.stack_bytes < 4096


def model_of(dtype, *families):
    b = Layers(0, dtype)
    return b.model(*(output for family in families for output in family(b)))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_integer_layers_are_exact(dialect):
    target, hardware = DIALECTS[dialect]
    model = model_of("int8", integer_maps, integer_moves_and_folds, plain_integers)
    assert_vectorised(check(model, target=target, hardware=hardware), but="Lookup" * (dialect == "avx2"))


@pytest.mark.parametrize("dialect", ["avx2", "avx512", "neon"])
def test_float_layers_match_the_interpreter(dialect):
    """NEON has no gather, which resampling along the last axis needs."""
    bundle = check(model_of("float32", floats), hardware=DIALECTS[dialect][1])
    assert_vectorised(bundle, but="Resample" * (dialect == "neon"))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_reduction_counts_each_element_once(dialect):
    """Each row has its only peak at another place, so that no lane of a fold can be lost or doubled."""
    target, hardware = DIALECTS[dialect]
    b, inputs, outputs = Layers(0, "float32"), {}, []
    for dtype in ("int8", "int32", "float32")[: 2 if dialect == "hvx" else 3]:
        for size in (12, 24, 37, 64, 150):
            inputs[f"{dtype}_{size}"] = (np.eye(size) * 100 - 1).astype(dtype)
            x = b.input(f"{dtype}_{size}", (size, size), dtype)
            outputs += [b.reduce(kind, x, [1]) for kind in ("sum", "max")]
    steps = check(b.model(*outputs), inputs, target, hardware=hardware).report.steps
    assert sum(step.kernel != "loops" for step in steps) >= 0.7 * len(steps)
