"""`edgesmith users`: user administration on the server's own machine, with no need to sign in."""

import sys
from typing import Annotated

import typer

from edgesmith.console import Json, print_json, print_table, say
from edgesmith_cli.serve import Data

app = typer.Typer(help="Manage the server's users, straight in its database.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="NAME")]

# The commands import the service themselves, so that all others start quickly.


def _password() -> str:
    """Reads a password from the terminal or standard input. Other users of the machine could see an argument."""
    if sys.stdin.isatty():
        return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    return sys.stdin.readline().rstrip("\r\n")


def _done(as_json: bool, message: str, **facts: object) -> None:
    if as_json:
        print_json(None, **facts)
    else:
        say(message)


@app.command("list")
def list_users(data: Data = None, as_json: Json = False) -> None:
    """List the users."""
    from edgesmith_workers.commands.accounts import open_accounts

    with open_accounts(data) as accounts:
        users = accounts.all()
    if as_json:
        print_json(users=[user.model_dump(mode="json") for user in users])
    else:
        rows = (
            [user.name, *("yes" if flag else "no" for flag in (user.admin, user.has_password))]
            for user in users
        )
        print_table(["Name", "Administrator", "Password"], rows)


@app.command()
def add(
    name: Name,
    admin: Annotated[bool, typer.Option("--admin", help="May manage users, and edit every project.")] = False,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Add a user. The password is asked for, or read from standard input."""
    from edgesmith_workers.commands.accounts import open_accounts

    with open_accounts(data) as accounts:
        added = accounts.add(name, _password(), admin)
    _done(as_json, f"Added {added}.", name=added)


@app.command()
def password(name: Name, data: Data = None, as_json: Json = False) -> None:
    """Set a user's password, end their sessions, and lift the limit on attempts at it."""
    from edgesmith_workers.commands.accounts import open_accounts

    with open_accounts(data) as accounts:
        accounts.set_password(name, _password())
    _done(as_json, f"Set the password of {name}.", name=name)
