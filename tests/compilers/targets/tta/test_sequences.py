"""Norms, attention, products, transpositions and resizing, at their edges and on machines that lack a feature."""

import re

import numpy as np
import pytest

import edgesmith
from edgesmith.ir import Quant, Requant, Rounding, Window, ops
from edgesmith.ir.tensor import INT8, INT16, UINT8
from edgesmith.targets.tta.core.from_adf import machine_of
from edgesmith.targets.tta.hardware import PRESETS
from edgesmith.targets.tta.machine import MachineError, write_adf
from tests.compilers.codegen.test_integer_norms import hard_rows, norm
from tests.support import tflite_builder
from tests.support.attention import attentions, self_attention
from tests.support.layers import Layers, check, random_inputs
from tests.support.oracles import assert_matches, litert

# Nothing of any size fits it whole.
SMALL = {"lanes": 16, "requant_lanes": 4, "image_bytes": 3500, "weight_bytes": 700, "bias_bytes": 1100}


def on_the_core(model, inputs=None, **options):
    bundle = check(model, inputs, "tta", partitioner="greedy", **options)
    assert [partition.device for partition in bundle.report.partitions] == ["tta"]
    return bundle


def reasons(bundle):
    return {node.op: node.reason for node in bundle.report.placement.nodes if node.device == "cpu"}


@pytest.mark.parametrize("options", [{}, {"hardware": SMALL}, {"optimize": False}])
def test_norms_of_hard_rows(options):
    b, rows, outputs = Layers(0, "int8"), {}, []
    for size, before, after, scale, centred in [
        (2, INT8, INT8, 1, True),
        (40, INT8, INT16, 1e-6, True),
        (67, INT8, INT8, 0.1, False),
        (131, INT16, INT8, 0.01, True),
        (300, INT16, INT16, 1e-6, False),
    ]:
        rows[f"rows{size}"] = data = hard_rows(size, before, b.random)
        x = b.input(f"rows{size}", data.shape, before, Quant.of(scale, -7))
        outputs.append(norm(b, x, 1e-5, centred, after, b.random)[0])
    on_the_core(b.model(*outputs), rows, **options)


@pytest.mark.parametrize("hardware", ["tta256", SMALL])
def test_every_kind_of_attention(hardware):
    b = Layers(0, "int8")
    on_the_core(b.model(*attentions(b)), hardware=hardware)


def test_attention_needs_memory_in_proportion_to_its_length():
    def arena(tokens):
        b = Layers(0, "int8")
        return edgesmith.compile(
            b.model(self_attention(b, 1, tokens, 1, 16)), "tta"
        ).report.memory.arena_bytes

    assert arena(2000) < 4.5 * arena(500) + 32 * 2000 * 4


@pytest.mark.parametrize("hardware", ["tta64", SMALL])
def test_attention_as_a_quantised_file_holds_it(hardware):
    b, quant = Layers(1, "int8"), Quant.of(0.1, 9)
    q, k = b.feed(2, 3, 21, 10), b.feed(2, 1, 53, 10)
    v = b.input("v", (53, 13), UINT8, Quant.of(0.1, 140))
    product = ops.MatMul(Requant.of(0.002, Rounding.EVEN, 9, -128, 127))
    scores = b.add(product, q, b.add(ops.Transpose((0, 1, 3, 2)), k), quant=quant)
    weights = b.add(ops.QuantSoftmax(), scores, quant=Quant.of(1 / 256, -128))
    short = b.add(ops.QuantSoftmax(), b.feed(66, 3), quant=weights.q)
    model = b.model(short, weights, b.add(product, weights, v, quant=quant))
    assert "share" in {routine.name for routine in on_the_core(model, hardware=hardware).report.tta.routines}


def test_transpositions_move_several_elements_a_cycle():
    b = Layers(0, "int8")
    cases = [
        ((1, 3, 99, 99), (0, 2, 3, 1)),
        ((403, 405), (1, 0)),
        ((900, 2, 29), (0, 2, 1)),
        ((4, 7, 4, 7, 24), (0, 2, 1, 3, 4)),
    ]
    bundle = on_the_core(b.model(*(b.add(ops.Transpose(order), b.feed(*shape)) for shape, order in cases)))
    steps = bundle.measure(bundle.seeded_inputs()).report.tta.steps
    assert all(np.prod(shape) > 2 * step.cycles for (shape, _), step in zip(cases, steps, strict=True))


