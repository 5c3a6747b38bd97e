"""The commands that run bundles: doctor, run and evaluate."""

from pathlib import Path
from typing import Annotated

import typer

import edgesmith
from edgesmith.api import fit_to_bundle, read_for_bundle
from edgesmith.arrays import write_arrays
from edgesmith.batching import measure_in_batches, spooled
from edgesmith.console import Force, Json, print_json, print_table, say
from edgesmith.datasets import DataOptions
from edgesmith.devices.opening import client_statuses
from edgesmith.errors import OptionError
from edgesmith.ir import Array
from edgesmith.outputs import Output, followed
from edgesmith.report.models import RunReport
from edgesmith.report.score import TOP_1
from edgesmith.report.sections import RunSection
from edgesmith.seals import as_zip_comment
from edgesmith_cli import quantisation as flags
from edgesmith_cli.arguments import BundlePath
from edgesmith_cli.boards import board_tools
from edgesmith_cli.conclusion import print_conclusion
from edgesmith_cli.on_device import USUAL_TIMEOUT, DeviceTimeout, On, conclude, opened
from edgesmith_cli.serve import job_faults, job_isolation
from edgesmith_cli.target_flags import SelfTest

Steps = Annotated[
    bool, typer.Option("--steps", help="List every step, with its roofline, and not the slowest few.")
]
_SLOWEST_SHOWN = 5


def doctor(
    self_tests: list[tuple[SelfTest, bool]],
    device: Annotated[str | None, typer.Option(metavar="N|NAME", help="The device for a self-test.")] = None,
    as_json: Json = False,
) -> None:
    """Say which targets can run here, and how to get the rest."""
    asked = [test for test, is_asked in self_tests if is_asked]
    if len(asked) > 1:
        raise OptionError("Ask for one self-test at a time.")
    if asked or device:
        # --device alone means the first self-test.
        test = asked[0] if asked else self_tests[0][0]
        test(device, as_json)
        return
    statuses = edgesmith.doctor()
    isolation, described = job_isolation()
    faults, clients = job_faults(statuses), client_statuses()
    tools, about_boards = board_tools()
    if as_json:
        targets = [status.model_dump(mode="json") for status in statuses]
        reached = [each._asdict() for each in clients]
        print_json(
            targets=targets, isolation=isolation, job_faults=faults, devices=reached, board_tools=tools
        )
        return
    for status in statuses:
        verdict = "compiles, but cannot run here" if status.can_compile else "cannot compile here"
        say(f"{status.name}: {'compiles and runs' if status.can_run else verdict}")
        say(f"  {status.summary}.\n  {status.detail}\n  Hardware presets: {', '.join(status.presets)}")
        for tool in status.tools:
            say(
                f"  {tool.name}, for {tool.needed_by}: {'installed' if tool.installed else f'missing; {tool.install}'}"
            )
        if status.name in faults:
            say(f"  A server's job cannot run it: {faults[status.name]}")
    say("\n  ".join(["Linux boards and phones, for --on:", *(f"{x.kind}: {x.detail}" for x in clients)]))
    say("\n  ".join(["Boards, for --on:", *about_boards]))
    say(f"The server's sandbox:\n  {described}")


@flags.with_data_flags
def run(
    folder: BundlePath,
    inputs: Annotated[
        Path | None, typer.Option("--input", metavar="IN.npz", help="By default, seeded random inputs.")
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="OUT.npz")] = None,
    repeat: Annotated[
        int | None, typer.Option(metavar="N", help="Timed runs; by default, as many as suit the target.")
    ] = None,
    consecutive: Annotated[
        bool,
        typer.Option("--consecutive", help="Samples follow each other in time and share the model's state."),
    ] = False,
    steps: Steps = False,
    simulator: Annotated[
        str | None, typer.Option(metavar="NAME", help="tta: `verilator` runs the processor's Verilog.")
    ] = None,
    on: On = None,
    device_timeout: DeviceTimeout = USUAL_TIMEOUT,
    force: Force = False,
    *,
    data_options: DataOptions,
    as_json: Json = False,
) -> None:
    """Run a bundle's own code, and time it."""
    if simulator and on:
        raise OptionError("--simulator and --on both say where to run. Leave one out.")
    with opened(on, device_timeout) as device:
        bundle = edgesmith.Bundle.load(folder)
        arrays, notes = _read_inputs(inputs, bundle, data_options) if inputs else (bundle.seeded_inputs(), ())
        with bundle.simulated_by(simulator) if simulator else bundle.on(device) as there:
            result = measure_in_batches(there, arrays, repeat, consecutive=consecutive)
    if output:
        read = [path for path in (inputs, folder) if path]
        with Output(followed(output), embed=as_zip_comment, inputs=read, force=force).staged() as staged:
            write_arrays(staged, result.outputs)
    if as_json:
        print_json(result.report)
        conclude(result.report, as_json)
        return
    print_run(result.report, steps)
    if output:
        say(
            f"Wrote {', '.join(f'{name} {list(array.shape)}' for name, array in result.outputs.items())} to {output}"
        )
    for note in notes:
        say(f"Note: {note}")
    print_conclusion(result.report)
    conclude(result.report, as_json)


