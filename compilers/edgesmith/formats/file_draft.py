"""What the formats share when they describe a file's own graph."""

import graphlib
import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from edgesmith.errors import EdgesmithError
from edgesmith.formats.checks import NodeFault, require_node_count
from edgesmith.ir import Array
from edgesmith.report.file_graph import FileGraph, FileNode, FileTensor, ModelFile
from edgesmith.report.histograms import histogram

UNKNOWN_OPERATOR = "The operator is not supported."
LONGEST_TEXT = 1000
MOST_ITEMS = 64  # of a list in an attribute
# A constant shows its first values: all constants share the total, within these bounds for each.
_VALUES_IN_TOTAL, _FEWEST_VALUES, _MOST_VALUES = 50_000, 4, 256
_FEWEST_FOR_HISTOGRAM = 17


def text(value: Any) -> str:
    """An attribute's value, cut if it is long."""
    if isinstance(value, list | tuple):
        more = f", … ({len(value):,} in all)" if len(value) > MOST_ITEMS else ""
        return f"[{', '.join(map(text, value[:MOST_ITEMS]))}{more}]"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.7g}"
    shown = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return shown if len(shown) <= LONGEST_TEXT else f"{shown[:LONGEST_TEXT]}…"


def sentence(reason: str) -> str:
    return f"{reason[:1].upper()}{reason[1:].removesuffix('.')}."


class Refusals(dict[tuple[str, str], str]):
    """Reasons, by a node's name and operator."""

    @contextmanager
    def at(self, name: str, kind: str) -> Iterator[None]:
        """Notes an error of this node's translation, or of a node that it calls, and goes on."""
        try:
            yield
        except EdgesmithError as error:
            fault = error.__cause__
            fault = fault if isinstance(fault, NodeFault) else NodeFault(name, kind, str(error))
            self.setdefault((fault.name, fault.kind), sentence(fault.reason))


class GraphDraft:
    def __init__(self, name: str, index: int) -> None:
        self.graph = FileGraph(name=name, tensors=[], nodes=[], inputs=[], outputs=[])
        self.index = index
        self.numbers: dict[Hashable, int] = {}

    def add(self, key: Hashable, tensor: FileTensor) -> int:
        self.numbers[key] = len(self.graph.tensors)
        self.graph.tensors.append(tensor)
        return self.numbers[key]

    def number(self, keys: Iterable[Any], make: Callable[[Any], FileTensor]) -> list[int]:
        """The tensors' indices. Each is made when it is first asked for."""
        return [self.numbers[key] if key in self.numbers else self.add(key, make(key)) for key in keys]


class FileDraft:
    def __init__(self, format_name: str) -> None:
        self.format = format_name
        self.graphs: list[FileGraph] = []
        self.properties: dict[str, Any] = {}
        self.notes: list[str] = []
        self._first_values: list[tuple[FileTensor, Array]] = []

    def new_graph(self, name: str) -> GraphDraft:
        draft = GraphDraft(name, len(self.graphs))
        self.graphs.append(draft.graph)
        return draft

    def show_values(self, tensor: FileTensor, values: Array) -> None:
        self._first_values.append((tensor, values.flat[:_MOST_VALUES]))
        if values.size >= _FEWEST_FOR_HISTOGRAM and values.dtype.kind not in "OSUc":
            # NumPy does not know the narrow types of ml_dtypes as numbers.
            is_plain = values.dtype.kind in "iub" or values.dtype.name in ("float32", "float64")
            tensor.histogram = histogram(0, values if is_plain else values.astype("float32"))

    def finish(self) -> ModelFile:
        require_node_count(sum(len(graph.nodes) for graph in self.graphs))
        shown = max(_FEWEST_VALUES, _VALUES_IN_TOTAL // max(1, len(self._first_values)))
        for tensor, values in self._first_values:
            more = ", …" if _size(tensor) > len(values[:shown]) else ""
            tensor.values = ", ".join(map(text, values[:shown].tolist())) + more
        stored: list[FileTensor] = []
        for graph in self.graphs:
            graph.nodes = _in_order(graph.nodes)
            # The value of an ONNX Constant belongs to its node, and a subgraph's input to the graph around it.
            others = {*graph.inputs, *(at for node in graph.nodes for at in node.outputs)}
            stored += [x for at, x in enumerate(graph.tensors) if x.constant and at not in others]
            for at, tensor in enumerate(graph.tensors):
                if tensor.histogram:
                    tensor.histogram.tensor = at
        self._refuse_callers()
        return ModelFile(
            format=self.format,
            parameters=sum(map(_size, stored)),
            weights_bytes=sum(tensor.size_bytes or 0 for tensor in stored),
            operators=dict(Counter(node.op for graph in self.graphs for node in graph.nodes).most_common()),
            properties={name: text(value) for name, value in self.properties.items() if value},
            notes=self.notes,
            graphs=self.graphs,
        )

    def _refuse_callers(self) -> None:
        callers: dict[int, list[tuple[int, FileNode, str]]] = {}
        for at, graph in enumerate(self.graphs):
            for node in graph.nodes:
                for call in node.calls or ():
                    callers.setdefault(call.graph, []).append((at, node, call.role))
        refused = [at for at, graph in enumerate(self.graphs) if any(node.refusal for node in graph.nodes)]
        for index in refused:
            for at, node, role in callers.pop(index, ()):
                node.refusal = node.refusal or f"A node in its {role} is refused."
                refused.append(at)


def _size(tensor: FileTensor) -> int:
    return math.prod(size for size in tensor.shape or () if isinstance(size, int))


def _in_order(nodes: list[FileNode]) -> list[FileNode]:
    """The file's order, unless a node there comes before one that it reads."""
    makers = {tensor: at for at, node in enumerate(nodes) for tensor in node.outputs}
    before: list[Sequence[int]] = [[makers[x] for x in node.inputs if x in makers] for node in nodes]
    if all(maker < at for at, read in enumerate(before) for maker in read):
        return nodes
    try:
        return [nodes[at] for at in graphlib.TopologicalSorter(dict(enumerate(before))).static_order()]
    except graphlib.CycleError:
        return nodes
