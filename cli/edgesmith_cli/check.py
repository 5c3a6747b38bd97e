"""The CI gate's command."""

import os
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from edgesmith.errors import OptionError
from edgesmith.gate import (
    Baseline,
    Budget,
    Figures,
    judge,
    measure_here,
    read_baseline,
    read_budget,
    summaries,
)
from edgesmith_cli.arguments import Json, ModelPath
from edgesmith_cli.output import print_json, print_table, say


def check(
    model: ModelPath,
    budget: Annotated[Path, typer.Option(metavar="FILE", help="The builds to make, and their limits.")],
    server: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Build and run there, with the token in EDGESMITH_TOKEN."),
    ] = None,
    baseline: Annotated[
        str | None,
        typer.Option(
            metavar="FILE.json|LABEL", help="The earlier figures: a file, or a label on the server."
        ),
    ] = None,
    save_baseline: Annotated[
        Path | None, typer.Option(metavar="FILE.json", help="Write these figures for later checks.")
    ] = None,
    label: Annotated[
        str | None, typer.Option(help="Name the server's builds, for a later --baseline.")
    ] = None,
    project: Annotated[
        str | None, typer.Option(metavar="ID", help="The server's project to work in.")
    ] = None,
    timeout: Annotated[
        int, typer.Option(metavar="SECONDS", min=1, help="How long the server may take.")
    ] = 3600,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the result as JUnit XML.")] = None,
    markdown: Annotated[Path | None, typer.Option(metavar="FILE", help="Write it as Markdown.")] = None,
    as_json: Json = False,
) -> None:
    """Hold a model to a budget. Exit status: 0 met, 1 missed, 2 bad input, 3 no answer from the server."""
    entries = read_budget(budget)
    is_label = bool(server and baseline and not baseline.lower().endswith(".json"))
    earlier = read_baseline(baseline) if baseline and not is_label else None
    if server:
        named = baseline if is_label else None
        builds, stored = _on_server(server, timeout, project, model, entries, label, named)
        earlier = earlier or stored
    elif label or project:
        raise OptionError("--label and --project are for a server: add --server URL.")
    else:
        builds = {name: measure_here(model, entry) for name, entry in entries.items()}
    verdict = judge(model.absolute().name, entries, builds, earlier)

    _write(save_baseline, f"{Baseline(builds=builds).model_dump_json(indent=1)}\n".encode())
    _write(junit, summaries.junit(verdict))
    _write(markdown, summaries.markdown(verdict).encode())
    if as_json:
        print_json(verdict)
    else:
        rows = ([f.build, f.check, "passed" if f.passed else "MISSED", f.message] for f in verdict.findings)
        print_table(["Build", "Check", "Result", "Figure"], rows)
        say(f"\n{summaries.headline(verdict)}.")
    if not verdict.passed:
        raise typer.Exit(1)


def _on_server(
    url: str,
    timeout: int,
    project: str | None,
    model: Path,
    budget: Budget,
    label: str | None,
    baseline: str | None,
) -> tuple[dict[str, Figures], Baseline | None]:
    """The baseline is read before the builds are made, since they may take over its label."""
    from edgesmith_cli.client import Client, UnreachableError
    from edgesmith_cli.remote import Remote

    if not (token := os.environ.get("EDGESMITH_TOKEN", "").strip()):
        raise OptionError("--server needs an API token in the variable EDGESMITH_TOKEN.")
    remote = Remote(Client(url, token, timeout), project)
    try:
        uploaded = remote.upload_model(model, budget)
        earlier = remote.baseline(baseline, uploaded["name"], budget) if baseline else None
        return remote.measure(uploaded["id"], budget, label), earlier
    except (LookupError, TypeError, ValidationError):
        raise UnreachableError(
            f"{url} does not answer as this version of Edgesmith does. Check the address and the versions."
        ) from None


def _write(path: Path | None, content: bytes) -> None:
    if path is None:
        return
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise OptionError(f"{path} cannot be written: {error.strerror}.") from None
