"""Causal masks, caches and rotary embeddings are found in whatever form they are written, and only where they are."""

import numpy as np
import pytest
from onnx import numpy_helper

from edgesmith.ir.interpreter import Interpreter
from edgesmith.passes.pipeline import prepare
from tests.support.decoders import (
    BOOL,
    DEPTH,
    FLOAT,
    HEADS,
    LEAST,
    Decoder,
    assert_lean,
    attention_of,
    titles,
)
from tests.support.oracles import assert_matches


def filled(net, value, *sizes):
    return net.op("ConstantOfShape", net.vector(*sizes), value=numpy_helper.from_array(np.float32([value])))


def ages(net):
    """[query, key]: how far before a query's own token a key is."""
    own = net.op("Unsqueeze", net.op("Range", net.past, net.total, 1), [1])
    return net.op("Sub", own, net.op("Range", 0, net.total, 1))


def padding(net):
    return net.op("Unsqueeze", net.mask, [1, 2])


def biased(net, scores, seen):
    return net.op("Add", scores, net.op("Where", seen, 0.0, -np.inf))


def by_comparison(net, scores, least=0, window=None):
    """As transformers writes it from 4.53 on, with the mask read as one vector."""
    seen = net.op("GreaterOrEqual", ages(net), least)
    seen = net.op("And", seen, net.op("Less", ages(net), window)) if window else seen
    starts = net.op("Mul", np.arange(net.batch).reshape(-1, 1, 1, 1), net.total)
    flat = net.op("Reshape", net.op("Cast", net.mask, to=BOOL), [-1])
    kept = net.op("Gather", flat, net.op("Add", net.op("Range", 0, net.total, 1), starts))
    return biased(net, scores, net.op("And", seen, kept))


def by_assignment(net, scores, shift=0):
    """From 4.38 on: a triangle, into which `mask[..., :length] = ...` writes the padding."""
    upper = net.op("Trilu", filled(net, LEAST, net.new, net.total), 1)
    causal = net.op("Mul", upper, net.op("Cast", net.op("Less", ages(net), 0), to=FLOAT))
    sizes = (net.batch, 1, net.new, net.total)
    causal = net.op("Expand", causal, net.vector(*sizes))
    is_padding = net.op("Equal", net.op("Add", causal, net.op("Cast", padding(net), to=FLOAT)), 0.0)
    places = [
        net.op("Reshape", net.op("Range", 0, size, 1), [-1, *[1] * (4 - axis)])
        for axis, size in enumerate(sizes)
    ]
    places[3] = net.op("Sub", places[3], shift)
    indices = net.op("Concat", *(net.op("Expand", x, net.vector(*sizes, 1)) for x in places), axis=-1)
    return net.op(
        "Add", scores, net.op("ScatterND", causal, indices, net.op("Where", is_padding, LEAST, causal))
    )


def by_concatenation(net, scores):
    """Before that: zeros for the past beside a triangle, and a second mask that is added."""
    upper = net.op("Trilu", filled(net, LEAST, net.new, net.new), 1)
    causal = net.op("Concat", filled(net, 0, net.new, net.past), upper, axis=1)
    inverted = net.op("Sub", 1.0, net.op("Cast", padding(net), to=FLOAT))
    keys = net.op("Where", net.op("Cast", inverted, to=BOOL), LEAST, inverted)
    return net.op("Add", scores, net.op("Add", keys, causal))


def by_table(net, scores, table=None):
    """GPT-2 cuts its mask from a constant."""
    table = np.tri(20, dtype=bool) if table is None else table
    seen = net.cut(net.cut(table, net.past, net.total, 0), 0, net.total)
    return biased(net, net.op("Where", seen, scores, LEAST), net.op("Cast", padding(net), to=BOOL))


def with_slopes(net, scores):
    """ALiBi, as BLOOM has it: by key."""
    places = net.op("Cast", net.op("CumSum", padding(net), 3), to=FLOAT)
    return by_comparison(net, net.op("Add", scores, net.op("Mul", places, net.normal(HEADS, 1, 1))))


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("masked", [by_comparison, by_assignment, by_concatenation, by_table, with_slopes])
def test_a_causal_mask_is_never_built(tmp_path, masked, batch):
    assert_lean(Decoder(tmp_path, batch=batch).written_out(masked).checked())


def test_a_query_that_sees_only_padding_gives_zeros_as_its_guard_says(tmp_path):
    graph = Decoder(tmp_path).written_out(by_comparison).checked(hidden=(0, 1))
    assert_lean(graph)
    assert not graph.notes


def test_under_a_finite_mask_only_such_a_query_differs_and_a_note_says_so(tmp_path):
    net = Decoder(tmp_path).written_out(by_assignment)
    graph, (given, expected) = prepare(net.imported().graph), next(net.runs(hidden=(0, 1)))
    found = Interpreter(graph).run_at_true_sizes(given)
    assert_matches({"y": found["y"][:, 2:]}, {"y": expected["y"][:, 2:]}, 2e-5)
    assert "sees only masked ones" in graph.notes[0]


def test_casts_to_float16_cost_no_copy_of_the_cache(tmp_path):
    assert_lean(Decoder(tmp_path, rounds=True).written_out(by_comparison).checked(tolerance=2**-9))


@pytest.mark.parametrize("window", [1, 3, 13])
def test_a_sliding_window(tmp_path, window):
    net = Decoder(tmp_path).written_out(lambda net, scores: by_comparison(net, scores, window=window))
    assert_lean(net.checked(), window)


