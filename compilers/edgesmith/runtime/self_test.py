"""The test vectors that a bundle checks itself against."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from edgesmith.codegen.loops import Status
from edgesmith.errors import BoundError, BundleError, DataError
from edgesmith.ir import Array, Graph, ops
from edgesmith.ir.interpreter import at_bounds, interpret, true_part
from edgesmith.ir.ops.packed import Activations
from edgesmith.ir.ranges import LAST_ROW_ONLY, sample_sizes
from edgesmith.ir.seeded import seeded_array
from edgesmith.ir.tensor import FLOAT
from edgesmith.report.models import PortInfo, Report
from edgesmith.runtime.size_interface import SizeInterface

VECTORS_HEADER = "example_vectors.h"

# As shares of an output's range. Float sums depend on their order; where a computed float is then quantised,
# that difference can become a whole step, and grow from there.
FLOAT_TOLERANCE = 1e-3
MIXED_TOLERANCE = 5e-2
DOUBLE_TOLERANCE = 1e-9


@dataclass(frozen=True)
class TestVectors:
    inputs: list[Array]
    outputs: list[Array]  # by the reference interpreter
    tolerances: list[float]
    failure: Status | None = None  # what a run must return, in place of any output
    sizes: list[int] | None = (
        None  # to set, if the network has ranges. The arrays then have their true shapes
    )


def make_vectors(graph: Graph, least_tolerance: float = 0.0, float_tolerance: float = 0.0) -> TestVectors:
    """`least_tolerance` is for a device that rounds quantised values in its own way, and `float_tolerance` floats."""
    results: dict[str, Array] | Status
    for sizes, inputs in _candidates(graph):  # noqa: B007
        if not isinstance(results := _outcome(graph, inputs), str):
            break
    arrays = [inputs[port.name] for port in graph.model_inputs]
    if isinstance(results, str):
        return TestVectors(arrays, [], [], results, sizes)
    nodes = list(ops.all_nodes(graph))
    made = {y for node in nodes for y in node.outputs}
    mixed = any(isinstance(node.op, ops.Quantize) and node.inputs[0] in made for node in nodes)
    mixed |= any(isinstance(x.op, ops.PackedDense) and x.op.activations != Activations.FLOAT for x in nodes)
    is_quantised = any(tensor.quant for tensor in made)
    # One float32 tensor anywhere limits the precision of all that follows it.
    rough = any(tensor.dtype == FLOAT for tensor in made)
    # A rounding to a narrower float can turn any difference into a whole step of that type.
    steps = [float(node.op.info.eps) for node in nodes if isinstance(node.op, ops.RoundFloat)]
    float_share = max([FLOAT_TOLERANCE if rough else DOUBLE_TOLERANCE, float_tolerance, *steps])
    tolerances = []
    for port in graph.outputs:
        values = results[port.name].astype(np.float64)
        finite = values[np.isfinite(values)]
        extent = max(np.ptp(finite), np.abs(finite).max()) if finite.size else 0.0
        inexact = port.tensor.is_float or (mixed and port.tensor.quant is not None)
        share = (MIXED_TOLERANCE if mixed else float_share) if inexact else 0.0
        if is_quantised and (port.tensor.is_float or port.tensor.quant):
            share = max(share, least_tolerance)
        tolerances.append(float(extent) * share)
    return TestVectors(arrays, [results[port.name] for port in graph.outputs], tolerances, None, sizes)


def seeded_run(graph: Graph, share: float | None = None) -> tuple[list[int] | None, dict[str, Array]]:
    """For a first run: the sizes to set, if it has ranges, and an array for each port. See `sample_sizes`."""
    generator, interface = np.random.default_rng(0), SizeInterface(graph)
    kept = {x.name: int(s.initial[0]) for x in graph.ranges for s in graph.states if s.current is x.tensor}
    sizes = sample_sizes(graph.ranges, kept | {LAST_ROW_ONLY: 0}, share)
    names = {x.tensor: x.name for x in graph.ranges}
    inputs = {
        port.name: np.array([sizes[names[port.tensor]]])
        if port.tensor in names
        else seeded_array(replace(port.tensor, shape=port.held_shape(sizes)), generator)
        for port in graph.inputs
    }
    return [sizes[interface.ranges[at].name] for at in interface.given] if graph.ranges else None, inputs


def _candidates(graph: Graph) -> Iterator[tuple[list[int] | None, dict[str, Array]]]:
    """A short run keeps the vectors small, but a model may need a longer one."""
    for share in (None, 1.0) if graph.ranges else (None,):
        sizes, inputs = seeded_run(graph, share)
        yield sizes, inputs
        # Noise can pass a bound that real data keeps to, as when every box of a detector scores.
        zeros = {x.name: np.full_like(inputs[x.name], x.tensor.zero_point) for x in graph.model_inputs}
        yield sizes, inputs | zeros


def read_vectors(header: bytes, report: Report) -> TestVectors:
    """Back from a bundle's header, which has none for a port without elements and does not say why a run fails."""

    def arrays(prefix: bytes, ports: list[PortInfo]) -> list[Array]:
        texts = re.findall(rb"unsigned char %b\d+\[\] =([^;]*);" % prefix, header)
        held = [port.held for port in ports if all(port.held.shape)]
        return [
            np.frombuffer(text.translate(None, b'"\r\n').decode("unicode_escape").encode("latin-1"), x.dtype)
            .reshape(numbers(b"%b%d_shape" % (prefix, at)) or x.shape)
            for at, (text, x) in enumerate(zip(texts, held, strict=True))
        ]  # fmt: skip

    def numbers(name: bytes) -> list[int] | None:
        found = re.search(rb"#define %b (.*)" % name.upper(), header)
        return found and [int(text) for text in re.findall(rb"\d+", found[1])]

    try:
        inputs = arrays(b"input", report.inputs)
        tolerances = [float(text) for text in re.findall(rb"tolerance\d+ = (.*?)f?;", header)]
        if not tolerances and any(all(port.held.shape) for port in report.outputs):
            return TestVectors(inputs, [], [], "ES_BAD_INDEX", numbers(b"sizes_to_set"))
        return TestVectors(
            inputs, arrays(b"expected", report.outputs), tolerances, None, numbers(b"sizes_to_set")
        )
    except ValueError:
        raise BundleError(f"The bundle's {VECTORS_HEADER} is damaged. Compile the model again.") from None


def _outcome(graph: Graph, inputs: dict[str, Array]) -> dict[str, Array] | Status:
    try:
        outputs = interpret(graph, at_bounds(graph, inputs))
    except DataError as error:
        return "ES_BOUND_REACHED" if isinstance(error, BoundError) else "ES_BAD_INDEX"
    return outputs | {port.name: true_part(port, outputs) for port in graph.outputs if port.ranges}
