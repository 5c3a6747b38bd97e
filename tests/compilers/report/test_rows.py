"""The rows of exports and differences: whose time each holds, and how many bytes are alive."""

import csv
import io

import pytest

import edgesmith
from edgesmith.report.board import read_board_log
from edgesmith.report.difference import Result, difference
from edgesmith.report.export import build_document
from edgesmith.report.limits import what_limits
from tests.support.partitioned import board_log, offloaded_bundle


def exported(result):
    document = build_document(result)
    assert document.html()
    return list(csv.DictReader(io.StringIO(document.csv().decode("utf-8-sig"))))


def measured(target):
    bundle = offloaded_bundle(target)
    return Result(bundle.report, bundle.measure(bundle.seeded_inputs()).report)


@pytest.fixture(scope="module")
def nnapi():
    return measured("nnapi")


def test_nnapis_launch_and_transfers_are_not_charged_to_the_first_layer(nnapi):
    report, run = nnapi.report, nnapi.run
    (offload,) = report.placement.offloads
    *layers, launch, transfers = rows = exported(nnapi)
    assert [float(row["Latency (ms)"]) for row in layers] == pytest.approx(
        [sum(report.placement.nodes[node].device_ms for node in step.nodes) for step in report.steps]
    )
    assert (launch["Operator"], float(launch["Latency (ms)"])) == ("Launch", offload.launch_ms)
    assert (transfers["Operator"], float(transfers["Latency (ms)"])) == ("Transfers", offload.cuts_ms)
    assert sum(float(row["Latency (ms)"]) for row in rows) == pytest.approx(report.placement.estimated_ms)
    assert what_limits(report, run).startswith("Launches and transfers take")
    changes = difference(nnapi, nnapi).layers
    assert [layer.ops for layer in changes[-2:]] == [["Launch"], ["Transfers"]]
    assert sum(layer.after.latency_ms for layer in changes) == pytest.approx(run.latency_ms)


def test_the_ttas_launch_has_a_row_of_its_own():
    result = measured("tta")
    *layers, launch = result.run.steps
    assert (len(layers), launch.op) == (len(result.report.steps), "Launch")
    assert launch.counters["cycles"] > 0 == launch.counters["mac_steps"]
    assert sum(row.counters["cycles"] for row in result.run.steps) == result.run.counters["cycles"]
    assert [use.cycles for use in result.run.tta.steps] == [row.counters["cycles"] for row in layers]


def test_a_boards_time_for_a_partition_is_no_layers(nnapi):
    report = nnapi.report
    run = read_board_log(board_log(report.self_test_id, 11.2, [11.1]), report)
    *layers, partition = exported(Result(report, run))
    assert [row["Latency (ms)"] for row in layers] == [""] * len(report.steps)
    assert (partition["Operator"], float(partition["Latency (ms)"])) == ("Partition", 11.1)
    assert what_limits(report, run).startswith("100% of the time is in nnapi partitions")


def test_bytes_that_a_step_writes_over_are_alive_once(tmp_path):
    (tmp_path / "net.nnl").write_text(
        "weights seed 1\ninput x: float32[1, 24, 24, 8]\noutput y = x |> conv(8, 3) |> conv(8, 3) |> tanh"
    )
    loose = edgesmith.compile(tmp_path / "net.nnl", hardware="portable").report
    least = min(plan.arena_bytes for plan in loose.trade_off)
    for report in (loose, edgesmith.compile(tmp_path / "net.nnl", hardware="portable", ram=least).report):
        alive = [
            [buffer for buffer in report.memory.buffers if buffer.first_step <= step <= buffer.last_step]
            for step in range(len(report.steps))
        ]
        addresses = [{at for b in each for at in range(b.offset, b.offset + b.bytes)} for each in alive]
        result = Result(report)
        assert [int(row["Live bytes"]) for row in exported(result)] == list(map(len, addresses))
        most = max(layer.after.live_bytes for layer in difference(result, result).layers)
        assert most == max(map(len, addresses)) <= report.memory.arena_bytes
    assert max(sum(buffer.bytes for buffer in each) for each in alive) > report.memory.arena_bytes
