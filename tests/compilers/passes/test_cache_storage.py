"""--cache, and the layout of an encoder's keys and values."""

import numpy as np
import pytest

import edgesmith
from edgesmith.api import prepare
from edgesmith.errors import OptionError
from edgesmith.ir import ops
from edgesmith.ir.interpreter import Interpreter
from edgesmith.ir.prologue import retained
from edgesmith.options import CompileOptions
from tests.support import encoder_decoders
from tests.support.decoders import DEPTH, SHARED, Decoder, attention_of
from tests.support.layers import Layers
from tests.support.marks import with_long
from tests.support.oracles import assert_matches

# The bytes of an entry, and the error that its steps allow, as a share of the output's range.
ENCODINGS = {"float16": (2 * DEPTH, 1e-3), "int8": (DEPTH + 4, 1e-2)}
CAPACITY = 9 + 5


def decoder(folder):
    return Decoder(folder).written_out(lambda net, scores: scores)


def stored(model, **options):
    return prepare(model, CompileOptions(**options)).graph


@pytest.mark.parametrize("cache", ENCODINGS)
def test_an_encoded_cache_is_smaller_and_close_to_onnx_runtimes(tmp_path, cache):
    net, (entry_bytes, error) = decoder(tmp_path), ENCODINGS[cache]
    graph = stored(net.imported(), cache=cache)
    assert [x.current.nbytes for x in graph.states if x.is_cache] == [SHARED * CAPACITY * entry_bytes] * 2
    assert not graph.notes
    interpreter = Interpreter(graph)
    for given, expected in net.runs():
        assert_matches(interpreter.run_at_true_sizes(given), expected, error)


@pytest.mark.parametrize("cache", with_long(list(ENCODINGS), ["float16"]))
def test_its_bundle_has_steps_that_follow_the_true_sizes(tmp_path, cache):
    net = decoder(tmp_path)
    bundle = edgesmith.compile(net.imported(), cache=cache)
    assert bundle.report.options["cache"] == cache
    assert not {step.op for step in bundle.report.steps if step.at_bound} & {
        "EncodeHeads",
        "Append",
        "Attention",
    }
    for given, expected in net.runs():
        assert_matches(bundle.run(given), expected, ENCODINGS[cache][1])


def test_a_cache_that_the_model_also_gives_out_is_refused(tmp_path):
    net = decoder(tmp_path)
    net.out("Neg", "present.key", outputs=["keys"])
    with pytest.raises(OptionError, match="that only float attention reads"):
        stored(net.imported(), cache="int8")


def test_a_model_without_a_cache_is_refused():
    b = Layers(0, "float32")
    with pytest.raises(OptionError, match=r"--cache float16 is for .* --state"):
        stored(b.model(b.dense(b.feed(1, 4), 4)), cache="float16")


def test_attention_on_a_cache_stays_float_when_the_rest_is_quantised(tmp_path):
    net = decoder(tmp_path)
    given, _ = next(net.runs())
    samples = {name: np.stack([x, x]) for name, x in given.items()}
    graph = prepare(net.imported(), CompileOptions(quantize="int8", cache="int8"), samples).graph
    assert attention_of(graph).op.encoding == "int8"
    assert any(isinstance(node.op, ops.Dense) and node.op.requant for node in graph.nodes)


@pytest.mark.parametrize("is_text", with_long([False, True], [True]))
def test_an_encoders_keys_and_values_lie_by_head(tmp_path, is_text):
    model = edgesmith.load(encoder_decoders.write_model(tmp_path / "model", is_text))
    for cache, dtype in (("float32", np.float32), ("float16", np.uint16)):
        graph = stored(model, cache=cache)
        kept = set(retained(graph))
        read = [
            x
            for node in graph.nodes
            if isinstance(node.op, ops.Attention)
            for x in node.inputs[1:3]
            if x in kept
        ]
        assert read and all(x.rank == 4 and x.dtype == dtype for x in read)
