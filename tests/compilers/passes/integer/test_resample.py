"""A resize of integers by coarse weights runs in int32 where there are no vectors of floats."""

import numpy as np
import pytest

import edgesmith
from edgesmith.ir import Builder, Port, Quant, Rounding, ops
from edgesmith.ir.interpreter import interpret
from edgesmith.passes.integer import resample_in_integers
from edgesmith.targets.survey import survey
from tests.support.oracles import assert_matches, litert
from tests.support.tflite_builder import Net


@pytest.mark.parametrize(("dtype", "zero_point"), [("int8", -7), ("uint8", 121)])
def test_doubling_an_image_runs_as_hvx_vectors(tmp_path, dtype, zero_point):
    net = Net()
    x = net.input([1, 16, 16, 32], dtype, (0.05, zero_point))
    net.finish(net.op("RESIZE_BILINEAR", x, net.ints([32, 32]), half_pixel_centers=True))
    model = edgesmith.load(net.save(tmp_path))
    bundles = [edgesmith.compile(model, "dsp", optimize=on) for on in (False, True)]
    assert_matches(bundles[1].run(net.feeds), litert(net.to_bytes(), net.feeds))
    plain, vectors = (bundle.measure(net.feeds, 1).report.counters["packets"] for bundle in bundles)
    assert plain >= 5 * vectors
    assert survey(model.graph, "dsp").accelerated_share == 1


@pytest.mark.parametrize("rounding", [Rounding.AWAY, Rounding.EVEN])
@pytest.mark.parametrize(
    ("dtype", "weights", "scale", "moves"),
    [
        ("int8", [0.25, 0.75], 1, True),
        ("uint8", [-0.5, 1.625], 1, True),
        ("int16", [0.5, 0.5], 1, True),
        ("int16", [1 / 64, 63 / 64], 1, False),
        ("int8", [1 / 3, 2 / 3], 1, False),
        ("int8", [0.25, 0.75], 0.3, False),
    ],
)
def test_only_exact_sums_move_and_no_result_changes(dtype, weights, scale, moves, rounding):
    b, rng = Builder(), np.random.default_rng(0)
    y = b.cast(b.input("x", (20, 20), np.dtype(dtype), Quant.of(0.1, 5)), np.dtype("float32"))
    for axis in (0, 1):
        places = b.constant(rng.integers(0, 20, (40, 2)), np.int32)
        y = b.add(ops.Resample(axis), y, places, b.constant([weights] * 40, np.float32))
    y = b.add(ops.Quantize(np.dtype(dtype), rounding), y, quant=Quant.of(scale, 3))
    graph = b.finish([Port.of("y", y)])
    moved = resample_in_integers(graph)
    moved.check()
    assert [node.output.is_float for node in moved.nodes] == [not moves] * 3 + [False]
    feeds = {"x": rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (20, 20), dtype, endpoint=True)}
    np.testing.assert_array_equal(interpret(moved, feeds)["y"], interpret(graph, feeds)["y"])
