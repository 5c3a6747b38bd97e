"""The Attention operator: its integer form against its float one, and each target against the interpreter."""

import numpy as np
import pytest

from edgesmith.ir import Quant, ops
from edgesmith.ir.interpreter import interpret
from edgesmith.ir.ops.attention import Heads
from edgesmith.passes.attention import expand_attention
from tests.support.attention import attentions
from tests.support.layers import Layers, check, random_inputs
from tests.support.oracles import assert_matches

each_type = pytest.mark.parametrize("dtype", ["int8", "float32"])


def model_of(dtype, seed=0):
    b = Layers(seed, dtype)
    return b.model(*attentions(b))


@pytest.mark.parametrize("keys", [16, 197, 320, 1024, 4096])
@pytest.mark.parametrize("spread", [0.5, 2, 5])
def test_int8_attention_is_close_to_exact_arithmetic(keys, spread):
    b, quant = Layers(0, "int8"), Quant.of(1 / 32, 5)
    q, k, v = (
        b.input(name, (1, count, 64), np.int8, quant)
        for name, count in zip("qkv", (32, keys, keys), strict=True)
    )
    feed = {x.name: np.clip(b.random.normal(5, 32, x.shape), -128, 127).astype(np.int8) for x in (q, k, v)}
    real = {name: (x[0] - 5.0) / 32 for name, x in feed.items()}
    powers = np.exp(real["q"] @ real["k"].T * spread / 8)
    exact = powers @ real["v"] / powers.sum(-1, keepdims=True)
    output = Quant.of(np.abs(exact).max() / 127)
    op = ops.Attention(*[Heads.packed(1, 64)] * 3, spread / 8).in_integers(q, k, v, output)
    (found,) = interpret(b.model(b.add(op, q, k, v, quant=output)).graph, feed).values()
    assert np.std(found[0] * output.scale - exact) < 0.03 * np.std(exact)


def test_the_decomposition_gives_the_same_results():
    model = model_of("float32")
    feed = random_inputs(model)
    assert_matches(interpret(expand_attention(model.graph), feed), interpret(model.graph, feed), 1e-5)


@each_type
@pytest.mark.parametrize(
    ("target", "options"),
    [("cpu", {}), ("cpu", {"optimize": False}), ("cpu", {"threads": 3}), ("dsp", {}), ("opencl", {})],
)
def test_targets_match_the_interpreter(dtype, target, options):
    check(model_of(dtype), target=target, **options)
