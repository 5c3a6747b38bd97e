"""A program that renders one chat template, from JSON on its standard input to JSON on its standard output.

Jinja's sandbox keeps a template from Python's objects, but not from using any amount of time and memory. So it runs
here, in a process with limits, which imports nothing of Edgesmith and so starts quickly. The environment is that of
Hugging Face's transformers.
"""

import contextlib
import json
import sys
from datetime import datetime
from typing import Any, NoReturn

import jinja2
from jinja2.ext import Extension, loopcontrols
from jinja2.nodes import Node
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment


class _GenerationTag(Extension):
    """It marks the assistant's text for training, and changes nothing."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _to_json(value: object, ensure_ascii: bool = False, **layout: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **layout)


def _render(template: str, variables: dict[str, Any], most_characters: int) -> str:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, loopcontrols]
    )
    environment.filters["tojson"] = _to_json
    environment.globals.update(raise_exception=_raise_exception, strftime_now=datetime.now().strftime)
    text = environment.from_string(template).render(variables)
    if len(text) > most_characters:
        raise jinja2.TemplateError(f"it gives more than {most_characters:,} characters")
    return text


def _limit(memory_bytes: int, seconds: int) -> None:
    with contextlib.suppress(ImportError, ValueError):  # the system has no limits, or already lower ones
        import resource

        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        resource.setrlimit(resource.RLIMIT_AS, (memory_bytes, memory_bytes))


def main() -> None:
    job = json.load(sys.stdin)
    _limit(job["memory_bytes"], job["seconds"])
    try:
        answer = {"text": _render(job["template"], job["variables"], job["most_characters"])}
    except MemoryError:
        answer = {"error": f"it needs more than {job['memory_bytes'] >> 20} MiB of memory"}
    except Exception as error:  # a template can raise any
        answer = {"error": str(error)[:300] or type(error).__name__}
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    main()
