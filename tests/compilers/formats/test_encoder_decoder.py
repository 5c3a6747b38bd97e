"""An encoder and its decoder import as one model."""

import json
import shutil

import numpy as np
import pytest

import edgesmith
from edgesmith.errors import ModelError, OptionError
from edgesmith.formats.sources import model_digest, model_files
from edgesmith.ir.interpreter import Interpreter
from edgesmith.ir.prologue import prologue_nodes
from edgesmith.passes import prepare
from tests.support.encoder_decoders import POSITIONS, RATE, START, Peer, chirp, features, write_model


@pytest.fixture
def decoder(tmp_path):
    return write_model(tmp_path / "speech")


def assert_same_logits(model, peer, inputs):
    interpreter = Interpreter(model.graph)
    for token in [START, *range(POSITIONS - 1)]:
        logits = interpreter.run_at_true_sizes(inputs | {"input_ids": np.array([[token]])})["logits"]
        np.testing.assert_allclose(logits[0, 0], peer.logits([token]), atol=2e-3)


def test_the_decoder_its_folder_and_a_zip_give_the_logits_of_onnx_runtime(decoder, tmp_path):
    peer, samples, folder = Peer(decoder), chirp(1), decoder.parents[1]
    archive = shutil.make_archive(tmp_path / "packed", "zip", tmp_path, folder.name)
    stated = {
        "dims": {"past_decoder_sequence_length": "0..11", "encoder_sequence_length_out": 50},
        "state": {"past_key_values.*": "present.*"},
    }
    models = [edgesmith.load(decoder), edgesmith.load(decoder, **stated), edgesmith.load(archive)]
    decoder.unlink()  # which leaves the decoder in two files
    for model in [*models, edgesmith.load(folder)]:
        ports = [(port.name, port.invariant, port.sample_rate) for port in model.graph.inputs]
        assert ports == [("audio", True, RATE), ("input_ids", False, None)]
        assert [port.name for port in model.graph.outputs] == ["logits"]
        peer.encode(input_features=features(samples))
        assert_same_logits(model, peer, {"audio": samples[None]})
    once = {node.name.partition("/")[0] for node in prologue_nodes(models[0].graph)}
    assert once >= {"log_mel", "encoder", "first_step"}


def test_a_text_model_takes_a_source_of_any_length(tmp_path):
    decoder = write_model(tmp_path, is_text=True)
    model, peer = edgesmith.load(decoder), Peer(decoder)
    for length in (1, 5, POSITIONS):
        ids, mask = np.arange(length)[None] + 3, np.ones((1, length), np.int64)
        peer.encode(input_ids=ids, attention_mask=mask)
        assert_same_logits(model, peer, {"encoder_input_ids": ids, "encoder_attention_mask": mask})
    assert [port.name for port in model.graph.inputs if not port.invariant] == ["input_ids"]
    kinds = [node.op.title for node in prepare(model.graph).nodes]
    assert kinds.count("Attention") == 5 and "Softmax" not in kinds


def test_another_encoder_is_named_and_must_lie_beside_the_decoder(decoder):
    before = model_digest(decoder)
    assert {"encoder_model.onnx", "config.json", "tokenizer.json"} <= model_files(decoder).keys()
    other = decoder.with_name("encoder_model.onnx").rename(decoder.with_name("other.onnx"))
    assert model_digest(decoder) != before
    for name in (other.name, str(other)):
        assert edgesmith.load(decoder, encoder=name).graph.inputs[0].name == "audio"
    outside = shutil.copy(other, decoder.parents[1])
    for name in (str(outside), "../other.onnx", "missing.onnx", "\0"):
        with pytest.raises(OptionError, match="no file in the decoder's folder"):
            edgesmith.load(decoder, encoder=name)
    with pytest.raises(ModelError, match="not the decoder of an encoder-decoder model"):
        edgesmith.load(other, encoder=other.name)


def test_a_decoder_whose_cache_is_pinned_stands_alone(decoder):
    sizes = {
        "decoder_sequence_length": 1,
        "past_decoder_sequence_length": 3,
        "encoder_sequence_length_out": 50,
    }
    split = decoder.with_name("decoder_with_past_model.onnx")
    for path, more in ((decoder, {"encoder_sequence_length / 2": 50}), (split, {})):
        inputs = edgesmith.load(path, dims=sizes | more).graph.inputs
        assert "past_key_values.0.encoder.key" in [port.name for port in inputs]


def test_settings_and_sizes_that_do_not_fit_are_named(decoder):
    with pytest.raises(OptionError, match='front end makes "feature_size" 20'):
        edgesmith.load(decoder, dims={"feature_size": 80})
    wide = {"decoder_sequence_length": "1..4", "past_decoder_sequence_length": "0..99"}
    graph = edgesmith.load(decoder, dims=wide, outputs=["logits"]).graph
    assert "a token at a time" in graph.notes[1] and "has 12 positions" in graph.notes[2]
    assert [(each.low, each.high) for each in graph.ranges] == [(0, POSITIONS - 1)]
    for text, cause in (
        ("[", "not a JSON object"),
        (json.dumps({"n_fft": 0}), '"n_fft" in its preprocessor'),
    ):
        (decoder.parents[1] / "preprocessor_config.json").write_text(text)
        with pytest.raises(ModelError, match=cause):
            edgesmith.load(decoder)
