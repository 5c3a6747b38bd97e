"""A TFLite file as plain values. Every reference in them has been checked, but nothing else."""

from dataclasses import dataclass
from typing import Any

from edgesmith.ir import Array, Shape

DETECTION = "TFLite_Detection_PostProcess (custom)"


@dataclass(frozen=True)
class SparseLevel:
    """One level of a sparse tensor's tree: dense, or compressed as the rows of a CSR matrix are."""

    size: int
    segments: Array | None
    indices: Array | None


@dataclass(frozen=True)
class Sparsity:
    order: Shape  # the axis of each level; those past the tensor's rank lie inside a block
    blocked_axes: Shape
    levels: list[SparseLevel]


@dataclass(eq=False)
class Blocks:
    """Quantisation by blocks along the last axis. The file gives the tensors' indices."""

    size: int
    indices: tuple[int, int]  # of the scales, and of the zero points or else -1
    scales: "StoredTensor | None" = None
    zero_points: "StoredTensor | None" = None


@dataclass(eq=False)
class StoredTensor:
    name: str  # unique in its subgraph
    type: str
    shape: Shape
    signature: Shape
    data: Array | None  # bytes
    scales: Array
    zero_points: Array
    quantised_axis: int
    has_custom_quantisation: bool
    is_variable: bool
    sparsity: Sparsity | None
    blocks: Blocks | None = None


@dataclass(eq=False)
class Operator:
    kind: str
    name: str  # of its first output, since the format names no operators
    inputs: list[StoredTensor | None]
    outputs: list[StoredTensor]
    intermediates: list[StoredTensor]
    options: dict[str, Any]  # by the names of the schema's accessors

    @property
    def subgraph_indices(self) -> list[int]:
        return [value for name, value in self.options.items() if name.endswith("SubgraphIndex")]


@dataclass(eq=False)
class Subgraph:
    inputs: list[StoredTensor]
    outputs: list[StoredTensor]
    operators: list[Operator]


@dataclass
class StoredModel:
    subgraphs: list[Subgraph]
    signatures: dict[str, int]  # each one's subgraph
    entry: int = 0  # the subgraph that is imported

    @property
    def main(self) -> Subgraph:
        return self.subgraphs[self.entry]

    def called(self) -> list[Subgraph]:
        """The subgraphs that the main one calls, directly or not. Those of other signatures never run."""
        reached = [self.main]
        for subgraph in reached:
            indices = dict.fromkeys(index for op in subgraph.operators for index in op.subgraph_indices)
            reached += [self.subgraphs[at] for at in indices if self.subgraphs[at] not in reached]
        return reached[1:]
