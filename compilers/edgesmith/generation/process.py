"""Runs `runner.c`, which describes the bytes, around a bundle's decoder."""

import struct
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import NamedTuple

from edgesmith.errors import DataError
from edgesmith.generation.options import GenerationOptions
from edgesmith.runtime.launch import Launch
from edgesmith.runtime.runner import Failure, failure

RUNNER = Path(__file__).with_name("runner.c")
# In place of a token: a prompt starts, or the cache is full.
STARTED, CACHE_FULL = -1, -2

_JOB, _EVENT = struct.Struct("<Qffifiiii"), struct.Struct("<Qii")
# By es_generate's status.
_CACHE_FULL_STATUS = 21
_FAILURES = {
    2: Failure(
        DataError,
        "A position or a token is outside one of the model's own tables. If it has fewer positions than the cache "
        "holds, give --max-tokens, or compile with a narrower range for the past tokens in --dim.",
    ),
    22: Failure(DataError, "The model gives no token: all of its logits are NaN or minus infinity."),
}


class Event(NamedTuple):
    time: int  # in nanoseconds, if the launch is timed
    token: int
    language: int = -1  # its token, if the model has languages


def encode_job(
    prompt: Sequence[int], stop: Sequence[int], options: GenerationOptions, source: bytes = b""
) -> bytes:
    """An encoder's `source` is float32 samples or int32 tokens."""
    penalty = 0 if options.repetition_penalty == 1 else options.repetition_penalty
    sampling = penalty, options.effective_temperature, options.top_k or 0, options.top_p or 0
    head = _JOB.pack(
        options.seed, *sampling, options.max_tokens or 0, len(stop), len(prompt), len(source) // 4
    )
    return head + struct.pack(f"<{len(stop) + len(prompt)}i", *stop, *prompt) + source


def events(launch: Launch, job: bytes) -> Generator[Event, None, None]:
    """As they happen. Closing the iterator ends the program."""
    with launch.start(job) as running:
        while len(record := running.output.read(_EVENT.size)) == _EVENT.size:
            yield Event(*_EVENT.unpack(record))
        status, errors = running.ending()
    if status == _CACHE_FULL_STATUS:
        yield Event(0, CACHE_FULL)
    elif status:
        raise failure(status, errors, {**launch.failures, **_FAILURES})
