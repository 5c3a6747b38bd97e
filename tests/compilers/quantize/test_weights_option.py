"""`--weights`: what is packed, how well, and what the report says of it."""

import json

import numpy as np
import pytest

import edgesmith
from edgesmith.api import prepare
from edgesmith.errors import DataError, OptionError
from edgesmith.ir import Window, ops
from edgesmith.ir.interpreter import interpret
from edgesmith.options import CompileOptions
from edgesmith.quantize.packing import watching
from edgesmith.quantize.packing.rounding import Feedback, round_by_blocks
from tests.support.layers import Layers
from tests.support.onnx_net import Net
from tests.support.oracles import assert_matches

DECODER = {
    "dims": {"sequence_length": "1..16", "past_sequence_length": "0..31"},
    "state": {"past_key_values.*": "present.*"},
}


@pytest.fixture(autouse=True)
def few_runs(monkeypatch):
    monkeypatch.setattr(watching, "MOST_RUNS", 12)


def as_q4_0(weights):
    """ggml's rounding: each block's largest weight is code -8, and the others go to the nearest."""
    blocks = weights.reshape(-1, 32)
    scales = np.take_along_axis(blocks, np.abs(blocks).argmax(1)[:, None], 1) / -8
    return (np.clip(np.rint(blocks / scales), -8, 7) * scales).reshape(weights.shape)


def correlated(random, count, depth):
    mixing = np.random.default_rng(1).normal(size=(8, depth))
    return (random.normal(size=(count, 8)) @ mixing + 0.3 * random.normal(size=(count, depth))).astype(
        np.float32
    )


def test_errors_cancel_on_inputs_that_were_not_watched():
    random = np.random.default_rng(0)
    weights, seen, unseen = (
        random.normal(size=(24, 96)).astype(np.float32),
        *np.split(correlated(random, 600, 96), 2),
    )

    def error(rounded):
        return np.linalg.norm(unseen @ (rounded - weights).T)

    packed = round_by_blocks(weights, 4, [Feedback.of(slice(0, 96), seen.T @ seen, 0.01)])
    assert packed.nbytes == weights.size * 18 // 32
    assert error(packed.decoded()) < 0.5 * error(as_q4_0(weights))
    searched = round_by_blocks(weights, 4).decoded()
    assert np.linalg.norm(searched - weights) < np.linalg.norm(as_q4_0(weights) - weights)


@pytest.mark.parametrize("factor", [0, 1e-12, 1e12])
def test_weights_of_any_size_are_rounded(factor):
    weights = np.random.default_rng(0).normal(size=(3, 45)).astype(np.float32) * np.float32(factor)
    assert np.abs(round_by_blocks(weights, 8).decoded() - weights).max() <= np.abs(weights).max() / 200


def test_a_bundle_keeps_its_types_and_reports_what_stays_float(tmp_path):
    net = Net(tmp_path)
    hidden = net.op("Relu", net.op("Gemm", net.input(4, 70), net.normal(70, 40) / 8, net.normal(40)))
    net.out("MatMul", hidden, net.normal(40, 12) / 6)
    net.out("MatMul", hidden, net.normal(40, 12), name="kept")
    bundle = edgesmith.compile(net.load(), weights="int8", keep_float=["kept"])
    assert_matches(bundle.run(net.feed), net.expected(), 0.01)
    report = bundle.report
    assert sorted(each.shape for each in report.packing.matrices) == [[12, 40], [40, 70]]
    assert min(each.snr_db for each in report.packing.matrices) > 40
    assert "Weights stay float for layers named by --keep-float: 1,920 bytes." in report.notes
    assert (report.packing.inputs, report.fidelity.verdict) == ("random inputs", "unknown")


def test_calibration_data_is_used_and_gives_a_verdict():
    b = Layers(0, "float32")
    x = b.feed(32, 64)
    model = b.model(
        b.add(ops.Dense(), x, b.constant(b.random.normal(size=(16, 64))), b.constant(np.zeros(16)))
    )
    data = correlated(b.random, 13 * 32, 64).reshape(13, 32, 64)

    def error(calibration):
        graph = prepare(model, CompileOptions(weights="int4"), calibration).graph
        exact, rounded = (interpret(each, {"in0": data[0]})["out0"] for each in (model.graph, graph))
        return np.linalg.norm(rounded - exact)

    assert error(data[1:]) < 0.6 * error(None)
    report = prepare(model, CompileOptions(weights="int4"), data[1:]).packing
    assert (report.inputs, report.runs, report.judged_runs) == ("calibration data", 11, 1)
    assert report.outputs[0].snr_db > 25


