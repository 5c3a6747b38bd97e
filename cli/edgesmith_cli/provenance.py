"""The commands rebuild, which makes a bundle again, and import-log, which reads a board's log."""

from pathlib import Path
from typing import Annotated

import typer

import edgesmith
from edgesmith.console import Force, Json, print_json, say
from edgesmith.descriptions import read_text
from edgesmith.report.board import read_board_log
from edgesmith_cli import quantisation as flags
from edgesmith_cli.arguments import BundlePath, ModelPath
from edgesmith_cli.bundles import Steps, print_run
from edgesmith_cli.conclusion import print_conclusion


def rebuild(
    manifest: Annotated[
        Path, typer.Argument(metavar="MANIFEST", help="A bundle's folder, or its manifest.json.")
    ],
    model: ModelPath,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="Where to save it.")
    ] = None,
    calibration: flags.Calibration = None,
    validation: flags.Validation = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Make a bundle again from its manifest, and check that every byte is the same."""
    bundle = edgesmith.rebuild(manifest, model, calibration=calibration, validation=validation)
    if output:
        bundle.save(output, force=force)
    if as_json:
        print_json(bundle.report)
    else:
        say("Rebuilt with the bytes that the manifest names." + (f" Wrote {output}" if output else ""))


def import_log(
    folder: BundlePath,
    log: Annotated[Path, typer.Argument(metavar="LOG", help="What the self-test printed on your board.")],
    steps: Steps = False,
    as_json: Json = False,
) -> None:
    """Read the log of a bundle's self-test as a measured run."""
    report = read_board_log(read_text(log), edgesmith.Bundle.load(folder).report)
    if as_json:
        print_json(report)
    else:
        print_run(report, steps)
        print_conclusion(report)
