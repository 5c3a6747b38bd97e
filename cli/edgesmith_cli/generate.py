"""The command that generates text with a decoder's bundle."""

import re
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import edgesmith
from edgesmith.console import Json, print_json, printable
from edgesmith.errors import CacheFullError, OptionError
from edgesmith.generation import GenerationOptions
from edgesmith.report.generation import GenerationReport
from edgesmith_cli.arguments import BundlePath
from edgesmith_cli.on_device import USUAL_TIMEOUT, DeviceTimeout, On, opened

# Besides printable characters: line breaks, tabs, spaces that do not break, and joiners, which emoji and scripts need.
_LAYOUT = "\n\t\xa0\u200c\u200d\u202f\u3000"


def _flag(field: str, metavar: str | None = None) -> Any:
    """The flag of one of `GenerationOptions`' fields."""
    about = GenerationOptions.model_fields[field].description
    return typer.Option(f"--{field.replace('_', '-')}", metavar=metavar, help=about, show_default=False)


def generate(
    folder: BundlePath,
    prompt: Annotated[
        str | None, typer.Option(metavar="TEXT", help="It goes through the model's chat template, if any.")
    ] = None,
    tokens: Annotated[
        str | None, typer.Option(metavar="5,77,300", help="A prompt that needs no tokenizer.")
    ] = None,
    audio: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A recording, for a speech model.")
    ] = None,
    max_tokens: Annotated[int | None, _flag("max_tokens", "N")] = None,
    system: Annotated[str | None, _flag("system", "TEXT")] = None,
    raw: Annotated[bool, _flag("raw")] = False,
    temperature: Annotated[float | None, _flag("temperature", "T")] = None,
    top_k: Annotated[int | None, _flag("top_k", "K")] = None,
    top_p: Annotated[float | None, _flag("top_p", "P")] = None,
    repetition_penalty: Annotated[float, _flag("repetition_penalty", "R")] = 1,
    seed: Annotated[int, _flag("seed", "N")] = 0,
    language: Annotated[str | None, _flag("language", "CODE")] = None,
    task: Annotated[str | None, _flag("task", "TASK")] = None,
    stop_tokens: Annotated[str | None, _flag("stop_tokens", "2,7")] = None,
    on: On = None,
    device_timeout: DeviceTimeout = USUAL_TIMEOUT,
    as_json: Json = False,
) -> None:
    """Generate text with a decoder's bundle, by its own C loop. Greedy by default."""
    bundle = edgesmith.Bundle.load(folder)
    printer = _Printer()
    with opened(on, device_timeout) as device:
        report = bundle.generate(
            prompt,
            tokens=_numbers(tokens, "--tokens"),
            audio=audio,
            on=device,
            on_token=None if as_json else printer.show,
            max_tokens=max_tokens,
            system=system,
            raw=raw,
            temperature=temperature,
            top_k=top_k,
            top_p=top_p,
            repetition_penalty=repetition_penalty,
            seed=seed,
            language=language,
            task=task,
            stop_tokens=_numbers(stop_tokens, "--stop-tokens"),
        )
    if not as_json:
        printer.finish(report)
    if report.stop_reason == "cache_full" and max_tokens:
        message = f"Only {len(report.tokens):,} of the {max_tokens:,} tokens came. {report.notes[-1]}"
        raise CacheFullError(message, **report.model_dump(mode="json"))
    if as_json:
        print_json(report)
    else:
        for note in report.notes:
            typer.echo(f"Note: {note}", err=True)


def _numbers(text: str | None, flag: str) -> list[int] | None:
    if text is None:
        return None
    words = re.findall(r"[^\s,]+", text.strip().strip("[]"))
    if wrong := next((word for word in words if not re.fullmatch(r"-?[0-9]{1,20}", word)), None):
        raise OptionError(f'{flag} cannot take "{wrong[:40]}". Write it like {flag} 5,77,300.')
    return list(map(int, words))


class _Printer:
    """The text goes to standard output, and the figures to standard error. Without a tokenizer, it prints tokens."""

    def __init__(self) -> None:
        self._characters = self._tokens = 0

    def show(self, token: int, text: str | None) -> None:
        self._write(f"{',' * bool(self._tokens)}{token}" if text is None else text)
        self._characters += len(text or "")
        self._tokens += 1

    def finish(self, report: GenerationReport) -> None:
        self._write(f"{(report.text or '')[self._characters :]}\n")
        typer.echo(
            f"\n{_given(report)}. "
            f"New: {_speed(len(report.tokens), report.decode_tokens_per_second)}.\n"
            f"{report.basis.capitalize()}, on {report.device}. {report.method}",
            err=True,
        )

    @staticmethod
    def _write(text: str) -> None:
        encoding = sys.stdout.encoding or "utf-8"
        sys.stdout.write(printable(text, _LAYOUT).encode(encoding, errors="replace").decode(encoding))
        sys.stdout.flush()


def _given(report: GenerationReport) -> str:
    if report.audio_seconds is None:
        return f"Prompt: {_speed(len(report.prompt_tokens), report.prefill_tokens_per_second)}"
    language = f" ({report.language})" if report.language else ""
    taken = f" in {report.seconds:,.2f} s" if report.seconds else ""
    return f"Recording: {report.audio_seconds:,.1f} s{language}{taken}"


def _speed(tokens: int, rate: float | None) -> str:
    return f"{tokens:,} token{'s' * (tokens != 1)}" + (f" at {rate:,.1f} a second" if rate else "")
