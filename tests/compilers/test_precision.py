"""float64 stays float64, casts round, and wide integers stay exact, from the file to every target and writer."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from skl2onnx import to_onnx
from sklearn.linear_model import LinearRegression
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

import edgesmith
from edgesmith.errors import UnsupportedError
from edgesmith.ir import ops
from edgesmith.ir.interpreter import interpret
from tests.support import tflite_builder
from tests.support.layers import Layers, check
from tests.support.native import shell
from tests.support.onnx_net import Net
from tests.support.oracles import assert_matches, litert, onnx_runtime

EPOCH = 1.7e9


@pytest.fixture
def net(tmp_path):
    return Net(tmp_path, opset=21)


def timestamps(net):
    """A float64 network on times of day, with a float32 layer after it."""
    x = net.input(value=EPOCH + net.random.uniform(0, 60, (2, 40)))
    seconds = net.out("Sub", x, np.float64(EPOCH))
    hidden = net.out("Gemm", seconds, net.random.normal(size=(40, 40)) / 100, net.random.normal(size=40))
    net.out("Softmax", net.op("Mul", net.op("Tanh", hidden), np.float64(0.1)))
    net.out("Clip", net.op("Sin", x), np.float64(-0.1), np.float64(0.7))
    net.out("ReduceMean", net.op("Pad", seconds, [0, 1, 0, 1], np.float64(0.1)), [1])
    net.out("Pow", seconds, np.float64(1.1))
    net.out("Cast", x, to=TensorProto.INT64)
    net.out("ArgMax", x, axis=1)
    return hidden


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("cpu", {}),
        ("cpu", {"optimize": False}),
        ("cpu", {"hardware": "cortex-m4"}),
        ("cpu", {"hardware": "rv32imc"}),
        ("dsp", {}),
        ("nnapi", {}),
        ("tta", {}),
        ("opencl", {}),
    ],
)
def test_float64_is_computed_in_double(net, target, options):
    timestamps(net)
    assert_matches(edgesmith.compile(net.load(), target, **options).run(net.feed), net.expected(), 1e-13)


def test_float32_layers_beside_float64_keep_their_kernels(net):
    narrow = net.op("Cast", timestamps(net), to=TensorProto.FLOAT)
    net.out("Cast", net.op("MatMul", narrow, net.normal(40, 40)), to=TensorProto.DOUBLE)
    bundle = edgesmith.compile(net.load())
    assert_matches(bundle.run(net.feed), net.expected(), 1e-6)
    assert sum("float32" in step.kernel for step in bundle.report.steps) == 1


def test_float32_is_the_users_choice(net):
    net.out("Sub", net.input(value=np.array([EPOCH + 30, 2**31])), np.float64(EPOCH))
    for float32, held, first in ((False, "float64", 30), (True, "float32", 0)):
        bundle = edgesmith.compile(net.load(float32=float32))
        np.testing.assert_array_equal(bundle.run(net.feed)["Sub0_0"], [first, 2**31 - EPOCH], strict=True)
        assert [port.held.dtype for port in bundle.report.inputs + bundle.report.outputs] == [held] * 2


def test_a_float64_bundle_builds_alone_and_checks_itself(net, tmp_path):
    timestamps(net)
    folder = tmp_path / "bundle"
    edgesmith.compile(net.load(), hardware="portable").save(folder)
    shell("make", "CC=gcc", "CFLAGS=-Wall -Wextra -Wpedantic -Werror", folder=folder)
    assert "edgesmith end passed" in shell("./example", folder=folder)
    assert "double *model_input0" in (folder / "model_net.h").read_text()
    needed = {line.split()[-1] for line in shell("nm", "-u", "model_net.o", folder=folder).splitlines()}
    assert {name for name in needed if not name.startswith(("model_", "mem", "_"))} <= {"sqrt"}


def test_float64_on_a_microcontroller_is_estimated_as_software():
    def report(dtype):
        b = Layers(0, "float32")
        return edgesmith.compile(
            b.model(b.unary("neg", b.input("x", (99,), dtype))), hardware="cortex-m4"
        ).report

    single, double = report("float32"), report("float64")
    assert double.steps[0].estimated_cycles > 10 * single.steps[0].estimated_cycles
    assert any("--float32" in note for note in double.notes)


def test_the_loadable_form_refuses_float64_by_name(net):
    net.out("Add", net.input(value=np.ones(64)), np.ones(64), name="offset")
    with pytest.raises(UnsupportedError, match='Add "offset"'):
        edgesmith.compile(net.load(), "dsp", loadable=True)


def test_onnx_and_nnl_keep_float64_and_nnef_refuses_it(net, tmp_path):
    timestamps(net)
    model, expected = net.load(), net.expected()
    edgesmith.convert(model, tmp_path / "copy.onnx")
    assert_matches(onnx_runtime(tmp_path / "copy.onnx", net.feed), expected, 1e-13)
    edgesmith.convert(model, tmp_path / "copy.nnl")
    assert_matches(interpret(edgesmith.load(tmp_path / "copy.nnl").graph, net.feed), expected, 1e-13)
    with pytest.raises(UnsupportedError, match=r'(?s)Sub of float64, at node "Sub0".*--float32'):
        edgesmith.convert(model, tmp_path / "copy.nnef")
    edgesmith.convert(net.path, tmp_path / "copy.nnef", float32=True)
    assert edgesmith.load(tmp_path / "copy.nnef").graph.inputs[0].source.dtype == np.float32


NNL = """nnl 1
weights "weights.npz"
input x: float64[1, 4]
input z: float32[1, 4]
state last: float64[1, 4] = 1700000000.25
operator steps(x) {
    output y: float64[1, 3]
    parallel i in 0..3 { y[0, i] = (x[0, i + 1] - x[0, i]) / 0.1 + sum(x[0, k] - 1700000000.1 for k in 0..4) }
}
output rates = steps(x)
output elapsed: float32[1, 4] = x - last
output mixed = z |> dense(2, name="fc")
output halves = cast(z, float16)
last = x
"""


def test_nnl_computes_float64_and_its_constants_follow_the_data(tmp_path):
    weights = np.linspace(0, 1, 8).reshape(2, 4)
    np.savez(tmp_path / "weights.npz", **{"fc.weight": weights, "fc.bias": np.zeros(2)})
    (tmp_path / "m.nnl").write_text(NNL)
    x, z = EPOCH + np.array([[1, 2.5, 3, 30]]), np.float32([[2049, 1, 2, 3]])
    results = edgesmith.compile(tmp_path / "m.nnl").run({"x": x, "z": z})
    np.testing.assert_allclose(
        results["rates"], np.diff(x) / 0.1 + (x - 1700000000.1).sum(), 1e-15, strict=True
    )
    np.testing.assert_array_equal(results["elapsed"], np.float32(x - EPOCH - 0.25), strict=True)
    np.testing.assert_allclose(results["mixed"], np.float32(z @ weights.T), 1e-6, strict=True)
    assert results["halves"].tolist() == [[2048, 1, 2, 3]]
    narrow = edgesmith.load(tmp_path / "m.nnl", float32=True)
    assert not any(node.uses_double for node in narrow.graph.nodes)
    results = edgesmith.compile(narrow).run({"x": x, "z": z})
    assert not results["rates"].any() and not results["elapsed"].any()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("offset", [0, EPOCH])
@pytest.mark.parametrize(
    "estimator",
    [MLPRegressor(hidden_layer_sizes=16, solver="lbfgs", random_state=0), SVR(), LinearRegression()],
)
def test_a_float64_pipeline_is_quantised_after_a_subtraction_that_cancels(tmp_path, estimator, offset):
    x = np.random.default_rng(0).uniform(0, 60, (100, 3))
    y = (x[:, 0] + x[:, 1] - x[:, 2]) / 60
    x[:, 0] += offset
    pipeline = make_pipeline(StandardScaler(), estimator).fit(x, y)
    onnx.save(to_onnx(pipeline, x[:1]), tmp_path / "m.onnx")
    bundle = edgesmith.compile(tmp_path / "m.onnx", quantize="int8", calibration={"x": x})
    (got,) = bundle.run({"x": x}).values()
    assert got.dtype == np.float64
    np.testing.assert_allclose(got.ravel(), pipeline.predict(x), atol=0.03 * np.ptp(y))
    assert (bundle.report.inputs[0].held.dtype == "float64") == bool(offset)


def test_casts_round_as_in_onnx_runtime_also_once_converted(net, tmp_path):
    values = np.float32([2049, 2051, 257, 1e5, -1e6, 465, 1e-7, -1e-9, 0.3, 3.4e38, np.inf, np.nan])
    x = net.input(value=values)
    narrow = ("FLOAT16", "BFLOAT16", "FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ")
    for name in narrow:
        for saturate in (0, 1) if "FLOAT8" in name else (1,):
            rounded = net.op("Cast", x, to=getattr(TensorProto, name), saturate=saturate)
            net.out("CastLike", rounded, x)
    expected = np.stack(list(net.expected().values()))
    np.testing.assert_array_equal(list(net.compiled().values()), expected)
    for suffix in ("onnx", "nnl", "nnef"):
        edgesmith.convert(net.path, path := tmp_path / f"copy.{suffix}")
        np.testing.assert_array_equal(
            list(interpret(edgesmith.load(path).graph, net.feed).values()), expected
        )
    np.testing.assert_array_equal(list(onnx_runtime(tmp_path / "copy.onnx", net.feed).values()), expected)


@pytest.mark.parametrize("source", ["float32", "float64"])
def test_a_tflite_cast_saturates_and_rounds_as_in_litert(tmp_path, source):
    values = [
        np.inf,
        -np.inf,
        np.nan,
        1e19,
        3e9,
        -3e9,
        EPOCH + 30,
        2**31,
        70000,
        2049,
        300.5,
        255.5,
        -1.5,
        -200,
    ]
    model = tflite_builder.Net()
    x = model.input([len(values)], source, values=values)
    types = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64")
    halves = model.op("CAST", model.op("CAST", x, dtype="float16"), dtype=source)
    model.finish(halves, *(model.op("CAST", x, dtype=dtype) for dtype in types))
    results = edgesmith.compile(model.save(tmp_path)).run(model.feeds)
    assert_matches(results, litert(model.to_bytes(), model.feeds), 0)


def test_float16_arithmetic_keeps_float32_between_nodes_as_in_onnx_runtime(net):
    a, one = net.input(value=np.float16([2048])), net.input(value=np.float16([1]))
    net.out("Sub", net.op("Add", a, one), a)
    net.check(tolerance=0)


def test_a_float16_state_is_rounded_between_runs(net):
    total = net.out(
        "Add",
        net.input(value=np.float16([0]), name="total"),
        net.input(
            value=np.float16(
                [
                    0,
                ]
            ),
            name="x",
        ),
    )
    net.out("Neg", "total")
    runs = edgesmith.ir.interpreter.Interpreter(net.load(state={"total": total}).graph)
    assert [runs.run({"x": [step]})["Neg1_0"].item() for step in (2048, 1, 1, 1)] == [0, -2048, -2048, -2048]


def test_wide_integers_do_not_pass_through_a_narrower_float(net, tmp_path):
    big = net.input(value=np.array([2**62 + 1, 2**53 + 1, -(2**24) - 1]))
    net.out("Pow", net.input(value=np.array([12345, 9001])), np.float32(4 - 0.5))
    net.out("Pow", net.input(value=np.array([9001, 77])), np.float32(4))
    net.out("ReduceL2", net.input(value=np.array([2**24 + 1, 0])))
    net.out("Mod", big, np.array(1000))
    net.out("Clip", big, np.array(-(2**24) - 1), np.array(2**53 + 1))
    net.out("Cast", net.input(value=np.float32([1e19, 2**63, 5.5])), to=TensorProto.UINT64)
    net.out("ai.onnx.ml.Scaler", net.input(value=np.array([[EPOCH + 30]])), offset=[EPOCH], scale=[1.0])
    net.check(tolerance=0)
    edgesmith.convert(net.path, tmp_path / "copy.onnx")
    assert_matches(onnx_runtime(tmp_path / "copy.onnx", net.feed), net.expected(), 0)


def test_a_range_of_wide_integers_is_counted_exactly(net):
    net.out("Range", np.array(0), np.array(2**60 + 1), np.array(2**60))
    assert net.interpreted()["Range0_0"].tolist() == [0, 2**60]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@np.errstate(all="ignore")
def test_composed_functions_hold_at_both_ends_of_the_range(net, tmp_path, dtype):
    info = np.finfo(dtype)
    sizes = np.array(
        [0, info.tiny * 4, 1e-30, 1e-9, 0.5, 1, 3, np.log(info.max) + 0.5, 1e13, info.max, np.inf], dtype
    )
    x = np.concatenate([sizes, -sizes])
    functions = {
        "Sinh": np.sinh,
        "Cosh": np.cosh,
        "Asinh": np.arcsinh,
        "Acosh": np.arccosh,
        "Atanh": np.arctanh,
        "Tan": np.tan,
    }
    given = net.input(value=x)
    for kind in functions:
        net.out(kind, given)
    compiled = net.compiled()
    edgesmith.convert(net.path, tmp_path / "copy.onnx")
    for results in (compiled, interpret(edgesmith.load(tmp_path / "copy.onnx").graph, net.feed)):
        for (name, got), function in zip(results.items(), functions.values(), strict=True):
            np.testing.assert_allclose(got, function(x), 8 * info.eps, err_msg=name)


def test_dsp_keeps_nan_through_a_clamp():
    b = Layers(0, "float32")
    x = b.feed(3)
    check(b.model(b.clamp(x, 0), b.clamp(x, -1, 1)), {"in0": np.float32([np.nan, -2, 2])}, "dsp")


def test_dsp_keeps_nan_through_maxima_and_minima():
    b = Layers(0, "float32")
    x = b.feed(3, 3)
    model = b.model(*(b.add(ops.Reduce(kind, (1,)), x) for kind in ("max", "min")))
    check(model, {"in0": np.where(np.eye(3), np.nan, 4).astype(np.float32)}, "dsp")


def test_dsp_takes_float64_beside_a_vector_layer(net):
    x = net.input(value=np.arange(-100, 100, dtype=np.int32))
    net.out("Cast", x, to=TensorProto.INT8)
    net.out("Cast", x, to=TensorProto.DOUBLE)
    bundle = edgesmith.compile(net.load(), "dsp")
    assert any("hvx" in step.kernel for step in bundle.report.steps)
    assert_matches(bundle.run(net.feed), net.expected())
