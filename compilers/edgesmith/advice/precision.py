"""Changes of precision: narrower where that is faster or smaller, and wider where the output is far off."""

from collections.abc import Callable, Iterator

from edgesmith.advice import stand_ins
from edgesmith.advice.pricing import estimate_ms
from edgesmith.ir import DType, Graph, ops
from edgesmith.ir.tensor import FLOAT, INT8, INT16
from edgesmith.options import CompileOptions
from edgesmith.passes.packed.widen import has_packed_weights
from edgesmith.report.advice import Change, Gain
from edgesmith.report.limits import estimated_step_ms, flash_bytes, ram_bytes
from edgesmith.report.models import Report, StepInfo
from edgesmith.report.score import is_nearness, is_share
from edgesmith.targets.base import Hardware, Target

# Gives the model quantised on made-up samples, or None if it cannot be.
Draft = Callable[[], Graph | None]

_ACCURACY = "at some cost in accuracy"
# With less of the work in the wider type, the estimate is not worth its time.
_LEAST_SHARE = 0.1
# About what requantising adds to a build's code and tables.
_FURTHER_CODE_BYTES = 2500
# A quantised loop keeps its state in 16 bits, at a cost that stand-ins miss. A smaller gain may turn out a loss.
_LEAST_IN_LOOPS = 2
# In less RAM, the scratch and padding of integer kernels may outweigh the smaller tensors.
_LEAST_RAM_BYTES = 2**15
# Up to this size, quantising a model on one sample takes a few tenths of a second.
_DRAFT_MACS, _DRAFT_WEIGHT_BYTES = 10**6, 2**18


def restoring(report: Report, options: CompileOptions) -> Change:
    """For a build whose output is far from the float model's."""
    if options.weights == "int4":
        expected = "an SNR about 24 dB higher, for twice the weights"
        return Change.of("Use 8-bit weights", "with --weights int8", Gain(), expected, weights="int8")
    if options.weights:
        return Change.of(
            "Keep the weights float", "without --weights", Gain(), "the float model's output", weights=None
        )
    if options.quantize != "auto":
        expected = "an SNR of about 20 dB or more, for more time in the layers that it widens"
        flags = "with --quantize auto"
        return Change.of("Mix precisions", flags, Gain(), expected, quantize="auto")
    score = report.quantisation.score if report.quantisation else None
    expected = (
        f"{_bounded_loss(score.quantised_score.metric if score else None)}, for more time in wider layers"
    )
    flags = "with --max-accuracy-drop 1%"
    return Change.of("Bound the loss", flags, Gain(), expected, max_accuracy_drop=0.01)


def _bounded_loss(metric: str | None) -> str:
    """What a drop of 1% allows. Without a score, the data decide which metric it will be."""
    if metric is None:
        return "a score within 1% of the float model's"
    if not is_share(metric):
        return f"{metric} at most 1% above the float model's"
    if is_nearness(metric):
        return f"{metric} within 0.01 of an exact match"
    return f"a point of {metric} lost at most"


def narrowing(
    report: Report, graph: Graph, options: CompileOptions, target: Target[Hardware], in_int8: Draft
) -> Iterator[Change]:
    """Nothing where a search chose the wider layers, since those are the price of the accuracy."""
    if options.quantize == "auto" or options.max_accuracy_drop is not None:
        return
    if has_packed_weights(graph):  # stand-ins do not price those, and --quantize would first widen them
        return
    wide = INT16 if options.quantize == "int16" and not options.keep_float else FLOAT
    stays_int16 = graph.is_classical or (options.quantize == "int16" and wide == FLOAT)
    narrow = INT16 if stays_int16 else INT8
    is_done = wide == narrow or (options.quantize == "int8" and not options.keep_float)
    if is_done:
        return
    if _is_small(report, graph, options, target) and (draft := in_int8()):
        gain = _drafted_gain(report, draft, options, target)
    else:
        gain = _gain(report, graph, options, target, wide, narrow)
    if not gain:
        return
    if options.keep_float:
        title = "Quantise the layers that were kept float"
        yield Change.of(title, "without --keep-float", gain, _ACCURACY, keep_float=[])
        return
    if options.quantize:
        yield Change.of("Use 8-bit activations", "with --quantize int8", gain, _ACCURACY, quantize="int8")
        return
    title, flags = "Quantise the float layers", "with --quantize auto --calibration DATA"
    change = Change.of(title, flags, gain, "or less if accuracy needs wider layers", quantize="auto")
    yield change.model_copy(update={"needs_calibration": True})


