"""Fused and split code gives the same answers, in the RAM and flash that the report states."""

import random
import re
from dataclasses import replace

import numpy as np
import pytest

import edgesmith
from edgesmith.errors import BudgetError
from edgesmith.ir import Window, ops
from edgesmith.ir.graph import Directive
from tests.support.layers import Layers, check
from tests.support.native import run_sanitised
from tests.support.networks import random_network
from tests.support.oracles import assert_matches, litert


def refusal(model, **options):
    with pytest.raises(BudgetError) as raised:
        edgesmith.compile(model, **options)
    return raised.value


def smallest_tuned_ram(model, **options):
    return refusal(model, ram=1, **options).details["smallest_tuned_ram_bytes"]


@pytest.mark.parametrize(
    ("name", "ram"),
    [
        ("kws_int8", 10_000),
        ("vww_int8", 40_000),
        ("resnet8_int8", 24_576),
        ("mobilenet_v2_224_int8", 376_000),
    ],
)
def test_real_models_fit_their_budgets_bit_for_bit(corpus, name, ram, tmp_path):
    path = corpus / "models/tflite" / f"{name}.tflite"
    bundle = edgesmith.compile(path, ram=ram)
    report, inputs = bundle.report, bundle.seeded_inputs(seed=7)
    assert_matches(bundle.run(inputs), litert(path, inputs))
    assert report.memory.arena_bytes <= ram
    assert 0 < report.memory.stack_bytes < 4096
    assert [point.arena_bytes for point in report.trade_off if point.chosen] == [report.memory.arena_bytes]
    assert any(f"to fit {ram:,} bytes" in step.reason for step in report.steps)
    if ram < 30_000:
        run_sanitised(bundle, tmp_path)


@pytest.mark.parametrize("seed", range(10))
def test_random_networks_in_random_budgets_match_the_interpreter(seed, tmp_path):
    model = random_network(seed, ("int8", "float32")[seed % 2], size=6)
    options = {"hardware": ("native", "native", "portable")[seed % 3]}
    ram = int(smallest_tuned_ram(model, **options) * random.Random(seed).choice([1, 1, 1.1, 1.4]))
    bundle = check(model, ram=ram, **options)
    assert bundle.report.memory.arena_bytes <= ram
    if seed < 4:
        run_sanitised(bundle, tmp_path)


def test_a_missed_budget_names_the_size_that_fits_and_the_tensors_at_the_peak(corpus):
    error = refusal(corpus / "models/tflite/anomaly_int8.tflite", ram="0.5K")
    assert error.exit_status == 1
    assert f"--ram {error.details['smallest_ram_bytes']}" in str(error)
    assert re.search(r'"(input_1|Identity)" \(640\)', str(error))


def test_the_smallest_size_gives_up_scratch_and_is_no_more_than_the_baseline_needs():
    b = Layers(0, "int8")
    model = b.model(b.dense(b.dense(b.feed(1, 640), 32), 8))
    options = {"hardware": "x86-64-v3"}
    sizes = refusal(model, ram=1, **options).details
    baseline = edgesmith.compile(model, optimize=False, **options).report.memory.arena_bytes
    assert sizes["smallest_ram_bytes"] <= baseline < sizes["smallest_tuned_ram_bytes"]
    report = check(model, ram=sizes["smallest_ram_bytes"], **options).report
    assert [step.kernel == "loops" for step in report.steps] == [True, False]
    assert any("1 of 2 layers run as plain loops" in note for note in report.notes)


