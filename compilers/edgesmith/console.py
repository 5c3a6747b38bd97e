"""Printing and common flags, for the CLI and the targets' commands. Names from a model are printed as plain text."""

import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from pydantic import BaseModel
from rich.console import Console
from rich.table import Table
from rich.text import Text

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Force = Annotated[
    bool, typer.Option("--force", help="Write over files that Edgesmith did not write, or that you changed.")
]


def print_json(record: BaseModel | None = None, **more: Any) -> None:
    typer.echo(json.dumps((record.model_dump(mode="json") if record else {}) | more))


def say(text: str = "") -> None:
    typer.echo(printable(text))


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        say(f"Note: {note}")


@contextmanager
def progress_shown() -> Iterator[None]:
    """Prints what the library logs of long work to standard error, so that --json stays one object."""
    logger, handler = logging.getLogger("edgesmith"), logging.StreamHandler()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str]], right: int = 0) -> None:
    """The last `right` columns hold numbers."""
    table = Table(box=None, pad_edge=False, show_header=any(headers))
    for at, header in enumerate(headers):
        is_number = at >= len(headers) - right
        table.add_column(header, justify="right" if is_number else "left", overflow="fold", no_wrap=is_number)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console()
    (console if console.is_terminal else Console(width=160)).print(table)


def printable(text: str, also: str = "\n") -> str:
    return "".join(c if c.isprintable() or c in also else "?" for c in text)
