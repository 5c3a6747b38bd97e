"""Small seeded graphs: what the formats' runtimes make of each operator, against the interpreter."""

import math
from typing import get_args

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgesmith.errors import UnsupportedError
from edgesmith.formats import Model, compose
from edgesmith.formats.export import for_export
from edgesmith.formats.save import save
from edgesmith.ir import Builder, Port, Quant, Requant, Rounding, Window, ops
from edgesmith.ir.interpreter import interpret
from tests.support.conversion import assert_within_one_step, through_nnef, through_onnx
from tests.support.oracles import assert_matches

IMAGE = (2, 6, 5, 4)
Q, R = Quant.of(0.05, -3), Quant.of(0.11, 7)
WINDOW = Window.of((3, 2), (2, 1), None, (1, 0), (1, 1))


class Case(Builder):
    """A builder that also draws a value for each input."""

    def __init__(self):
        super().__init__()
        self.rng, self.given = np.random.default_rng(0), {}

    def draw(self, shape, dtype, low=None, high=None):
        if np.dtype(dtype).kind == "f":
            return self.rng.uniform(-3 if low is None else low, high or 3, shape).astype(dtype)
        least = 0 if np.dtype(dtype).kind in "ub" else -100
        return self.rng.integers(
            least if low is None else low, high or (2 if dtype is bool else 100), shape
        ).astype(dtype)

    def x(self, shape=IMAGE, dtype=np.float32, quant=None, **limits):
        name = f"x{len(self.given)}"
        self.given[name] = self.draw(shape, dtype, **limits)
        return self.input(name, shape, dtype, quant)

    def q(self, quant=Q, shape=IMAGE):
        return self.x(shape, np.int8, quant)

    def w(self, shape, dtype=np.float32, quant=None, **limits):
        return self.constant(self.draw(shape, dtype, **limits), quant=quant)

    def image(self, shape=IMAGE):
        """A tensor that the writers hold channels-first."""
        return self.add(ops.MaxPool(Window.of((2, 1), after=(1, 0))), self.x(shape))


def graph_of(make):
    case = Case()
    return case.finish([Port.of("y", make(case))]), case.given


def requant(factor, quant=R, low=-128, high=127):
    return Requant.of(factor, Rounding.TWICE, quant.zero_point, low, high)


