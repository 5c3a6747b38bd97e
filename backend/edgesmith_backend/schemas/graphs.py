"""A model's graphs."""

from pydantic import Field

from edgesmith.report.file_graph import ModelFile
from edgesmith.report.histograms import GraphView
from edgesmith_backend.schemas.common import Reply


class ModelGraphs(Reply):
    file: ModelFile | None = Field(
        description="As the file states it. If null, `?part=file` waits for it or says why."
    )
    imported: GraphView | None = Field(description="As the importer made it. Null if the import failed.")
    optimised: GraphView | None = Field(
        description="After the passes that all targets share: the report's graph."
    )
