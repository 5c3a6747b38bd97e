"""The Python API, commands and settings as the release's manual shows them."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import edgesmith
from tests.compatibility.release import HERE, RECIPES, assert_kept, assert_outputs


@pytest.fixture
def pictures():
    return np.load("pictures.npz")["x"]


def test_the_python_api(pictures, printed, tmp_path):
    from edgesmith.options import DataOptions

    model = edgesmith.load("tiny.nnl", dims={"size": 24}, shapes={}, outputs=["probabilities"], state={})
    assert isinstance(model, edgesmith.Model) and edgesmith.inspect(model).macs > 0
    assert edgesmith.convert(model, tmp_path / "tiny.onnx") == []
    bundle = edgesmith.compile(model, target="cpu", ram="32K")
    assert 0 < bundle.report.memory.arena_bytes <= 32 * 1024
    assert_outputs("cpu", bundle.run({"picture": pictures}))
    inputs = bundle.seeded_inputs()
    result = bundle.measure(inputs, repeat=None)
    assert result.report.latency_ms > 0 and result.report.basis == "measured"
    np.testing.assert_equal(result.outputs, bundle.run(inputs))
    options = DataOptions(
        mean=0, scale=1, layout="nhwc", resize=None, bgr=False, classes=[], label_column=None
    )
    accuracy = edgesmith.evaluate(bundle, "pictures.npz", options=options).accuracy
    assert accuracy == printed["cpu"]["evaluate"]["accuracy"]
    presets = {target.name: set(target.presets) for target in edgesmith.doctor()}
    assert all(presets[target] >= set(names) for target, names in printed["doctor"].items())


def test_single_calls_carry_the_state_until_a_reset():
    bundle, signal = edgesmith.Bundle.load("bundles/state"), np.load("signal.npz")["x"]
    bundle.run({"x": signal[:1]})
    bundle.reset()
    assert_outputs("state", {"y": np.concatenate([bundle.run({"x": row[None]})["y"] for row in signal])})


@pytest.mark.parametrize("name", RECIPES)
def test_compile_takes_each_targets_keywords(name):
    recipe, stored = RECIPES[name], json.loads(Path(f"bundles/{name}/report.json").read_text())
    keywords = {"hardware": stored["options"]["hardware"], "name": "net", **recipe.keywords}
    bundle = edgesmith.compile(recipe.model, target=recipe.target, calibration=recipe.calibration, **keywords)
    assert_kept(stored["options"], bundle.report.options)


def test_the_keywords_of_quantising_and_tuning(pictures):
    from edgesmith.options import DataOptions

    bundle = edgesmith.compile(
        "saved/tiny.nnl",
        quantize="int8",
        calibration=pictures,
        validation="pictures.npz",
        keep_float=["conv1"],
        max_accuracy_drop=0.5,
        camera={"layout": "nhwc", "mean": 64, "scale": 1 / 128},
        data_options=DataOptions(scale=1),
        tune=None,
        tuning={},
    )
    assert bundle.report.quantisation.layers[0] and bundle.report.inputs[0].held.dtype == "uint8"
    untuned = edgesmith.compile("recurrent.nnl", target="opencl", hardware="h100", schedules={})
    assert untuned.report.options["schedules"] == {} and untuned.report.opencl.launches


def test_the_errors():
    from edgesmith import errors

    assert issubclass(errors.UnsupportedError, edgesmith.EdgesmithError)
    with pytest.raises(errors.EdgesmithError, match="loadable"):
        edgesmith.compile("recurrent.nnl", target="cpu", loadable=True)


def test_the_onnx_backend(pictures):
    from edgesmith import onnx_backend

    model = onnx.load("shapes_int8.onnx")
    prepared = onnx_backend.prepare(model)
    wanted = np.load("bundles/cortex_m.npz")["probabilities"][:1]
    np.testing.assert_equal(prepared.run([pictures[:1]])[0], wanted)
    np.testing.assert_equal(prepared.run({"picture": pictures[:1]})[0], wanted)
    np.testing.assert_equal(onnx_backend.run_model(model, [pictures[:1]])[0], wanted)
    (negated,) = onnx_backend.run_node(onnx.helper.make_node("Neg", ["x"], ["y"]), [wanted])
    np.testing.assert_equal(negated, -wanted)
    assert onnx_backend.supports_device("CPU")


def test_exploration(cli, printed):
    from edgesmith.exploration import SweepRequest, explore

    report = explore("shapes_int8.onnx", SweepRequest(vary={"lanes": [16], "weight_bytes": ["8K"]}))
    assert report.front == [0] and report.points[0].lanes == 16 and report.points[0].cycles > 0
    swept = cli("explore", "shapes_int8.onnx", "--vary", "lanes=16", "--hardware", "tta16", "--json")
    stored = printed["explore"]
    assert swept.keys() >= stored.keys() and swept["points"][0].keys() >= stored["points"][0].keys()


def test_the_tta_scheduler_and_tools(cli, tmp_path):
    from edgesmith.targets.tta.assembly import write_assembly
    from edgesmith.targets.tta.machine import read_adf
    from edgesmith.targets.tta.scheduler import Code, schedule

    code = Code()
    assert all(hasattr(code, name) for name in ("when", "repeat", "procedure", "call", "region", "do"))
    total, step = code.variable(0), code.variable(64)
    with code.loop(100):
        code.op("add", total, step, into=total)
        code.op("add", step, 4, into=step)
    adf, program = tmp_path / "machine.adf", tmp_path / "program.tceasm"
    # Without Edgesmith's own instruction, this is a plain OpenASIP machine.
    adf.write_text(re.sub(r"<\?edgesmith.*?\?>", "", Path("bundles/tta/machine.adf").read_text()))
    machine = read_adf(adf)
    program.write_text(write_assembly(machine, schedule(machine, code)))
    registers = cli("tta", "simulate", adf, program, "--max-cycles", 10_000, "--json")["registers"]
    assert any(sum(range(64, 464, 4)) in values for values in registers.values())
    cli("tta", "assemble", adf, program, "-o", tmp_path / "out", "--fitted")
    assert {"program.bin", "program.lst", "encoding.json"} <= {p.name for p in (tmp_path / "out").iterdir()}


def test_an_entry_point_adds_a_target(tmp_path):
    """The manual names only the base classes and the group, so this one borrows the rest from cpu."""
    (tmp_path / "board.py").write_text(
        "from edgesmith.targets import Target\n"
        "from edgesmith.targets.cpu.target import CpuTarget\n"
        "class Board(CpuTarget):\n"
        "    name = 'board'\n"
        "assert issubclass(Board, Target)\n"
    )
    info = tmp_path / "board-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: board\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[edgesmith.targets]\nboard = board:Board\n")
    program = (
        "import edgesmith\n"
        "bundle = edgesmith.compile('recurrent.nnl', target='board', hardware='portable')\n"
        "print(bundle.report.target, bundle.run(bundle.seeded_inputs())['y'].shape)\n"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert done.stdout == "board (1, 4)\n", done.stderr


def test_every_command_keeps_its_flags(cli, printed):
    for words, flags in printed["flags"].items():
        shown = re.findall(r"(?<![\w-])--?\w[\w-]*", cli(*words.split(), "--help"))
        assert set(flags) <= set(shown), words


def test_inspect_prints_the_same(cli, printed):
    assert_kept(printed["inspect"], cli("inspect", "shapes_int8.onnx", "--json"))


SERVER_SETTINGS = """
TOKEN SESSION_DAYS SECURE_COOKIES UPLOAD_LIMIT JOB_SECONDS JOB_MEMORY_LIMIT CONCURRENCY LEASE_SECONDS JOB_ATTEMPTS
KEEP_UNUSED_HOURS LOG_FORMAT LOG_REQUESTS DATABASE_URL BROKER_URL SANDBOX S3_BUCKET S3_ACCESS_KEY S3_SECRET_KEY
S3_ENDPOINT S3_REGION
"""


@pytest.mark.parametrize("setting", SERVER_SETTINGS.split())
def test_a_servers_setting_is_read(setting, cli, monkeypatch, tmp_path):
    """Its bad value is refused. One of S3's is refused for lack of the others."""
    monkeypatch.setenv(f"EDGESMITH_{setting}", "not valid")
    assert re.search(f"EDGESMITH_{setting}|S3 storage", cli("clean", "--data", tmp_path, status=2))


