"""The command that searches for what fits a budget."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import edgesmith
from edgesmith.command_line import compile_command
from edgesmith.console import Json, print_json, print_notes, print_table, say
from edgesmith.descriptions import read_hardware
from edgesmith.fit_search import FitReport, FitRow
from edgesmith.gate import Limits, read_limits
from edgesmith.options import DataOptions
from edgesmith_cli import quantisation as flags
from edgesmith_cli.arguments import (
    Bounds,
    Dims,
    Float32,
    ModelPath,
    Outputs,
    Shapes,
    Signature,
    States,
    import_options,
)


@flags.with_data_flags
def fit(
    model: ModelPath,
    data: Annotated[
        Path | None,
        typer.Option("--data", metavar="DATA", help="Samples to count accuracy on, and to calibrate with."),
    ] = None,
    calibration: flags.Calibration = None,
    budget: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Limits, which the flags replace.")
    ] = None,
    latency: Annotated[str | None, typer.Option(metavar="TIME", help="At most: 20ms, 1.5s, 200us.")] = None,
    ram: Annotated[str | None, typer.Option(metavar="BYTES", help="At most: 65536, 64K, 1MiB.")] = None,
    flash: Annotated[
        str | None, typer.Option(metavar="BYTES", help="At most, for code plus weights.")
    ] = None,
    accuracy: Annotated[str | None, typer.Option(metavar="0.9|90%", help="The worst that passes.")] = None,
    metric: flags.Metric = None,
    target: Annotated[list[str] | None, typer.Option(help="Only this target; may be repeated.")] = None,
    hardware: Annotated[
        list[str] | None, typer.Option(metavar="PRESET|FILE", help="Only this hardware; may be repeated.")
    ] = None,
    exhaustive: Annotated[
        bool, typer.Option("--exhaustive", help="Try every precision and RAM plan on every part.")
    ] = False,
    dim: Dims = None,
    shape: Shapes = None,
    bound: Bounds = None,
    outputs: Outputs = None,
    state: States = None,
    signature: Signature = None,
    float32: Float32 = False,
    *,
    data_options: DataOptions,
    as_json: Json = False,
) -> None:
    """Find the smallest part, precision and RAM plan that meet a budget. Exit status 1 if nothing does."""
    typed = {"latency": latency, "ram": ram, "flash": flash, "accuracy": accuracy, "metric": metric}
    stored = read_limits(budget).model_dump(exclude_none=True) if budget else {}
    report = edgesmith.fit(
        model,
        Limits.parse(stored | {name: text for name, text in typed.items() if text is not None}),
        data,
        calibration=calibration,
        targets=target or (),
        hardware=list(map(read_hardware, hardware or ())),
        exhaustive=exhaustive,
        data_options=data_options,
        **import_options(dim, shape, bound, outputs, state, signature, float32),
    )

    def command(row: FitRow) -> str:
        files: dict[str, Any] = {"tokenizer": data_options.tokenizer}
        if row.is_quantised:
            files["calibration"] = calibration or data
        if row.is_mixed and calibration:
            files["validation"] = data
        return compile_command(str(model), row.target, row.options | files)

    if as_json:
        print_json(
            report, rows=[row.model_dump(mode="json") | {"command": command(row)} for row in report.rows]
        )
    else:
        _print_search(report, command)
    if not report.fits:
        raise typer.Exit(1)


def _cells(number: int, row: FitRow) -> list[str]:
    missed = ", ".join(finding.check for finding in row.misses)
    return [
        f"{number}{'*' * row.on_front}",
        f"{row.target} {row.hardware}",
        row.precision,
        f"misses {missed}" if missed else "meets, far from float" if row.caution else "meets",
        "none" if row.latency_ms is None else f"{row.latency_ms:,.3f} ms ({row.basis})",
        f"{row.ram_bytes:,}",
        f"{row.flash_bytes:,}",
        str(row.score or "none"),
    ]


def _print_search(report: FitReport, command: Callable[[FitRow], str]) -> None:
    first = report.rows[0]
    say(f"{report.model}: {report.headline}")
    for finding in first.findings:
        say(f"  {finding.check}: {finding.message}")
    say(f"\n{command(first)}\n")
    metric = f"{first.score.metric} (counted)" if first.score else "Accuracy"
    titles = ["", "Hardware", "Precision", "Budget", "Latency", "RAM (counted)", "Flash (counted)", metric]
    print_table(titles, (_cells(number, row) for number, row in enumerate(report.rows, 1)), right=4)
    say("* is on the front of time, RAM, flash and accuracy, among the rows that are timed on its basis.")
    say("\nTo build another row (--json has the command of every row):")
    for number, row in enumerate(report.rows[1:], 2):
        if row.meets or row.on_front:
            say(f"{number:>3}  {command(row)}")
    say()
    problems = dict.fromkeys(
        f"{row.target} {row.hardware}: {row.problem}" for row in report.rows if row.problem
    )
    print_notes([*problems, *map(str, report.skipped), *report.notes])
