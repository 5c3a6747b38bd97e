"""The command that sweeps a TTA's hardware."""

import re
from typing import Annotated

import typer

from edgesmith.errors import OptionError
from edgesmith.options import DataOptions
from edgesmith.report.tta import SweepReport
from edgesmith_cli import quantisation as flags
from edgesmith_cli.arguments import (
    Dims,
    Float32,
    Json,
    ModelPath,
    Outputs,
    Shapes,
    Signature,
    States,
    hardware_option,
    import_options,
)
from edgesmith_cli.output import print_json, print_table, say


def _varied(texts: list[str]) -> dict[str, list[str]]:
    varied: dict[str, list[str]] = {}
    for text in texts:
        name, _, listed = text.partition("=")
        values = [value.strip() for value in re.split("[,;]", listed) if value.strip()]
        # A leading zero means that a comma was meant to group thousands.
        if not name.strip() or not values or any(re.match(r"0\d", value) for value in values):
            raise OptionError(f'--vary cannot take "{text}". Write it like --vary lanes=16,64,256.')
        varied.setdefault(name.strip().lower().replace("-", "_"), []).extend(values)
    return varied


@flags.with_data_flags
def explore(
    model: ModelPath,
    vary: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FIELD=A,B",
            help="Values of a hardware field; may be repeated. By default, lanes and memories.",
        ),
    ] = None,
    hardware: Annotated[
        str | None, typer.Option(metavar="PRESET|FILE", help="The machine that is varied.")
    ] = None,
    dim: Dims = None,
    shape: Shapes = None,
    outputs: Outputs = None,
    state: States = None,
    signature: Signature = None,
    float32: Float32 = False,
    quantize: flags.Quantize = None,
    calibration: flags.Calibration = None,
    *,
    data_options: DataOptions,
    as_json: Json = False,
) -> None:
    """Simulate a model on many TTA machines, and show the Pareto front of cycles, lanes and memory."""
    # The other commands should not wait for the TTA's compiler to load.
    from edgesmith import exploration
    from edgesmith.targets.tta.sweep import SweepRequest

    report = exploration.explore(
        model,
        SweepRequest.parse({"vary": _varied(vary)} if vary else {}),
        calibration=calibration,
        data_options=data_options,
        hardware=hardware_option(hardware),
        quantize=quantize and quantize.lower(),
        **import_options(dim, shape, outputs, state, signature, float32),
    )
    if as_json:
        print_json(report)
    else:
        _print_sweep(report)


def _print_sweep(report: SweepReport) -> None:
    say(f"{report.model} on {len(report.points)} machines; * marks the Pareto front (counted)")
    ran = sorted(
        (point for point in report.points if point.error is None), key=lambda point: point.cycles or 0
    )
    names = [*report.points[0].changes, "Memory", "Cycles", "Stalls", "MACs on the TTA"]
    rows = (
        [
            "*" * p.on_front,
            *(f"{n:,}" for n in (*p.changes.values(), p.memory_bytes, p.cycles, p.stall_cycles)),
            f"{p.offloaded_share or 0:.1%}",
        ]
        for p in ran
    )
    if ran:
        print_table(["", *names], rows, right=len(names))
    for point in report.points:
        if point.error:
            say(f"{', '.join(f'{name}={value}' for name, value in point.changes.items())}: {point.error}")
