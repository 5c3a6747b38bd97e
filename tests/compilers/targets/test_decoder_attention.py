"""Attention with true sizes, causal masks and encoded caches, and rotary embeddings, against the interpreter."""

import numpy as np
import pytest

import edgesmith
from edgesmith.ir import ops
from edgesmith.ir.cache_encoding import CacheEncoding
from edgesmith.ir.interpreter import interpret
from edgesmith.ir.ops.attention import Heads
from edgesmith.passes.attention import expand_attention
from tests.support.attention import decoder_attentions, encoded_attentions, grouped, rotaries
from tests.support.layers import Layers, check, random_inputs
from tests.support.marks import with_long
from tests.support.oracles import assert_matches
from tests.support.x86 import check_on_any_processor

# Queries and keys. Each layer holds them to its bounds.
SIZES = [(40, 300), (33, 205), (1, 300), (1, 45), (1, 1), (2, 19), (9, 9), (17, 33), (12, 5), (0, 3), (4, 0)]
X86 = ["x86-64-v3", "x86-64-v4"]


def decoder_model(dtype, kept=None):
    """With the layers at these places, or with all. The last two float ones have encoded caches."""
    b = Layers(0, dtype)
    sizes = b.input("sizes", (2,), np.int32)
    outputs = [
        *decoder_attentions(b, sizes),
        *([] if b.quantised else [*rotaries(b), *encoded_attentions(b, sizes)]),
    ]
    return b.model(*(outputs[at] for at in kept or range(len(outputs))))


def feeds_of(model):
    return [random_inputs(model) | {"sizes": np.array(sizes, np.int32)} for sizes in SIZES]


def test_the_decomposition_gives_the_same_results():
    model = decoder_model("float32", kept=range(10))
    expanded = expand_attention(model.graph)
    assert not any(isinstance(node.op, ops.Attention | ops.Rotary) for node in expanded.nodes)
    for feed in feeds_of(model):
        assert_matches(interpret(expanded, feed), interpret(model.graph, feed), 1e-5)


@pytest.mark.parametrize(("dtype", "kept"), [("float32", (1, 2, 6, 9, 11)), ("int8", (2,))])
def test_the_cpu_runs_some_at_every_size(dtype, kept):
    model = decoder_model(dtype, kept=kept)
    check_on_any_processor(model, "x86-64-v3", feeds_of(model), threads=2)


@pytest.mark.long
@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize(
    ("hardware", "options"),
    [
        ("x86-64-v3", {"threads": 3}),
        ("x86-64-v3", {"optimize": False}),
        *((name, {}) for name in ("x86-64-v4-vnni", "aarch64", "aarch64-dotprod", "cortex-m55", "portable")),
    ],
)
def test_the_cpu_runs_all_at_every_size(dtype, hardware, options):
    model = decoder_model(dtype)
    check_on_any_processor(model, hardware, feeds_of(model), **options)


@pytest.mark.long
@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.parametrize("target", ["opencl", "dsp"])
def test_other_targets_run_them_as_loops(dtype, target):
    model = decoder_model(dtype)
    bundle = edgesmith.compile(model, target=target)
    for feed in feeds_of(model):
        assert_matches(bundle.run(feed), interpret(model.graph, feed), 1e-5)


@pytest.mark.parametrize("hardware", with_long(["aarch64-dotprod", *X86], X86))
def test_nothing_past_the_true_sizes_is_read(hardware):
    b = Layers(0, "float32")
    inputs = b.feed(1, 20, 48), b.feed(1, 2, 220, 8), b.feed(1, 2, 220, 8), b.feed(1, 1, 20, 220)
    model = b.model(b.add(grouped(6, 2, 8, causal=True), *inputs, b.input("sizes", (2,), np.int32)))
    feeds = []
    for queries, keys in ((1, 37), (7, 7), (19, 101)):
        feed = random_inputs(model) | {"sizes": np.array([queries, keys], np.int32)}
        q, k, v, bias = (feed[x.name] for x in inputs)
        q[:, queries:] = k[:, :, keys:] = v[:, :, keys:] = bias[:, :, queries:] = bias[..., keys:] = np.nan
        assert np.isfinite(interpret(model.graph, feed)["out0"]).all()
        feeds.append(feed)
    bundle = check_on_any_processor(model, hardware, feeds)
    assert "attention" in bundle.report.steps[0].kernel


def test_entries_are_encoded_bit_for_bit():
    """NumPy's float16 is the oracle, on every finite value and every tie between two."""
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves[1:] + halves[:-1]) / 2
    values = np.concatenate([halves, -ties, np.nextafter(ties, np.inf), [np.inf, -1e9], np.zeros(64)])
    b = Layers(0, "float32")
    x = b.feed(1, len(values) // 32, 32)
    outputs = [b.add(ops.EncodeHeads(Heads.packed(1, 32), each), x) for each in list(CacheEncoding)[1:]]
    feed = {x.name: np.float32(values[: x.size].reshape(x.shape))}
    stored = check(b.model(*outputs), feed).run(feed)["out1"][:, :-3]
    rows = feed[x.name][:, :-3]
    assert np.all(
        np.abs(CacheEncoding.INT8.values_of(stored) - rows) <= np.abs(rows).max(-1, keepdims=True) / 253
    )