def one_look_ahead(net, scores):
    return by_comparison(net, scores, least=-1)


def table_with_a_hole(net, scores):
    table = np.tri(20, dtype=bool)
    table[12, 13] = True
    return by_table(net, scores, table)


def open_at_one_size(net, scores):
    is_open = net.op("And", net.op("Equal", net.past, 5), net.op("Equal", net.new, 4))
    return biased(net, scores, net.op("Or", net.op("GreaterOrEqual", ages(net), 0), is_open))


def open_where_the_data_says(net, scores):
    return biased(
        net, scores, net.op("Or", net.op("GreaterOrEqual", ages(net), 0), net.op("Equal", padding(net), 0))
    )


def assigned_one_key_earlier(net, scores):
    """The first key's goes to the last, by a negative index."""
    return by_assignment(net, scores, shift=1)


def weak_fill(net, scores):
    return net.op("Add", scores, net.op("Where", net.op("Less", ages(net), 0), -3.0, 0.0))


@pytest.mark.parametrize(
    "masked",
    [
        one_look_ahead,
        table_with_a_hole,
        open_at_one_size,
        open_where_the_data_says,
        assigned_one_key_earlier,
        weak_fill,
    ],
)
def test_a_mask_that_may_show_a_later_key_is_kept(tmp_path, masked):
    assert not attention_of(Decoder(tmp_path).written_out(masked).checked()).op.causal


def without_the_query_itself(net, scores):
    return by_comparison(net, scores, least=1)


def by_distance(net, scores):
    return by_comparison(net, net.op("Sub", scores, net.op("Cast", ages(net), to=FLOAT)))


def with_a_sink(net, scores):
    near = net.op("Or", net.op("Less", ages(net), 3), net.op("Equal", net.op("Range", 0, net.total, 1), 0))
    return biased(net, scores, net.op("And", near, net.op("GreaterOrEqual", ages(net), 0)))


@pytest.mark.parametrize("masked", [without_the_query_itself, by_distance, with_a_sink])
def test_what_a_causal_mask_also_does_by_query_stays_a_bias(tmp_path, masked):
    attention = attention_of(Decoder(tmp_path).written_out(masked).checked())
    assert (attention.op.causal, attention.op.window, attention.inputs[3].shape[2]) == (True, None, 5)


def computed_angles(net, pairs):
    places = net.op("Cast", net.op("Unsqueeze", net.positions, [1]), to=FLOAT)
    angles = net.op("Transpose", net.op("MatMul", net.normal(1, pairs, 1), places), perm=[0, 2, 1])
    both = net.op("Unsqueeze", net.op("Concat", angles, angles, axis=-1), [1])
    return net.op("Cos", both), net.op("Sin", both)


def gathered(net, *tables):
    return [net.op("Unsqueeze", net.op("Gather", table, net.positions), [1]) for table in tables]


def halves(net, x, angles=None, width=DEPTH, sign="Neg"):
    cos, sin = angles or computed_angles(net, width // 2)
    swapped = net.op(
        "Concat", net.op(sign, net.cut(x, width // 2, width)), net.cut(x, 0, width // 2), axis=-1
    )
    return net.op("Add", net.op("Mul", x, cos), net.op("Mul", swapped, sin))


def halves_from_any_tables(net, x):
    return halves(net, x, gathered(net, net.normal(32, DEPTH), net.normal(32, DEPTH)))


def partial(net, x):
    return net.op("Concat", halves(net, net.cut(x, 0, 6), width=6), net.cut(x, 6, DEPTH), axis=-1)


def interleaved(net, x, width=DEPTH):
    cos, sin = gathered(net, *net.tables(width // 2))
    a, b = (net.cut(x, start, width, step=2) for start in (0, 1))
    first = net.op("Sub", net.op("Mul", a, cos), net.op("Mul", sin, b))
    second = net.op("Add", net.op("Mul", a, sin), net.op("Mul", cos, b))
    pairs = net.op("Concat", *(net.op("Unsqueeze", y, [4]) for y in (first, second)), axis=4)
    return net.op("Reshape", pairs, [0, 0, 0, width])


def partly_interleaved(net, x):
    return net.op("Concat", interleaved(net, x, 4), net.cut(x, 4, DEPTH), axis=-1)


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize(
    "rotated", [halves, halves_from_any_tables, partial, interleaved, partly_interleaved]
)
def test_rotary_embeddings(tmp_path, rotated, batch):
    assert_lean(Decoder(tmp_path, batch=batch).written_out(by_comparison, rotated).checked(), rotaries=2)


def without_a_sign(net, x):
    return halves(net, x, sign="Identity")


def with_the_rest_changed(net, x):
    return net.op("Concat", interleaved(net, x, 4), net.cut(x, DEPTH, 3, step=-1), axis=-1)


def with_angles_by_head(net, x):
    cos, sin = computed_angles(net, DEPTH // 2)
    return halves(net, x, (net.op("Mul", cos, net.op("ReduceMean", x, [3])), sin))


@pytest.mark.parametrize("rotated", [without_a_sign, with_the_rest_changed, with_angles_by_head])
def test_what_only_looks_like_a_rotation(tmp_path, rotated):
    assert "Rotary" not in titles(Decoder(tmp_path).written_out(by_comparison, rotated).checked())
