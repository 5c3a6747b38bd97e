"""The flags that targets declare in their specs."""

import inspect
import pkgutil
from collections.abc import Callable
from typing import Annotated, Any

import typer

from edgesmith.registry import specs
from edgesmith.targets.options import TargetOption, target_options
from edgesmith_cli.arguments import Command, expand_parameter

# Takes a device and --json.
SelfTest = Callable[[str | None, bool], None]


def with_target_flags(command: Command) -> Command:
    """A command asks for these flags by having a parameter `target_values` or `self_tests`."""
    parameters = inspect.signature(command).parameters
    command = _with_target_options(command) if "target_values" in parameters else command
    return _with_self_tests(command) if "self_tests" in parameters else command


def _parameter(name: str, kind: Any, option: Any, default: Any = None) -> inspect.Parameter:
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option]
    )


def _flag(option: TargetOption) -> inspect.Parameter:
    """The flag is None unless it is given, which leaves the default to the target's model."""
    text = f"{', '.join(option.targets)}: {option.field.description or ''}"
    if option.kind is bool:
        word = option.name.replace("_", "-")
        flags = f"--{word}" if option.default is False else f"--{word}/--no-{word}"
        return _parameter(f"own_{option.name}", bool | None, typer.Option(flags, help=text))
    kind = list[str] | None if option.kind is list else str | None
    return _parameter(
        f"own_{option.name}", kind, typer.Option(option.flag, metavar=option.metavar, help=text)
    )


def _with_target_options(command: Command) -> Command:
    """Replaces the command's parameter `target_values` with a flag for each of the targets' own options."""
    options = [option for option in target_options().values() if not option.hints.tuned]

    def read(**given: Any) -> dict[str, Any]:
        pairs = zip(options, given.values(), strict=True)
        return {option.name: option.from_flag(value) for option, value in pairs if value is not None}

    return expand_parameter(command, "target_values", map(_flag, options), read)


def _with_self_tests(command: Command) -> Command:
    """Replaces the command's parameter `self_tests` with a flag for each target that has one."""
    tests = {name: pkgutil.resolve_name(spec.self_test) for name, spec in specs().items() if spec.self_test}
    flags = [
        _parameter(f"test{at}", bool, typer.Option(f"--{name}", help=inspect.getdoc(test)), False)
        for at, (name, test) in enumerate(tests.items())
    ]

    def read(**given: bool) -> list[tuple[SelfTest, bool]]:
        return list(zip(tests.values(), given.values(), strict=True))

    return expand_parameter(command, "self_tests", flags, read)
