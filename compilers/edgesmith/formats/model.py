"""An imported model."""

from dataclasses import dataclass, field
from pathlib import Path

from edgesmith.ir import Graph
from edgesmith.options import ImportOptions


@dataclass(frozen=True)
class Model:
    name: str  # of its file or folder
    format: str
    graph: Graph
    digest: str | None = None  # of the file or folder
    options: ImportOptions = field(default_factory=ImportOptions)
    path: Path | None = None  # of the file or folder, so that no output replaces it
