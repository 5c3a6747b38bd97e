"""What the bundle's loop is given for a prompt or a recording."""

from typing import NamedTuple

import numpy as np

from edgesmith.errors import DataError, OptionError
from edgesmith.generation.model_files import ModelFiles
from edgesmith.generation.options import GenerationOptions
from edgesmith.generation.prompts import Codec, Prompt
from edgesmith.generation.recording import read_samples
from edgesmith.generation.rules import Rules
from edgesmith.report.generation import DecoderInfo
from edgesmith.targets.base import Build


class Task(NamedTuple):
    first_tokens: list[int]  # the decoder's: a prompt, or the prefix that follows a source
    prompt_tokens: list[int]
    source: bytes = b""  # for an encoder: float32 samples or int32 tokens
    rules: Rules | None = None
    audio_seconds: float | None = None
    windows: int = 1


def task_of(
    build: Build, decoder: DecoderInfo, codec: Codec, prompt: Prompt, options: GenerationOptions
) -> Task:
    model, rate = build.report.model, decoder.sample_rate
    if (prompt.audio is None) != (rate is None):
        advice = (
            "takes a recording. Give --audio FILE" if rate else "takes no audio. Give --prompt or --tokens"
        )
        raise OptionError(f"{model} {advice}.")
    if rate is None and (options.language or options.task):
        raise OptionError("--language and --task are for a recording. Leave them out.")
    if not decoder.source_capacity:
        tokens = codec.encode(prompt, options)
        return Task(tokens, tokens)
    rules = Rules.of(ModelFiles(build.files), decoder.vocabulary)
    prefix = rules.prefix(options.language, options.task)
    if len(prefix) > decoder.capacity:
        raise DataError(
            f"The decoder starts with {len(prefix)} tokens, but the bundle's cache holds {decoder.capacity}. "
            "Compile with a wider range for the past tokens in --dim."
        )
    if prompt.audio is None or rate is None:
        tokens = codec.encode(prompt, options)
        return Task(prefix, tokens, np.array(tokens, "<i4").tobytes(), rules)
    if options.system is not None:
        raise OptionError("--system needs --prompt: a recording is taken as it is.")
    samples = read_samples(prompt.audio, rate)
    source, windows = samples.astype("<f4", copy=False).tobytes(), -(-len(samples) // decoder.source_capacity)
    return Task(prefix, prefix, source, rules, len(samples) / rate, windows)
