"""A written model keeps its integers exact, or is refused by name."""

import numpy as np
import pytest

from edgesmith.errors import UnsupportedError
from edgesmith.formats import Model, compose
from edgesmith.formats.save import save
from edgesmith.ir import Window, ops
from edgesmith.ir.interpreter import interpret
from edgesmith.ir.tensor import INT32, INT64
from edgesmith.passes.precision import in_float32
from tests.compilers.formats.export.test_operators import graph_of
from tests.support.conversion import through_nnef, through_onnx
from tests.support.nnef_oracles import khronos
from tests.support.oracles import assert_matches

LARGE = 2**24 + 1


def large(c, dtype=np.int32, shape=(40,)):
    return c.x(shape, dtype, low=LARGE, high=2**30)


def whole(c, dtype):
    """Over the type's whole range."""
    x, info = c.x((40,), dtype), np.iinfo(dtype)
    c.given[x.name] = c.rng.integers(info.min, info.max, x.shape, dtype)
    return x


KEPT = {
    "a table": lambda c: c.add(
        ops.Gather(0), c.constant([LARGE, -LARGE, 2**31 - 1], INT32), c.x((9,), np.int32, low=0, high=3)
    ),
    "beside a constant": lambda c: c.concat([large(c), c.constant([1, 2], INT32)], 0),
    "a large constant": lambda c: c.concat(
        [c.cast(c.x((3,), np.int8), INT32), c.constant([LARGE], INT32)], 0
    ),
    "chosen": lambda c: c.select(c.x((40,), bool), large(c), 0),
    "a saturating cast": lambda c: compose.cast(c, c.x((40,), low=-3e9, high=3e9), INT32, saturate=True),
    "reversed": lambda c: c.slice(large(c, shape=(100,)), {0: slice(None, None, -1)}),
    "compared with a small number": lambda c: c.binary("lt", large(c), 2**24 - 1),
    "clamped first": lambda c: c.binary("add", c.clamp(whole(c, np.int32), 0, 2**23), 2**23),
    "int8 wraps": lambda c: c.binary("mul", whole(c, np.int8), whole(c, np.int8)),
    "uint16 wraps": lambda c: c.binary("sub", whole(c, np.uint16), whole(c, np.uint16)),
    "an int8 sum wraps": lambda c: c.reduce("sum", whole(c, np.int8), [0]),
}
REFUSED = {
    "Add": lambda c: c.binary("add", large(c), 1),
    "Sub": lambda c: c.cast(c.binary("sub", large(c, np.int64), 1_700_000_000), np.float32),
    "Mul": lambda c: c.binary("mul", whole(c, np.int16), whole(c, np.int16)),
    "Eq": lambda c: c.binary("eq", large(c), LARGE),
    "Max": lambda c: c.binary("max", large(c), 0),
    "Div": lambda c: c.binary("div", large(c), 3),
    "ArgMax": lambda c: c.add(ops.ArgReduce("max", 0), large(c)),
    "Pad": lambda c: c.add(ops.Pad((1,), (1,)), large(c)),
    "CumSum": lambda c: c.add(ops.CumSum(0), c.clamp(large(c), 0, 2**20)),
    "Cast": lambda c: c.cast(large(c), np.int8),
    "Concat": lambda c: c.concat([large(c, np.int64), c.constant([2**40], INT64)], 0),
}


@pytest.mark.parametrize("name", KEPT)
def test_nnef_keeps_integers_exact(tmp_path, name):
    graph, inputs = graph_of(KEPT[name])
    expected = interpret(graph, inputs)
    (ours,) = through_nnef(graph, inputs, tmp_path, with_tract=False)
    assert_matches(ours, expected)
    arrays = {
        key: x.astype(np.float32) if x.dtype in (np.int8, np.int16, np.uint16) else x
        for key, x in inputs.items()
    }
    np.testing.assert_array_equal(khronos(tmp_path / "model.nnef", arrays)["y"], expected["y"])


@pytest.mark.parametrize("name", REFUSED)
def test_nnef_refuses_integers_that_it_would_round(tmp_path, name):
    graph, _ = graph_of(REFUSED[name])
    with pytest.raises(UnsupportedError, match=f"(?s){name} of integers .*, at node .*--float32"):
        save(Model("m", "test", graph), tmp_path / "m.nnef")
    assert not list(tmp_path.iterdir())
    assert any("2^24" in note for note in save(Model("m", "test", in_float32(graph)), tmp_path / "m.nnef"))


WIDE = {
    "int64 remainder": lambda c: c.binary("rem", whole(c, np.int64), 1000),
    "uint64 remainder": lambda c: c.binary("rem", whole(c, np.uint64), 1000),
    "uint64 maximum": lambda c: c.reduce("max", whole(c, np.uint64), [0]),
    "uint64 argmax": lambda c: c.add(ops.ArgReduce("max", 0), whole(c, np.uint64)),
    "uint64 sort": lambda c: c.add(ops.ArgSort(5), whole(c, np.uint64)),
}


@pytest.mark.parametrize("name", WIDE)
def test_onnx_keeps_64_bit_integers_exact(tmp_path, name):
    graph, inputs = graph_of(WIDE[name])
    for result in through_onnx(graph, inputs, tmp_path):
        assert_matches(result, interpret(graph, inputs))


def test_onnx_refuses_an_integer_convolution_that_floats_would_round(tmp_path):
    def convolution(c):
        weights = c.w((2, 1, 64), np.int8)
        return c.add(ops.Conv(Window.of((1,))), c.x((1, 3, 64), np.int16), weights, c.w((2,), np.int32))

    with pytest.raises(UnsupportedError, match=r'Conv ".*" needs a float convolution'):
        save(Model("m", "test", graph_of(convolution)[0]), tmp_path / "m.onnx")
