"""A graph with a histogram of each constant's values."""

import numpy as np
from pydantic import Field

from edgesmith.ir import Array, Graph
from edgesmith.report.graph import graph_info, numbered_tensors
from edgesmith.report.models import GraphInfo
from edgesmith.report.record import Record

BINS = 32
# Values are widened to float64 this many at a time.
_CHUNK = 1 << 20


class Histogram(Record):
    """Of a constant's finite values as they are stored: integers, if it is quantised."""

    tensor: int = Field(description="An index into the graph's tensors.")
    low: float
    high: float
    mean: float
    deviation: float
    zeros: int
    counts: list[int] = Field(description="In equal steps from low to high.")


class GraphView(Record):
    graph: GraphInfo
    histograms: list[Histogram]


class CompiledGraphs(Record):
    imported: GraphView
    optimised: GraphView


def graph_view(graph: Graph) -> GraphView:
    numbers = numbered_tensors(graph)
    found = (histogram(numbers[tensor], tensor.value) for tensor in graph.constants())
    return GraphView(graph=graph_info(graph), histograms=[each for each in found if each])


def histogram(tensor: int, values: Array) -> Histogram | None:
    flat = values.ravel(order="K")
    if flat.size and flat.dtype.kind == "f" and not np.isfinite([flat.min(), flat.max()]).all():
        flat = flat[np.isfinite(flat)]
    if not flat.size:
        return None
    low, high = float(flat.min()), float(flat.max())
    bins = BINS if flat.dtype.kind == "f" else min(BINS, int(high - low) + 1)
    bins = bins if high > low else 1
    counts, total, squares = np.zeros(bins, np.int64), 0.0, 0.0
    for start in range(0, flat.size, _CHUNK):
        above = flat[start : start + _CHUNK].astype(np.float64) - low
        total += float(above.sum())
        squares += float(np.square(above).sum())
        places = (above * (bins / (high - low or 1))).astype(np.intp)
        counts += np.bincount(np.minimum(places, bins - 1), minlength=bins)
    mean = total / flat.size
    return Histogram(
        tensor=tensor,
        low=low,
        high=high,
        mean=low + mean,
        deviation=max(squares / flat.size - mean**2, 0) ** 0.5,
        zeros=flat.size - int(np.count_nonzero(flat)),
        counts=counts.tolist(),
    )