def conv(c, window=WINDOW, groups=1, shape=IMAGE):
    return c.add(ops.Conv(window, groups), c.x(shape), c.w((8, *window.size, shape[-1] // groups)), c.w((8,)))


def integer_layer(c, op, shape, zero_points=0, quant=R):
    weights = c.w(shape, np.int8, Quant.of(np.linspace(0.001, 0.002, shape[0]), zero_points, 0))
    return c.add(op, c.q(), weights, c.w(shape[:1], np.int32), quant=quant)


def quantised_sum(c, a, b, low, subtract=False):
    return c.add(ops.QuantAdd.of(a, b, R, low, 127, subtract), a, b, quant=R)


def resized(c, position, sizes=(12, 15)):
    y = c.image()
    for axis, length in enumerate(sizes, start=1):
        y = compose.resize_linear(c, y, axis, position(np.arange(length), y.shape[axis], length))
    return y


def table(c, function):
    values = function((np.arange(256) - 128 - Q.zero_point) * Q.scale)
    quant = Quant.of(1 / 128)
    entries = c.constant(np.clip(np.rint(values * 128), -128, 127), np.int8)
    return c.add(ops.Lookup(), c.q(), entries, quant=quant)


FACTORS = np.linspace(0.001, 0.002, 6, dtype=np.float32).astype(float) * Q.scale / R.scale
WHOLE = (WINDOW.before, WINDOW.after)

EXACT = {
    **{
        name: lambda c, name=name: c.unary(name, c.x(low=0.1 if name in ("sqrt", "log", "log1p") else None))
        for name in get_args(ops.UnaryFunction)
        if name != "not"
    },
    **{
        name: lambda c, name=name: c.binary(name, c.image(), c.x((5, 1), low=0.5))
        for name in ("add", "sub", "mul", "div", "rem", "min", "max", "lt", "le")
    },
    **{
        f"{name} of {np.dtype(dtype)}": lambda c, name=name, dtype=dtype: c.binary(
            name, c.x(dtype=dtype), c.x((4,), dtype, low=1, high=7)
        )
        for name in ("add", "div", "rem", "max", "eq")
        for dtype in (np.int8, np.uint8, np.int16)
    },
    **{
        name: lambda c, name=name: c.binary(name, c.x(dtype=bool), c.x((5, 1), bool))
        for name in ("and", "or", "xor")
    },
    **{
        f"reduce {kind}": lambda c, kind=kind: c.reduce(kind, c.image(), [0, 2])
        for kind in get_args(ops.ReduceKind)
    },
    "not": lambda c: c.unary("not", c.x(dtype=bool)),
    "pow": lambda c: c.binary("pow", c.x(low=0.1), c.w((4,))),
    "ties": lambda c: c.unary("round", c.binary("mul", c.unary("floor", c.x(low=-9, high=9)), 0.5)),
    "select": lambda c: c.select(c.x((6, 1, 1), bool), c.image(), -math.inf),
    "select of booleans": lambda c: c.select(c.x(dtype=bool), c.x(dtype=bool), c.w((4,), bool)),
    "relu": lambda c: c.clamp(c.x(), 0),
    "clamp": lambda c: c.clamp(c.x(), -1e-5, 1.5),
    "clamp above": lambda c: c.clamp(c.x(), high=1),
    "clamp of int16": lambda c: c.clamp(c.x(dtype=np.int16), -5),
    "cast to int8": lambda c: c.cast(c.x(low=-400, high=400), np.int8),
    "cast to bool": lambda c: c.cast(c.x(dtype=np.uint8, high=2), bool),
    "cast from bool": lambda c: c.cast(c.x(dtype=bool), np.float32),
    "conv": conv,
    "grouped conv": lambda c: conv(c, Window.of((2, 2), None, (2, 3), (3, 0), (0, 2)), 2),
    "depthwise conv": lambda c: conv(c, groups=4),
    "1-D conv": lambda c: conv(c, Window.of((3,), (2,)), shape=(2, 9, 4)),
    "3-D conv": lambda c: conv(c, Window.of((2, 2, 2)), shape=(1, 4, 3, 5, 2)),
    "conv of given weights": lambda c: c.add(ops.Conv(WINDOW), c.x(), c.x((3, 3, 2, 4)), c.x((3,))),
    "transposed conv": lambda c: compose.transposed_conv(
        c, c.x(), c.w((3, 3, 3, 4)), c.w((3,)), strides=(2, 2), before=(1, 0), output=(12, 11)
    ),
    "dense": lambda c: compose.dense(c, c.x((3, 4)), c.w((5, 4)), c.w((5,))),
    "dense of an image": lambda c: compose.dense(c, c.image(), c.w((5, 4)), c.w((5,))),
    "dense of a vector": lambda c: compose.dense(c, c.x((4,)), c.w((5, 4))),
    "matmul": lambda c: c.add(ops.MatMul(), c.x((2, 1, 3, 4)), c.x((5, 4, 2))),
    "max pool": lambda c: c.add(ops.MaxPool(Window.of((2, 2), None, (2, 1), (1, 1), (1, 0))), c.x()),
    "max pool, wide padding": lambda c: c.add(
        ops.MaxPool(Window.of((2, 1), None, (3, 1), (2, 0), (2, 0))), c.x()
    ),
    "average pool": lambda c: c.add(ops.AveragePool(WINDOW), c.x()),
    "average pool, dilated": lambda c: c.add(ops.AveragePool(Window.of((2, 2), None, (2, 1), (1, 0))), c.x()),
    "average pool, padding counted": lambda c: c.add(ops.AveragePool(WINDOW, WHOLE), c.x()),
    "average pool, some counted": lambda c: c.add(ops.AveragePool(WINDOW, ((1, 0), (0, 0))), c.x()),
    "softmax": lambda c: c.add(ops.Softmax(), c.image()),
    "normalise": lambda c: c.add(ops.Normalise(1e-3), c.image()),
    "to a scalar": lambda c: c.reduce("sum", c.x(), range(4), keep=False),
    "from a scalar": lambda c: c.binary("mul", c.x(), c.x(())),
    "any": lambda c: c.reduce("max", c.x(dtype=bool), [3]),
    "argmax": lambda c: c.add(ops.ArgReduce("max", 3), c.image()),
    "cumsum": lambda c: c.add(ops.CumSum(1), c.image()),
    "transpose": lambda c: c.transpose(c.image(), (2, 0, 3, 1)),
    "reshape": lambda c: c.reshape(c.image(), (12, 20)),
    "slice": lambda c: c.slice(c.image(), {1: slice(1, None, 2), 3: slice(1, 3)}),
    "slice backwards": lambda c: c.slice(c.image(), {1: slice(None, None, -1), 2: slice(3, 0, -2)}),
    "long slice backwards": lambda c: c.slice(c.x((2, 100)), {1: slice(None, None, -1)}),
    "concat": lambda c: c.concat([c.image(), c.w((2, 6, 5, 1)), c.x()], 3),
    "pad": lambda c: c.add(ops.Pad((0, 1, 2, 0), (1, 0, 1, 2), -1.5), c.image()),
    "reflect": lambda c: compose.pad(c, c.image(), (0, 2, 1, 0), (0, 1, 3, 0), "reflect"),
    "broadcast": lambda c: c.broadcast(c.x((5, 1)), IMAGE),
    "gather": lambda c: compose.take(c, c.image(), 3, [[0, -1], [2, 2]]),
    "scatter to fixed rows": lambda c: c.add(
        ops.Scatter(), c.x((5, 3)), c.constant([-1, 0, 2], np.int32), c.x((3, 3))
    ),
    "nearest": lambda c: compose.take(
        c, compose.take(c, c.image(), 1, np.arange(12) // 2), 2, np.arange(15) // 3
    ),
    "half pixel": lambda c: resized(c, lambda at, old, new: (at + 0.5) * old / new - 0.5),
    "align corners": lambda c: resized(c, lambda at, old, new: at * (old - 1) / (new - 1), (4, 9)),
    "asymmetric": lambda c: resized(c, lambda at, old, new: at * old / new),
    "cubic": lambda c: compose.resize_cubic(c, c.image(), 2, np.arange(8) * 0.6),
    "an input as it is": lambda c: c.x(),
    "a constant": lambda c: (c.x(), c.w((3, 2)))[1],
    "dequantize by channel": lambda c: c.add(ops.Dequantize(), c.q(Quant.of([1, 2, 3, 4], [0, 5, -5, 1], 3))),
    "conv to int32": lambda c: c.cast(
        integer_layer(c, ops.Conv(WINDOW), (6, 3, 2, 4), quant=None), np.float32
    ),
    "dense to int32": lambda c: c.cast(integer_layer(c, ops.Dense(), (6, 4), range(6), None), np.float32),
    "quantised max pool": lambda c: c.add(ops.MaxPool(WINDOW), c.q()),
    "quantised pad": lambda c: c.add(ops.Pad((0, 1, 1, 0), (0, 1, 1, 0), 9), c.q()),
    "quantised clamp": lambda c: c.clamp(c.q(), Q.zero_point, 50),
    "quantised concat": lambda c: c.concat([c.q(), c.w(IMAGE, np.int8, Q)], 3),
    "any table": lambda c: table(c, np.sin),
}
# NNEF has these, and tract does not.
BEYOND_TRACT = {
    "last argmin": lambda c: c.add(ops.ArgReduce("min", 1, last=True), c.unary("floor", c.x())),
    "embedding": lambda c: c.add(ops.Gather(0), c.w((300, 4)), c.x((2, 3), np.int64, low=0)),
    "int32 product": lambda c: c.binary("mul", *(c.clamp(c.x(dtype=np.int32), -4096, 4096) for _ in "ab")),
}
BEYOND_NNEF = {
    "ArgSort": lambda c: c.add(ops.ArgSort(3), c.x()),
    "GatherElements": lambda c: c.add(
        ops.GatherElements(1), c.x(), c.x((2, 3, 5, 4), np.int32, low=-6, high=6)
    ),
    "Scatter": lambda c: c.add(
        ops.Scatter("max"), c.x((5, 3)), c.x((4,), np.int32, low=-5, high=5), c.x((4, 3))
    ),
    "bitwise Xor": lambda c: c.binary("xor", c.x(dtype=np.int16), c.x(dtype=np.int16)),
    "bitwise Shl": lambda c: c.binary("shl", c.x(dtype=np.int8), c.x(dtype=np.int8, low=-2, high=70)),
    "bitwise Shr": lambda c: c.binary("shr", c.x(dtype=np.int32), c.x(dtype=np.int32, low=-2, high=70)),
    "bitwise Not": lambda c: c.unary("not", c.x(dtype=np.uint8)),
}
ROUNDED = {
    "quantize": lambda c: c.add(ops.Quantize(), c.image(), quant=Quant.of(0.01, 5)),
    "quantize to 16 bits": lambda c: c.add(ops.Quantize(np.dtype(np.int16)), c.x(), quant=Quant.of(0.001)),
    "quantize by channel": lambda c: c.add(
        ops.Quantize(), c.image(), quant=Quant.of([0.1, 0.02, 0.3, 0.4], 1, 3)
    ),
    "conv": lambda c: integer_layer(c, ops.Conv(WINDOW, 1, requant(FACTORS, low=7, high=20)), (6, 3, 2, 4)),
    "conv of one tap": lambda c: integer_layer(
        c, ops.Conv(Window.of((1, 1)), 4, requant(0.01)), (4, 1, 1, 1)
    ),
    "dense": lambda c: integer_layer(c, ops.Dense(requant(FACTORS)), (6, 4), range(6)),
    "dense that its scales do not explain": lambda c: integer_layer(
        c, ops.Dense(requant(0.004)), (6, 4), quant=None
    ),
    "matmul": lambda c: c.add(ops.MatMul(requant(0.005)), c.q(), c.q(R, (4, 3)), quant=R),
    "add": lambda c: quantised_sum(c, c.q(), c.q(R), -128),
    "subtract": lambda c: quantised_sum(c, c.q(), c.w((4,), np.int8, R), R.zero_point, subtract=True),
    "multiply": lambda c: c.add(ops.QuantMul(requant(Q.scale)), c.q(), c.q(R), quant=R),
    "rescale": lambda c: c.add(ops.Rescale(requant(Q.scale / R.scale)), c.q(), quant=R),
    "average pool": lambda c: c.add(ops.AveragePool(WINDOW), c.q()),
    "rescaling pool": lambda c: c.add(
        ops.AveragePool(WINDOW, requant=requant(Q.scale / R.scale / 6)), c.q(), quant=R
    ),
    "sum": lambda c: c.add(ops.Reduce("sum", (3,), requant(Q.scale / R.scale)), c.q(), quant=R),
    "mean": lambda c: c.add(ops.Reduce("sum", (1, 2), requant(Q.scale / R.scale / 30)), c.q(), quant=R),
    "softmax": lambda c: c.add(ops.QuantSoftmax(0.5), c.q(), quant=Quant.of(1 / 256, -128)),
    "tanh": lambda c: table(c, np.tanh),
}


@pytest.mark.parametrize("through", [through_onnx, through_nnef], ids=["onnx", "nnef"])
@pytest.mark.parametrize("name", EXACT)
def test_operator(tmp_path, name, through):
    graph, inputs = graph_of(EXACT[name])
    for result in through(graph, inputs, tmp_path):
        assert_matches(result, interpret(graph, inputs), 1e-5)


@pytest.mark.parametrize("through", [through_onnx, through_nnef], ids=["onnx", "nnef"])
@pytest.mark.parametrize("name", ROUNDED)
def test_quantised_operator(tmp_path, name, through):
    graph, inputs = graph_of(ROUNDED[name])
    for result in through(graph, inputs, tmp_path):
        assert_within_one_step(result, interpret(graph, inputs))


@pytest.mark.parametrize(("kind", "end"), [("max", -math.inf), ("min", math.inf)])
def test_nnef_finds_a_row_that_is_all_masked(tmp_path, kind, end):
    graph, inputs = graph_of(lambda c: c.reduce(kind, c.select(c.x((2, 2), bool), c.x((2, 2)), end), [1]))
    inputs["x0"] = np.array([[False, False], [True, False]])
    for result in through_nnef(graph, inputs, tmp_path):
        np.testing.assert_array_equal(result["y"], [[end], [inputs["x1"][1, 0]]])


def test_nnef_remainders_of_exact_multiples_and_by_infinity(tmp_path):
    divisors = np.array([[41], [-47], [math.inf]], np.float32)
    graph, _ = graph_of(lambda c: c.binary("rem", c.x((3, 200)), c.constant(divisors)))
    x = np.tile(np.arange(-100, 100, dtype=np.float32), (3, 1))
    for result in through_nnef(graph, {"x0": x}, tmp_path):
        np.testing.assert_array_equal(result["y"], np.fmod(x, divisors))


@pytest.mark.parametrize("name", BEYOND_TRACT)
def test_what_tract_lacks_is_noted(tmp_path, name):
    graph, inputs = graph_of(BEYOND_TRACT[name])
    for result in through_onnx(graph, inputs, tmp_path) + through_nnef(
        graph, inputs, tmp_path, with_tract=False
    ):
        assert_matches(result, interpret(graph, inputs))
    assert "which tract 0.23 does not load" in save(Model("m", "test", graph), tmp_path / "m.nnef")[-1]


@pytest.mark.parametrize("name", BEYOND_NNEF)
def test_what_only_onnx_has(tmp_path, name):
    graph, inputs = graph_of(BEYOND_NNEF[name])
    for result in through_onnx(graph, inputs, tmp_path):
        assert_matches(result, interpret(graph, inputs))


def test_nnef_refuses_by_name_and_all_at_once(tmp_path):
    case, ports = Case(), []
    for at, make in enumerate(BEYOND_NNEF.values()):
        with case.source(f"node{at}"):
            ports.append(Port.of(f"y{at}", make(case)))
    with pytest.raises(UnsupportedError) as refusal:
        save(Model("m", "test", case.finish(ports)), tmp_path / "m.nnef")
    for at, name in enumerate(BEYOND_NNEF):
        assert f'{name}, at node "node{at}"' in str(refusal.value)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["nearest", "half pixel", "align corners", "asymmetric"])
def test_a_resize_is_one_onnx_node(tmp_path, name):
    save(Model("m", "test", graph_of(EXACT[name])[0]), tmp_path / "m.onnx")
    kinds = [node.op_type for node in onnx.load(tmp_path / "m.onnx").graph.node]
    assert kinds == ["Transpose", "MaxPool", "Resize", "Transpose"]


def test_one_dimensional_layers_need_no_transposes_between_them():
    case = Case()
    y = case.move_axis(case.x((2, 4, 20)), 1, -1)
    for _ in range(3):
        y = case.clamp(compose.conv(case, y, case.w((4, 3, 4)), case.w((4,)), Window.of((3,))), 0)
    graph = for_export(case.finish([Port.of("y", case.move_axis(y, -1, 1))]))
    assert not any(isinstance(node.op, ops.Transpose) for node in graph.nodes)


def some_step(case, data, x, earlier):
    axis = data.draw(st.integers(0, x.rank - 1))
    same = [y for y in earlier if y.shape == x.shape]
    steps = [
        lambda: case.transpose(x, data.draw(st.permutations(range(x.rank)))),
        lambda: case.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:])) if x.rank < 5 else x,
        lambda: case.reshape(x, [size for size in x.shape if size > 1] or [1]),
        lambda: (
            case.add(ops.MaxPool(Window.of((2,) * (x.rank - 2), after=(1,) * (x.rank - 2))), x)
            if x.rank > 2
            else x
        ),
        lambda: case.binary("sub", case.w(x.shape[axis:]), x),
        lambda: case.binary("add", x, data.draw(st.sampled_from(same))),
        lambda: case.binary("sub", x, case.reduce("mean", x, [axis])),
        lambda: case.reduce("max", x, [axis]),
        lambda: case.concat([x, data.draw(st.sampled_from(same))], axis),
        lambda: case.slice(x, {axis: slice(None, None, 2)}),
        lambda: compose.softmax(case, x, axis),
    ]
    return steps[data.draw(st.integers(0, len(steps) - 1))]()


@settings(max_examples=150)
@given(st.data())
def test_no_chain_of_layouts_changes_a_result(data):
    case = Case()
    tensors = [case.image((data.draw(st.integers(1, 2)), 4, 3, data.draw(st.sampled_from([1, 4]))))]
    for _ in range(data.draw(st.integers(1, 8))):
        tensors.append(some_step(case, data, tensors[-1], tensors))
    graph = case.finish([Port.of("y", tensors[-1]), Port.of("z", data.draw(st.sampled_from(tensors)))])
    actual = interpret(for_export(graph), case.given)
    for name, expected in interpret(graph, case.given).items():
        np.testing.assert_allclose(actual[name], expected, atol=1e-5, strict=True)
