"""Paths, archives, names and ports."""

import errno
import time
from dataclasses import replace
from pathlib import Path

import nnef
import numpy as np
import onnx
import pytest

import edgesmith
from edgesmith.errors import OptionError
from edgesmith.formats import Model, compose, onnx_export
from edgesmith.formats.save import save
from edgesmith.ir import Builder, Port, Quant, Tensor, ops
from edgesmith.ir.graph import IoQuantisation
from edgesmith.ir.interpreter import interpret
from tests.support.conversion import through_nnef, through_onnx
from tests.support.nnef_oracles import tract_nnef
from tests.support.oracles import assert_matches, onnx_runtime

SUFFIXES = [".onnx", ".nnef", ".nnef.tgz", ".tgz", ".tar.gz", ".nnef.zip", ".ONNX"]
X = {"x": np.linspace(-1, 1, 40, dtype=np.float32)[None]}


def dense_model(seed=0, weights_name="w"):
    builder = Builder()
    weights = builder.constant(np.random.default_rng(seed).standard_normal((30, 40)), name=weights_name)
    y = compose.dense(builder, builder.input("x", (1, 40), np.float32), weights)
    return Model("add.tflite", "test", builder.finish([Port.of("y", y)]))


def contents(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_each_suffix_is_read_back_and_gives_the_same_bytes_later(tmp_path, monkeypatch, suffix):
    model, later = dense_model(), time.time() + 86_400
    assert save(model, tmp_path / f"first/model{suffix}") == []
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: later)
        save(dense_model(), tmp_path / f"second/model{suffix}")
    assert contents(tmp_path / "first") == contents(tmp_path / "second")
    assert_matches(
        interpret(edgesmith.load(tmp_path / f"first/model{suffix}").graph, X), interpret(model.graph, X)
    )


def test_tract_reads_the_archive(tmp_path):
    save(dense_model(), tmp_path / "model.nnef.tgz")
    (y,) = tract_nnef(tmp_path / "model.nnef.tgz", X.values())
    assert_matches({"y": y}, interpret(dense_model().graph, X))


def test_an_unknown_suffix(tmp_path):
    with pytest.raises(
        OptionError, match=r"model\.tflite: its suffix names no format\. Use \.onnx or \.nnef"
    ):
        save(dense_model(), tmp_path / "model.tflite")


@pytest.mark.parametrize("suffix", [".onnx", ".nnef", ".zip"])
def test_an_older_model_is_replaced_whole(tmp_path, suffix):
    save(dense_model(1, "older"), tmp_path / f"first/model{suffix}")
    for folder in ("first", "second"):
        save(dense_model(), tmp_path / folder / f"model{suffix}")
    assert contents(tmp_path / "first") == contents(tmp_path / "second")


@pytest.mark.parametrize(
    ("files", "name"),
    [
        (["model.nnef/notes.txt"], "model.nnef"),
        (["model.nnef/recording.dat"], "model.nnef"),
        (["model.nnef/graph.nnef", "model.nnef/docs/README"], "model.nnef"),
        (["model.nnef/graph.nnef", "model.nnef/.git/HEAD"], "model.nnef"),
        (["model.nnef"], "model.nnef"),
        (["model.onnx/notes.txt"], "model.onnx"),
        (["folder"], "folder/model.onnx"),
    ],
)
def test_nothing_else_is_replaced(tmp_path, files, name):
    for file in files:
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(OptionError, match="written"):
        save(dense_model(), tmp_path / name)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("method", ["write_bytes", "replace"])
@pytest.mark.parametrize("name", ["model.onnx", "model.nnef"])
def test_a_failure_leaves_the_older_model(tmp_path, monkeypatch, name, method):
    monkeypatch.setattr(onnx_export, "MAX_EMBEDDED_BYTES", 100)
    save(dense_model(1), tmp_path / name)
    before, works = contents(tmp_path), getattr(Path, method)

    def fails_for_the_new_model(path, argument):
        if "new" in path.parts and path.name in (name, "graph.nnef"):
            raise OSError(errno.ENOSPC, "No space left on device")
        return works(path, argument)

    monkeypatch.setattr(Path, method, fails_for_the_new_model)
    with pytest.raises(OptionError, match="cannot be written: No space left on device"):
        save(dense_model(), tmp_path / name)
    assert contents(tmp_path) == before