def _read_inputs(
    path: Path, bundle: edgesmith.Bundle, options: DataOptions
) -> tuple[dict[str, Array], tuple[str, ...]]:
    """Arrays that need no conversion are passed unchanged, so that the outputs get the same leading axes."""
    dataset = read_for_bundle(path, bundle, options)
    if dataset.arrays and options == DataOptions():
        return dataset.arrays, ()
    samples = fit_to_bundle(dataset, bundle, options)
    return spooled(samples), samples.notes


def print_run(report: RunReport, every_step: bool) -> None:
    shown = report.steps
    counters = [name for name in report.counters if any(name in step.counters for step in shown)]
    if not every_step and len(shown) > _SLOWEST_SHOWN:
        shown = sorted(shown, key=lambda step: -step.latency_ms)[:_SLOWEST_SHOWN]
        say(f"The slowest {len(shown)} of {len(report.steps)} steps; --steps lists them all.")
    rows = (
        [_shortened(step.name), _shortened(step.op), f"{step.latency_ms:.4f}"]
        + [f"{step.counters.get(name, 0):,}" for name in counters]
        for step in shown
    )
    print_table(["Step", "Operators", f"ms ({report.basis})", *counters], rows, right=1 + len(counters))
    if every_step:
        _print_roofline(report)
    say(f"\n{report.latency_ms:.4f} ms per inference ({report.basis}) on {report.device}")
    if report.sizes:
        say(f"At {', '.join(f'{name}={size}' for name, size in report.sizes.items())}")
    if report.energy_uj is not None:
        say(f"{report.energy_uj:,.2f} microjoules per inference (estimated)")
    if counters:
        say(
            ", ".join(f"{count:,} {name}" for name, count in report.counters.items())
            + f" ({report.counters_basis})"
        )
    for section in report.sections(RunSection):
        for line in section.summary():
            say(line)
    say(report.method)


def _print_roofline(report: RunReport) -> None:
    rows = [
        [
            _shortened(step.name),
            roofline.bound,
            "-" if roofline.macs_per_byte is None else f"{roofline.macs_per_byte:,.1f}",
            f"{roofline.attainable_gmacs:.1f}",
            f"{roofline.attained_gmacs:.1f}",
            f"{step.energy_uj:,.2f}",
        ]
        for step in report.steps
        if (roofline := step.roofline) and step.energy_uj is not None
    ]
    if rows:
        say("\nRoofline and energy (estimated)")
        titles = ["Step", "Bound", "MACs a byte", "Attainable GMAC/s", "Attained GMAC/s", "Microjoules"]
        print_table(titles, rows, right=4)


def _shortened(text: str, most: int = 48) -> str:
    return text if len(text) <= most else f"...{text[3 - most :]}"


@flags.with_data_flags
def evaluate(
    folder: BundlePath,
    data: Annotated[
        Path, typer.Option(metavar="DATA.npz", help="Arrays x and y, CSV, text, or files in class folders.")
    ],
    metric: flags.Metric = None,
    model: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The float model to compare with, if it is not beside the bundle."),
    ] = None,
    on: On = None,
    device_timeout: DeviceTimeout = USUAL_TIMEOUT,
    *,
    data_options: DataOptions,
    as_json: Json = False,
) -> None:
    """Score the compiled bundle against labels or, without any, against the float model."""
    with opened(on, device_timeout) as device, edgesmith.Bundle.load(folder).on(device) as bundle:
        report = edgesmith.evaluate(bundle, data, data_options, metric=metric, model=model)
    if as_json:
        print_json(report)
    else:
        if (score := report.score) and score.metric != TOP_1:
            say(f"{score.title}: {score} on {score.samples:,} samples ({score.basis})")
        if report.accuracy is not None:
            say(f"Accuracy {report.accuracy:.2%}: {report.correct} of {report.samples} ({report.basis})")
        for note in report.notes:
            say(f"Note: {note}")
    conclude(report, as_json)
