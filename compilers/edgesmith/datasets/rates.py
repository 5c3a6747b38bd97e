"""The sample rate of a model that takes audio."""

import statistics
from collections.abc import Sequence

from edgesmith.datasets.audio import Clip
from edgesmith.errors import DataError

_USUAL = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
# The one rate that is assumed for files at another. Any other would make a whole window of a clip that is short.
SPEECH_RATE = 16000
# How far a clip may be from the window's duration, and still be taken to show it.
_TOLERANCE = 0.02
# A window at the files' own rate is plausible if it lasts a whole number of these parts of a second.
_PARTS_OF_A_SECOND = 4
# A quarter of a second of speech. A flat input below this is as likely to hold features.
_LEAST_LIKELY_WAVEFORM = 4000

FEATURES_ADVICE = (
    "If the model takes features, such as a spectrogram or MFCCs, give those as an .npz, or compile an .nnl file "
    "that puts the front end of its training before it: `input audio: float32[1, 16000]`, and then "
    '`output scores = audio |> spectrogram(512, 320, 480) |> mel(40, 16000) |> log |> dct(10) |> model("FILE")`.'
)


def model_rate(stated: int | None, declared: int | None, clips: Sequence[Clip], length: int) -> int:
    """The user's, the model's own, or else the only one that the clips allow for a window of this length."""
    if stated and declared and stated != declared:
        raise DataError(f"--sample-rate is {stated:,}, but the model is for {declared:,} Hz. Leave it out.")
    if known := stated or declared:
        return known
    own = statistics.mode(clip.rate for clip in clips)
    seconds = statistics.median_high(clip.frames / clip.rate for clip in clips)
    # Either a clip is one window, or the files are at the model's rate already.
    rates = {rate for rate in (SPEECH_RATE, own) if abs(seconds * rate / length - 1) <= _TOLERANCE}
    windows = seconds * own / length
    if own in _USUAL and (1 <= windows <= 1.1 or (windows > 1 and length * _PARTS_OF_A_SECOND % own == 0)):
        rates.add(own)
    if len(rates) == 1:
        return rates.pop()
    typical = next(clip for clip in clips if clip.frames / clip.rate == seconds)
    advice = " or ".join(f"--sample-rate {rate}" for rate in sorted(rates)) or "--sample-rate HZ"
    short = "is too short for" if windows < 1 else "does not show the rate of"
    raise DataError(
        f"the model states no sample rate, and {typical.title}, with {seconds:.3g} s at {typical.rate:,} Hz, "
        f"{short} its window of {length:,} samples. Give the rate that it was trained at: {advice}."
        + f" {FEATURES_ADVICE}"
        * (length < _LEAST_LIKELY_WAVEFORM)
    )
