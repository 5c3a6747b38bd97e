"""Results that must not depend on the device, or on how a layer's operands are addressed."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import edgesmith
from edgesmith.errors import UnavailableError, UnsupportedError
from tests.support.onnx_net import Net
from tests.support.opencl_models import oclgrind
from tests.support.oracles import assert_matches

MOBILE_GPU = Path(__file__).parents[3] / "support" / "mobile_gpu.c"


@pytest.fixture
def mobile_gpu(tmp_path, monkeypatch):
    library = tmp_path / "mobile_gpu.so"
    subprocess.run(["gcc", "-shared", "-fPIC", MOBILE_GPU, "-o", library], check=True)
    monkeypatch.setenv("LD_PRELOAD", str(library))


def test_operands_that_start_below_their_first_row(tmp_path):
    net = Net(tmp_path)
    net.out("Slice", net.input(1, 8, 6, 3), [2, 1], [7, 5], [1, 2])
    net.out("ConvTranspose", net.input(1, 3, 5, 5), net.normal(3, 2, 4, 4), strides=[2, 2], pads=[1] * 4)
    with oclgrind():
        assert_matches(edgesmith.compile(net.load(), "opencl").run(net.feed), net.expected())


def test_a_custom_operator_that_reads_later_rows(tmp_path):
    (tmp_path / "ahead.nnl").write_text(
        """nnl 1
        input x: float32[1, 7, 3]
        operator later(x) {
            output y: float32[1, 4, 3]
            parallel n in 0..1, row in 0..4, k in 0..3 { y[n, row, k] = x[n, row + 3, k] }
        }
        output y = later(x)
        """
    )
    x = np.arange(21, dtype=np.float32).reshape(1, 7, 3)
    with oclgrind():
        np.testing.assert_array_equal(
            edgesmith.compile(tmp_path / "ahead.nnl", "opencl").run({"x": x})["y"], x[:, 3:]
        )


def test_integers_are_exact_where_the_device_divides_by_a_reciprocal(tmp_path, mobile_gpu):
    net = Net(tmp_path)
    for scale in np.float32([0.1, 0.0123, 0.3, 7]):
        ties = np.arange(-255, 256, dtype=np.float32) * (scale / 2)
        near = np.stack([ties, np.nextafter(ties, np.float32(9e9)), np.nextafter(ties, np.float32(-9e9))])
        net.out("QuantizeLinear", net.input(value=near), scale, np.int8(0))
    whole = net.input(value=np.arange(4096, dtype=np.float32))
    net.out("Cast", net.op("Div", whole, 41.0), to=6)
    net.out("Cast", net.op("Sqrt", whole), to=6)
    assert_matches(edgesmith.compile(net.load(), "opencl").run(net.feed), net.expected())


def test_the_kernels_own_division_and_root_are_correctly_rounded(tmp_path, mobile_gpu):
    net = Net(tmp_path)
    edges = np.float32(
        [0, -0.0, np.inf, -np.inf, np.nan, 1e-45, 1e-39, 1.1754944e-38, 3.4028235e38, 1, -3, 4]
    )
    a, b = net.random.integers(0, 2**32, (2, 2**17), np.uint32).view(np.float32)
    a[: edges.size**2], b[: edges.size**2] = (side.ravel() for side in np.meshgrid(edges, edges))
    x = net.input(value=a)
    net.out("Div", x, net.input(value=b))
    net.out("Sqrt", x)
    results = edgesmith.compile(net.load(), "opencl").run(net.feed)
    with np.errstate(all="ignore"):
        for got, want in zip(results.values(), (a / b, np.sqrt(a)), strict=True):
            np.testing.assert_array_equal(got, want)


def time_stamps(folder):
    net = Net(folder)
    elapsed = net.out("Sub", net.input(value=1.7e9 + np.arange(30.0, 70).reshape(5, 8)), np.float64(1.7e9))
    net.out("Softmax", net.op("MatMul", net.op("Sin", elapsed), net.random.standard_normal((8, 40))))
    return net


def test_float64_is_computed_in_double(tmp_path):
    net = time_stamps(tmp_path)
    bundle = edgesmith.compile(net.load(), "opencl", hardware={"base": "mobile", "float64": True})
    assert_matches(bundle.run(net.feed), net.expected(), 1e-13)
    bundle.save(tmp_path / "bundle")
    done = subprocess.run(["make", "check"], cwd=tmp_path / "bundle", capture_output=True, text=True)
    assert done.stdout.count("ok: output") == 2, done.stderr


def test_a_device_without_doubles_refuses_them(tmp_path, mobile_gpu):
    net = time_stamps(tmp_path)
    with pytest.raises(UnsupportedError, match=r"float64.*--float32"):
        edgesmith.compile(net.load(), "opencl")
    with pytest.raises(UnavailableError, match="float64, which the device lacks"):
        edgesmith.compile(net.load(), "opencl", hardware="cpu").run(net.feed)
    single = edgesmith.compile(net.load(float32=True), "opencl").run(net.feed)
    assert next(iter(single.values()))[0, 0] == 0


def test_integers_divide_where_floats_do_so_as_vectors(tmp_path):
    net = Net(tmp_path)
    for dtype in (np.int32, np.float32):
        values = (net.random.integers(1, 99, (3, 64)).astype(dtype) for _ in range(2))
        net.out("Div", *(net.input(value=value) for value in values))
    assert_matches(edgesmith.compile(net.load(), "opencl", hardware="cpu").run(net.feed), net.expected())
