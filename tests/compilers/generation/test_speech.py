"""Encoder-decoder models generate what ONNX Runtime does, from a recording or from text."""

import json
import subprocess

import numpy as np
import pytest
import soundfile

import edgesmith
from edgesmith.errors import DataError, OptionError
from edgesmith.generation.model_files import ModelFiles
from edgesmith.generation.rules import Rules
from tests.support import encoder_decoders as tiny
from tests.support.encoder_decoders import RATE, START, Peer, chirp, rules_of, transcript


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    return tiny.write_model(tmp_path_factory.mktemp("models") / "speech")


@pytest.fixture(scope="module")
def bundle(decoder):
    return edgesmith.compile(decoder.parents[1], threads=2)


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """Two windows and a part of one."""
    path = tmp_path_factory.mktemp("audio") / "chirps.wav"
    soundfile.write(path, np.concatenate([chirp(1), chirp(1, 3000, 200), chirp(0.4, 500, 900)]), RATE)
    return path


def test_a_recording_is_transcribed_window_by_window_in_its_detected_language(decoder, bundle, recording):
    prefix, windows = transcript(decoder, recording)
    assert len({tuple(each) for each in windows}) > 1
    heard = []
    report = bundle.generate(audio=recording, on_token=lambda token, text: heard.append(token))
    assert report.tokens == heard == np.concatenate(windows).tolist()
    assert (report.prompt_tokens, f"<|{report.language}|>") == (prefix, tiny.WORDS[prefix[1]])
    assert report.text.split() == [tiny.WORDS[token] for token in heard if token < tiny.END]
    assert report.audio_seconds == 2.4 and "3 consecutive windows" in report.notes[0]

    short = bundle.generate(audio=recording, max_tokens=len(windows[0]) + 1)
    assert (short.tokens, short.stop_reason) == ([*windows[0], windows[1][0]], "max_tokens")
    assert "in window 2" in short.notes[0]


def test_the_language_and_the_task_can_be_named(decoder, bundle, recording):
    for code, language in (("de", tiny.GERMAN), ("FR", tiny.FRENCH)):
        prefix, windows = transcript(decoder, recording, language, tiny.TRANSLATE)
        report = bundle.generate(audio=recording, language=code, task="translate")
        assert (report.prompt_tokens, report.tokens) == (prefix, np.concatenate(windows).tolist())


def test_the_bundle_builds_with_make_and_its_example_reads_a_wav_file(bundle, recording, tmp_path):
    bundle.save(tmp_path / "out")
    subprocess.run(
        ["make", "-s", "CFLAGS=-O0 -Wall -Wextra -Werror", "all", "check"], cwd=tmp_path / "out", check=True
    )
    program = tmp_path / "out" / "generate"
    printed = subprocess.run([program, recording], capture_output=True, text=True, check=True).stdout
    assert printed.replace(" ", "").strip() == bundle.generate(audio=recording).text.replace(" ", "")
    soundfile.write(tmp_path / "fast.wav", chirp(1), 2 * RATE)
    assert subprocess.run([program, tmp_path / "fast.wav"], capture_output=True).returncode == 2


def test_bad_recordings_and_choices_are_named(bundle, recording, tmp_path):
    (tmp_path / "text.wav").write_text("no sound")
    soundfile.write(tmp_path / "empty.wav", np.zeros(0), RATE)
    for name, cause in (("text", "not a recording"), ("empty", "no samples"), ("missing", "cannot be read")):
        with pytest.raises(DataError, match=cause):
            bundle.generate(audio=tmp_path / f"{name}.wav")
    with pytest.raises(OptionError, match="Choose from: de, en, fr"):
        bundle.generate(audio=recording, language="english")
    with pytest.raises(OptionError, match="takes a recording"):
        bundle.generate("hello")


def test_a_text_model_answers_sources_of_any_length(tmp_path):
    decoder = tiny.write_model(tmp_path, is_text=True)
    bundle, peer = edgesmith.compile(decoder), Peer(decoder)
    for length in (1, 7, tiny.POSITIONS):
        ids = np.arange(length)[None] * 3 + 1
        peer.encode(input_ids=ids, attention_mask=np.ones_like(ids))
        report = bundle.generate(" ".join(tiny.WORDS[token] for token in ids[0]), max_tokens=8)
        assert report.tokens == peer.greedy([START], rules_of(decoder), 8)
    with pytest.raises(DataError, match="encoder takes 12"):
        bundle.generate(tokens=[1] * 13)
    with pytest.raises(OptionError, match="for a recording"):
        bundle.generate("w1", language="en")


@pytest.mark.parametrize(
    ("settings", "prefix"),
    [
        ({"forced_bos_token_id": 0}, [2, 0]),  # BART
        ({"is_multilingual": False, "forced_decoder_ids": [[1, 9]], "no_timestamps_token_id": 9}, [2, 9]),
        ({"lang_to_id": {"<|de|>": 4}, "task_to_id": {"translate": 5, "transcribe": 6}}, [2, -1, 6]),
    ],
)
def test_the_prefix_follows_the_settings(settings, prefix):
    files = {"generation_config.json": json.dumps({"decoder_start_token_id": 2} | settings).encode()}
    assert Rules.of(ModelFiles(files), 10).prefix(None, None) == prefix


def test_a_bad_word_of_one_token_is_suppressed():
    files = {"config.json": json.dumps({"bad_words_ids": [[7], [1, 2]], "suppress_tokens": [3, 99]}).encode()}
    assert Rules.of(ModelFiles(files), 10).suppressed == [3, 7]


def test_settings_without_a_first_token_are_named():
    with pytest.raises(DataError, match="decoder_start_token_id"):
        Rules.of(ModelFiles({}), 10).prefix(None, None)
