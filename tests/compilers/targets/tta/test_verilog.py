"""The generated processor in Verilator. Builds are slow, so all but one small machine are `long`."""

import json
import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest

import edgesmith
from edgesmith.errors import OptionError, ToolchainError
from edgesmith.ir import Window
from edgesmith.ir.interpreter import interpret
from edgesmith.targets import get_target
from edgesmith.targets.base import Build
from edgesmith.targets.tta.core.from_adf import machine_of
from edgesmith.targets.tta.hardware import PRESETS
from edgesmith.targets.tta.machine import ImmediateUnit, Port, Socket, Template, write_adf
from edgesmith.targets.tta.rtl.files import core_files
from edgesmith.targets.tta.rtl.netlist import with_replications
from edgesmith_cli.main import main
from tests.support.layers import Layers, check, random_inputs
from tests.support.oracles import assert_matches, litert
from tests.support.tta_cases import TINY_CORE, quantised
from tests.support.tta_random import LAYERS, random_network
from tests.support.tta_verilog import assert_equals_simulator, check_on_verilog, seeded_case


def two_partitions():
    b = Layers(0, "int8")
    x = b.conv(b.feed(1, 6, 6, 3), 5, Window.of([3, 3]))
    return b.model(b.conv(b.slice(x, {1: slice(None, None, -1)}), 2, Window.of([3, 3])))


def test_one_small_core_runs_every_operator_and_reports_its_faults(tmp_path, monkeypatch, capsys):
    """One test, so that the core is built once."""
    check_on_verilog(random_network(1, "int8", LAYERS), TINY_CORE)
    check_on_verilog(random_network(2, "int16"), TINY_CORE)
    model = two_partitions()
    bundle, inputs = check_on_verilog(model, TINY_CORE, rtl=True), random_inputs(model)
    assert [partition.device for partition in bundle.report.partitions] == ["tta", "cpu", "tta"]
    steady = bundle.measure(inputs).report.counters["cycles"]

    bundle.save(tmp_path / "b")
    monkeypatch.setenv("EDGESMITH_TTA_STALL_PERCENT", "60")
    np.savez(tmp_path / "in.npz", **inputs)
    files = ["--input", str(tmp_path / "in.npz"), "--output", str(tmp_path / "out.npz")]
    with pytest.raises(SystemExit, match="0"):
        main(["run", str(tmp_path / "b"), "--simulator", "verilator", "--json", *files])
    assert json.loads(capsys.readouterr().out)["counters"]["cycles"] > steady
    assert_matches(dict(np.load(tmp_path / "out.npz")), interpret(model.graph, inputs))

    monkeypatch.setenv("EDGESMITH_TTA_FAILING_BEAT", "70")
    with pytest.raises(ToolchainError, match="answered a transfer with a bus error"):
        bundle.simulated_by("verilator").run(inputs)
    monkeypatch.delenv("EDGESMITH_TTA_FAILING_BEAT")

    def edited(path, old, new):
        files = {**bundle.build.files, path: re.sub(old, new, bundle.build.files[path])}
        assert files != bundle.build.files
        return edgesmith.Bundle(Build(files, bundle.report)).simulated_by("verilator")

    name = bundle.report.name
    for path, old, new, message in (
        (f"{name}_tta.h", rb"SIGNATURE 0x\w+", b"SIGNATURE 1", "compiled for another machine"),
        (f"{name}_tta.c", rb"\w+_WEIGHTS_BYTES", b"8", "reached outside its region"),
    ):
        with pytest.raises(ToolchainError, match=message):
            edited(path, old, new).run(inputs)

    # As when a second network is opened: an empty program, with another tag, takes the core before each run.
    replaces = f"""int tta_core_load(void *, const unsigned char *, size_t, unsigned, unsigned);
    if (tta_core_load(*(void **){name.upper()}_DEVICE_CONTEXT(arena), program, 0, {name.upper()}_TTA_SIGNATURE, 7))
        return 1;
    \\g<0>"""
    shared = edited(f"{name}_tta.c", rb"return \w+_tta_run", replaces.encode())
    assert_matches(shared.run(inputs), interpret(model.graph, inputs))
    package = get_target("tta").rtl_flow().files(check(model, target="tta", hardware=TINY_CORE).build)
    assert package[f"{name}_tta_core.c"] == bundle.build.files[f"rtl/{name}_tta_core.c"]


def test_what_has_no_verilog_is_refused_by_name():
    model = two_partitions()
    with pytest.raises(OptionError, match="--encoding fitted --rtl"):
        check(model, target="tta", encoding="fitted").simulated_by("verilator").run(random_inputs(model))
    with pytest.raises(OptionError, match=r'tta has no simulator "spice"\. Choose from: verilator'):
        edgesmith.compile(model, "tta").simulated_by("spice")
    b = Layers(0, "float32")
    with pytest.raises(OptionError, match="--rtl has nothing to build for"):
        edgesmith.compile(b.model(b.dense(b.feed(1, 4), 3)), "tta", rtl=True)


