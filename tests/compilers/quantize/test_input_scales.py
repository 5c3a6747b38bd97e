"""Inputs whose channels have very different scales, against ONNX Runtime's float results."""

import re

import numpy as np
import pytest

import edgesmith
from edgesmith.api import prepare
from edgesmith.ir.interpreter import interpret
from edgesmith.options import CompileOptions
from edgesmith.quantize.running import decode, encode
from tests.support.onnx_net import Net
from tests.support.oracles import onnx_runtime

# Pascals, g, degrees a second, kelvin, tesla and a share.
MEANS = np.float32([101_325, 0, 5, 293, 4e-5, 0.5])
SPREADS = np.float32([400, 0.3, 120, 4, 1e-5, 0.2])
STEPS = 12
FRONTS = {}


def front(function):
    FRONTS[function.__name__] = function
    return function


def signal(net, *shape, axis=-1, channels=slice(None), means=MEANS):
    """An input with 200 samples, whose channels lie along `axis`."""
    name = net.input(*shape)
    along = [-1 if at == axis % len(shape) else 1 for at in range(len(shape))]
    means, spreads = (np.resize(part[channels], shape[axis]).reshape(along) for part in (means, SPREADS))
    net.feed[name] = means + spreads * net.normal(200, *shape)
    return name


def standard(net, x, shape=(6,)):
    return net.op("Div", net.op("Sub", x, MEANS.reshape(shape)), SPREADS.reshape(shape))


def dense(net, x, features=6):
    return net.op("MatMul", x, net.normal(features, 8))


