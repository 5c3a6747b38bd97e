"""The dsp target as a whole: real models, counters, the estimate, and the bundle's own build files."""

import numpy as np
import pytest

import edgesmith
from edgesmith.errors import UnavailableError
from edgesmith.ir import Window
from edgesmith.runtime.protocol import Counts
from edgesmith.targets import get_target
from edgesmith.targets.dsp.target import DspTarget
from tests.support.layers import Layers, check, random_inputs
from tests.support.oracles import assert_matches, litert

needs_emulator = pytest.mark.usefixtures("emulator")


def small_model(dtype="int8"):
    b = Layers(0, dtype)
    x = b.conv(b.feed(1, 6, 6, 3), 16, Window.of((3, 3)))
    return b.model(b.conv(x, 16, Window.of((3, 3)), 16))


@needs_emulator
@pytest.mark.parametrize("name", ["anomaly_int8", "kws_int8", "resnet8_int8", "vww_int8"])
def test_tiny_models_equal_litert_in_a_fifteenth_of_the_plain_packets(corpus, name):
    path = corpus / "models" / "tflite" / f"{name}.tflite"
    tuned, plain = (edgesmith.compile(path, target="dsp", optimize=optimize) for optimize in (True, False))
    inputs = tuned.seeded_inputs()
    fast, slow = tuned.measure(inputs), plain.measure(inputs)
    expected = litert(path, inputs)
    assert_matches(fast.outputs, expected)
    assert_matches(slow.outputs, expected)
    assert slow.report.counters["packets"] >= 15 * fast.report.counters["packets"]
    assert slow.report.counters["hvx_instructions"] == 0
    assert tuned.report.memory.stack_bytes < 4096


@needs_emulator
def test_a_uint8_model_equals_litert(corpus):
    path = corpus / "models" / "tflite" / "mobilenet_v1_025_128_uint8.tflite"
    bundle = edgesmith.compile(path, target="dsp")
    inputs = bundle.seeded_inputs()
    assert_matches(bundle.run(inputs), litert(path, inputs))
    assert all(step.kernel.startswith("hvx") for step in bundle.report.steps if step.macs)


@needs_emulator
@pytest.mark.advised
def test_a_float_model_runs_on_the_scalar_unit_with_a_hint():
    bundle = check(small_model("float32"), target="dsp")
    assert "--quantize auto --calibration" in bundle.report.advice.changes[0].flags


@needs_emulator
def test_counts_repeat_and_add_up_and_the_time_follows_the_formula():
    model = small_model()
    hardware = {"clock_mhz": 500, "cycles_per_packet": 3, "memory_gb_per_s": 0.5, "cache_bytes": 0}
    bundle = edgesmith.compile(model, target="dsp", hardware=hardware)
    report, again = (bundle.measure(random_inputs(model, seed)).report for seed in range(2))
    assert report.counters == again.counters
    packets = report.counters["packets"]
    assert abs(packets - sum(step.counters["packets"] for step in report.steps)) < 10 * len(report.steps)
    assert packets >= bundle.report.macs / 256
    assert packets < report.counters["instructions"] <= 4 * packets
    traffic = (6 * 6 * 3 + 16 * (27 + 4) + 4 * 4 * 16) + (4 * 4 * 16 + 16 * (9 + 4) + 2 * 2 * 16)
    assert report.basis == "estimated"
    stalls = sum(
        30 * step.l1_misses + 100 * step.l2_misses + 2 * step.unaligned + step.cached_tiles / 2
        for step in bundle.report.dsp.stalls
    )
    assert stalls > 0
    assert report.latency_ms == pytest.approx(1e3 * ((packets * 3 + stalls) / 500e6 + traffic / 0.5e9))
    picojoules = 30 * packets + 50 * report.counters["hvx_instructions"] + 40 * traffic
    assert report.energy_uj == pytest.approx(picojoules / 1e6 + 50 * report.latency_ms)
    step, macs, moved = report.steps[0], 4 * 4 * 16 * 27, 6 * 6 * 3 + 16 * (27 + 4) + 4 * 4 * 16
    assert step.roofline.macs_per_byte == pytest.approx(macs / moved)
    assert step.roofline.attainable_gmacs == pytest.approx(0.5 * macs / moved)
    assert step.roofline.attained_gmacs == pytest.approx(macs / step.latency_ms / 1e6)


def test_a_run_may_be_longer_than_the_counters():
    target = DspTarget()
    report = edgesmith.compile(small_model(), target="dsp").report
    steps = np.array([[3e9, 4e9, 5], [2e9, 4.2e9, 5]])
    counts = Counts(idle=np.zeros(3), whole=(steps.sum(axis=0) + 7) % 2**32, steps=steps)
    counters = target.run_report(report, target.hardware(None), counts, 1, 1).counters
    assert counters == {"packets": 5_000_000_007, "instructions": 8_200_000_007, "hvx_instructions": 17}


def test_without_the_emulator_it_compiles_and_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    model = small_model()
    bundle = edgesmith.compile(model, target="dsp")
    with pytest.raises(UnavailableError, match="apt install qemu-user"):
        bundle.run(random_inputs(model))
    status = get_target("dsp").status()
    assert status.can_compile and not status.can_run and "qemu-user" in status.detail


@needs_emulator
def test_the_bundle_checks_itself_with_make(shell, tmp_path):
    edgesmith.compile(small_model(), target="dsp").save(tmp_path)
    assert "ok: output 0 matches" in shell("make", "all", "check")


@needs_emulator
def test_the_bundle_checks_itself_with_cmake(shell, tmp_path):
    edgesmith.compile(small_model(), target="dsp").save(tmp_path)
    shell(
        "cmake", "-B", "build", "-DCMAKE_SYSTEM_NAME=Generic", "-DCMAKE_C_COMPILER=python3;-m;ziglang;cc",
        "-DCMAKE_C_COMPILER_ID=Clang", "-DCMAKE_C_COMPILER_ID_RUN=ON", "-DCMAKE_C_COMPILER_FORCED=ON",
    )  # fmt: skip
    shell("cmake", "--build", "build")
    assert "ok: output 0 matches" in shell("ctest", "--test-dir", "build", "--verbose")