def _is_small(report: Report, graph: Graph, options: CompileOptions, target: Target[Hardware]) -> bool:
    """A small float model on a microcontroller. Fusion, scratch and tables decide its gain; stand-ins miss them."""
    return (
        not (options.quantize or graph.is_classical)
        and target.part_size(target.hardware(options.hardware)).part_class == "microcontroller"
        and 0 < report.macs <= _DRAFT_MACS
        and report.memory.weights_bytes <= _DRAFT_WEIGHT_BYTES
        and any(node.macs and node.outputs[0].is_float for node in ops.all_nodes(graph))
    )


def _drafted_gain(
    report: Report, draft: Graph, options: CompileOptions, target: Target[Hardware]
) -> Gain | None:
    """The code is taken to stay as large."""
    if not (costs := target.node_costs(draft, options)) or not (ms := sum(costs.host.values())):
        return None
    ms *= _slowdown_in_budget(report, options, FLOAT.itemsize)
    ram = None if options.ram else target.estimate_ram(draft, options)
    flash = report.memory.code_bytes + stand_ins.constant_bytes(draft)
    return Gain(
        time=sum(estimated_step_ms(report)) / ms,
        ram=ram_bytes(report) / ram if ram else None,
        flash=flash_bytes(report) / flash,
    )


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
    if not (ms := estimate_ms(stand_ins.merged(narrowed, options.pins), options, target)):
        return None
    ms *= _slowdown_in_budget(report, options, wide.itemsize / narrow.itemsize)
    saved = share_saved * report.memory.weights_bytes - _FURTHER_CODE_BYTES
    is_recurrent = any(load.in_region and load.node.macs for load in loads)
    # An accelerator's memories, a budget and a loop's own plan each make RAM follow other rules.
    is_plain = not (kept or report.placement or options.ram or is_recurrent)
    is_plain &= ram_bytes(report) >= _LEAST_RAM_BYTES
    gain = Gain(
        time=sum(times) / (kept + ms),
        ram=_ram_shrinking(report, wide.itemsize / narrow.itemsize) if is_plain else None,
        flash=flash / (flash - saved) if share_saved > 0 else None,
    )
    return None if is_recurrent and max(gain.time or 1, gain.flash or 1) < _LEAST_IN_LOOPS else gain


def _ram_shrinking(report: Report, factor: float) -> float | None:
    """Of the most bytes alive at once, if tensors shrink by this factor and scratch stays."""

    def peak(factor: float) -> float:
        alive = [0.0] * len(report.steps)
        for buffer in report.memory.buffers:
            for at in range(max(buffer.first_step, 0), min(buffer.last_step + 1, len(alive))):
                alive[at] += buffer.bytes / (1 if buffer.kind == "scratch" else factor)
        return max(alive)

    return peak(1) / after if (after := peak(factor)) else None


def _holds(report: Report, step: StepInfo, dtype: DType) -> bool:
    graph = report.graph
    nodes = (inner for at in step.nodes for inner in graph.nodes[at].with_inner())
    tensors = (graph.tensors[at] for node in nodes for at in (*node.inputs, *node.outputs))
    return any(x.dtype == dtype.name and not x.constant for x in tensors)


def _slowdown_in_budget(report: Report, options: CompileOptions, shrinking: float) -> float:
    """What the RAM budget would still cost, with tensors so many times smaller."""
    room = (options.ram or 0) * shrinking
    return min((point.relative_time for point in report.trade_off if point.arena_bytes <= room), default=1)
