"""One generation, from the prompt to the report."""

import contextlib
from collections.abc import Callable, Sequence

from edgesmith.devices import Device
from edgesmith.errors import DataError, OptionError
from edgesmith.generation import process
from edgesmith.generation.options import GenerationOptions
from edgesmith.generation.prompts import Codec, Prompt, TextStream
from edgesmith.generation.rules import DETECT
from edgesmith.generation.speeds import speeds
from edgesmith.generation.task import task_of
from edgesmith.report.generation import DecoderInfo, GenerationReport, StopReason
from edgesmith.report.models import Report
from edgesmith.runtime.decoder import DECODER_RULE, NO_LOOP, program_files
from edgesmith.targets import get_target
from edgesmith.targets.base import Build

# Gets each new token, and the text that it completes, which may be empty; or None if there is no tokenizer.
OnToken = Callable[[int, str | None], object]


def require_decoder(report: Report) -> DecoderInfo:
    if not report.decoder:
        cause = next((note for note in report.notes if note.startswith(NO_LOOP)), DECODER_RULE)
        raise OptionError(f"The bundle of {report.model} is not a decoder, so it cannot generate. {cause}")
    return report.decoder


def generate(
    build: Build,
    prompt: Prompt,
    options: GenerationOptions,
    on_token: OnToken | None = None,
    device: Device | None = None,
) -> GenerationReport:
    report, decoder = build.report, require_decoder(build.report)
    codec = Codec(build, decoder)
    task = task_of(build, decoder, codec, prompt, options)
    stop = decoder.stop_tokens if options.stop_tokens is None else options.stop_tokens
    codec.require_known(stop)
    stream, notes = _text_stream(codec, decoder, [] if task.source else task.first_tokens)
    main = {process.RUNNER.name: process.RUNNER.read_bytes()}
    target, files = get_target(report.target), program_files(build.files, report.name) | main
    launch = target.launch_on(build, files, device) if device else target.launch(build, files)
    job, happened = process.encode_job(task.first_tokens, stop, options, task.source), []
    with contextlib.closing(process.events(launch, job)) as events:
        for event in events:
            happened.append(event)
            if event.token >= 0:
                piece = stream.step(event.token) if stream else None
                if on_token:
                    on_token(event.token, piece)
    if stream:
        stream.finish()
    chosen, reason = [x for x in happened if x.token >= 0], _stop_reason(happened[-1].token, stop)
    done = sum(event.token == process.STARTED for event in happened)
    notes += _window_notes(task.windows, done)
    if reason == "cache_full":  # in any window of a recording
        notes.append(_full_cache_note(decoder))
    if done < task.windows or (reason == "cache_full" and len(chosen) == options.max_tokens):
        reason = "max_tokens"
    language = chosen[-1].language if chosen else -1
    return GenerationReport(
        tokens=[event.token for event in chosen],
        text=stream.text if stream else None,
        stop_reason=reason,
        prompt_tokens=[language if token == DETECT else token for token in task.prompt_tokens],
        audio_seconds=task.audio_seconds,
        language=task.rules.language_of(language) if task.rules else None,
        device=launch.device,
        notes=notes,
        **speeds(report, decoder, launch, len(task.prompt_tokens), happened)._asdict(),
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


def _window_notes(windows: int, done: int) -> list[str]:
    if windows == 1:
        return []
    ended = f" --max-tokens ended it in window {done}." * (done < windows)
    return [
        f"The recording is taken in {windows} consecutive windows, so a word may be cut between two.{ended}"
    ]


def _full_cache_note(decoder: DecoderInfo) -> str:
    return (
        f"The cache is full: the bundle takes a token after at most {decoder.most_past:,} others. To go further, "
        "compile with a wider range for the past tokens in --dim."
    )
