"""`--state`: its patterns, and states that grow."""

import shlex

import numpy as np
import pytest

from edgesmith.errors import OptionError, SizeError
from edgesmith.formats.state import matched_pairs
from edgesmith.ir import ops
from edgesmith.ir.interpreter import Interpreter
from tests.support.onnx_net import Net
from tests.support.oracles import assert_matches, onnx_runtime

INPUTS = ["x", "past.0.key", "past.0.value", "a*"]
OUTPUTS = ["y", "present.0.key", "present.0.value", "key_0", "value_0", "b"]
DIMS = {"new": "1..3", "past": "0..5"}


@pytest.mark.parametrize(
    ("patterns", "pairs"),
    [
        ({"past.*": "present.*"}, {"past.0.key": "present.0.key", "past.0.value": "present.0.value"}),
        ({"past.*.key": "key_*", "x": "y"}, {"past.0.key": "key_0", "x": "y"}),
        ({"a*": "b"}, {"a*": "b"}),
    ],
)
def test_a_star_stands_for_the_same_text_on_both_sides(patterns, pairs):
    assert matched_pairs(patterns, INPUTS, OUTPUTS) == pairs


@pytest.mark.parametrize(
    ("patterns", "words"),
    [
        ({"cache.*": "present.*"}, r'"cache.\*", but the model has no such input. It has "x"'),
        ({"past.*": "next.*"}, '"next.0.key", but the model has no such output'),
        ({"*st.*.key": "present.*.key"}, "same number of"),
        ({"*.*": "*_*"}, 'ambiguous: input "past.0.key" could go with "past.0_key" or "past_0.key"'),
        ({"past.*": "present.*", "past.*.key": "key_*"}, 'with both "present.0.key" and "key_0"'),
    ],
)
def test_patterns_that_do_not_pair_one_output_with_each_input(patterns, words):
    with pytest.raises(OptionError, match=words):
        matched_pairs(patterns, INPUTS, OUTPUTS)


def history(folder, following=None):
    """The mean of all rows so far."""
    net = Net(folder)
    new, past = (net.input(2, 1, 4, name=name, declared=[2, name, 4]) for name in ("new", "past"))
    joined = net.op("Concat", past, net.op("Tanh", new), axis=1)
    net.out("ReduceMean", joined, axes=[1], outputs=["mean"])
    net.out("Identity", following(net, past, joined) if following else joined, outputs=["present"])
    return net


def latest(net, past, joined):
    return net.op("Slice", joined, [-4], [99], [1])


def reads_its_past(net, past, joined):
    net.out("ReduceSum", past, [1], outputs=["sum"])
    return joined


@pytest.mark.parametrize("following", [None, latest, reads_its_past])
def test_a_state_grows_as_if_it_were_fed_back(tmp_path, following):
    net = history(tmp_path, following)
    graph = net.load(dims=DIMS, state={"past": "present"}).graph
    graph.check()
    assert [port.name for port in graph.model_inputs] == ["new"]
    is_appended = any(isinstance(node.op, ops.Append) for node in graph.nodes)
    assert is_appended == (not following) == (not any("is copied in each run" in x for x in graph.notes))
    interpreter, past = Interpreter(graph), np.zeros((2, 0, 4), np.float32)
    for count in (2, 1, 2, 3):
        new = net.normal(2, count, 4)
        expected = onnx_runtime(net.model().SerializeToString(), {"new": new, "past": past})
        past = expected.pop("present")
        assert_matches(interpreter.run_at_true_sizes({"new": new}), expected, 1e-6)
    if following is not latest:
        with pytest.raises(SizeError, match="The cache is full"):
            interpreter.run_at_true_sizes({"new": new})


@pytest.mark.parametrize(
    ("following", "dims", "words"),
    [
        (None, {"past": "1..5"}, r"starts empty, so give --dim past=0\.\.5"),
        (None, {"past": 5, "new": 1}, r"give a range: --dim past=0\.\.SIZE"),
        (None, {"past": 5}, r"give a range: --dim past=0\.\.SIZE"),
        (lambda net, past, joined: net.op("Neg", past), {}, 'does not grow along "past"'),
        (lambda net, past, joined: net.op("Concat", joined, joined, axis=2), {}, "apart from axis 1"),
    ],
)
def test_states_that_cannot_grow(tmp_path, following, dims, words):
    with pytest.raises(OptionError, match=words):
        history(tmp_path, following).load(dims=DIMS | dims, state={"past": "present"})


@pytest.mark.parametrize("total", ["past + new", "past + 1", "total_length"])
def test_a_decoder_is_told_its_flags_whatever_its_mask_is_called(tmp_path, total):
    net = history(tmp_path)
    mask = net.input(2, 2, 1, name="mask", declared=[2, total, 1])
    net.out("Mul", "present", mask)
    with pytest.raises(OptionError, match="decoder with a cache") as raised:
        net.load()
    flags = shlex.split(str(raised.value).partition("such as")[2])
    assert flags == ["--dim", "new=1..64", "--dim", "past=0..511", "--state", "past=present"]
    graph = net.load(dims=DIMS, state={"past": "present"}).graph
    assert [(x.name, x.high, x.parts) for x in graph.ranges][-1] == (total, 8, ("past", "new"))
