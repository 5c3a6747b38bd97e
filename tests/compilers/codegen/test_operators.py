"""The loop IR's C against the interpreter."""

import subprocess

import numpy as np
import pytest

import edgesmith
from edgesmith.codegen.expr import number
from edgesmith.codegen.loops import Loops, Memory
from edgesmith.errors import DataError
from edgesmith.ir import ops
from edgesmith.ir.interpreter import interpret
from edgesmith.ir.tensor import FLOAT
from tests.support.layers import Layers, check
from tests.support.oracles import assert_matches


def integer_model():
    b, outputs, inputs = Layers(0, "float32"), [], {}
    for dtype in ("int8", "uint16", "int32", "uint32", "int64"):
        info = np.iinfo(dtype)
        values = np.array([info.min, info.max, 0, 1, 2, 7, 33, 64, -1 if info.min else 5], dtype)
        inputs |= {f"a_{dtype}": values[:, None], f"b_{dtype}": values}
        x, y = b.input(f"a_{dtype}", (9, 1), dtype), b.input(f"b_{dtype}", (9,), dtype)
        outputs += [
            b.binary(f, x, y) for f in ("add", "sub", "mul", "div", "rem", "min", "lt", "xor", "shl", "shr")
        ]
        outputs += [b.unary(f, y) for f in ("abs", "sign", "not")] + [b.cast(y, "int16"), b.cast(y, bool)]
    return b.model(*outputs), inputs


def test_integer_arithmetic_is_defined_for_every_value(tmp_path):
    model, inputs = integer_model()
    check(model, inputs, "dsp")
    bundle = check(model, inputs, hardware="portable")
    bundle.save(tmp_path)
    flags = "CFLAGS=-O0 -fsanitize=undefined -fno-sanitize-recover=all"
    subprocess.run(["make", "-s", "runner", "CC=gcc", flags], cwd=tmp_path, check=True)
    request = np.array([1, 0, 0, 0, 0], "<u4").tobytes() + b"".join(
        array.tobytes() for array in inputs.values()
    )
    done = subprocess.run(["./runner"], cwd=tmp_path, input=request, capture_output=True)
    assert done.stdout == b"".join(array.tobytes() for array in interpret(model.graph, inputs).values()), (
        done.stderr
    )


@pytest.mark.parametrize(("target", "optimize"), [("cpu", True), ("cpu", False), ("dsp", True)])
def test_reductions_and_rearrangements_match_the_interpreter(target, optimize):
    b = Layers(0, "float32")
    x = b.feed(2, 5, 7)
    ties = b.unary("round", x)
    places = b.add(ops.ArgReduce("max", 2), x)
    rows = b.reshape(b.add(ops.ArgReduce("min", 1), b.slice(x, {0: slice(1)})), (7,))
    model = b.model(
        *(b.reduce(kind, x, (0, 2)) for kind in ("sum", "mean", "prod", "min", "max")),
        *(b.add(ops.ArgReduce("max", 1, last), ties) for last in (False, True)),
        *(b.add(ops.ArgSort(count, count != 3), ties) for count in (1, 3, 7)),
        b.add(ops.CumSum(1), x),
        b.add(ops.Softmax(), x),
        b.add(ops.Normalise(1e-5), b.binary("add", x, 3.0)),
        b.add(ops.MatMul(), x, b.transpose(b.slice(x, {0: slice(1)}), (0, 2, 1))),
        b.add(ops.Gather(2), x, places),
        b.add(ops.GatherElements(2), x, places),
        b.add(ops.Scatter("add"), b.reshape(x, (7, 10)), rows, b.reshape(ties, (7, 10))),
        b.add(ops.Resample(1), x, b.constant([[0, 1], [3, -1]]), b.constant([[0.25, 0.75], [1, 2]])),
        b.select(b.binary("lt", x, 0.0), b.broadcast(b.reduce("sum", x, [1]), x.shape), 2.0),
        b.constant([1.0, 2.0]),
        b.slice(x, {1: slice(0)}),
        x,
    )
    check(model, target=target, optimize=optimize)


def test_an_index_from_data_is_checked():
    b = Layers(0, "float32")
    model = b.model(b.add(ops.Gather(0), b.constant([10.0, 20.0, 30.0]), b.input("at", (2,), np.int64)))
    bundle = edgesmith.compile(model)
    assert_matches(bundle.run({"at": [-3, 2]}), {"out0": np.array([10, 30], FLOAT)})
    for bad in (3, -4, 2**32):
        with pytest.raises(DataError, match="outside"):
            bundle.run({"at": [0, bad]})


def test_an_index_that_is_not_proven_in_range_stops_the_compile():
    loops, array = Loops(), Memory("x", (4,), FLOAT)
    with loops.loop(0, 4) as at:
        with loops.within(at + 1, 4) as safe:
            assert array[safe].array == "x"
        for unsafe in (at + 1, at - 1, at * 2, number(4)):
            with pytest.raises(AssertionError, match="not proven"):
                array[unsafe]
