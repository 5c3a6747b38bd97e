"""`edgesmith hardware`: the machines that a server's projects keep."""

import json
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic_core import to_jsonable_python

from edgesmith.console import Json, print_json, print_table, say
from edgesmith.descriptions import read_hardware_file, split_version
from edgesmith.errors import OptionError

if TYPE_CHECKING:
    from edgesmith_cli.client import Client

app = typer.Typer(help="Share hardware descriptions through a server's project.", no_args_is_help=True)

TIMEOUT_SECONDS = 60
UNNAMED = "custom"

Server = Annotated[str, typer.Option(metavar="URL", help="With the token in EDGESMITH_TOKEN.")]
Project = Annotated[str | None, typer.Option(metavar="ID", help="The server's project to work in.")]
AnyTarget = Annotated[str | None, typer.Option(help="Only this target's machines.")]
Reference = Annotated[str, typer.Argument(metavar="NAME[@VERSION]")]


def _connected(server: str) -> AbstractContextManager["Client"]:
    from edgesmith_cli.client import connected

    return connected(server, TIMEOUT_SECONDS)


def _find(client: "Client", reference: str, target: str | None, project: str | None) -> Any:
    name, version = split_version(reference)
    found = list(client.items("/machines", name=name, target=target, project_id=project))
    if len({(each["project_id"], each["target"]) for each in found}) > 1:
        raise OptionError(f'Several machines are called "{name}". Choose one with --project and --target.')
    found = [each for each in found if version in (None, each["version"])]
    if not found:
        raise OptionError(
            f'There is no machine "{reference}". `edgesmith hardware list` shows those that there are.'
        )
    return max(found, key=lambda each: each["version"])


@app.command("list")
def list_machines(
    server: Server, project: Project = None, target: AnyTarget = None, as_json: Json = False
) -> None:
    """List every version of the saved machines."""
    with _connected(server) as client:
        machines = list(client.items("/machines", target=target, project_id=project))
    if as_json:
        print_json(machines=machines)
        return
    columns = {
        "target": "Target",
        "name": "Name",
        "version": "Version",
        "author": "Saved by",
        "project_id": "Project",
        "summary": "Summary",
    }
    print_table(list(columns.values()), ([str(each[key]) for key in columns] for each in machines))


@app.command()
def save(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A description: .json, .toml or .adf.")],
    target: Annotated[str, typer.Option(help="See `edgesmith doctor`.")],
    server: Server,
    name: Annotated[
        str | None, typer.Option(help="By default, the description's own, or else the file's.")
    ] = None,
    new_version: Annotated[bool, typer.Option("--new-version", help="If the name is in use.")] = False,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Save a machine, which builds and budgets on the server can then name as their hardware."""
    description = read_hardware_file(file)
    own = description.get("name", UNNAMED)
    body = {
        "project_id": project,
        "target": target,
        "name": name or (file.stem if own == UNNAMED else own),
        "description": to_jsonable_python(description, inf_nan_mode="strings"),
        "new_version": new_version,
    }
    with _connected(server) as client:
        saved = client.post("/machines", json=body)
    if as_json:
        print_json(**saved)
    else:
        say(f"Saved {saved['name']}@{saved['version']} in project {saved['project_id']}.")


@app.command()
def show(
    machine: Reference,
    server: Server,
    project: Project = None,
    target: AnyTarget = None,
    as_json: Json = False,
) -> None:
    """Print a machine's description, as JSON that --hardware takes."""
    with _connected(server) as client:
        description = client.get(f"/machines/{_find(client, machine, target, project)['id']}")["description"]
    typer.echo(json.dumps(description, indent=None if as_json else 2))


@app.command()
def delete(
    machine: Reference,
    server: Server,
    project: Project = None,
    target: AnyTarget = None,
    as_json: Json = False,
) -> None:
    """Delete one version, or with a bare name all of them. Builds keep their own copies."""
    with _connected(server) as client:
        found = _find(client, machine, target, project)
        client.delete(f"/machines/{found['id']}", all_versions=split_version(machine)[1] is None)
    if as_json:
        print_json(deleted=machine)
    else:
        say(f"Deleted {machine}.")
