"""Targets that other packages add, as the command sees them."""

import json
import os
import subprocess

import numpy as np
import onnxruntime
import pytest

import edgesmith
from tests.support.plugins import installed, sparse_model, with_example
from tests.support.server import EDGESMITH
from tests.workers.calls import CACHED_BYTECODE


def command(folder, variables):
    def call(*arguments, status=0):
        environment = os.environ | CACHED_BYTECODE | variables
        done = subprocess.run(
            [EDGESMITH, *arguments], cwd=folder, env=environment, capture_output=True, text=True
        )
        assert done.returncode == status, done.stdout + done.stderr
        return json.loads(done.stdout) if "--json" in arguments else done.stdout + done.stderr

    return call


@pytest.fixture
def example(tmp_path):
    sparse_model(tmp_path / "net.onnx")
    return command(tmp_path, with_example(tmp_path / "site"))


def test_the_example_compiles_with_its_option_and_runs(example, tmp_path):
    flags = ["--target", "systolic", "--partitioner", "greedy", "--skip-zero-tiles"]
    printed = example("compile", "net.onnx", *flags, "-o", "out")
    assert "first: 4 tiles, and 2 skipped" in printed and "RAM (arena and core)" in printed
    x = np.random.default_rng(1).normal(size=(5, 20)).astype(np.float32)
    np.savez(tmp_path / "x.npz", x=x)
    run = example("run", "out", "--input", "x.npz", "--output", "y.npz", "--json")
    (expected,) = onnxruntime.InferenceSession(tmp_path / "net.onnx").run(None, {"x": x})
    np.testing.assert_allclose(np.load(tmp_path / "y.npz")["y"], expected, atol=1e-5)
    # Each of 4 + 4 + 2 tiles takes 8 cycles to load, and 5 + 8 + 8 - 2 for the five vectors.
    assert run["counters"]["cycles"] == 10 * 27

    # This process lacks the plug-in, and still keeps its section.
    report = json.loads((tmp_path / "out/report.json").read_text())
    assert edgesmith.Bundle.load(tmp_path / "out").report.model_dump(mode="json") == report
    assert report["options"]["skip_zero_tiles"] and len(report["systolic"]["layers"]) == 3


def test_the_example_has_its_command_and_its_sweep(example):
    assert example("systolic", "tiles", "20", "12", "--json") == {"tiles": {"8x8": 6, "32x32": 1}}
    sweep = example("explore", "net.onnx", "--target", "systolic", "--vary", "rows=4,20,64", "--json")
    assert [point["cells"] for point in sweep["points"]] == [32, 160, 512]
    assert [point["cycles"] for point in sweep["points"]] == [19 * 19, 5 * 51, 5 * 139]
    assert (sweep["front"], sweep["basis"]) == ([1, 0], "counted")


def test_a_plugin_changes_no_other_targets_bundle(example, tmp_path):
    refusal = example("compile", "net.onnx", "--skip-zero-tiles", "-o", "out", status=2)
    assert refusal == "--skip-zero-tiles is for systolic, not cpu. Leave it out.\n"
    edgesmith.compile(tmp_path / "net.onnx", hardware="portable").save(tmp_path / "out")
    assert "Rebuilt" in example("rebuild", "out", "net.onnx")


CLASHING = """
from edgesmith.options import CompileOptions
from edgesmith.registry import TargetSpec
class Options(CompileOptions):
    device: int = 0
SPEC = TargetSpec("edgesmith.targets.cpu.target:CpuTarget", options=Options)
class Shadowing(CompileOptions):
    scale: int = 0
SHADOWING = TargetSpec(SPEC.target, options=Shadowing)
"""


def test_a_plugin_that_cannot_load_stops_only_itself(tmp_path):
    variables = installed(
        tmp_path, {"gone": "no_such_module:SPEC", "clash": "clashing:SPEC", "shadow": "clashing:SHADOWING"}
    )
    (tmp_path / "clashing.py").write_text(CLASHING)
    call = command(tmp_path, variables)
    sparse_model(tmp_path / "net.onnx")
    assert "cannot be loaded" not in call("inspect", "net.onnx")
    printed = call("doctor")
    assert "cpu: compiles and runs" in printed and "gone: cannot compile here" in printed
    assert "No module named 'no_such_module'" in printed
    assert 'its option "scale" is one of Edgesmith' in printed
    assert 'its option "device" differs from that of opencl' in printed
