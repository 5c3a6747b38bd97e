"""Outputs whose channels have very different scales, against ONNX Runtime's float results."""

import re

import numpy as np
import pytest

import edgesmith
from edgesmith.api import prepare
from edgesmith.options import CompileOptions
from tests.compilers.quantize.test_input_scales import MEANS, SPREADS, built, interpreted, signal, standard


def hidden(net, x=None, channels=6):
    x = standard(net, x or signal(net, 1, 6))
    return net.op(
        "MatMul", net.op("Relu", net.op("MatMul", x, net.normal(6, 8))), net.normal(8, channels) / 4
    )


def unscaled(net, x, part=slice(None), shape=(-1,)):
    return net.op("Add", net.op("Mul", x, SPREADS[part].reshape(shape)), MEANS[part].reshape(shape))


def inverse_scaler(net):
    return unscaled(net, hidden(net))


def one_channel_far_from_zero(net):
    return unscaled(net, hidden(net, channels=1), slice(1))


def after_tanh(net):
    return unscaled(net, net.op("Tanh", net.op("Mul", hidden(net), 0.3)))


def forecast(net):
    return unscaled(net, net.op("Reshape", hidden(net, channels=18), [1, 3, 6]))


def channels_first(net):
    x = net.op("Conv", standard(net, signal(net, 1, 6, 12, axis=1), (6, 1)), net.normal(6, 6, 3))
    return unscaled(net, x, shape=(6, 1))


def clipped(net):
    return net.op("Clip", inverse_scaler(net), -1e6, 2e5)


def joined_heads(net):
    x = signal(net, 1, 6)
    return net.op("Concat", *(unscaled(net, hidden(net, x, 3), part) for part in np.s_[:3, 3:]), axis=1)


def change_of_the_input(net):
    x = signal(net, 1, 6)
    return net.op("Add", x, net.op("Mul", hidden(net, x), SPREADS))


AT_HOST = [inverse_scaler, one_channel_far_from_zero, after_tanh, forecast, channels_first]
IN_FLOAT = [clipped, joined_heads, change_of_the_input]


def worst_decibels(actual, expected):
    """Of each element against its own spread. The median leaves out unseen samples that pass the range."""
    errors = [
        np.median(np.abs(actual[name] - want), axis=0) / want.std(axis=0) for name, want in expected.items()
    ]
    return -20 * np.log10(max(error.max() for error in errors))


@pytest.mark.parametrize(("dtype", "decibels"), [("int8", 25), ("int16", 35)])
@pytest.mark.parametrize("ending", AT_HOST + IN_FLOAT)
def test_each_channel_keeps_its_precision_and_the_report_says_how_much(tmp_path, ending, dtype, decibels):
    model, calibration, unseen, expected = built(tmp_path, ending)
    _, graph, _, report, _ = prepare(model, CompileOptions(quantize=dtype), calibration)
    found = worst_decibels(interpreted(graph, unseen), expected)
    assert found > decibels and report.float_macs == 0
    assert abs(report.outputs[0].snr_db - found) < 8
    assert graph.outputs[0].tensor.dtype == (dtype if ending in AT_HOST else "float32")


@pytest.mark.parametrize("samples", [1, 3, 150])
def test_channels_of_one_scale_keep_one_scale(tmp_path, samples):
    model, calibration, _, _ = built(tmp_path, hidden)
    few = {name: x[:samples] for name, x in calibration.items()}
    (port,) = prepare(model, CompileOptions(quantize="int8"), few).graph.outputs
    assert port.io_quant.scales == port.tensor.quant.scales


@pytest.mark.parametrize(
    ("target", "dtype"),
    [(target, "int8") for target in ("cpu", "dsp", "tta", "nnapi", "opencl")]
    + [pytest.param(t, "int16", marks=pytest.mark.long) for t in ("cpu", "dsp", "tta", "nnapi", "opencl")],
)
def test_every_target_and_its_header(tmp_path, target, dtype):
    model, calibration, unseen, expected = built(tmp_path, inverse_scaler, channels_first)
    bundle = edgesmith.compile(model, target, quantize=dtype, calibration=calibration)
    assert worst_decibels(bundle.run(unseen), expected) > 25
    bundle.save(tmp_path / "bundle")
    header = (tmp_path / "bundle/model_net.h").read_text()
    assert "OUTPUT1_SCALE " not in header
    for macro, values in (("SCALES", "scale"), ("OFFSETS", "zero_point")):
        listed = re.search(rf"OUTPUT1_{macro} {{(.*)}}", header)[1].split(", ")
        stated = [float(text.strip("()f")) for text in listed]
        np.testing.assert_allclose(stated, getattr(bundle.report.outputs[1].encoding, values), rtol=1e-6)