def conv(net, x, **attributes):
    return net.op("Conv", x, net.normal(6, 6 // attributes.get("group", 1), 3), **attributes)


def folded_conv(net, x):
    weights = net.normal(8, 6, 3) / SPREADS[:, None]
    return net.op("Conv", x, weights, -(weights * MEANS[:, None]).sum(axis=(1, 2)))


def batch_norm(net, x):
    return net.op(
        "BatchNormalization", x, 1 + net.normal(6) / 9, net.normal(6) / 3, MEANS, SPREADS**2, epsilon=0.0
    )


@front
def scaler(net):
    x = net.op("ai.onnx.ml.Scaler", signal(net, 1, 6), offset=MEANS, scale=1 / SPREADS)
    return dense(net, net.op("Relu", dense(net, x)), 8)


@front
def mul_add(net):
    return dense(net, net.op("Add", net.op("Mul", 1 / SPREADS, signal(net, 1, 6)), -MEANS / SPREADS))


@front
def folded_into_dense(net):
    weights = net.normal(6, 8) / SPREADS[:, None]
    return net.op("Gemm", signal(net, 1, 6), weights, -MEANS @ weights)


@front
def folded_into_conv(net):
    return folded_conv(net, signal(net, 1, 6, STEPS, axis=1))


@front
def batch_norm_then_padded_conv(net):
    return conv(net, batch_norm(net, signal(net, 1, 6, STEPS, axis=1)), pads=[1, 1])


@front
def transposed_then_depthwise(net):
    return conv(net, net.op("Transpose", standard(net, signal(net, 1, STEPS, 6)), perm=[0, 2, 1]), group=6)


@front
def interleaved(net):
    rows = net.op("Reshape", signal(net, 1, STEPS * 6), [1, STEPS, 6])
    return folded_conv(net, net.op("Transpose", rows, perm=[0, 2, 1]))


@front
def causal_padding(net):
    return conv(
        net, net.op("Pad", standard(net, signal(net, 1, 6, STEPS, axis=1), (6, 1)), [0, 0, 2, 0, 0, 0])
    )


@front
def flattened(net):
    return dense(net, net.op("Flatten", standard(net, signal(net, 1, 6, STEPS, axis=1), (6, 1))), 6 * STEPS)


@front
def an_input_for_each_feature(net):
    parts = [signal(net, 1, 1, channels=slice(at, at + 1)) for at in range(6)]
    return dense(net, standard(net, net.op("Concat", *parts, axis=1)))


@front
def columns_scaled_apart(net):
    x = signal(net, 1, 6)
    parts = [
        net.op("Div", net.op("Sub", net.op("Gather", x, at, axis=1), MEANS[at]), SPREADS[at])
        for at in ([3, 0], [1, 2, 4, 5])
    ]
    return dense(net, net.op("Concat", *parts, axis=1))


@front
def one_channel_far_from_zero(net):
    x = signal(net, 1, STEPS, channels=slice(1))
    return dense(net, net.op("Div", net.op("Sub", x, MEANS[0]), SPREADS[0]), STEPS)


@front
def skip_connection(net):
    x = standard(net, signal(net, 1, 6))
    return net.op("Add", x, net.op("MatMul", x, net.normal(6, 6) / 3))


@front
def pooled_after_scaling(net):
    x = batch_norm(net, signal(net, 1, 6, STEPS, axis=1))
    return conv(net, net.op("MaxPool", x, kernel_shape=[2], strides=[2]))


@front
def recurrent(net):
    x = net.op("Transpose", standard(net, signal(net, 1, 3, 6)), perm=[1, 0, 2])
    return net.op("RNN", x, net.normal(1, 4, 6) / 4, net.normal(1, 4, 4) / 4, hidden_size=4)


def pooled_before_scaling(net):
    x = net.op("AveragePool", signal(net, 1, 6, STEPS, axis=1), kernel_shape=[2], strides=[2])
    return conv(net, batch_norm(net, x))


def built(tmp_path, *fronts):
    """The model, samples to calibrate on, other samples, and ONNX Runtime's results for those."""
    net = Net(tmp_path)
    for each in fronts:
        net.out("Identity", each(net))
    calibration, unseen = ({name: x[part] for name, x in net.feed.items()} for part in np.s_[:150, 150:])
    return net.load(), calibration, unseen, onnx_runtime(net.model().SerializeToString(), unseen)


def interpreted(graph, feed):
    runs = [
        interpret(graph, {port.name: encode(port, feed[port.name][at]) for port in graph.inputs})
        for at in range(50)
    ]
    return {port.name: np.stack([decode(port, run[port.name]) for run in runs]) for port in graph.outputs}


def assert_near(actual, expected, decibels):
    for name, want in expected.items():
        # Outputs have one range, which unseen samples may pass; the median leaves that out.
        assert 20 * np.log10(want.std() / np.median(np.abs(actual[name] - want))) > decibels, name


@pytest.mark.parametrize(("dtype", "decibels"), [("int8", 30), ("int16", 40)])
@pytest.mark.parametrize("name", FRONTS)
def test_each_channel_keeps_its_precision_behind_an_integer_interface(tmp_path, name, dtype, decibels):
    model, calibration, unseen, expected = built(tmp_path, FRONTS[name])
    _, graph, _, report, _ = prepare(model, CompileOptions(quantize=dtype), calibration)
    assert_near(interpreted(graph, unseen), expected, decibels)
    assert {port.tensor.dtype.name for port in graph.inputs} == {dtype}
    assert report.float_macs == 0


def test_what_comes_before_the_scaler_stays_float(tmp_path):
    model, calibration, unseen, expected = built(tmp_path, pooled_before_scaling)
    graph = prepare(model, CompileOptions(quantize="int8"), calibration).graph
    assert_near(interpreted(graph, unseen), expected, 30)
    assert "as float" in graph.notes[-1]


def test_a_channel_that_calibration_saw_constant_can_still_vary(tmp_path):
    model, calibration, unseen, _ = built(tmp_path, folded_into_dense)
    calibration["x0"][..., 1] = 0
    unseen["x0"][..., 1] /= 4
    graph = prepare(model, CompileOptions(quantize="int8"), calibration).graph
    assert_near(interpreted(graph, unseen), interpreted(model.graph, unseen), 30)


def test_channels_of_one_scale_keep_one_scale(tmp_path):
    net = Net(tmp_path)
    x = net.op("Div", net.op("Sub", net.input(1, 8, 8, 3), [0.485, 0.456, 0.406]), [0.229, 0.224, 0.225])
    net.out("Conv", net.op("Transpose", x, perm=[0, 3, 1, 2]), net.normal(4, 3, 3, 3))
    pixels = net.random.random((20, 1, 8, 8, 3), np.float32)
    graph = prepare(net.load(), CompileOptions(quantize="int8"), {"x0": pixels}).graph
    assert graph.inputs[0].io_quant.scales == graph.inputs[0].tensor.quant.scales


@pytest.mark.parametrize(
    ("target", "dtype"),
    [(target, "int8") for target in ("cpu", "dsp", "tta", "nnapi", "opencl")]
    + [pytest.param(t, "int16", marks=pytest.mark.long) for t in ("cpu", "dsp", "tta", "nnapi", "opencl")],
)
def test_every_target_and_its_header(tmp_path, target, dtype):
    model, calibration, unseen, expected = built(tmp_path, scaler, batch_norm_then_padded_conv)
    bundle = edgesmith.compile(model, target, quantize=dtype, calibration=calibration)
    assert_near(bundle.run(unseen), expected, 30)
    bundle.save(tmp_path / "bundle")
    header = (tmp_path / "bundle/model_net.h").read_text()
    assert "INPUT1_SCALE " not in header and "along axis 1" in header
    for macro, values in (("SCALES", "scale"), ("OFFSETS", "zero_point")):
        listed = re.search(rf"INPUT1_{macro} {{(.*)}}", header)[1].split(", ")
        stated = [float(text.strip("()f")) for text in listed]
        np.testing.assert_allclose(stated, getattr(bundle.report.inputs[1].encoding, values), rtol=1e-6)


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_the_wine_classifier_keeps_its_accuracy(cases, dtype):
    data = cases / "faults/wine.npz"
    report = prepare(cases / "faults/scaled_mlp.onnx", CompileOptions(quantize=dtype), data).quantisation
    assert report.accuracy.int8_accuracy >= 0.988
