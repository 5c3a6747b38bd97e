"""One ranged bundle through Python, its runner and its C interface; and a cache that fills."""

import pickle

import numpy as np
import pytest

import edgesmith
from edgesmith.bundle.output_check import check_outputs
from edgesmith.errors import DataError, PackageError, SizeError
from edgesmith.rebuilding import rebuild
from edgesmith.targets import get_target
from tests.support import ranged_nets as nets
from tests.support import toy_decoder
from tests.support.native import run_sanitised, shell
from tests.support.onnx_net import Net
from tests.support.oracles import assert_matches
from tests.support.recordings import CLS, FILM, GOOD, SEP, save_tokenizer


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoder")
    save_tokenizer(folder)
    nets.encoder(net := Net(folder))
    return net


@pytest.fixture(scope="module")
def bundle(net):
    return edgesmith.compile(net.load(dims={"tokens": "1..40"}), threads=2)


def feed(net, tokens):
    return nets.feed_at(net, {"tokens": tokens}, np.random.default_rng(tokens))


def test_it_is_right_at_every_length(net, bundle, monkeypatch):
    nets.poison_arenas(monkeypatch)
    nets.check_sizes(net, [bundle.run], [{"tokens": size} for size in range(1, 41)])
    nets.check_sizes(net, [lambda given: bundle.measure(given, 1).outputs], [{"tokens": 1}, {"tokens": 23}])


def test_the_report_gives_time_against_length(net, bundle):
    (tokens,) = bundle.report.ranges
    assert [x.size for x in tokens.times] == [1, 2, 4, 8, 16, 32, 40] and tokens.time_basis == "estimated"
    assert tokens.times[1].cycles < tokens.times[4].cycles < tokens.times[-1].cycles / 1.5
    assert not [step.name for step in bundle.report.steps if step.at_bound]
    assert [port.source.ranges for port in bundle.report.inputs] == [[None, "tokens"]] * 2
    assert bundle.measure(feed(net, 7), 1).report.sizes == {"tokens": 7}
    assert bundle.seeded_inputs()["input_ids"].shape == (1, 40)


def test_many_samples_have_one_length_or_each_its_own(net, bundle):
    first, second = feed(net, 5), feed(net, 3)
    alike = bundle.run({name: np.concatenate([x, x]) for name, x in first.items()})
    assert {name: y.shape for name, y in alike.items()} == {
        "scores": (2, 3),
        "hidden": (2, 5, 32),
        "mean": (2, 1, 32),
    }
    padded = {name: np.stack([x, np.pad(second[name], [(0, 0), (0, 2)])]) for name, x in first.items()}
    padded |= {f"{name}.shape": np.array([[1, 5], [1, 3]]) for name in first}
    for outputs in (bundle.run(padded), bundle.measure(padded, 1).outputs):
        assert outputs["hidden.shape"].tolist() == [[1, 5, 32], [1, 3, 32]]
        assert np.array_equal(
            outputs["hidden"][1], np.pad(bundle.run(second)["hidden"], [(0, 0), (0, 2), (0, 0)])
        )


def test_bad_sizes_are_named(net, bundle):
    for run in (bundle.run, bundle.measure):
        for tokens in (0, 41):
            with pytest.raises(SizeError, match=rf'"tokens" is {tokens}, outside its range of 1\.\.40'):
                run(feed(net, tokens))
    with pytest.raises(
        DataError, match='"tokens" is 3 in input "input_ids", but 4 in input "attention_mask"'
    ):
        bundle.run(feed(net, 3) | {"attention_mask": np.ones((1, 4), np.int64)})
    with pytest.raises(DataError, match=r"takes the shape \[1, tokens\]"):
        bundle.run({name: x[0] for name, x in feed(net, 3).items()})