def test_a_channels_first_input_and_its_enlargement_never_exist_whole():
    b = Layers(0, "float32")
    x = b.feed(1, 3, 40, 12)
    y = b.transpose(x, (0, 2, 3, 1))
    y = b.conv(y, 3, Window.of((1, 1)))
    y = b.add(ops.Gather(2), y, b.constant(np.arange(24) // 2, np.int32))
    taps = b.constant(b.random.integers(0, 24, (30, 2)), np.int32), b.constant(b.random.random((30, 2)))
    y = b.reduce("max", b.add(ops.Resample(2), y, *taps), [2])
    check(b.model(y), ram=x.nbytes * 3 // 2)


def test_a_wide_layer_before_a_global_pool_is_split_by_channels():
    b = Layers(0, "int8")
    wide = b.conv(b.feed(1, 7, 7, 8), 256, Window.of((1, 1)))
    bundle = check(b.model(b.add(ops.AveragePool(Window.of((7, 7))), wide)), ram=wide.nbytes // 3)
    assert any("Split by channels" in step.reason for step in bundle.report.steps)


def test_a_one_row_signal_is_split_along_its_length():
    b = Layers(0, "float32")
    x = b.feed(1, 1, 600, 2)
    wide = b.conv(x, 24, Window.of((1, 5), before=(0, 2), after=(0, 2)))
    y = b.conv(
        b.reshape(b.unary("tanh", b.reshape(wide, (1, 600, 24))), wide.shape), 2, Window.of((1, 3), (1, 2))
    )
    check(b.model(y), ram=wide.nbytes // 4)


def test_contiguous_reshapes_slices_and_concatenations_cost_no_step():
    b = Layers(0, "float32")
    x = b.feed(1, 6, 4)
    halves = [b.unary(name, b.slice(x, {1: cut})) for name, cut in (("exp", slice(3)), ("tanh", slice(3, 6)))]
    report = check(b.model(b.reshape(b.concat(halves, 1), (24,)))).report
    assert [step.op for step in report.steps] == ["Exp", "Tanh"]


def test_branches_run_in_the_order_that_needs_least_ram():
    b = Layers(0, "float32")
    x = b.feed(1, 8)
    wide = [b.dense(x, 1000) for _ in range(4)]
    report = check(b.model(*(b.dense(y, 8) for y in wide))).report
    assert report.memory.arena_bytes < 1.1 * wide[0].nbytes


def test_a_chain_of_element_wise_operators_is_one_loop_in_place():
    b = Layers(0, "float32")
    x = b.feed(1, 16, 16, 8)
    y = b.binary("add", b.binary("mul", x, b.unary("sigmoid", x)), b.constant(np.arange(8.0)))
    report = check(b.model(b.clamp(y, 0, 6))).report
    assert (len(report.steps), report.memory.arena_bytes) == (1, x.nbytes)


def test_directives_shape_the_blocks_or_are_reported():
    b = Layers(0, "int8")
    x = b.feed(1, 12, 6, 8)
    for name in "abc":
        with b.source(name):
            x = b.conv(x, 8, Window.of((3, 3)).padded_same((12, 6)))
    model = b.model(x)
    directives = [Directive(("a", "b"), rows=5), Directive(("b",), fuse=False)]
    report = check(replace(model, graph=replace(model.graph, directives=directives))).report
    assert [step.sources for step in report.steps] == [["a", "b"], ["c"]]
    assert "stripes of 5 rows, as a directive asks" in report.steps[0].reason
    assert any('directive on "b" was not followed' in note for note in report.notes)


@pytest.mark.parametrize(("dtype", "hardware"), [("int8", "native"), ("float32", "portable")])
def test_rows_and_channels_are_spread_over_threads(dtype, hardware):
    b = Layers(0, dtype)
    x = b.conv(b.feed(1, 31, 32, 16), 32, Window.of((3, 3), (2, 2), before=(1, 1)))
    y = b.dense(b.reshape(x, (1, -1)), 80)
    reasons = " ".join(step.reason for step in check(b.model(y), hardware=hardware, threads=2).report.steps)
    assert "rows are spread over 2 cores" in reasons
    assert "Split by channels, so that the cores can share" in reasons


def test_a_flash_budget_trades_tuned_kernels_for_size():
    b = Layers(0, "int8")
    x = b.feed(1, 8, 8, 8)
    for channels in (16, 24, 40):
        x = b.conv(x, channels, Window.of((3, 3)))
    model = b.model(x)
    least = refusal(model, flash=100, hardware="cortex-m4").details["smallest_flash_bytes"]
    baseline = edgesmith.compile(model, optimize=False, hardware="cortex-m4").report.memory
    assert least <= baseline.code_bytes + baseline.weights_bytes
    for spare, are_loops in ((0, {True}), (400, {True, False}), (1200, {False})):
        report = check(model, flash=least + spare, hardware="cortex-m4").report
        assert report.memory.code_bytes + report.memory.weights_bytes <= least + spare
        assert {step.kernel == "loops" for step in report.steps} == are_loops
