"""Each pattern is fused, and gives what its literal float reading gives, to within the promised step."""

import numpy as np
import pytest

from edgesmith.ir import Builder, Port, Quant, Rounding, Window, ops
from edgesmith.ir.interpreter import interpret
from edgesmith.ir.tensor import FLOAT, INT8, UINT8, limits
from edgesmith.passes.integer import fuse_quantised, make_signed, quantise_at_host

PADDED = Window.of((3, 3), before=(1, 1), after=(1, 1))


class Net(Builder):
    def __init__(self, dtype, ties=Rounding.EVEN):
        super().__init__()
        self.dtype, self.ties = dtype, ties
        self.middle = 128 if dtype == UINT8 else 0
        self.random = np.random.default_rng(7)
        self.feeds = {}

    def bytes(self, shape):
        low, high = limits(self.dtype)
        return self.random.integers(low, high + 1, shape).astype(self.dtype)

    def x(self, scale=0.031, zero=5, shape=(1, 8, 8, 4)):
        name = f"x{len(self.feeds)}"
        self.feeds[name] = self.bytes(shape)
        return self.dq(self.input(name, shape, self.dtype, Quant.of(scale, self.middle + zero)))

    def weights(self, shape, axis=None):
        scales = self.random.uniform(0.001, 0.003, 1 if axis is None else shape[axis])
        return self.dq(self.constant(self.bytes(shape), quant=Quant.of(scales, self.middle + 3, axis)))

    def bias(self, count):
        return self.constant(self.random.normal(size=count))

    def conv(self, x):
        weights = self.transpose(self.weights((4, 6, 3, 3), axis=1), (1, 2, 3, 0))
        return self.add(ops.Conv(PADDED), x, weights, self.bias(6))

    def dq(self, x):
        return self.add(ops.Dequantize(), x)

    def q(self, x, scale=0.047, zero=-9):
        return self.add(ops.Quantize(self.dtype, self.ties), x, quant=Quant.of(scale, self.middle + zero))

    def graph(self, y):
        return self.finish([Port.of("y", y if y.quant else self.q(y))])


def dense_then_bias(n):
    weights = n.reshape(n.weights((5, 2, 2), axis=0), (5, 4))
    return n.binary("add", n.bias(5), n.add(ops.Dense(), n.x(), weights, n.constant(np.zeros(5))))


def silu(n):
    x = n.x()
    return n.binary("mul", x, n.dq(n.q(n.unary("sigmoid", x), 1 / 256, -128)))


def leaky_relu(n):
    x = n.x()
    return n.select(n.binary("lt", x, 0), n.binary("mul", x, 0.1), x)


def pool(window, counted=None):
    return lambda n: n.add(ops.AveragePool(window, counted), n.x())


ARITHMETIC = {
    "conv": (lambda n: n.clamp(n.conv(n.x()), 0, 6), ["Conv"]),
    "conv, relu, pool": (
        lambda n: n.add(ops.MaxPool(PADDED), n.clamp(n.conv(n.x()), 0)),
        ["Conv", "MaxPool"],
    ),
    "conv, pad": (
        lambda n: n.add(ops.Pad((0, 1, 0, 0), (0, 0, 2, 0), 1.5), n.conv(n.x())),
        ["Conv", "Pad"],
    ),
    "dense, bias": (dense_then_bias, ["Dense"]),
    "matmul": (lambda n: n.add(ops.MatMul(), n.x(), n.x(0.004, shape=(4, 3))), ["MatMul"]),
    "add": (lambda n: n.clamp(n.binary("add", n.x(), n.x(0.02, -30)), 0), ["QuantAdd"]),
    "sub constant": (lambda n: n.binary("sub", n.weights((4,)), n.x()), ["QuantAdd"]),
    "mul": (lambda n: n.binary("mul", n.x(), n.x(0.01, shape=(1, 1, 1, 4))), ["QuantMul"]),
    "mean": (lambda n: n.reduce("mean", n.x(), (1, 2), keep=False), ["Reduce", "Reshape"]),
    "average": (pool(Window.of((2, 2), (2, 2))), ["AveragePool"]),
    "average, counted": (pool(PADDED, ((1, 1), (1, 1))), ["AveragePool"]),
    "average, not counted": (lambda n: n.q(pool(PADDED)(n), 0.031, 5), ["AveragePool"]),
    "softmax": (lambda n: n.q(n.add(ops.Softmax(), n.x()), 1 / 256, -128), ["QuantSoftmax"]),
}
EXACT = {
    "nothing": (lambda n: n.q(n.reshape(n.x(), (16, 16)), 0.031, 5), ["Reshape"]),
    "rescale": (lambda n: n.reshape(n.transpose(n.x(), (0, 3, 1, 2)), (-1,)), None),
    "relu": (lambda n: n.q(n.clamp(n.x(), 0), 0.031, 5), ["Clamp"]),
    "concat": (lambda n: n.concat([n.x(), n.x(0.047, -9)], 3), None),
    "concat constant": (lambda n: n.concat([n.x(shape=(4,)), n.bias(3)], 0), None),
    "pad": (lambda n: n.q(n.add(ops.Pad((0, 1, 0, 0), (0, 0, 2, 0)), n.x()), 0.031, 5), ["Pad"]),
    "silu": (silu, ["Lookup"]),
    "leaky relu": (leaky_relu, ["Lookup"]),
}