def test_deep_convolutions_are_packed_and_tables_of_positions_are_not():
    b = Layers(0, "float32")
    y = b.conv(b.conv(b.feed(1, 4, 4, 8), 32, Window.of((3, 3), before=(1, 1))), 32, Window.of((1, 1)))
    tables = [
        b.add(ops.Gather(0), b.constant(b.random.normal(size=(9, 32))), b.input(name, (1, 3), np.int64))
        for name in ("input_ids", "position_ids")
    ]
    model = b.model(b.conv(y, 32, Window.of((2, 2)), groups=32), *tables)
    graph = prepare(model, CompileOptions(weights="int8")).graph
    kinds = [type(node.op) for node in graph.nodes if node.macs or "Gather" in node.op.title]
    assert kinds == [ops.PackedDense, ops.PackedDense, ops.PackedGather, ops.Gather, ops.Conv]
    inputs = {x.name: b.random.uniform(0, 5, x.source.shape).astype(x.source.dtype) for x in graph.inputs}
    assert_matches(interpret(graph, inputs), interpret(model.graph, inputs), 0.02)


def test_small_matrices_keep_8_bits():
    b = Layers(0, "float32")
    model = b.model(b.dense(b.dense(b.feed(1, 16), 32), 256))
    matrices = prepare(model, CompileOptions(weights="int4")).packing.matrices
    assert {each.shape[0]: each.encoding for each in matrices} == {32: "int8 by rows", 256: "int4 by rows"}


def test_a_model_with_a_tokenizer_is_watched_on_built_in_text(cases, tmp_path):
    words = {"type": "WordLevel", "vocab": {"?": 0, "the": 1, "a": 2, "of": 3}, "unk_token": "?"}
    tokenizer = {"version": "1.0", "model": words, "pre_tokenizer": {"type": "Whitespace"}}
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    (tmp_path / "own.txt").write_text("The rest of the day was quiet, and a little cold.\n" * 9)
    model = edgesmith.load(cases / "sequence/llama.onnx", **DECODER)
    options = CompileOptions(weights="int8", data_options={"tokenizer": tmp_path / "tokenizer.json"})
    origins = [prepare(model, options, data).packing.inputs for data in (None, tmp_path / "own.txt")]
    assert origins == ["built-in text", "calibration data"]


def test_a_decoder_makes_up_its_text_and_stores_its_tied_embedding_once(cases):
    model = edgesmith.load(cases / "sequence/llama.onnx", **DECODER)
    first, again = (prepare(model, CompileOptions(weights="int4")) for _ in range(2))
    report = first.packing
    assert report == again.packing
    assert [each.shape for each in report.matrices if each.tied] == [[2048, 192]]
    assert sum(x.nbytes for x in first.graph.constants()) < 1.05 * report.packed_bytes
    assert (report.inputs, report.divergence < 0.01) == ("text that the model made up", True)
    given = prepare(
        model, CompileOptions(weights="int4"), {"input_ids": np.arange(70).reshape(2, 35)}
    ).packing
    assert (given.inputs, given.runs, given.judged_runs) == ("calibration data", 4, 1)
    with pytest.raises(DataError, match="from 0 to 2,047"):
        prepare(model, CompileOptions(weights="int4"), np.array([5, 2048]))


def test_options_that_do_not_go_with_it_are_refused():
    b = Layers(0, "float32")
    model, data = b.model(b.dense(b.feed(1, 32), 4)), np.zeros((2, 32), np.float32)
    with pytest.raises(OptionError, match="cannot be given --weights"):
        edgesmith.compile(model, weights="int4", quantize="int8", calibration=data)
    with pytest.raises(OptionError, match="takes no validation data"):
        edgesmith.compile(model, weights="int4", validation=data)
