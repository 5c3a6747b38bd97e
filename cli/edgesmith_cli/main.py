"""The entry point: the commands, and how errors end them."""

import importlib.metadata
import json
import sys
from typing import Annotated, NoReturn

import typer

from edgesmith.errors import EdgesmithError
from edgesmith_cli import bundles, models, provenance, tta, users
from edgesmith_cli.check import check
from edgesmith_cli.exploration import explore
from edgesmith_cli.serve import backup, clean, restore, serve

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(serve)
app.command()(bundles.doctor)
app.command()(models.inspect)
app.command()(models.convert)
app.command("compile")(models.compile_model)
app.command()(bundles.run)
app.command()(bundles.evaluate)
app.command()(explore)
app.command()(check)
app.add_typer(tta.app, name="tta")
app.command()(provenance.rebuild)
app.command("import-log")(provenance.import_log)
app.add_typer(users.app, name="users")
app.command()(backup)
app.command()(restore)
app.command()(clean)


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
        sys.exit(app(arguments, prog_name="edgesmith", standalone_mode=False) or 0)
    except EdgesmithError as error:
        message, status, details = str(error), error.exit_status, error.details
    except typer.TyperException as error:
        message, status, details = f"{error.format_message()} See --help.", 2, {}
    typer.echo(message, err=True)
    if "--json" in arguments:
        typer.echo(json.dumps({"error": message, **details}))
    sys.exit(status)
