"""The real Whisper-tiny, as benchmarks/speech.py fetches it, against ONNX Runtime and transformers."""

import os
import subprocess

import numpy as np
import pytest

import edgesmith
from edgesmith.formats.compose.log_mel import LogMel, log_mel
from edgesmith.ir import Builder, Port
from edgesmith.ir.interpreter import interpret
from tests.support.encoder_decoders import Peer, chirp

_EXTRACT = """
import sys, numpy, transformers
features = transformers.WhisperFeatureExtractor()(numpy.load(sys.argv[1]), sampling_rate=16000).input_features
numpy.save(sys.argv[1], features)
"""


def our_features(samples):
    b, settings = Builder(), LogMel()
    y = log_mel(b, b.input("x", (1, settings.samples), np.float32), settings)
    padded = np.pad(samples, (0, settings.samples - len(samples)))
    return interpret(b.finish([Port.of("y", y)]), {"x": padded})["y"]


def test_the_front_end_gives_values_recorded_from_transformers():
    recorded = {(2, 0): 1.3214, (32, 20): 1.283, (55, 50): 1.2346, (72, 100): 1.0519, (0, 2999): -0.6786}
    (features,) = our_features(chirp(1))
    assert {place: features[place] for place in recorded} == pytest.approx(recorded, abs=1e-4)


@pytest.mark.long
def test_the_front_end_is_that_of_transformers(tmp_path):
    if not (python := os.environ.get("EDGESMITH_TORCH_PYTHON")):
        pytest.skip("set EDGESMITH_TORCH_PYTHON to a Python that has transformers")
    np.save(tmp_path / "x.npy", samples := chirp(30, 20, 7900))
    subprocess.run([python, "-c", _EXTRACT, tmp_path / "x.npy"], check=True)
    np.testing.assert_allclose(our_features(samples), np.load(tmp_path / "x.npy"), atol=1e-3)


@pytest.mark.long
def test_whisper_tiny_gives_the_transcript_of_onnx_runtime(tmp_path):
    speech = pytest.importorskip("benchmarks.speech")
    if not speech.READ_SPEECH.is_dir():
        pytest.skip("install Debian's pocketsphinx-testdata")
    bundle, peer = edgesmith.compile(speech.whisper(), threads=2), Peer(speech.decoder_file())
    for recording in speech.usual_recordings(tmp_path):
        report = bundle.generate(audio=recording)
        assert report.language == "en" and "Dashwood" in report.text
        assert report.tokens == speech.peer_transcript(peer, recording, report.prompt_tokens)[0]
