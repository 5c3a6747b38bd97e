"""The opencl target as a user meets it, on PoCL."""

import json
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

import edgesmith
from edgesmith.errors import BudgetError, OptionError, UnavailableError
from edgesmith.ir import Window
from edgesmith.ir.interpreter import interpret
from edgesmith.report.difference import Result, difference
from edgesmith.report.limits import what_limits
from edgesmith.targets.opencl import runner, tuning
from edgesmith_cli.main import main
from tests.support.layers import Layers, random_inputs
from tests.support.opencl_models import oclgrind
from tests.support.oracles import assert_matches, litert

SAME = Window.of((3, 3), None, None, (1, 1), (1, 1))


@pytest.fixture(autouse=True)
def saved(tmp_path, monkeypatch):
    """Where schedules are kept."""
    monkeypatch.setattr(tuning, "saved_path", lambda device: tmp_path / "tuning" / f"{device[:4]}.json")
    return tmp_path / "tuning"


def one_convolution(side, channels):
    b = Layers(0, "float32")
    return b.model(b.conv(b.feed(1, side, side, channels), channels, SAME))


def test_an_int8_model_is_bit_exact_with_litert_and_its_bundle_stands_alone(corpus, tmp_path):
    path = corpus / "models/tflite/kws_int8.tflite"
    bundle = edgesmith.compile(path, "opencl")
    inputs = {bundle.report.inputs[0].source.name: np.load(corpus / "data/kws_500.npz")["x"][:20, None]}
    assert_matches(bundle.run(inputs), litert(path, inputs))

    run = bundle.measure(inputs, 3).report
    assert run.opencl.cached_binary
    assert sum(step.counters.get("launches", 0) for step in run.steps) == run.counters["launches"]
    assert [event.step for event in run.opencl.timeline] == list(range(len(bundle.report.steps)))
    assert all(event.duration_us > 0 for event in run.opencl.timeline)
    assert sum(step.macs for step in bundle.report.steps) == bundle.report.macs

    bundle.save(tmp_path / "bundle")
    flags = "CFLAGS=-Wall -Wextra -Werror"
    done = subprocess.run(
        ["make", "check", "CC=gcc", flags], cwd=tmp_path / "bundle", capture_output=True, text=True
    )
    assert "ok: output 0" in done.stdout, done.stderr


def test_state_is_kept_between_runs_until_a_reset(tmp_path):
    source = (
        "nnl 1\ninput x: float32[3]\nstate total: float32[3] = 2.0\ntotal = total + x\noutput y = total * x\n"
    )
    (tmp_path / "sum.nnl").write_text(source)
    x = np.array([1, 2, 3], np.float32)
    with oclgrind():
        bundle = edgesmith.compile(tmp_path / "sum.nnl", "opencl")
        in_a_row = bundle.run({"x": np.stack([x, x])}, consecutive=True)["y"]
        later = bundle.run({"x": x})["y"]
        bundle.reset()
        afresh = bundle.run({"x": x})["y"]
    np.testing.assert_array_equal([*in_a_row, later, afresh], [(2 + n * x) * x for n in (1, 2, 3, 1)])


@pytest.mark.parametrize("tuned_first", [True, False])
def test_a_bundle_is_made_again_whatever_the_machine_has_tuned(tuned_first, saved, tmp_path, monkeypatch):
    path, first, second = tmp_path / "conv.onnx", tmp_path / "first", tmp_path / "second"
    edgesmith.convert(one_convolution(8, 8), path)

    def slowest_wins(trials, *_):
        for search, at in trials:
            search.record(at, 1 / (at + 1))

    monkeypatch.setattr(tuning, "_time_trials", slowest_wins)
    options = {"device": "0", "opencl_features": []}
    bundle = edgesmith.compile(path, "opencl", tune=0.01 if tuned_first else None, **options)
    bundle.save(first)
    assert any(launch.tuned for launch in bundle.report.opencl.launches) == tuned_first
    if tuned_first:
        shutil.rmtree(saved)
    else:
        edgesmith.compile(path, "opencl", tune=0.01, **options)

    flags = f"--target opencl --device 0 --opencl-features none --tuning {first} -o {second}"
    with pytest.raises(SystemExit, match="0"):
        main(["compile", str(path), *flags.split()])
    assert edgesmith.Bundle.load(second).to_zip() == bundle.to_zip()
    monkeypatch.setenv("OCL_ICD_VENDORS", str(first))  # no device
    assert edgesmith.rebuild(first, path).to_zip() == bundle.to_zip()


