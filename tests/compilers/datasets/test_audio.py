"""Audio files, against the tones that they hold and the resampling of whole files."""

import sys

import numpy as np
import pytest
import soxr

import edgesmith
from edgesmith.errors import DataError, OptionError
from tests.support.recordings import fitted, save_sound, taking, tone, tone_classifier, tone_folders, zipped


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return taking(tmp_path_factory.mktemp("rated"), 1, 4000, rate=16000)


@pytest.mark.parametrize(
    ("name", "rate", "subtype"),
    [
        ("a.wav", 16000, "PCM_16"),
        ("a.wav", 44100, "PCM_24"),
        ("a.flac", 48000, None),
        ("a.wav", 8000, "FLOAT"),
    ],
)
def test_a_tone_is_mixed_and_resampled_to_the_models_rate(tmp_path, model, name, rate, subtype):
    left, other = tone(440, rate, 1), tone(1000, rate, 1) / 2
    path = save_sound(tmp_path / name, np.stack([left + other, left - other], axis=1), rate, subtype)
    found = fitted(model, path).stacked()["x"].ravel()
    np.testing.assert_allclose(found[400:-400], tone(440, 16000, 1)[400:-400], atol=1e-4)


@pytest.mark.parametrize("rate", [8000, 22050, 44100, 96000])
def test_overlapping_windows_in_a_zip_equal_those_of_the_whole_file(tmp_path, model, rate):
    noise = np.random.default_rng(rate).uniform(-0.5, 0.5, rate + 17).astype(np.float32)
    save_sound(tmp_path / "set/a.wav", noise, rate, "FLOAT")
    wanted = np.lib.stride_tricks.sliding_window_view(soxr.resample(noise, rate, 16000), 4000)[::1501]
    found = fitted(model, zipped(tmp_path / "set"), hop=1501).stacked()["x"][:, 0]
    np.testing.assert_allclose(found, wanted, atol=1e-5)


@pytest.mark.parametrize("shape", [(1, 2, 4000), (1, 4000, 2)])
def test_a_stereo_model_keeps_both_channels_and_an_integer_one_takes_pcm(tmp_path, shape):
    pcm = np.random.default_rng(0).integers(-(2**15), 2**15, (4000, 2), np.int16)
    found = fitted(taking(tmp_path, *shape, dtype=np.int16), save_sound(tmp_path / "a.wav", pcm, 16000))
    np.testing.assert_array_equal(found.load(0)["x"][0], pcm if shape[2] == 2 else pcm.T)


@pytest.mark.parametrize(("rate", "seconds"), [(16000, 1), (44100, 1), (8000, 1), (16000, 3.7)])
def test_the_files_show_the_rate_of_a_model_that_states_none(tmp_path, rate, seconds):
    samples = fitted(
        taking(tmp_path, 1, 16000), save_sound(tmp_path / "a.wav", tone(440, rate, seconds), rate)
    )
    assert (samples.sample_rate, samples.count) == (16000, int(seconds))
    assert "suggest 16,000 Hz" in samples.notes[0]


@pytest.mark.parametrize(
    ("rate", "seconds", "advice"),
    [(32000, 1, "--sample-rate 16000 or --sample-rate 32000"), (44100, 5, "HZ")],
)
def test_a_rate_that_is_unclear_is_asked_for(tmp_path, rate, seconds, advice):
    unrated, path = taking(tmp_path, 1, 16000), save_sound(tmp_path / "a.wav", tone(440, rate, seconds), rate)
    with pytest.raises(DataError, match=f"^a.wav: the model states no sample rate.*{advice}"):
        fitted(unrated, path)
    assert fitted(unrated, path, sample_rate=16000).count == seconds


@pytest.mark.parametrize(
    ("values", "rate", "message"),
    [
        (np.zeros(1000), 16000, "is too short: it has 1,000 samples at 16,000 Hz, and the model takes 4,000"),
        (np.zeros(0), 16000, "is too short: it has 0 samples"),
        (np.zeros(4000), 16, "has a sample rate of 16 Hz, which is too far from the model's 16,000 Hz"),
        (np.zeros((4000, 12)), 16000, "has 12 channels, but the model takes 1"),
        (np.full(4000, np.nan), 16000, "is cut short, or holds values that are no numbers"),
        (b"RIFF\0\0\0\0WAVEjunk", None, "cannot be read as audio"),
    ],
    ids=["short", "empty", "rate", "channels", "nan", "damaged"],
)
def test_a_bad_recording_is_named_with_the_cause(tmp_path, model, values, rate, message):
    save_sound(tmp_path / "set/no/a.wav", np.zeros(4000), 16000)
    bad = save_sound(tmp_path / "set/yes/b.wav", values if rate else np.zeros(1), rate or 16000, "FLOAT")
    if rate is None:
        bad.write_bytes(values)
    for data in (tmp_path / "set", zipped(tmp_path / "set")):
        with pytest.raises(DataError, match=f'^set.*yes/b.wav" {message}'):
            fitted(model, data).stacked()


def test_half_a_window_is_not_taken_for_twice_the_rate(tmp_path):
    with pytest.raises(DataError, match=r"^a.wav: .*0.5 s at 16,000 Hz, is too short"):
        fitted(taking(tmp_path, 1, 16000), save_sound(tmp_path / "a.wav", np.zeros(8000), 16000))


def test_a_clip_that_lacks_a_little_is_padded(tmp_path, model):
    samples = fitted(model, save_sound(tmp_path / "a.wav", np.full(3900, 0.5), 16000))
    assert samples.load(0)["x"][0].tolist() == [0.5] * 3900 + [0] * 100
    assert "filled with zeros: 1" in samples.notes[0]


def test_a_model_of_features_and_a_missing_library_say_what_to_do(tmp_path, model, monkeypatch):
    path = save_sound(tmp_path / "a.wav", np.zeros(4000), 16000)
    with pytest.raises(DataError, match="that puts the front end of its training before it"):
        fitted(taking(tmp_path, 1, 49, 10, 1), path)
    with pytest.raises(OptionError, match="the model is for 16,000 Hz"):
        edgesmith.compile(model, data_options={"sample_rate": 8000})
    monkeypatch.setitem(sys.modules, "soundfile", None)
    with pytest.raises(DataError, match=r"pip install 'edgesmith\[audio\]'"):
        fitted(model, path)


def test_class_folders_become_a_cortex_m4_bundle(tmp_path):
    data = tone_folders(tmp_path / "set")
    bundle = edgesmith.compile(
        tone_classifier(tmp_path), hardware="cortex-m4", quantize="int8", calibration=data
    )
    header = bundle.build.files["tones_net.h"].decode()
    assert "_SAMPLE_RATE 16000" in header and '"high", \\\n    "low", \\' in header
    assert edgesmith.evaluate(bundle, data).correct == 8
