"""Extreme scales and rare tensor types, against LiteRT's reference kernels."""

import numpy as np
import pytest

import edgesmith
from edgesmith.ir.interpreter import interpret
from tests.support.oracles import assert_matches, litert
from tests.support.tflite_builder import Net
from tests.support.tflite_cases import CASES

TARGETS = ["cpu", "dsp", *(pytest.param(name, marks=pytest.mark.long) for name in ("tta", "opencl", "nnapi"))]
CHANNELS = 16


def rescaling_layers(net, factor):
    """Each operator that rescales a 32-bit value, by about this factor."""
    x, other = (net.input([1, 4, 4, CHANNELS], "int8", (2.0**-4, 3)) for _ in range(2))
    quant = (2.0**-4 / factor, -5)

    def weighted(kind, shape, axis, **options):
        scales = np.linspace(1, 1.2, CHANNELS)
        bias = net.constant(net.rng.integers(-99, 99, CHANNELS), "int32", (scales / 16, 0, 0))
        weights = net.random(shape, "int8", (scales, 0, axis))
        return net.op(kind, x, weights, bias, quant=quant, stride_w=1, stride_h=1, **options)

    return [
        net.op("MUL", x, other, quant=(quant[0] / 16, -5), fused_activation_function=0),
        net.op("QUANTIZE", x, quant=quant),
        net.op("MEAN", x, net.ints([1, 2]), quant=(quant[0] / 16, -5), keep_dims=True),
        weighted("CONV_2D", [CHANNELS, 1, 1, CHANNELS], 0),
        weighted("DEPTHWISE_CONV_2D", [1, 3, 3, CHANNELS], 3, depth_multiplier=1),
    ]


def with_factors(*exponents):
    net = Net()
    return net.finish(*(y for exponent in exponents for y in rescaling_layers(net, 0.7 * 2.0**exponent)))


@pytest.mark.parametrize("exponent", [-100, -40, -31, 9, 24, 29, 30, 31, 32, 33, 63, 64, 102])
def test_a_factor_of_any_size(imported, exponent):
    net = with_factors(exponent)
    assert_matches(interpret(imported(net), net.feeds), litert(net.to_bytes(), net.feeds))


@pytest.mark.parametrize("target", TARGETS)
def test_extreme_factors_on_each_target(tmp_path, target):
    net = with_factors(-90, 22, 31, 102)
    assert_matches(
        edgesmith.compile(net.save(tmp_path), target).run(net.feeds), litert(net.to_bytes(), net.feeds)
    )


@pytest.mark.parametrize("target", TARGETS)
def test_the_rare_integer_kernels_on_each_target(tmp_path, target):
    net = Net()
    net.unit = 1
    names = (
        "quotient-int8", "quotient-int16", "narrowing_product-int8-int16", "softmax_in_steps-LOG_SOFTMAX-int8",
        "softmax_in_steps-SOFTMAX-uint8", "quantised_product-int8", "unary-ABS-int16", "of_positive-SQRT-int16",
        "resize-RESIZE_BILINEAR-uint8", "matmul_to_int32-int8",
    )  # fmt: skip
    net.finish(*(CASES[name](net) for name in names))
    assert_matches(
        edgesmith.compile(net.save(tmp_path), target).run(net.feeds), litert(net.to_bytes(), net.feeds)
    )


def test_where_litert_overflows_the_result_is_the_true_one(imported):
    """LiteRT's results here come of undefined behaviour, and differ between processors."""
    net = Net()
    values = np.array([[-90, -1, 0, 1, 2, 90]])
    x, small = (net.input([1, 6], "int8", (scale, 0), values) for scale in (1e9, 4.0))
    identity = net.constant(np.eye(6), "int8", (1.0, 0))
    outputs = [
        net.op("FULLY_CONNECTED", x, identity, None, quant=(1e-25, 0), keep_num_dims=True),
        net.op("SUB", x, small, quant=(1e-25, 0), fused_activation_function=0),
        net.op("LESS", small, net.constant([1], "int8", (7.0, 0)), dtype="bool"),
        net.op(
            "DIV", small, net.constant([100], "int8", (1.0, 0)), quant=(1.0, 0), fused_activation_function=0
        ),
    ]
    saturated = np.clip(values * 128, -128, 127)
    expected = [saturated, saturated, values * 4 < 7, np.rint(values * 4 / 100)]
    for actual, wanted in zip(
        interpret(imported(net.finish(*outputs)), net.feeds).values(), expected, strict=True
    ):
        np.testing.assert_array_equal(actual, wanted)


def packed(net, dtype, shape, quant):
    count = -(-np.prod(shape) * int(dtype[-1]) // 8)
    return net.stored(net.rng.bytes(count), shape, dtype, quant)


@pytest.mark.parametrize("depth", [5, 8])
def test_types_of_under_a_byte(imported, depth):
    net = Net()
    real = net.input([3, depth], values=net.rng.normal(size=(3, depth)) * np.resize([2, 20, 400], depth))
    outputs = []
    for dtype in ("int2", "int4"):
        x, weights = (
            net.input([2, depth], "int8", (0.05, 3)),
            packed(net, dtype, [3, depth], ([0.1, 0.2, 0.3], 0, 0)),
        )
        outputs.append(net.op("FULLY_CONNECTED", x, weights, None, quant=(0.4, 0), keep_num_dims=True))
    for dtype in ("int2", "int4", "uint4"):
        table = net.op("DEQUANTIZE", packed(net, dtype, [3, depth], (0.25, 1)), dtype="float32")
        outputs += [
            net.op("ADD", real, table),
            net.op("CAST", net.op("CAST", real, dtype=dtype), dtype="float32"),
        ]
    for dtype in ("int4", "uint4"):
        outputs.append(
            net.op("DEQUANTIZE", net.op("QUANTIZE", real, dtype=dtype, quant=(0.5, 1)), dtype="float32")
        )
    net.finish(*outputs)
    assert_matches(interpret(imported(net), net.feeds), litert(net.to_bytes(), net.feeds), 0)


def test_floats_keep_the_precision_of_their_type(imported):
    net = Net()
    a, b = (net.op("CAST", net.input([40]), dtype="float16") for _ in range(2))
    narrow = [net.op("MUL", a, b), net.op("CAST", net.input([40]), dtype="bfloat16")]
    wide = net.op("FLOOR", net.op("CAST", net.input([2], "float64", values=[1.7e9 + 30, 3]), dtype="float32"))
    whole = net.op("CAST", net.input([1], "float64", values=[1.7e9 + 30]), dtype="int64")
    net.finish(*(net.op("CAST", y, dtype="float32") for y in narrow), wide, whole)
    assert_matches(interpret(imported(net), net.feeds), litert(net.to_bytes(), net.feeds), 0)


@pytest.mark.parametrize("name", ["tiny_scale", "int2"])
def test_files_that_litert_runs(cases, name):
    path = cases / f"faults/{name}.tflite"
    bundle = edgesmith.compile(path)
    inputs = bundle.seeded_inputs()
    assert_matches(bundle.run(inputs), litert(path, inputs))
