"""A recording, as the samples that a speech model takes."""

from pathlib import Path

from edgesmith.datasets.audio import Audio, is_audio
from edgesmith.errors import DataError
from edgesmith.ir import Array

MAX_HOURS = 3


def read_samples(path: Path, rate: int) -> Array:
    """Mono, as float32."""
    try:
        with path.open("rb") as file:
            start = file.read(12)
    except OSError as error:
        raise DataError(f"{path.name} cannot be read: {error.strerror or error}.") from None
    if not (is_audio(start) or start.startswith(b"\xff")):  # as an MP3 without tags does
        raise DataError(f"{path.name} is not a recording that can be read. Give WAV, FLAC, Ogg or MP3.")
    recordings = Audio([(path.name, path)]).recordings(rate, channels=1)
    (whole,) = recordings.segments
    if not whole.steps:
        raise DataError(f"{path.name} holds no samples.")
    if whole.steps > MAX_HOURS * 3600 * rate:
        raise DataError(f"{path.name} is longer than the limit of {MAX_HOURS} hours. Cut it into parts.")
    return recordings.read(0, 0, whole.steps)[:, 0]
