"""What `--float16` would gain. The target has no model of time, so the speed-up is one that was measured."""

from collections.abc import Iterator

from edgesmith.ir import Graph, ops
from edgesmith.ir.tensor import FLOAT
from edgesmith.report.advice import Change, Gain
from edgesmith.report.limits import flash_bytes
from edgesmith.report.models import Report
from edgesmith.targets.opencl.spec import OpenClOptions

# The geometric mean over six image models on an H100. Launches bound the time of a much smaller one.
_TENSOR_CORE_SPEED_UP, _LEAST_MACS = 1.48, 5 * 10**7


def halving(graph: Graph, options: OpenClOptions, report: Report) -> Iterator[Change]:
    products = [node for node in ops.all_nodes(graph) if isinstance(node.op, ops.Conv | ops.Dense)]
    floats = [node for node in products if node.output.dtype == FLOAT and node.inputs[1].is_constant]
    if options.float16 or options.quantize or not floats:
        return
    halved = sum(x.nbytes for x in {node.inputs[1] for node in floats}) / sum(
        x.nbytes for x in graph.constants()
    )
    flash = flash_bytes(report)
    is_faster = report.hardware["mma"] and sum(node.macs for node in floats) >= max(
        _LEAST_MACS, graph.macs / 2
    )
    gain = Gain(
        time=_TENSOR_CORE_SPEED_UP if is_faster else None,
        flash=flash / (flash - halved * report.memory.weights_bytes / 2),
    )
    title, caveat = "Hold floats in 16 bits", "with outputs exact to about three digits"
    yield Change.of(title, "with --float16", gain, caveat, float16=True)
