"""A ranged model through the command line."""

import numpy as np

from tests.support.onnx_net import Net


def test_a_range_is_compiled_run_and_kept(cli, tmp_path):
    net = Net(tmp_path)
    net.out("Relu", net.input(1, 2, 4, declared=[1, "time", 4]), outputs=["y"])
    net.load(dims={"time": 2})
    bundle, given, result = tmp_path / "bundle", tmp_path / "in.npz", tmp_path / "out.npz"
    assert "neither a size nor a range" in cli(
        "compile", net.path, "--dim", "time=2..", "-o", bundle, status=2
    )
    assert "a size must be 1 or more" in cli("compile", net.path, "--dim", "time=0", "-o", bundle, status=2)
    assert "ms (estimated)" in cli("compile", net.path, "--dim", "time=2..50", "-o", bundle)

    np.savez(given, x=(x := net.normal(1, 7, 4)))
    assert cli("run", bundle, "--input", given, "--output", result, "--json")["sizes"] == {"time": 7}
    assert np.array_equal(np.load(result)["y"], np.maximum(x, 0)) and list(np.load(result)) == ["y"]
    np.savez(given, x=net.normal(1, 51, 4))
    assert '"time" is 51, outside its range of 2..50' in cli("run", bundle, "--input", given, status=2)