def test_large_weights_go_beside_the_model(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_export, "MAX_EMBEDDED_BYTES", 100)
    model, path = dense_model(), tmp_path / "model.onnx"
    assert "model.onnx.data" in save(model, path)[0]
    assert path.stat().st_size < 1000 < (tmp_path / "model.onnx.data").stat().st_size
    onnx.checker.check_model(path, full_check=True)
    assert_matches(onnx_runtime(path, X), interpret(model.graph, X))


def test_awkward_names(tmp_path):
    names = ["a:0", "a/0", "a_0", "A_0", "graph", "7", "größe", "info", "x'); y = f(", "n" * 300]
    builder = Builder()
    inputs = {name: np.full(3, at, np.float32) for at, name in enumerate(names)}
    tensors = [builder.input(name, (3,), np.float32) for name in names]
    weights = builder.constant(np.arange(30.0), name="../a_0")
    y = builder.add(ops.Binary("mul"), builder.concat(tensors, 0), weights, name="7")
    graph = builder.finish([Port.of("y.1", y), Port.of("y 1", y), Port.of("a_0", tensors[2])])
    for result in through_onnx(graph, inputs, tmp_path) + through_nnef(graph, inputs, tmp_path):
        assert_matches(result, interpret(graph, inputs))
    parsed = nnef.load_graph(str(tmp_path / "model.nnef"))
    assert parsed.inputs[:4] == ["a_0_2", "a_0_3", "a_0", "A_0"]
    assert '"a:0" is now a_0_2' in save(Model("m", "test", graph), tmp_path / "m.nnef")[0]


def test_float16_ports_keep_their_type_in_onnx(tmp_path):
    builder = Builder()
    y = builder.binary("mul", builder.input("x", (3,), np.float16), 2)
    model = Model("m", "test", builder.finish([Port.of("y", y, np.dtype(np.float16))]))
    save(model, tmp_path / "m.onnx")
    x = np.array([1, 2.5, -3], np.float16)
    assert_matches(onnx_runtime(tmp_path / "m.onnx", {"x": x}), {"y": 2 * x})
    assert "NNEF has no float16" in save(model, tmp_path / "m.nnef")[0]


def test_what_the_host_does_at_a_port_is_written_out(tmp_path):
    builder = Builder()
    held = builder.input("x", (3, 2), np.int8, Quant.of(0.5, 1))
    graph = builder.finish([Port.of("y", builder.clamp(held, 1))])
    io_quant, real = IoQuantisation((0.5,), (1.0,)), Tensor("x", (2, 3), np.dtype(np.float32))
    graph.inputs[0] = Port(real, held, io_quant, (1, 0))
    graph.outputs[0] = Port(replace(real, name="y"), graph.outputs[0].tensor, io_quant, (1, 0))
    inputs = {"x": np.array([[-1, 0.3, 1.1], [2.4, 100, 0]], np.float32)}
    for result in through_onnx(graph, inputs, tmp_path) + through_nnef(graph, inputs, tmp_path):
        assert_matches(result, {"y": np.array([[0, 0.5, 1], [2.5, 63, 0]], np.float32)})


def test_the_notes_say_how_rounding_and_types_change(corpus, tmp_path):
    model = edgesmith.load(corpus / "models/tflite/kws_int8.tflite")
    assert "ties to even, and TFLite does not" in save(model, tmp_path / "m.onnx")[0]
    notes = "\n".join(save(model, tmp_path / "m.nnef"))
    assert (
        "input_1 is a scalar tensor that holds the same numbers (scale 0.584702909, zero point 83)" in notes
    )
    assert "can differ by one step" in notes
    assert save(edgesmith.load(corpus / "models/onnx/micro_kws_qdq.onnx"), tmp_path / "m.onnx") == []
