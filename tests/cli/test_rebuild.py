import json

import numpy as np
import pytest

from tests.support.service import save_small_model


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("target", ["cpu", "dsp", "nnapi"])
def test_a_manifest_alone_gives_the_same_bytes(cli, target, tmp_path):
    model = save_small_model(tmp_path / "small.onnx", ("rows", 4))
    np.savez(tmp_path / "samples.npz", x=np.random.default_rng(0).normal(size=(5, 3, 4)).astype(np.float32))
    data = ["--calibration", tmp_path / "samples.npz"]
    cli(
        "compile",
        model,
        "--target",
        target,
        "--dim",
        "rows=3",
        "--quantize",
        "int8",
        *data,
        "-o",
        tmp_path / "a",
    )
    manifest = tmp_path / "manifest.json"
    manifest.write_bytes((tmp_path / "a/manifest.json").read_bytes())
    cli("rebuild", manifest, model.rename(tmp_path / "renamed.onnx"), *data, "-o", tmp_path / "b")
    assert contents(tmp_path / "b") == contents(tmp_path / "a")
    again = ["rebuild", manifest, tmp_path / "renamed.onnx"]
    assert "Give --calibration" in cli(*again, status=2)
    np.savez(tmp_path / "samples.npz", x=np.ones((5, 3, 4), np.float32))
    assert "another calibration" in cli(*again, *data, status=2)


def test_another_model_or_result_is_named(cli, tmp_path):
    model = save_small_model(tmp_path / "small.onnx")
    cli("compile", model, "-o", tmp_path / "a")
    other = save_small_model(tmp_path / "other.onnx", op="Tanh")
    assert "another model" in cli("rebuild", tmp_path / "a", other, status=2)

    manifest = json.loads((tmp_path / "a/manifest.json").read_text())
    manifest["files"]["small_net.c"], manifest["toolchain"] = "0" * 64, "ziglang 0.1"
    (tmp_path / "a/manifest.json").write_text(json.dumps(manifest))
    said = cli("rebuild", tmp_path / "a", model, status=1)
    assert "different in small_net.c." in said
    assert "ziglang 0.1" in said

    manifest["options"]["target"] = "dsp"
    (tmp_path / "a/manifest.json").write_text(json.dumps(manifest))
    assert "Bad option: target" in cli("rebuild", tmp_path / "a", model, status=2)


def test_a_streamed_bundle_is_rebuilt_and_run(cli, tmp_path):
    model = save_small_model(tmp_path / "small.onnx", ("rows", 4))
    cli("compile", model, "--dim", "rows=6", "--stream", "rows", "--stream-frames", "2", "-o", tmp_path / "a")
    cli("rebuild", tmp_path / "a/manifest.json", model, "-o", tmp_path / "b")
    assert contents(tmp_path / "b") == contents(tmp_path / "a")
    np.savez(tmp_path / "in.npz", x=np.zeros((10, 4), np.float32))
    assert "[10, " in cli(
        "run", tmp_path / "b", "--input", tmp_path / "in.npz", "--output", tmp_path / "out.npz"
    )
