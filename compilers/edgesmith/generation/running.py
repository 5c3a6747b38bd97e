"""One generation, from the prompt to the report."""

import contextlib
from collections.abc import Callable, Sequence

from edgesmith.errors import DataError, OptionError
from edgesmith.generation import process
from edgesmith.generation.options import GenerationOptions
from edgesmith.generation.prompts import Codec, Prompt, TextStream
from edgesmith.generation.speeds import speeds
from edgesmith.report.generation import DecoderInfo, GenerationReport, StopReason
from edgesmith.report.models import Report
from edgesmith.runtime.decoder import DECODER_RULE, program_files
from edgesmith.targets import get_target
from edgesmith.targets.base import Build

# Gets each new token, and the text that it completes, which may be empty; or None if there is no tokenizer.
OnToken = Callable[[int, str | None], object]


def require_decoder(report: Report) -> DecoderInfo:
    if not report.decoder:
        raise OptionError(
            f"The bundle of {report.model} is not a decoder, so it cannot generate. {DECODER_RULE}"
        )
    return report.decoder


def generate(
    build: Build, prompt: Prompt, options: GenerationOptions, on_token: OnToken | None = None
) -> GenerationReport:
    report, decoder = build.report, require_decoder(build.report)
    if prompt.audio is not None:
        raise OptionError(f"{report.model} takes no audio. Give --prompt or --tokens.")
    codec = Codec(build, decoder)
    tokens = codec.encode(prompt, options)
    stop = decoder.stop_tokens if options.stop_tokens is None else options.stop_tokens
    codec.require_known(stop)
    stream, notes = _text_stream(codec, decoder, tokens)
    main = {process.RUNNER.name: process.RUNNER.read_bytes()}
    launch = get_target(report.target).launch(build, program_files(build.files, report.name) | main)
    happened = []
    with contextlib.closing(process.events(launch, process.encode_job(tokens, stop, options))) as events:
        for event in events:
            happened.append(event)
            if event.token >= 0:
                piece = stream.step(event.token) if stream else None
                if on_token:
                    on_token(event.token, piece)
    if stream:
        stream.finish()
    reason = _stop_reason(happened[-1].token, stop)
    if reason == "cache_full":
        notes.append(_full_cache_note(decoder))
    return GenerationReport(
        tokens=[event.token for event in happened if event.token >= 0],
        text=stream.text if stream else None,
        stop_reason=reason,
        prompt_tokens=tokens,
        device=launch.device,
        notes=notes,
        **speeds(report, launch, len(tokens), happened)._asdict(),
    )


def _text_stream(
    codec: Codec, decoder: DecoderInfo, prompt: Sequence[int]
) -> tuple[TextStream | None, list[str]]:
    """Tokens need no tokenizer, so one that cannot be used is only noted."""
    try:
        return TextStream(codec.tokenizer, prompt) if decoder.has_tokenizer else None, []
    except DataError as error:
        return None, [str(error)]


def _stop_reason(last: int, stop: Sequence[int]) -> StopReason:
    return "cache_full" if last == process.CACHE_FULL else "stop_token" if last in stop else "max_tokens"


def _full_cache_note(decoder: DecoderInfo) -> str:
    return (
        f"The cache is full: the bundle takes a token after at most {decoder.most_past:,} others. To go further, "
        "compile with a wider range for the past tokens in --dim."
    )
