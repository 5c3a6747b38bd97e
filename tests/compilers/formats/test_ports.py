"""The options and messages that every importer shares."""

import re

import numpy as np
import pytest

from edgesmith.errors import ModelError, OptionError, UnsupportedError
from edgesmith.formats import checks
from edgesmith.formats.ports import resolve_shapes
from edgesmith.formats.state import pair_state
from edgesmith.ir import Builder, Port, Quant, ops
from edgesmith.ir.interpreter import Interpreter
from edgesmith.options import ImportOptions


@pytest.mark.parametrize(
    ("declared", "options", "expected"),
    [
        ({"x": ["N", 3]}, {}, {"x": (1, 3)}),
        ({"x": ["unk__7", 3]}, {}, {"x": (1, 3)}),
        ({"x": [None, 3]}, {"dims": {"batch": 4}}, {"x": (4, 3)}),
        ({"x": ["n_rows", 3], "h": [2, "n_rows"]}, {}, {"x": (1, 3), "h": (2, 1)}),
        ({"x": ["steps", "batch_size", 3]}, {"dims": {"steps": 9}}, {"x": (9, 1, 3)}),
        ({"x": ["b", "t"], "mask": ["b", "t"]}, {"shapes": {"x": [2, 5]}}, {"x": (2, 5), "mask": (2, 5)}),
        ({"x": None, "y": []}, {"shapes": {"x": [2]}}, {"x": (2,), "y": ()}),
    ],
)
def test_shapes(declared, options, expected):
    assert resolve_shapes(declared, ImportOptions(**options)) == expected


@pytest.mark.parametrize(
    ("declared", "options", "words"),
    [
        (
            {"image": ["N", 3, "height", 9]},
            {},
            'input "image" has a free dimension "height". Pin it with --dim height=SIZE.',
        ),
        ({"a": [1, "h", "w"], "b": ["t"]}, {}, '--dim h=SIZE --dim w=SIZE.\ninput "b"'),
        ({"x": ["steps", "batch"]}, {}, "--dim steps="),
        ({"x": [None, None, 3]}, {}, "--shape x=1xSIZEx3"),
        ({"x": [1, "2*h + 1"]}, {}, "--shape x=1xSIZE"),
        ({"x": None}, {}, "no stated shape"),
        ({"x": [1, "height"]}, {"dims": {"hight": 2}}, 'no such free dimension. It has "height"'),
        ({"x": [1]}, {"shapes": {"y": [1]}}, 'no such input. It has "x"'),
        ({"x": ["N", 3]}, {"shapes": {"x": [1, 4]}}, "fixes as [N, 3]"),
        ({"x": ["N", 3]}, {"shapes": {"x": [3]}}, "fixes as [N, 3]"),
        ({"x": ["N", 3]}, {"shapes": {"x": [2, 3]}, "dims": {"N": 4}}, "it is 4 elsewhere"),
    ],
)
def test_shapes_that_cannot_be_pinned(declared, options, words):
    with pytest.raises(OptionError, match=re.escape(words)):
        resolve_shapes(declared, ImportOptions(**options))


def accumulator():
    builder = Builder()
    total = builder.binary("add", builder.input("x", [2], "float32"), builder.input("before", [2], "float32"))
    first = builder.slice(total, {0: slice(1)})
    return builder.finish([Port.of("first", first), Port.of("after", total)])


def test_paired_state_is_kept_between_runs():
    graph = pair_state(accumulator(), {"before": "after"})
    interpreter = Interpreter(graph)
    assert [port.name for port in graph.inputs + graph.outputs] == ["x", "first"]
    assert [interpreter.run({"x": [2, 0]})["first"].item() for _ in range(3)] == [2, 4, 6]


def test_quantised_state_starts_at_its_zero_point():
    builder = Builder()
    held = builder.input("before", [2], "int8", Quant.of(0.5, -7))
    graph = builder.finish([Port.of("y", held), Port.of("after", held)])
    assert pair_state(graph, {"before": "after"}).states[0].initial.tolist() == [-7, -7]


@pytest.mark.parametrize(
    ("pairs", "words"),
    [
        ({"h": "after"}, "no such input"),
        ({"x": "h"}, "no such output"),
        ({"x": "first"}, "one shape and type"),
    ],
)
def test_state_that_cannot_be_paired(pairs, words):
    with pytest.raises(OptionError, match=words):
        pair_state(accumulator(), pairs)


def test_all_unsupported_operators_are_listed_at_once():
    checks.refuse_operators([])
    with pytest.raises(UnsupportedError) as caught:
        checks.refuse_operators([("Odd", f"n{at}") for at in range(7)] + [("Rare", "r")])
    assert 'Odd, at nodes "n0", "n1", "n2", "n3", "n4" and 2 more\n  Rare, at node "r"' in str(caught.value)


def test_an_error_names_the_innermost_node_once():
    builder = Builder()
    with (
        pytest.raises(ModelError) as caught,
        checks.at_node(builder, "outer", "Loop"),
        checks.at_node(builder, "middle", "If"),
        checks.at_node(builder, "inner", "Reshape"),
    ):
        builder.reshape(builder.input("x", [2], "float32"), [3])
    assert str(caught.value) == 'node "inner" (Reshape): it cannot reshape [2] to [3].'


def test_the_node_limit():
    checks.require_node_count(100_000)
    with pytest.raises(UnsupportedError, match="100,000 nodes"):
        checks.require_node_count(100_001)


def test_nan_weights_are_an_error_infinite_ones_a_note_and_a_mask_neither():
    def layer(weight):
        builder = Builder()
        weights, bias = builder.constant([[weight], [1.0]], name="w"), builder.constant([0.0, 0.0])
        y = builder.add(ops.Dense(), builder.input("x", [1], "float32"), weights, bias)
        return builder.finish([Port.of("y", builder.binary("add", y, builder.constant([0, -np.inf])))])

    assert checks.check_weights(layer(1.0)) == []
    assert '"w"' in checks.check_weights(layer(np.inf))[0]
    with pytest.raises(ModelError, match='1 of the 2 values of tensor "w" are NaN'):
        checks.check_weights(layer(np.nan))
