"""Reports as tables, and those as CSV or as one HTML page that needs no other file. Names stay text in both."""

import csv
import functools
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import jinja2

from edgesmith.report.difference import Difference, Result
from edgesmith.report.limits import what_limits
from edgesmith.report.models import BufferInfo
from edgesmith.report.overheads import live_during, overheads
from edgesmith.report.score import shown

Cell = str | int | float | None

# A spreadsheet takes a cell that starts with one of these for a formula. The last four are full-width.
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


@dataclass(frozen=True)
class Table:
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    bars: str | None = None  # the column that the page also draws


@dataclass(frozen=True)
class MemoryMap:
    level: str
    steps: int
    top: int
    buffers: list[BufferInfo]


@dataclass(frozen=True)
class Document:
    title: str
    main: Table  # what the CSV file holds
    before: list[Table] = field(default_factory=list)
    after: list[Table] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    maps: list[MemoryMap] = field(default_factory=list)

    def csv(self) -> bytes:
        """With a byte order mark, without which Excel does not read UTF-8."""
        text = io.StringIO()
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows(map(_inert, row) for row in (self.main.headers, *self.main.rows))
        return text.getvalue().encode("utf-8-sig")

    def html(self) -> bytes:
        return _page().render(document=self).encode()


def _inert(cell: Cell) -> Cell:
    if not isinstance(cell, str):
        return cell
    # Where the separator is a semicolon, a spreadsheet starts a new cell after one, whatever the quotes.
    parts = "".join(letter if letter.isprintable() else " " for letter in cell).split(";")
    return ";".join(f"'{part}" if part.lstrip(' "').startswith(_FORMULA_STARTS) else part for part in parts)


def _shown(cell: Cell) -> str:
    if isinstance(cell, float) and 0.999 < cell < 1:  # four digits would round a cosine to 1
        return shown("cosine", cell)
    if isinstance(cell, float) and abs(cell) < 1000:
        return f"{cell:.4g}"
    return f"{cell:,.0f}" if isinstance(cell, int | float) else cell or ""


@functools.cache
def _page() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["shown"] = _shown
    return environment.from_string(Path(__file__).with_name("export.html.j2").read_text(encoding="utf-8"))


def build_document(result: Result) -> Document:
    report, run = result.report, result.run
    figures: list[list[Cell]] = [
        [name, value, unit, run.basis if run and unit == "ms" else "counted"]
        for (name, unit), value in result.totals().items()
        if value is not None
    ]
    notes = [
        *([report.fidelity.message] if report.fidelity else []),
        what_limits(report, run),
        *([f"Run on {run.device}. {run.method}"] if run else []),
        *([f"Accuracy was counted on {result.accuracy_data.name}."] if result.accuracy_data else []),
        *report.notes,
    ]
    after = []
    if report.quantisation:
        errors: list[list[Cell]] = [
            [layer.name, layer.op, layer.snr_db, layer.cumulative_snr_db, layer.saturation]
            for layer in report.quantisation.layers
        ]
        headers = ["Layer", "Operator", "SNR alone (dB)", "SNR so far (dB)", "Saturated (share)"]
        after.append(Table("Quantisation error, counted", headers, errors))
    if report.packing:
        packed: list[list[Cell]] = [[x.name, x.encoding, x.bytes, x.snr_db] for x in report.packing.matrices]
        after.append(Table("Packed weights, counted", ["Layer", "Encoding", "Bytes", "SNR (dB)"], packed))
    levels: dict[str, list[BufferInfo]] = {}
    for buffer in report.memory.buffers:
        levels.setdefault(buffer.level, []).append(buffer)
    return Document(
        f"{report.model} on {report.target} ({report.hardware.get('name', 'custom')})",
        _layer_table(result),
        [Table("Figures", ["Figure", "Value", "Unit", "Basis"], figures)],
        after,
        notes,
        [
            MemoryMap(level, len(report.steps), max(each.offset + each.bytes for each in buffers), buffers)
            for level, buffers in levels.items()
        ],
    )


def _layer_table(result: Result) -> Table:
    report, times, live = result.report, result.step_times(), result.live_bytes()
    devices = {node: part.device for part in report.partitions for node in part.nodes}
    basis = result.run.basis if result.run else None
    headers = [
        "Step",
        "Layer",
        "Operator",
        "Device",
        "Kernel",
        "MACs",
        "Live bytes",
        "Latency (ms)",
        "Basis",
        "Why",
    ]
    rows: list[list[Cell]] = []
    for at, step in enumerate(report.steps):
        device = devices.get(step.nodes[0]) if step.nodes else None
        timing: list[Cell] = [None, None] if times[at] is None else [times[at], basis]
        rows.append([at, step.name, step.op, device, step.kernel, step.macs, live[at], *timing, step.reason])
    for row in overheads(report, result.run):
        alive = live_during(report, row, live)
        rows.append([None, row.name, row.op, report.target, None, 0, alive, row.latency_ms, basis, None])
    return Table("Layers", headers, rows, bars="Latency (ms)" if result.run else "MACs")


def difference_document(title: str, change: Difference) -> Document:
    measures = {
        "kernel": "Kernel",
        "macs": "MACs",
        "live_bytes": "Live bytes",
        "latency_ms": "Latency (ms)",
    }
    headers = [f"{measure} {when}" for measure in measures.values() for when in ("before", "after")]
    rows: list[list[Cell]] = [
        [
            layer.name,
            ", ".join(layer.ops),
            *(getattr(side, measure, None) for measure in measures for side in (layer.before, layer.after)),
            layer.latency_change_ms,
            change.before_basis,
            change.after_basis,
        ]
        for layer in change.layers
    ]
    totals: list[list[Cell]] = [[t.name, t.unit, t.before, t.after, t.change, t.note] for t in change.totals]
    options = [[option.name, option.before, option.after] for option in change.options]
    return Document(
        title,
        Table("Layers", ["Layer", "Operators", *headers, "Change (ms)", "Basis before", "Basis after"], rows),
        [
            Table("Totals", ["Figure", "Unit", "Before", "After", "Change", "Note"], totals),
            Table("What was asked for", ["Setting", "Before", "After"], options),
        ],
    )
