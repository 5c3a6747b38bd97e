"""A cache is appended to in place, kept between runs, and left whole by a run that fails."""

import re
from dataclasses import replace

import numpy as np
import pytest

import edgesmith
from benchmarks.smollm2 import smollm2
from edgesmith.errors import DataError, SizeError, UnsupportedError
from edgesmith.ir import ops
from edgesmith.memory.verify import PlanError, verify_plan
from edgesmith.passes.pipeline import prepare
from edgesmith.targets.c import builder
from tests.support.decoders import DEPTH, SHARED, Decoder, titles
from tests.support.layers import check
from tests.support.marks import with_long
from tests.support.opencl_operators import caches
from tests.support.oracles import assert_matches
from tests.support.toy_decoder import greedy_tokens

CAPACITY = 9 + 5
LLAMA_DIMS = {"sequence_length": "1..64", "past_sequence_length": "0..511"}
LLAMA_STATE = {"past_key_values.*": "present.*"}


def test_appending_stores_only_what_fits():
    check(caches())


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    def unmasked(net, scores):
        return scores

    return Decoder(tmp_path_factory.mktemp("decoder")).written_out(unmasked)


@pytest.fixture(scope="module")
def bundle(net):
    return edgesmith.compile(net.imported(), target="cpu")


def test_each_cache_is_held_once_and_a_reset_clears_only_its_length(bundle):
    report = bundle.report
    assert 0 < report.memory.state_bytes - 2 * SHARED * CAPACITY * DEPTH * 4 <= 128
    code = bundle.build.files[f"{report.name}_net.c"].decode()
    reset = code.partition(f"void {report.name}_reset(void *arena) {{")[2].partition("}")[0]
    assert re.findall(r"(\d+)\);", reset) == ["4"]
    assert re.findall(r"(\d+)\); /\* the next run's state", code) == ["4"]


@pytest.mark.parametrize("way", with_long(["run", "measure"], ["measure"]))
def test_a_run_that_does_not_fit_leaves_the_cache_whole(net, bundle, way):
    def run(given):
        return bundle.run(given) if way == "run" else bundle.measure(given, 2).outputs

    (first, _), *later = runs = list(net.runs((4, 5, 5)))
    bundle.reset()
    run(first)
    for given, expected in later:
        with pytest.raises(DataError):
            run(given | {"x": net.normal(1, 6, given["x"].shape[2])})
        assert_matches(run(given), expected, 1e-5)
    with pytest.raises(SizeError, match="The cache is full"):
        run({"x": first["x"][:, :1], "mask": np.ones((1, 1), int), "positions": np.array([[14]])})
    bundle.reset()
    assert_matches(run(first), runs[0][1], 1e-5)


def test_samples_share_a_cache_only_if_they_are_consecutive(net, bundle):
    runs = list(net.runs((2, 2, 2), hidden=()))
    stacked = {name: np.stack([given[name] for given, _ in runs]) for name in ("x", "positions")}
    masks = {"mask": np.ones((3, 1, 6), int), "mask.shape": np.array([[1, 2], [1, 4], [1, 6]])}
    bundle.reset()
    found = bundle.run(stacked | masks, consecutive=True)["y"]
    assert_matches({"y": found}, {"y": np.stack([expected["y"] for _, expected in runs])}, 1e-5)
    bundle.reset()
    alike = {name: np.stack([x, x]) for name, x in runs[0][0].items()}
    assert_matches(bundle.run(alike), {"y": np.stack([runs[0][1]["y"]] * 2)}, 1e-5)


def test_the_verifier_wants_the_new_entries_in_the_cache_itself(monkeypatch):
    def moved(graph, plan):
        step = next(x for x in plan.steps if isinstance(x.actions[0].kernel.layer.head.op, ops.Append))
        call = step.actions[0]
        step.actions[0] = replace(call, outputs=(call.outputs[0] + 4,))
        verify_plan(graph, plan)

    monkeypatch.setattr(builder, "verify_plan", moved)
    with pytest.raises(PlanError, match="does not write into its state"):
        edgesmith.compile(caches(), target="cpu")


def test_only_a_bundle_keeps_a_cache(net, tmp_path):
    with pytest.raises(UnsupportedError, match="has a range"):
        edgesmith.convert(net.imported(), tmp_path / "out.onnx")


@pytest.mark.parametrize("name", ["llama", "llama_int4"])
def test_a_llama_has_no_layer_but_those_that_it_needs(cases, name):
    model = edgesmith.load(cases / f"sequence/{name}.onnx", dims=LLAMA_DIMS, state=LLAMA_STATE)
    counts = titles(prepare(model.graph))
    assert [counts[each] for each in ("Normalise", "Rotary", "Append", "Attention", "Cos", "Select")] == [
        5,
        4,
        4,
        2,
        1,
        1,
    ]
    assert not {"Transpose", "Broadcast", "Slice", "MatMul", "Softmax"} & set(counts)


@pytest.mark.long
def test_smollm2_gives_onnx_runtimes_tokens():
    path, prompt = smollm2(), [1, 4093, 198, 1780, 314, 260, 3575, 282, 4649, 47, 2, 198, 1, 520, 9531, 198]
    expected = greedy_tokens(path, prompt, 8)
    model = edgesmith.load(path, dims=LLAMA_DIMS, state=LLAMA_STATE)
    bundle = edgesmith.compile(model, target="cpu")
    assert bundle.generate(tokens=prompt, max_tokens=8).tokens == expected
    assert len(bundle.report.steps) <= 30 * 14 + 12