def test_tuning_is_saved_for_the_device_and_used_again(saved):
    model = one_convolution(8, 8)
    assert not edgesmith.compile(model, "opencl").report.opencl.launches[0].tuned
    bundle = edgesmith.compile(model, "opencl", tune=0.01)
    with oclgrind():
        assert_matches(bundle.run(random_inputs(model)), interpret(model.graph, random_inputs(model)))
    tuned = bundle.report.opencl.launches[0]
    (file,) = saved.iterdir()
    assert tuned.tuned
    assert list(json.loads(file.read_text()).values()) == [tuned.schedule]
    assert edgesmith.compile(model, "opencl").report.opencl.launches[0] == tuned
    assert not edgesmith.compile(model, "opencl", hardware="cpu").report.opencl.launches[0].tuned

    file.write_text("[")
    with pytest.raises(OptionError, match="Delete that file"):
        edgesmith.compile(model, "opencl")
    with pytest.raises(OptionError, match="does not describe"):
        edgesmith.compile(model, "opencl", hardware="h100", tune=1)


def test_a_ram_budget_gives_up_scratch_and_then_names_the_least():
    model = one_convolution(56, 128)
    fastest = edgesmith.compile(model, "opencl", hardware="h100").report
    assert fastest.opencl.launches[0].schedule["winograd"]
    with pytest.raises(BudgetError, match="use --ram") as refusal:
        edgesmith.compile(model, "opencl", hardware="h100", ram=1000)
    least = refusal.value.details["smallest_ram_bytes"]
    assert least == 2 * 56 * 56 * 128 * 4 < fastest.memory.arena_bytes
    assert edgesmith.compile(model, "opencl", hardware="h100", ram=least).report.memory.arena_bytes == least


def test_the_device_is_chosen_by_number_or_name():
    model = one_convolution(4, 4)
    name = edgesmith.compile(model, "opencl", device="0").report.opencl.device
    assert edgesmith.compile(model, "opencl", device=name[1:-1].upper()).report.opencl.device == name
    with pytest.raises(UnavailableError, match="Choose from: 0: "):
        edgesmith.compile(model, "opencl", device="no such thing")


def test_compiling_needs_no_runtime_and_running_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    model = one_convolution(4, 4)
    bundle = edgesmith.compile(model, "opencl")
    assert bundle.report.opencl.kind == "gpu"
    with pytest.raises(UnavailableError, match="pocl-opencl-icd"):
        bundle.run(random_inputs(model))


@pytest.mark.parametrize(
    ("factor", "rows", "limit"), [(4, ["Launch"], "Launches take 75%"), (0.9, [], "takes 100%")]
)
def test_time_between_kernels_is_charged_to_launches(factor, rows, limit, monkeypatch):
    measured = runner.Times.of

    def stretched(answer):
        times = measured(answer)
        return replace(times, whole=times.durations.sum() * factor)

    monkeypatch.setattr(runner.Times, "of", stretched)
    model = one_convolution(4, 4)
    bundle = edgesmith.compile(model, "opencl")
    run = bundle.measure(random_inputs(model), 1).report
    assert [step.op for step in run.steps[len(bundle.report.steps) :]] == rows
    assert sum(step.latency_ms for step in run.steps) == pytest.approx(
        max(run.latency_ms, run.opencl.kernel_ms)
    )
    assert limit in what_limits(bundle.report, run)
    result = Result(bundle.report, run)
    assert [layer.ops for layer in difference(result, result).layers[1:]] == [[op] for op in rows]
