"""Changes of precision: narrower where that is faster or smaller, and wider where the output is far off."""

from collections.abc import Iterator

from edgesmith.advice import stand_ins
from edgesmith.ir import DType, Graph
from edgesmith.ir.tensor import FLOAT, INT8, INT16
from edgesmith.options import CompileOptions
from edgesmith.report.advice import Change, Gain
from edgesmith.report.limits import estimated_step_ms, flash_bytes
from edgesmith.report.models import Report, StepInfo
from edgesmith.targets.base import Hardware, Target

_ACCURACY = "at some cost in accuracy"
# With less of the work in the wider type, the estimate is not worth its time.
_LEAST_SHARE = 0.1
# About what requantising adds to a build's code and tables.
_FURTHER_CODE_BYTES = 2500
# A quantised loop keeps its state in 16 bits, at a cost that stand-ins miss. A smaller gain may turn out a loss.
_LEAST_IN_LOOPS = 2


def restoring(options: CompileOptions) -> Change:
    """For a build whose output is far from the float model's."""
    if options.quantize != "auto":
        expected = "an SNR of about 20 dB or more, for more time in the layers that it widens"
        flags = "with --quantize auto"
        return Change.of("Mix precisions", flags, Gain(), expected, quantize="auto")
    expected = "a point lost at most, for more time in the layers that stay float"
    flags = "with --max-accuracy-drop 1%"
    return Change.of("Bound the loss", flags, Gain(), expected, max_accuracy_drop=0.01)


def narrowing(
    report: Report, graph: Graph, options: CompileOptions, target: Target[Hardware]
) -> Iterator[Change]:
    """Nothing where a search chose the wider layers, since those are the price of the accuracy."""
    if options.quantize == "auto" or options.max_accuracy_drop is not None:
        return
    wide = INT16 if options.quantize == "int16" and not options.keep_float else FLOAT
    stays_int16 = graph.is_classical or (options.quantize == "int16" and wide == FLOAT)
    narrow = INT16 if stays_int16 else INT8
    is_done = wide == narrow or (options.quantize == "int8" and not options.keep_float)
    if is_done or not (gain := _gain(report, graph, options, target, wide, narrow)):
        return
    if options.keep_float:
        title = "Quantise the layers that were kept float"
        yield Change.of(title, "without --keep-float", gain, _ACCURACY, keep_float=[])
        return
    is_float = not options.quantize
    title = "Quantise the float layers" if is_float else "Use 8-bit activations"
    flags = "with --quantize int8" + " --calibration DATA" * is_float
    change = Change.of(title, flags, gain, _ACCURACY, quantize="int8")
    yield change.model_copy(update={"needs_calibration": is_float})


def _gain(
    report: Report,
    graph: Graph,
    options: CompileOptions,
    target: Target[Hardware],
    wide: DType,
    narrow: DType,
) -> Gain | None:
    """Of narrowing every layer that holds `wide` values."""
    times = estimated_step_ms(report)
    loads = [load for load in stand_ins.workloads(graph) if stand_ins.holds(load.node, wide)]
    if not times or not any(load.node.macs and load.node.output.dtype == wide for load in loads):
        return None
    kept = sum(ms for step, ms in zip(report.steps, times, strict=True) if not _holds(report, step, wide))
    flash = flash_bytes(report)
    share_saved = stand_ins.constant_bytes_saved(graph, wide) / (
        sum(x.nbytes for x in graph.constants()) or 1
    )
    if kept > (1 - _LEAST_SHARE) * sum(times) and share_saved < _LEAST_SHARE:
        return None
    narrowed = [load._replace(node=node) for load in loads if (node := stand_ins.stand_in(load.node, narrow))]
    if not (ms := target.estimate_ms(stand_ins.merged(narrowed, options.pins), options)):
        return None
    ms *= _slowdown_in_budget(report, options, wide.itemsize / narrow.itemsize)
    saved = share_saved * report.memory.weights_bytes - _FURTHER_CODE_BYTES
    gain = Gain(time=sum(times) / (kept + ms), flash=flash / (flash - saved) if share_saved > 0 else None)
    is_recurrent = any(load.in_region and load.node.macs for load in loads)
    return None if is_recurrent and max(gain.time or 1, gain.flash or 1) < _LEAST_IN_LOOPS else gain


def _holds(report: Report, step: StepInfo, dtype: DType) -> bool:
    graph = report.graph
    nodes = (inner for at in step.nodes for inner in graph.nodes[at].with_inner())
    tensors = (graph.tensors[at] for node in nodes for at in (*node.inputs, *node.outputs))
    return any(x.dtype == dtype.name and not x.constant for x in tensors)


def _slowdown_in_budget(report: Report, options: CompileOptions, shrinking: float) -> float:
    """What the RAM budget would still cost, with tensors so many times smaller."""
    room = (options.ram or 0) * shrinking
    return min((point.relative_time for point in report.trade_off if point.arena_bytes <= room), default=1)
