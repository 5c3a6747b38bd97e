"""What a model's graph shows of the data that it takes and of the classes that it gives."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from edgesmith.datasets.channels import FirstLayer, first_layers
from edgesmith.datasets.ranged import RangedAxes, RangedAxis
from edgesmith.datasets.thresholds import PROBABILITY_THRESHOLD, described_threshold, threshold_of
from edgesmith.ir import Graph
from edgesmith.ir.ranges import AnyRange
from edgesmith.ir.text import Vocabulary
from edgesmith.report.graph import graph_info, port_info, source_info
from edgesmith.report.models import GraphInfo, PortInfo, Report, TensorInfo


@dataclass(frozen=True)
class Conventions:
    """How a model reads its inputs and reports its classes. The defaults suit one whose graph is unknown."""

    first_layers: Mapping[str, FirstLayer] = field(default_factory=dict)
    output: TensorInfo | None = None  # the first, which gives the class
    threshold: float | None = PROBABILITY_THRESHOLD  # a lone score above it is class 1; None if unknown
    ranked: int | None = None  # where the output is the place of the best score: how many scores there were
    sequences: frozenset[str] = frozenset()  # a stateless bundle's inputs whose first axis is no batch
    vocabularies: Mapping[str, Vocabulary] = field(default_factory=dict)  # of the inputs that are text
    takes_missing: bool = False  # it has trees or an imputer, which give NaN a meaning
    classes: tuple[str, ...] = ()  # as the model's file or a bundle's header names them
    sample_rate: int | None = None
    tokenizer: bytes | None = None  # that a bundle carries
    ranges: Mapping[str, RangedAxes] = field(default_factory=dict)  # of the inputs that have any

    @classmethod
    def of_graph(cls, graph: Graph) -> Self:
        inputs = [port_info(port, 0) for port in graph.model_inputs]
        output = source_info(graph.outputs[0]) if graph.outputs else None
        classes = graph.outputs[0].classes if graph.outputs else ()
        own = cls._of(graph_info(graph), inputs, output, score_threshold(graph))
        return replace(own, classes=classes, ranges=_ranged_axes(inputs, graph.ranges))

    @classmethod
    def of_report(cls, report: Report) -> Self:
        output, threshold = report.outputs[0].source, report.score_threshold
        if threshold is None and _may_be_lone(output.shape):
            threshold = described_threshold(report.graph, {})
        sequences = (x.source.name for x in report.inputs if not (x.has_batch or report.memory.state_bytes))
        return replace(
            cls._of(report.graph, report.inputs, output, threshold),
            sequences=frozenset(sequences),
            classes=tuple(report.outputs[0].classes),
            ranges=_ranged_axes(report.inputs, report.ranges),
        )

    @classmethod
    def _of(
        cls, graph: GraphInfo, inputs: Sequence[PortInfo], output: TensorInfo | None, threshold: float | None
    ) -> Self:
        return cls(
            first_layers(graph, inputs),
            output,
            threshold,
            _ranked(graph),
            vocabularies={x.source.name: Vocabulary(x.labels) for x in inputs if x.labels},
            sample_rate=next((x.sample_rate for x in inputs if x.sample_rate), None),
            takes_missing=any(
                node.op == "Forest" or (node.op == "Eq" and len(set(node.inputs)) == 1)
                for node in graph.nodes
            ),
        )

    def class_count(self, batch: int) -> int | None:
        """How many classes the model numbers from 0. None if it names them itself, or is not known."""
        if self.output is None:
            return None
        scores = math.prod(self.output.shape) // batch
        if scores > 1:
            return scores
        return 2 if np.dtype(self.output.dtype).kind in "fb" or self.output.scale else self.ranked


def _ranged_axes(inputs: Sequence[PortInfo], ranges: Sequence[AnyRange]) -> dict[str, RangedAxes]:
    axes = {each.name: RangedAxis(each.name, each.low) for each in ranges}
    sources = (port.source for port in inputs if port.source.ranges)
    return {x.name: {at: axes[name] for at, name in enumerate(x.ranges) if name is not None} for x in sources}


def score_threshold(graph: Graph) -> float | None:
    """The threshold of a lone score, as a bundle's report records it."""
    return threshold_of(graph) if graph.outputs and _may_be_lone(graph.outputs[0].source.shape) else None


def _may_be_lone(shape: Sequence[int]) -> bool:
    """Whether the output could hold a single score for each item of a batch: at most one axis is longer than 1."""
    return sum(size > 1 for size in shape) <= 1


def _ranked(graph: GraphInfo) -> int | None:
    producers = {node.output: node for node in graph.nodes}
    node = producers.get(graph.outputs[0]) if graph.outputs else None
    while node and node.op in ("Cast", "Reshape", "Slice", "Copy"):
        node = producers.get(node.inputs[0])
    if node is None or node.op not in ("ArgMax", "ArgMin", "ArgSort"):
        return None
    return graph.tensors[node.inputs[0]].shape[int(node.attributes.get("axis", -1))]