def test_only_whole_repeats_become_replications():
    text = "{ a[7], a[7], a[7], a[7:0], ba, a, a, \\x$1 [2], \\x$1 [2], \\x$1 [2], b, b, b, bb }"
    assert with_replications(text) == "{ {3{a[7]}}, a[7:0], ba, a, a, {3{\\x$1 [2]}}, {3{b}}, bb }"


@pytest.mark.long
@pytest.mark.parametrize(
    ("preset", "name", "most_cycles"),
    [
        *(("tta16", name, None) for name in ("kws_int8", "vww_int8", "resnet8_int8", "anomaly_int8")),
        ("tta64", "kws_int8", 55_000),
        ("tta64", "vww_int8", 150_000),
        ("tta16-ecp5", "kws_int8", 215_000),
    ],
)
def test_mlperf_tiny_equals_litert_in_the_simulators_cycles(corpus, preset, name, most_cycles, monkeypatch):
    path = corpus / "models/tflite" / f"{name}.tflite"
    bundle = edgesmith.compile(path, "tta", hardware=preset)
    inputs = bundle.seeded_inputs()
    cycles = assert_equals_simulator(bundle, inputs, litert(path, inputs))
    assert cycles <= (most_cycles or cycles)
    monkeypatch.setenv("EDGESMITH_TTA_STALL_PERCENT", "30")
    assert_matches(bundle.simulated_by("verilator").run(inputs), litert(path, inputs))


@pytest.mark.long
def test_a_transformer_runs_whole_on_the_verilog_of_tta16(cases):
    bundle = check_on_verilog(quantised(cases, "ViT"), "tta16")
    assert [partition.device for partition in bundle.report.partitions] == ["tta"]


@pytest.mark.long
@pytest.mark.parametrize("seed", [11, 14])
def test_seeded_machines(seed):
    check_on_verilog(*seeded_case(seed))


@pytest.mark.long
def test_a_fitted_decoder():
    bundle = check_on_verilog(random_network(4, "int8"), TINY_CORE, encoding="fitted", rtl=True)
    assert bundle.report.tta.encoding.kind == "fitted"


@pytest.mark.long
def test_an_adf_with_long_immediates_late_guards_and_latencies_of_its_own():
    machine = machine_of(get_target("tta").hardware(TINY_CORE))
    port = Port("r", 32, output=Socket("long_r", ("b0", "b2")))
    templates = Template("plain"), Template("long", (("b0", 16), ("b1", 16)))

    def slower(operation):
        extra = len(operation.name) % 3
        late = tuple(replace(result, latency=result.latency + extra) for result in operation.outputs)
        return replace(operation, outputs=late)

    machine = replace(
        machine,
        buses=tuple(replace(bus, immediate_width=8, immediate_signed=True) for bus in machine.buses),
        immediate_units=(ImmediateUnit("long", 2, 32, (port,), templates=templates),),
        control=replace(machine.control, guard_latency=2),
        function_units=tuple(
            replace(unit, operations=tuple(map(slower, unit.operations))) for unit in machine.function_units
        ),
    )
    check_on_verilog(random_network(1, "int8", LAYERS), {"adf": write_adf(machine)})


@pytest.mark.long
@pytest.mark.parametrize("rule", ["check", "icarus"])
def test_the_test_bench_passes_and_notices_a_wrong_output(tmp_path, rule):
    for name, content in core_files(get_target("tta").hardware(TINY_CORE)).items():
        (tmp_path / name).write_bytes(content)

    def make(*rules):
        return subprocess.run(["make", *rules], cwd=tmp_path, capture_output=True, text=True, check=False)

    done = make("lint", rule)
    assert done.returncode == 0 and "PASS" in done.stdout, done.stdout[-2000:] + done.stderr[-2000:]
    expected = tmp_path / "bench_expected.mem"
    expected.write_text(
        re.sub(r"(?m)^1(..)$", lambda byte: f"1{int(byte[1], 16) ^ 1:02x}", expected.read_text(), count=1)
    )
    done = make(rule)
    assert done.returncode and "FAIL: byte" in done.stdout + done.stderr


def test_the_clock_and_the_memorys_latency_are_not_part_of_a_cores_signature():
    def signature(hardware):
        header = edgesmith.compile(two_partitions(), "tta", hardware=hardware).build.files["test_tta.h"]
        return re.search(rb"SIGNATURE (\w+)", header)[1]

    adf = write_adf(machine_of(PRESETS["tta16"]))
    same = ["tta16", {"base": "tta16", "clock_mhz": 33, "external_latency": 7}, {"adf": adf}]
    assert len(set(map(signature, same))) == 1
    assert signature({"base": "tta16", "dma_queue": 4}) != signature("tta16")