@pytest.mark.parametrize(
    ("setting", "command"),
    [
        ("MAX_NODES", "inspect tiny.nnl"),
        ("MAX_TENSOR_BYTES", "inspect tiny.nnl"),
        ("MAX_UNPACKED_BYTES", "evaluate bundles/cpu --data pictures.npz"),
    ],
)
def test_a_limit_is_read(setting, command, cli, monkeypatch):
    monkeypatch.setenv(f"EDGESMITH_{setting}", "2")
    cli(*command.split(), status=2)


def test_the_settings_of_runs_reach_old_bundles(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("EDGESMITH_TTA_TRACE", str(tmp_path / "trace"))
    cli("run", "bundles/tta")
    assert (tmp_path / "trace").stat().st_size
    monkeypatch.setenv("EDGESMITH_NNAPI_REFUSE", "compile:0")
    assert cli("run", "bundles/nnapi", "--json")["counters"]["fallbacks"] == 1
    monkeypatch.setenv("EDGESMITH_OPENCL_DEVICE", "no such device")
    assert "no such device" in cli("run", "bundles/opencl", status=2)
    monkeypatch.setenv("EDGESMITH_OPENCL_CC", "no-such-compiler")
    assert "no-such-compiler" in cli("run", "bundles/opencl", status=2)


def test_the_other_settings_stay_in_the_manual():
    manual = "".join(page.read_text() for page in (HERE.parents[1] / "docs").rglob("*.md"))
    others = {"DATA", "CACHE", "BROKER_PASSWORD", "SANDBOX_READ", "NNAPI_LEVEL", "PUBLISH"}
    assert others <= set(re.findall(r"EDGESMITH_(\w+)", manual))
