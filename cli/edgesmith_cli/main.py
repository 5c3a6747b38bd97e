"""The entry point: the commands, and how errors end them."""

import importlib.metadata
import json
import pkgutil
import sys
import warnings
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperGroup

from edgesmith.errors import EdgesmithError, FidelityWarning, OutputWarning
from edgesmith.registry import specs
from edgesmith_cli import bundles, hardware, models, provenance, users
from edgesmith_cli.arguments import Command
from edgesmith_cli.boards import boards
from edgesmith_cli.check import check
from edgesmith_cli.exploration import explore
from edgesmith_cli.fit import fit
from edgesmith_cli.generate import generate
from edgesmith_cli.package import package
from edgesmith_cli.serve import backup, clean, restore, serve
from edgesmith_cli.target_flags import with_target_flags

_SETTINGS: dict[str, Any] = {
    "add_completion": False,
    "pretty_exceptions_enable": False,
    "rich_markup_mode": None,
}
_COMMANDS: dict[str, Command | typer.Typer] = {
    "serve": serve,
    "doctor": bundles.doctor,
    "inspect": models.inspect,
    "convert": models.convert,
    "compile": models.compile_model,
    "run": bundles.run,
    "evaluate": bundles.evaluate,
    "generate": generate,
    "package": package,
    "explore": explore,
    "fit": fit,
    "check": check,
    "hardware": hardware.app,
    "boards": boards,
    "rebuild": provenance.rebuild,
    "import-log": provenance.import_log,
    "backup": backup,
    "restore": restore,
    "clean": clean,
    "users": users.app,
}


def _target_commands() -> dict[str, str]:
    return {name: spec.commands for name, spec in specs().items() if spec.commands and name not in _COMMANDS}


class _Commands(TyperGroup):
    """Builds only the command that is asked for, so that one that needs no target does not load any."""

    def list_commands(self, ctx: Any) -> list[str]:
        return [*_COMMANDS, *_target_commands()]

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name in _COMMANDS:
            found = _COMMANDS[cmd_name]
        elif path := _target_commands().get(cmd_name):
            found = pkgutil.resolve_name(path)
        else:
            # Typer suggests the nearest of these names.
            self.commands = dict.fromkeys(self.list_commands(ctx), self)
            return None
        holder = typer.Typer(**_SETTINGS)
        if isinstance(found, typer.Typer):
            holder.add_typer(found, name=cmd_name)
        else:
            holder.command(cmd_name)(with_target_flags(found))
        return typer.main.get_group(holder).commands[cmd_name]


app = typer.Typer(cls=_Commands, **_SETTINGS)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"edgesmith {importlib.metadata.version('edgesmith')}")
        raise typer.Exit


@app.callback(invoke_without_command=True)
def overview(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Compile neural networks for edge hardware, and run the result."""
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())


def main(arguments: list[str] | None = None) -> NoReturn:
    """Exit status: 0 done, 1 a budget missed, 2 bad input, 3 no answer from a server."""
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        # The commands print the verdict themselves.
        with warnings.catch_warnings(action="ignore", category=FidelityWarning):
            warnings.simplefilter("ignore", OutputWarning)
            sys.exit(app(arguments, prog_name="edgesmith", standalone_mode=False) or 0)
    except EdgesmithError as error:
        message, status, details = str(error), error.exit_status, error.details
    except typer.TyperException as error:
        message, status, details = f"{error.format_message()} See --help.", 2, {}
    typer.echo(message, err=True)
    if "--json" in arguments:
        typer.echo(json.dumps({"error": message, **details}))
    sys.exit(status)
