"""The manual's tables of commands, flags, Python calls and REST calls, from the code that serves them."""

import inspect
import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import typer

import edgesmith
from edgesmith.options import DataOptions, ImportOptions
from edgesmith_backend.app import create_api
from edgesmith_backend.problems import CODES
from edgesmith_cli.main import app
from scripts.operator_table import markdown

# The parameters of the import flags, with their names in Python where those differ.
_IMPORT_FLAGS = {
    name: name for name in ImportOptions.model_fields if name not in ("dims", "shapes", "bounds")
} | {
    "dim": "dims",
    "shape": "shapes",
    "bound": "bounds",
}
# The manual gives these once, and not with each command.
_SHARED_FLAGS = {*_IMPORT_FLAGS, *DataOptions.model_fields, "as_json", "force"}


def code(text: str) -> str:
    """A bar would end the table's cell."""
    return "`" + text.replace("|", "\\|") + "`"


def _one_line(text: str | None) -> str:
    return " ".join((text or "").split())


def _commands(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        if hasattr(command, "commands"):
            yield from _commands(command, f"{name} ")
        else:
            yield prefix + name, command


def _usage(parameter: Any) -> str:
    if not parameter.opts[0].startswith("-"):
        return str(parameter.metavar or parameter.name.upper())
    flag = "/".join([*parameter.opts, *parameter.secondary_opts])
    return flag if parameter.is_flag else f"{flag} {parameter.metavar or parameter.name.upper()}"


def _compile_parameters() -> list[Any]:
    group: Any = typer.main.get_command(app)
    return [each for each in group.get_command(None, "compile").params if not each.required]


def commands() -> str:
    def row(name: str, command: Any) -> list[str]:
        needed = [_usage(each) for each in command.params if each.required]
        further = (each for each in command.params if not each.required and each.name not in _SHARED_FLAGS)
        flags = (
            "[See below](#compile-options)"
            if name == "compile"
            else ", ".join(map(code, map(_usage, further)))
        )
        return [code(" ".join([name, *needed])), _one_line(command.help), flags]

    rows = (row(*each) for each in _commands(typer.main.get_command(app)))
    return markdown(["Command", "Meaning", "Further flags"], rows)


def compile_flags() -> str:
    own = (each for each in _compile_parameters() if each.name not in _SHARED_FLAGS)
    return markdown(["Flag", "Meaning"], ([code(_usage(each)), each.help] for each in own))


def import_flags() -> str:
    def row(parameter: Any) -> list[str]:
        name = _IMPORT_FLAGS[parameter.name]
        field = ImportOptions.model_fields[name]
        example = json.dumps(field.examples[0]) if field.examples else "True"
        return [code(_usage(parameter)), code(f"{name}={example}"), field.description or ""]

    rows = (row(each) for each in _compile_parameters() if each.name in _IMPORT_FLAGS)
    return markdown(["Command line", "Python and REST", "Effect"], rows)


def python_calls() -> str:
    def row(name: str, function: Callable[..., Any]) -> list[str]:
        signature = inspect.signature(function)
        bare = [
            each.replace(annotation=each.empty)
            for each in signature.parameters.values()
            if each.name != "self"
        ]
        return [code(f"{name}{inspect.Signature(bare)}"), _one_line(inspect.getdoc(function))]

    calls = {name: getattr(edgesmith, name) for name in edgesmith.__all__} | {
        f"Bundle.{name}": getattr(edgesmith.Bundle, name)
        for name in (
            "load",
            "save",
            "to_zip",
            "run",
            "measure",
            "generate",
            "seeded_inputs",
            "reset",
            "on",
            "close",
        )
    }
    rows = (row(name, each) for name, each in calls.items() if inspect.isroutine(each))
    return markdown(["Call, in `edgesmith`", "Meaning"], rows)


def rest_calls() -> str:
    document = create_api().openapi()

    def named(name: str, is_required: bool) -> str:
        return f"**{code(name)}**" if is_required else code(name)

    def takes(operation: dict[str, Any]) -> Iterator[str]:
        for parameter in operation.get("parameters", ()):
            if parameter["in"] == "query":
                yield named(f"?{parameter['name']}", parameter["required"])
        for media_type, body in operation.get("requestBody", {}).get("content", {}).items():
            name = body["schema"].get("anyOf", [body["schema"]])[0].get("$ref", "").rpartition("/")[2]
            schema = document["components"]["schemas"].get(name, {})
            for field in schema.get("properties", ()):
                text = named(field, field in schema.get("required", ()))
                yield text + " (multipart)" * (field == "file" and "multipart" in media_type)

    topics = defaultdict(list)
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            call = code(f"{method.upper()} {path.removeprefix('/api/v1')}")
            meaning = _one_line(f"*{operation['summary'].capitalize()}.* {operation.get('description', '')}")
            topics[operation["tags"][-1]].append([call, ", ".join(takes(operation)), meaning])
    return "\n\n".join(
        f"### Calls: {topic}\n\n{markdown(['Call', 'Takes', 'Meaning'], rows)}"
        for topic, rows in sorted(topics.items())
    )


def error_codes() -> str:
    rows = ([str(status), code(each.name), each.cause] for status, each in CODES.items())
    return markdown(["Status", "`code`", "When"], rows)
