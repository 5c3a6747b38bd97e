"""A model's graph as its file states it: the format's own operators, names, layouts and weights.

Fields that have their default are left out of the JSON, since a file may have 100,000 nodes.
"""

from pydantic import BaseModel, Field

from edgesmith.report.histograms import Histogram


class FileTensor(BaseModel):
    name: str
    dtype: str | None = None
    shape: list[int | str] | None = Field(
        default=None, description='A free dimension has its name, or "?". Absent if it is not known.'
    )
    inferred: bool = Field(default=False, description="The shape is the import's; the file states none.")
    constant: bool = False
    size_bytes: int | None = Field(default=None, description="Of a constant, as it is stored.")
    scale: list[float] | None = None
    zero_point: list[int] | None = None
    values: str | None = Field(default=None, description="A constant's first values, in the file's order.")
    histogram: Histogram | None = None
    properties: dict[str, str] | None = Field(default=None, description="Such as the file that holds it.")


class GraphCall(BaseModel):
    role: str = Field(description="Such as then_branch, body or function.")
    graph: int = Field(description="An index into the file's graphs.")


class FileNode(BaseModel):
    op: str
    name: str = Field(description="As the compiled nodes' `sources` have it.")
    scope: str | None = Field(default=None, description="How the `sources` from inside it begin.")
    inputs: list[int] = Field(description="Indices into its graph's tensors.")
    roles: list[str] | None = Field(default=None, description="What the operator calls each input.")
    outputs: list[int]
    attributes: dict[str, str] | None = None
    calls: list[GraphCall] | None = None
    doc: str | None = None
    refusal: str | None = Field(default=None, description="Why it cannot be imported.")


class FileGraph(BaseModel):
    """The main graph, a subgraph or a function. A node follows those that it reads."""

    name: str
    tensors: list[FileTensor]
    nodes: list[FileNode]
    inputs: list[int] = Field(description="A subgraph's include what it reads from around it.")
    outputs: list[int]


class ModelFile(BaseModel):
    format: str
    parameters: int = Field(description="The values of all stored tensors, counted.")
    weights_bytes: int
    operators: dict[str, int]
    properties: dict[str, str] = Field(description="Such as the producer and the opsets.")
    notes: list[str]
    graphs: list[FileGraph] = Field(description="The main graph is the first.")

    def to_json(self) -> str:
        return self.model_dump_json(exclude_defaults=True)
