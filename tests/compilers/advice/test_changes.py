"""Advice is followed, and its promise is held against the counts of an emulator."""

import numpy as np
import pytest

import edgesmith
from edgesmith.report.limits import flash_bytes
from tests.support.onnx_net import Net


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