@pytest.mark.parametrize(("shape", "dilations"), [((2, 15, 14, 40), [6, 6]), ((1, 1, 600, 24), [1, 100])])
def test_widely_dilated_filters_are_summed_tap_by_tap(shape, dilations):
    b = Layers(2, "int8")
    window = Window.of([min(shape[1], 3), 3], dilations=dilations).padded_same(shape[1:3])
    model = b.model(b.conv(b.feed(*shape), 32, window, weight_zero_point=5))
    bundle = on_the_core(model, hardware=SMALL | {"image_bytes": 2000, "weight_bytes": 4000})
    assert bundle.measure(bundle.seeded_inputs()).report.tta.total.lane_use > 0.3


@pytest.mark.parametrize("hardware", ["tta64", SMALL])
def test_a_detectors_float_scores_are_looked_up_and_moved_on_the_core(hardware):
    b = Layers(0, "int8")
    scores = b.concat(
        [b.reshape(b.add(ops.Dequantize(), b.feed(1, rows, 10, 20)), (1, -1, 20)) for rows in (40, 21)], 1
    )
    scores = b.add(ops.Transpose((0, 2, 1)), b.add(ops.Unary("sigmoid"), scores))
    on_the_core(b.model(b.concat([b.input("boxes", (1, 4, 610), np.float32), scores], 1)), hardware=hardware)


def activated(b):
    x = b.conv(b.feed(1, 12, 12, 16), 24, Window.of([1, 1]))
    x = b.add(
        ops.Lookup(),
        b.reshape(x, (1, 144, 24)),
        b.constant(b.random.permutation(256), UINT8),
        quant=Quant.of(1, 7),
    )
    return b.add(ops.Rescale(Requant.of(0.7, Rounding.AWAY, -100, -128, 127)), x, quant=Quant.of(0.1))


def test_tables_cost_their_layer_next_to_nothing():
    b = Layers(0, "int8")
    bundle = on_the_core(b.model(activated(b)))
    assert [routine.name for routine in bundle.report.tta.routines] == ["mac"]
    assert "tta fused" in {step.kernel for step in bundle.report.steps}


@pytest.fixture(scope="module")
def transformer():
    b = Layers(0, "int8")
    b.some_quant = lambda: Quant.of(0.05, 3)
    x = norm(b, activated(b), 1e-5, True, INT8, b.random)[0]
    return b.model(b.add(ops.Transpose((0, 2, 1)), x), self_attention(b, 1, 20, 2, 8))


def test_an_adf_without_a_feature_leaves_its_nodes_to_the_host(transformer):
    adf = re.sub(r"<\?edgesmith.*?\?>", "", write_adf(machine_of(PRESETS["tta16"])), flags=re.DOTALL)
    adf = re.sub(r"<operation>\s*<name>(pool_total|store_map)<.*?</operation>", "", adf, flags=re.DOTALL)
    bundle = check(transformer, target="tta", hardware={"adf": adf})
    assert reasons(bundle).keys() == {"QuantNormalise", "Attention"}
    assert all("machine lacks pool_total" in reason for reason in reasons(bundle).values())
    assert "lookup" in {routine.name for routine in bundle.report.tta.routines}


def test_a_machine_that_is_too_small_for_a_node_leaves_it_to_the_host(transformer):
    bundle = check(transformer, target="tta", hardware={"bias_bytes": 300})
    assert "bias_bytes = 576 would take the node" in reasons(bundle)["QuantNormalise"]
    small = {"instruction_bytes": 2000}
    bundle = check(transformer, random_inputs(transformer), "tta", hardware=small, encoding="fitted")
    assert reasons(bundle).keys() == {"QuantNormalise", "Attention", "Transpose"}
    assert any("instruction memory of 2,000 bytes is too small" in note for note in bundle.report.notes)
    with pytest.raises(MachineError, match=r"leaves some nodes to the host; with instruction_bytes = \d+ "):
        edgesmith.compile(transformer, "tta", hardware={"instruction_bytes": 100})


def test_the_variance_of_a_quantised_tflite_norm(tmp_path):
    net, variances = tflite_builder.Net(), []
    for scale, point in [(0.05, -128), (0.002, 127), (0.3, 3)]:
        x, axes = net.input([1, 9, 24], "int8", (0.05, point)), net.ints([0, 2])
        mean = net.op("MEAN", x, axes, quant=(scale, -point // 2), keep_dims=True)
        squares = net.op("SQUARED_DIFFERENCE", x, mean, quant=(0.2, -128))
        variances += [squares, net.op("MEAN", squares, axes, keep_dims=True)]
    bundle = edgesmith.compile(net.finish(*variances).save(tmp_path), "tta", partitioner="greedy")
    assert not reasons(bundle)
    assert_matches(bundle.run(net.feeds), litert(net.to_bytes(), net.feeds))
