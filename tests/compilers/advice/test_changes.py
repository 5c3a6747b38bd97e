"""Advice is followed, and its promise is held against the counts of an emulator."""

import warnings

import numpy as np
import pytest

import edgesmith
from edgesmith.advice.precision import _bounded_loss
from edgesmith.errors import FidelityWarning
from edgesmith.report.limits import flash_bytes, ram_bytes
from tests.support.onnx_net import Net

pytestmark = pytest.mark.advised


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    net = Net(tmp_path_factory.mktemp("advice"))
    x = net.input(1, 8, 24, 24)
    x = net.op("Relu", net.op("Conv", x, net.normal(64, 8, 3, 3), pads=[1] * 4, name="wide"))
    x = net.op(
        "Relu", net.op("Conv", x, net.normal(32, 64, 3, 3), pads=[1] * 4, strides=[2, 2], name="heavy")
    )
    net.out("GlobalAveragePool", x)
    return net.load()


def build(model, target, **options):
    samples = np.random.default_rng(1).standard_normal((4, 8, 24, 24), np.float32)
    return edgesmith.compile(
        model, target, calibration=samples if options.get("quantize") else None, **options
    )


def changes(bundle):
    return {name: change for change in bundle.report.advice.changes for name in change.options}


def latency(bundle):
    return bundle.measure(bundle.seeded_inputs()).report.latency_ms


@pytest.mark.parametrize(
    ("target", "options", "option"),
    [
        ("cpu", {"hardware": "cortex-m55"}, "quantize"),
        ("dsp", {"quantize": "int8"}, "threads"),
        ("tta", {"quantize": "int8", "keep_float": ["heavy"]}, "keep_float"),
        ("nnapi", {"pins": {"heavy": "cpu"}, "quantize": "int8"}, "pins"),
    ],
)
def test_the_best_change_gives_about_what_it_promises_and_is_not_advised_again(
    model, target, options, option
):
    before = build(model, target, **options)
    change = before.report.advice.changes[0]
    assert list(change.options) == [option] and change.gain.basis == "estimated"
    after = build(model, target, **options | change.options)
    assert 0.5 < change.gain.time / (latency(before) / latency(after)) < 2
    if change.gain.flash:
        assert change.gain.flash == pytest.approx(
            flash_bytes(before.report) / flash_bytes(after.report), rel=0.35
        )
    assert option not in changes(after)
    assert "quantise the model" not in after.report.model_dump_json().lower()


def test_a_smaller_plan_is_one_that_fits_and_a_microcontroller_gets_no_threads(model):
    advised = changes(build(model, "cpu", hardware="cortex-m4", quantize="int8"))
    assert list(advised) == ["ram"]
    ram = advised["ram"].options["ram"]
    assert (advised["ram"].flags, advised["ram"].control) == (f"with --ram {ram}", f"Fit in RAM: {ram}")
    fitted = build(model, "cpu", hardware="cortex-m4", quantize="int8", ram=ram)
    assert fitted.report.memory.arena_bytes <= ram and not changes(fitted)


def test_options_that_exclude_each_other_are_not_advised(model):
    assert "threads" not in changes(build(model, "dsp", quantize="int8", loadable=True))
    assert list(changes(build(model, "opencl", hardware="mobile", optimize=False))) == ["optimize"]


def small_convolutions(net):
    x = net.input(1, 3, 32)
    for channels in (3, 8):
        x = net.op("Conv", x, net.normal(8, channels, 5))
        x = net.op("Mul", x, net.op("Sigmoid", x))
    net.out("GlobalAveragePool", x)
    return net.load()


def small_lstm(net):
    weights = net.normal(1, 64, 3), net.normal(1, 64, 16) / 4
    _, last = net.op("LSTM", net.input(32, 1, 3), *weights, hidden_size=16, outputs=2)
    net.out("MatMul", last, net.normal(16, 3))
    return net.load()


def in_int8(model, target, **options):
    samples = np.random.default_rng(1).standard_normal((2, *model.graph.inputs[0].source.shape), np.float32)
    with warnings.catch_warnings(action="ignore", category=FidelityWarning):
        return edgesmith.compile(model, target, quantize="int8", calibration=samples, **options)


@pytest.mark.parametrize("make", [small_convolutions, small_lstm])
def test_a_small_float_model_on_a_microcontroller_is_told_its_gain_in_time_and_ram(tmp_path, make):
    model = make(Net(tmp_path))
    before, after = (
        edgesmith.compile(model, hardware="cortex-m4"),
        in_int8(model, "cpu", hardware="cortex-m4"),
    )
    change = changes(before)["quantize"]
    assert change.options == {"quantize": "auto"} and change.needs_calibration
    assert change.gain.time == pytest.approx(latency(before) / latency(after), rel=0.25)
    assert change.gain.ram == pytest.approx(ram_bytes(before.report) / ram_bytes(after.report), rel=0.1)


@pytest.mark.parametrize(("target", "hardware"), [("dsp", None), ("cpu", "aarch64")])
def test_small_layers_get_no_threads(tmp_path, target, hardware):
    model = small_convolutions(Net(tmp_path))
    assert "threads" not in changes(edgesmith.compile(model, target, hardware=hardware))


def test_the_limit_does_not_list_a_long_fused_chain(tmp_path):
    net = Net(tmp_path)
    x = net.input(1, 64)
    for kind in ("Sin", "Abs", "Sqrt", "Cos"):
        x = net.op(kind, x)
    net.out("Exp", x)
    limit = edgesmith.compile(net.load(), hardware="cortex-m4").report.advice.limit
    assert limit.startswith("Sin (fused with 4 more) ")


def test_a_bound_on_an_error_is_not_promised_in_points():
    assert _bounded_loss("mae") == "mae at most 1% above the float model's"
    assert _bounded_loss("f1") == "a point of f1 lost at most"
