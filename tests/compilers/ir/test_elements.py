"""What is proven of symbolic indices holds at every index, as NumPy finds by trying them all."""

import itertools

import numpy as np

from edgesmith.ir import Builder, ops
from edgesmith.ir.elements import Element, Facts, Tracer, index_below
from edgesmith.ir.elements.facts import Undecided
from edgesmith.ir.extents import size as sz
from edgesmith.ir.graph import Port
from edgesmith.ir.interpreter import interpret


def at(size, index, values):
    given = {
        each.variable: value for each, value in zip(index, values, strict=True) if not isinstance(each, int)
    }
    return sum(
        factor * np.prod([given[x] for x in monomial], dtype=int) for monomial, factor in sz.terms_of(size)
    )


def test_no_comparison_is_decided_wrongly():
    random, index = np.random.default_rng(0), [index_below(name, 5) for name in "abc"]
    points, decided = np.array(list(itertools.product(range(5), range(5), range(5), [1]))), 0
    for _ in range(300):
        rows = random.integers(-3, 4, (4, 4))
        *facts, question = (sum(int(n) * x for n, x in zip(row, [*index, 1], strict=True)) for row in rows)
        allowed = points[(points @ rows[:3].T >= 0).all(1)]
        try:
            is_negative = Facts(facts).less(question, 0)
        except Undecided:
            continue
        decided += bool(len(allowed))
        assert np.all((allowed @ rows[3] < 0) == is_negative)
    assert decided > 50


def test_an_elements_origin_is_where_the_interpreter_takes_it_from():
    b = Builder()
    x = b.input("x", (4, 6, 4), np.int32)
    y = b.transpose(
        b.reshape(b.slice(x, {0: slice(3, 0, -2), 2: slice(1, None, 2)}), (2, 3, 2, 2)), (2, 0, 3, 1)
    )
    y = b.add(ops.Gather(4), b.broadcast(y, (3, *y.shape)), b.constant([2, 1]))
    graph, element = b.finish([Port.of("y", y)]), Element.any(y)
    origin = Tracer(graph.producers(), []).origin(element)
    places = interpret(graph, {"x": np.arange(x.size)})["y"]
    assert origin.tensor is x
    assert all(at(origin.place, element.index, index) == place for index, place in np.ndenumerate(places))
