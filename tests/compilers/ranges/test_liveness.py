"""Random ranged graphs against ONNX Runtime, with garbage in every element that liveness says no run needs."""

import numpy as np
import pytest

import edgesmith
from edgesmith.ir.extents.liveness import Liveness
from edgesmith.ir.extents.size import value_at
from edgesmith.ir.interpreter import at_bounds, evaluate_outputs, trace, true_part
from edgesmith.ir.ops import Gather
from edgesmith.passes import prepare
from tests.support import ranged_nets as nets
from tests.support.onnx_net import Net

DIMS, SIZES = {"time": "3..13"}, [{"time": size} for size in (3, 4, 9, 13)]


def forgetful(graph):
    """An interpreter that keeps only each tensor's box. It skips indices outside a box, as a kernel does."""
    live = Liveness(graph)

    def run(feed):
        sizes = {"time": feed["x0"].shape[1]}

        def kept(x, value, garbage):
            box = tuple(slice(value_at(first, sizes), value_at(stop, sizes)) for first, stop in live.box(x))
            result = np.full(x.shape, np.nan if x.is_float else garbage).astype(x.dtype)
            result[box] = value[box]
            return result

        def compute(node, values):
            if isinstance(node.op, Gather) and not node.inputs[1].is_constant:
                values = [values[0], kept(node.inputs[1], values[1], 0)]
            return [
                kept(y, value, 2**30)
                for y, value in zip(node.outputs, evaluate_outputs(node, values), strict=True)
            ]

        whole = at_bounds(graph, feed)
        values = dict(trace(graph, {port.tensor: whole[port.name] for port in graph.inputs}, compute))
        outputs = {port.name: values[port.tensor] for port in graph.outputs}
        return {port.name: true_part(port, outputs) for port in graph.model_outputs}

    return run


@pytest.mark.parametrize("seeds", [range(10), pytest.param(range(10, 300), marks=pytest.mark.long)], ids=str)
def test_nothing_outside_the_boxes_reaches_an_output(tmp_path, seeds):
    for seed in seeds:
        nets.random_chain(net := Net(tmp_path), np.random.default_rng(seed), 4)
        nets.check_sizes(net, [forgetful(prepare(net.load(dims=DIMS).graph))], SIZES, 1e-3)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(12))
def test_no_garbage_in_the_arena_reaches_an_output(tmp_path, monkeypatch, seed):
    nets.poison_arenas(monkeypatch)
    nets.random_chain(net := Net(tmp_path), np.random.default_rng(seed), 6)
    bundle = edgesmith.compile(net.load(dims=DIMS), threads=1 + seed % 3)
    nets.check_sizes(net, [bundle.run], SIZES, 1e-3)


def test_a_head_on_the_first_token_needs_one_row_of_the_last_layer(tmp_path):
    nets.encoder(net := Net(tmp_path))
    graph = prepare(net.load(dims={"tokens": "1..40"}, outputs=["scores"]).graph)
    live = Liveness(graph)
    stops = [
        value_at(live.box(x.output)[1].stop, {"tokens": 9})
        for x in graph.nodes
        if x.macs and x.output.rank == 3
    ]
    assert sorted(stops) == [1, 1, 1, 9, 9]
