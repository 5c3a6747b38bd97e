"""An accelerator and the host share one bundle, and the report says what runs where and why."""

from importlib.metadata import EntryPoint

import numpy as np
import pytest

import edgesmith
from edgesmith import registry
from edgesmith.errors import BudgetError, ModelError, OptionError, ToolchainError
from edgesmith.ir.interpreter import Interpreter, interpret
from edgesmith.options import CompileOptions
from edgesmith.passes import CANONICAL, run_passes
from edgesmith.targets.survey import survey
from edgesmith_cli.placement import print_placement
from tests.support.layers import check, random_inputs
from tests.support.native import run_sanitised
from tests.support.networks import random_network
from tests.support.oracles import assert_matches
from tests.support.toy_device import FAILURE

SOURCE = """
weights seed 1
input x: float32[1, 24, 24, 8]
state s: float32[1, 24, 24, 8] = 1
a = conv(x + s, 8, 1)
b = conv(a, 8, 1)
c = tanh(b)
%s { d = conv(c + a, 8, 1) }
s = d
output y = d |> tanh |> max_pool(1, 24)
"""
NO_TANH = {"lacks": ["tanh1", "tanh2"], "launch_us": 0.1, "bytes_per_us": 1e6}


@pytest.fixture(autouse=True)
def toy(monkeypatch):
    entry = EntryPoint("toy", "tests.support.toy_device:ToyTarget", registry.GROUP)
    monkeypatch.setitem(registry._entries(), "toy", entry)


@pytest.fixture
def load(tmp_path):
    def loaded(directive="if true"):
        (tmp_path / "net.nnl").write_text(SOURCE % directive)
        return edgesmith.load(tmp_path / "net.nnl")

    return loaded


def surveyed(model, target="toy", **options):
    graph = run_passes(model.graph, CANONICAL)
    nodes = survey(graph, target, CompileOptions(**options)).nodes
    return {node.name: support for node, support in zip(graph.nodes, nodes, strict=True)}


def test_any_partition_may_fall_back_to_the_host_in_the_least_ram(monkeypatch):
    model = random_network(4, size=6)
    options = {"target": "toy", "partitioner": "greedy", "hardware": {"lacks": ["layer1", "layer3"]}}
    with pytest.raises(BudgetError) as raised:
        edgesmith.compile(model, ram=1, **options)
    ram = raised.value.details["smallest_tuned_ram_bytes"]
    bundle, inputs = check(model, ram=ram, **options), random_inputs(model)
    count = len(bundle.report.placement.offloads)
    assert count > 1 and bundle.report.memory.arena_bytes <= ram
    for fails, fallbacks in [("", 0), ("1", 1), ("o", count)]:
        monkeypatch.setenv("TOY_FAILS", fails)
        result = bundle.measure(inputs)
        assert_matches(result.outputs, interpret(model.graph, inputs))
        assert result.report.counters["fallbacks"] == fallbacks
        assert result.report.counters["launches"] == 4 * (count - fallbacks)
        assert (f"(code {FAILURE})" in result.report.method) == bool(fallbacks)


def test_the_report_accounts_for_every_node_byte_and_microsecond(load, tmp_path, capsys):
    model = load()
    bundle = edgesmith.compile(model, "toy", hardware=NO_TANH)
    report, inputs, interpreter = bundle.report, random_inputs(model), Interpreter(model.graph)
    for _ in range(2):
        assert_matches(bundle.run(inputs), interpreter.run(inputs))
    placement = report.placement
    nodes = {node.name: node for node in placement.nodes}
    assert [(p.device, p.macs) for p in report.partitions][:3] == [("toy", 73728), ("cpu", 0), ("toy", 36864)]
    assert (nodes["tanh1"].kind, nodes["tanh1"].level, nodes["tanh1"].device_ms) == ("level", "large", None)
    assert nodes["max_pool1"].kind == "cost" and "0.0001 ms to launch" in nodes["max_pool1"].reason
    assert [cut.direction for cut in placement.cuts] == ["in", "in", "out", "out", "in", "in", "out"]
    assert {(cut.bytes, report.graph.tensors[cut.tensor].name == cut.name) for cut in placement.cuts} == {
        (18432, True)
    }
    assert sorted(node for step in report.steps for node in step.nodes) == list(range(len(placement.nodes)))
    assert max(buffer.last_step for buffer in report.memory.buffers) == len(report.steps) - 1
    assert placement.offloaded_share == 1 and placement.speed_up > 1
    assert placement.estimated_ms == min(each.estimated_ms for each in placement.alternatives)
    timing = bundle.measure(inputs).report
    assert np.isclose(timing.latency_ms, placement.estimated_ms) and timing.counters["timed"] == 3
    print_placement(placement)
    assert "and 1 more. The toy lacks" in capsys.readouterr().out
    run_sanitised(bundle, tmp_path / "bundle")


def test_a_device_without_a_fallback_fails_loudly(load, monkeypatch):
    bundle = edgesmith.compile(load(), "toy", hardware={"falls_back": False}, optimize=False)
    monkeypatch.setenv("TOY_FAILS", "0")
    with pytest.raises(ToolchainError, match="accelerator failed"):
        bundle.run(bundle.seeded_inputs())


def test_pins_from_options_win_over_directives_and_costs(load):
    slow = {"launch_us": 1e6}
    assert {node.status for node in surveyed(load(), hardware=slow).values()} == {"host"}
    for rule in ("mincut", "bfs", "greedy", "largest"):
        nodes = surveyed(load('@on("CPU")'), hardware=slow, pins={"conv1": "toy"}, partitioner=rule)
        assert [(nodes[n].device, nodes[n].kind) for n in ("conv1", "conv3")] == [
            ("toy", "pinned"),
            ("cpu", "pinned"),
        ]
    assert surveyed(load('@on("cpu")'), pins={"conv3": "toy"})["conv3"].device == "toy"


def test_pins_that_cannot_hold_are_errors_or_notes(load):
    for pins, message in [
        ({"conv": "cpu"}, 'no node "conv" to pin. Did you mean'),
        ({"CONV1": "cpu"}, 'Did you mean "conv1"'),
        ({"conv1=cpu,conv2": "cpu"}, "a --pin of its own"),
        ({"conv1": "gpu"}, "runs nodes on toy and cpu, not on gpu"),
        ({"tanh1": "toy"}, "The toy lacks .* --hardware large"),
    ]:
        with pytest.raises(OptionError, match=message):
            edgesmith.compile(load(), "toy", hardware=NO_TANH, pins=pins)
    with pytest.raises(ModelError, match='"device" cannot be'):
        load("@on(3)")
    (note,) = (
        n for n in edgesmith.compile(load('@on("tta")'), optimize=False).report.notes if "directive" in n
    )
    assert "not on tta" in note


def test_the_survey_says_what_is_not_vectorised(load):
    assert surveyed(load(), "cpu")["conv1"].status == "accelerated"
    on_dsp = surveyed(load(), "dsp")["conv1"]
    assert (on_dsp.status, on_dsp.kind) == ("plain", "constraint") and "int8" in on_dsp.reason