def test_texts_are_run_at_their_own_lengths(net, bundle, tmp_path):
    (data := tmp_path / "texts.csv").write_text("text\ngood film\nvery very very bad film\n")
    samples = edgesmith.api.fit_to_bundle(data, bundle)
    assert [run["input_ids"].shape for run in samples] == [(1, 4), (1, 7)]
    assert samples.load(0)["input_ids"].tolist() == [[CLS, GOOD, FILM, SEP]]
    assert edgesmith.evaluate(bundle, data, metric="relative-error").score.value < 1e-5


def test_it_is_rebuilt_copied_and_checks_itself(net, bundle, tmp_path):
    bundle.save(tmp_path / "bundle")
    rebuild(tmp_path / "bundle", net.path)
    assert_matches(pickle.loads(pickle.dumps(bundle)).run(feed(net, 2)), bundle.run(feed(net, 2)), 0)
    check = check_outputs(bundle.build, lambda job: get_target("cpu").run(bundle.build, job))
    assert check.verdict != "wrong" and check.values == 3 + 7 * 32 + 32 + 3
    with pytest.raises(PackageError, match='"tokens" has a range'):
        edgesmith.package(bundle, "python")


@pytest.mark.long
def test_its_example_is_clean_under_the_sanitisers(bundle, tmp_path):
    run_sanitised(bundle, tmp_path)


@pytest.mark.long
@pytest.mark.parametrize("hardware", ["cortex-m4", "aarch64"])
def test_it_runs_on_other_processors(net, hardware):
    bundle = edgesmith.compile(net.load(dims={"tokens": "1..40"}), hardware=hardware)
    nets.check_sizes(net, [bundle.run], [{"tokens": 1}, {"tokens": 21}])
    short, long = (bundle.measure(feed(net, size)).report.counters["instructions"] for size in (10, 40))
    assert short < long / 3


CALLER = """
#include <string.h>
#include "toy_net.h"
static _Alignas(TOY_ARENA_ALIGNMENT) unsigned char arena[TOY_ARENA_BYTES], before[TOY_ARENA_BYTES];
static int refuses(int32_t size) {
    toy_set_sizes(arena, size);
    memcpy(before, arena, sizeof arena);
    return toy_run(arena) == TOY_BAD_SIZE && !memcmp(before, arena, sizeof arena);
}
int main(void) {
    toy_reset(arena);
    if (!refuses(0) || !refuses(TOY_SIZE0_HIGH + 1) || !refuses(INT32_MIN) || !refuses(INT32_MAX)) return 1;
    for (int run = 0; run < 2; run++) {
        memset(arena + TOY_STATE_BYTES, 0, sizeof arena - TOY_STATE_BYTES);
        toy_set_sizes(arena, 3);
        if (toy_run(arena)) return 2;
    }
    return toy_size1(arena) == 6 && refuses(1) ? 0 : 3;
}
"""


def test_a_bad_size_and_a_full_cache_leave_the_arena_whole(tmp_path):
    dims = {"sequence_length": "1..3", "past_sequence_length": "0..4"}
    path = toy_decoder.save_model(tmp_path)
    bundle = edgesmith.compile(path, dims=dims, state=toy_decoder.STATE, name="toy", optimize=False)
    bundle.save(folder := tmp_path / "bundle")
    (folder / "caller.c").write_text(CALLER)
    shell("cc", "-O0", "caller.c", "toy_net.c", "toy_weights.c", "-lm", "-o", "caller", folder=folder)
    shell("./caller", folder=folder)

    bundle.run(bundle.seeded_inputs())
    second = bundle.seeded_inputs()
    expected = pickle.loads(pickle.dumps(bundle)).run(second)
    with pytest.raises(SizeError):
        bundle.run({name: np.tile(x, 2) for name, x in second.items()})
    assert_matches(bundle.run(second), expected, 0)
    with pytest.raises(
        SizeError, match=r'"past_sequence_length" is 6, outside its range of 0\.\.4. The cache is full'
    ):
        bundle.run(second)
    bundle.reset()
    bundle.run(bundle.seeded_inputs())
