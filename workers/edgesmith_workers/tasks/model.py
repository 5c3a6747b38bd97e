"""A model's inspection: imports it, and describes its graph in the file, as imported and optimised."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import edgesmith
from edgesmith.errors import EdgesmithError
from edgesmith.passes import CANONICAL, run_passes
from edgesmith.report.graph import model_report
from edgesmith.report.histograms import CompiledGraphs, graph_view
from edgesmith_workers.job_folder import JobFolder
from edgesmith_workers.messages import Result
from edgesmith_workers.tasks.file_graph import write_file_graph
from edgesmith_workers.tasks.inherited_options import load_inheriting


def inspect_model(
    folder: JobFolder,
    path: Path,
    options: dict[str, Any],
    graphs_file: Path,
    file_graph_file: Path,
    inherits: bool = False,
) -> Result:
    try:
        result = _imported(folder, path, options, graphs_file, inherits)
    except EdgesmithError:
        _draw(folder, path, options, file_graph_file)
        raise
    counts = _draw(folder, path, options if result.options is None else result.options, file_graph_file)
    return result.model_copy(update={"summary": (result.summary or {}) | counts})


def _draw(folder: JobFolder, path: Path, options: dict[str, Any], graph_file: Path) -> dict[str, Any]:
    """The import's outcome stands whatever happens here. Whoever asks for the graph is told why there is none."""
    with suppress(Exception):
        return write_file_graph(folder, path, options, graph_file).summary or {}
    return {}


def _imported(
    folder: JobFolder, path: Path, options: dict[str, Any], graphs_file: Path, inherits: bool
) -> Result:
    folder.log_stage("Reading the model")
    model, options, notes = (
        load_inheriting(path, options) if inherits else (edgesmith.load(path, **options), options, [])
    )
    imported = graph_view(model.graph)
    folder.log_stage(f"Simplifying {len(model.graph.nodes):,} nodes")
    graph = run_passes(model.graph, CANONICAL)
    graphs = CompiledGraphs(imported=imported, optimised=graph_view(graph))
    graphs_file.write_text(graphs.model_dump_json(), encoding="utf-8")
    report = model_report(model.name, model.format, graph)
    report.notes += notes
    summary = report.model_dump(include={"format", "macs", "parameters", "weights_bytes"})
    return Result(report=report.model_dump(mode="json"), summary=summary, options=options)
