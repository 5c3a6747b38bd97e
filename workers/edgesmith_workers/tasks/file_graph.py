"""Writes the graph of a model's own file."""

from pathlib import Path
from typing import Any

import edgesmith
from edgesmith_workers.job_folder import JobFolder
from edgesmith_workers.messages import Result


def write_file_graph(folder: JobFolder, path: Path, options: dict[str, Any], graph_file: Path) -> Result:
    folder.log_stage("Drawing the file's own graph")
    # An inspection keeps the file if it is there, so it must not be left half written.
    partial = graph_file.with_suffix(".partial")
    graph = edgesmith.file_graph(path, **options)
    partial.write_text(graph.to_json(), encoding="utf-8")
    partial.rename(graph_file)
    return Result(report={}, summary={"file_parameters": graph.parameters})