def run_both(net, graph):
    fused = make_signed(fuse_quantised(graph))
    fused.check()
    before, after = (interpret(each, net.feeds)["y"] for each in (graph, fused))
    assert after.dtype == before.dtype and fused.outputs[0].tensor.quant == graph.outputs[0].tensor.quant
    assert len(np.unique(before)) > 1
    return fused, np.abs(before.astype(int) - after).max()


def kinds(graph):
    return [type(node.op).__name__ for node in graph.nodes]


@pytest.mark.parametrize("dtype", [INT8, UINT8], ids=str)
@pytest.mark.parametrize("case", [*ARITHMETIC, *EXACT])
def test_a_pattern_becomes_int8(case, dtype):
    build, expected = (ARITHMETIC | EXACT)[case]
    net = Net(dtype)
    fused, error = run_both(net, net.graph(build(net)))
    assert error <= (0 if case in EXACT else 1)
    assert all(node.output.dtype == INT8 for node in fused.nodes[:-1])
    if expected and dtype == INT8:
        assert kinds(fused) == expected


@pytest.mark.parametrize("case", [*ARITHMETIC, *EXACT])
def test_a_tflite_float_island_keeps_its_exact_result(case):
    net = Net(INT8, Rounding.AWAY)
    fused, error = run_both(net, net.graph((ARITHMETIC | EXACT)[case][0](net)))
    assert error == 0
    assert any(node.output.dtype == FLOAT for node in fused.nodes) == (case in ARITHMETIC)


@pytest.mark.parametrize(
    "build",
    [
        lambda n: n.add(ops.Dense(), n.x(), n.constant(n.random.normal(size=(5, 4))), n.bias(5)),
        lambda n: n.add(ops.Dense(), n.x(), n.weights((5, 4), axis=1), n.bias(5)),
        lambda n: n.add(ops.Dense(), n.x(), n.weights((2, 4)), n.constant([1e9, 0.0])),
        lambda n: n.binary("add", n.x(), n.bias(4)),
        pool(PADDED),
    ],
    ids=["float weights", "scales along the input", "huge bias", "float constant", "uneven divisors"],
)
def test_what_has_no_integer_form_stays_float(build):
    net = Net(INT8)
    fused, error = run_both(net, net.graph(build(net)))
    assert error == 0 and kinds(fused)[-1] == "Quantize"


def test_a_layer_that_is_also_read_as_float_is_not_computed_twice():
    net = Net(INT8)
    y = net.conv(net.x())
    fused = fuse_quantised(net.finish([Port.of("y", net.q(y)), Port.of("z", y)]))
    assert kinds(fused).count("Conv") == 1


def test_a_fused_node_names_its_layer_first():
    net = Net(INT8)
    with net.source("conv"):
        y = net.conv(net.x())
    with net.source("relu"):
        y = net.clamp(y, 0)
    with net.source("quantise"):
        graph = net.graph(y)
    assert [node.sources for node in fuse_quantised(graph).nodes] == [("conv", "relu", "quantise")]


@pytest.mark.parametrize("ties", [Rounding.EVEN, Rounding.AWAY])
def test_the_host_takes_over_the_ends(ties):
    net = Net(UINT8, ties)
    x = net.transpose(net.input("x", (2, 3), FLOAT), (1, 0))
    y = net.reshape(net.dq(net.q(x, 0.5, 2)), (6,))
    graph = quantise_at_host(make_signed(net.finish([Port.of("y", y)])))
    graph.check()
    assert kinds(graph) == ["Transpose", "Reshape"]
    for port in graph.inputs + graph.outputs:
        assert (port.source.dtype, port.tensor.dtype) == (FLOAT, INT8)
        assert (port.io_quant.scales, port.io_quant.offsets) == ((0.5,), (2.0,))
    assert graph.inputs[0].io_quant.rounding == ties


def test_an_input_that_is_read_in_two_ways_stays_float():
    net = Net(INT8)
    x = net.input("x", (4,), FLOAT)
    graph = quantise_at_host(net.finish([Port.of("y", net.q(x, 0.5)), Port.of("z", net.q(x, 0.25))]))
    assert graph.inputs[0].io_quant is None
