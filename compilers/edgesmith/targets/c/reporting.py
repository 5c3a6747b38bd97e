"""Fills a build report from a plan."""

from collections.abc import Callable, Sequence

from edgesmith.codegen.kernel import Kernel
from edgesmith.ir import Graph
from edgesmith.kernels.selection import LowMemoryKernel
from edgesmith.memory.plan import Plan
from edgesmith.options import CompileOptions
from edgesmith.report.models import StepInfo, TradeOffPoint
from edgesmith.report.sections import BuildSection
from edgesmith.schedule.block import Block, MachineModel
from edgesmith.schedule.channels import is_part
from edgesmith.schedule.frame_front import prepares_pixels
from edgesmith.targets.base import Build, Hardware, Request
from edgesmith.targets.c.builder import BuiltNetwork
from edgesmith.targets.c.range_timing import RangeTiming
from edgesmith.targets.c.regions import own_kernels, region_buffers
from edgesmith.targets.c.row_input import ReadRows
from edgesmith.targets.reporting import build_report, memory_info, node_ids, step_info

STACK_LIMIT = 4096


def bundle_of(
    built: BuiltNetwork,
    ported: Graph,
    target: str,
    hardware: Hardware,
    machine: MachineModel,
    request: Request,
    notes: Sequence[str],
    cycles: Callable[[Block[Kernel]], int | None],
    **sections: BuildSection,
) -> Build:
    """`ported` is the graph that still has its empty ports, and `notes` are the target's own."""
    plan, graph, options = built.plan, built.plan.graph, request.options
    files = built.library | built.sources.rest()
    # Before the code's size is read, since that waits for the C compiler, which runs meanwhile.
    curve = trade_off(built) if options.optimize else []
    memory = memory_info(
        plan,
        level="ram",
        alignment=machine.alignment,
        weights_bytes=built.weights_bytes,
        code_bytes=built.code_bytes,
        stack_bytes=built.stack_bytes,
        constants=built.constants,
        inside=region_buffers(plan),
    )
    steps = step_infos(plan, options, cycles)
    timing = RangeTiming(plan, steps, getattr(hardware, "clock_mhz", None)) if graph.ranges else None
    if timing:
        steps, notes = timing.marked_steps(), [*notes, *timing.notes()]
    report = build_report(
        plan,
        ported,
        target,
        hardware,
        request,
        memory=memory,
        trade_off=curve,
        steps=steps,
        ranges=timing.ranges() if timing else [],
        notes=[*graph.notes, *built.search.scheduler.notes, *notes, *memory_notes(built)],
        prologue_steps=plan.prologue_steps,
        files=sorted(files),
        self_test_id=built.sources.self_test_id,
        **sections,
    )
    return Build(files, report)


def memory_notes(built: BuiltNetwork) -> list[str]:
    notes = []
    kernels = list(own_kernels(built.plan))
    if plain := sum(isinstance(kernel, LowMemoryKernel) for kernel in kernels):
        notes.append(
            f"To fit the RAM, {plain} of {len(kernels)} layers run as plain loops, which are much slower than "
            "tuned kernels. A little more RAM may keep them: see trade_off in report.json."
        )
    if built.stack_bytes >= STACK_LIMIT:
        notes.append(f"A run needs {built.stack_bytes:,} bytes of stack, more than the usual 4 KB.")
    return notes


def trade_off(built: BuiltNetwork) -> list[TradeOffPoint]:
    plans = built.search.curve(built.plan)
    fastest = min(plan.cycles for plan in plans)
    return [
        TradeOffPoint(
            arena_bytes=plan.arena_bytes,
            relative_time=round(plan.cycles / fastest, 3) if fastest else 1,
            chosen=plan is built.plan,
        )
        for plan in plans
    ]


def step_infos(
    plan: Plan[Kernel], options: CompileOptions, cycles: Callable[[Block[Kernel]], int | None]
) -> list[StepInfo]:
    ids, infos = node_ids(plan.graph), []
    directed = {source for directive in plan.graph.directives for source in directive.sources}
    for step in plan.steps:
        block = step.block
        nodes = [node for layer in block.layers for node in layer.nodes]
        labels = dict.fromkeys(kernel.label_for(block.rows(kernel)) for kernel in block.kernels)
        infos.append(
            step_info(
                block.layers,
                ids,
                kernel=", ".join(labels),
                macs=sum(node.macs for node in nodes),
                reason=_reason(
                    block,
                    options,
                    any(directed.intersection(node.sources) for node in nodes),
                    bool(plan.regions),
                ),
                estimated_cycles=cycles(block),
            )
        )
    return infos


def _reason(block: Block[Kernel], options: CompileOptions, directed: bool, has_regions: bool) -> str:
    reasons = []
    if block.stream:
        why = "to fit the RAM regions" if has_regions else "to stay in the cache"
        why = f"to fit {options.ram:,} bytes of RAM" if options.ram else why
        is_front = any(map(prepares_pixels, block.layers))
        why = "so that the frame is never converted whole" if is_front and not options.ram else why
        why = "as a directive asks" if directed else why
        why = "as the input arrives" if any(isinstance(x.head.op, ReadRows) for x in block.layers) else why
        reasons.append(f"Split into stripes of {block.height} row{'s' * (block.height > 1)}, {why}.")
        if whole := sum(layer.output.nbytes for layer in block.layers[:-1]):
            held = (
                "one pool holds the live rows of"
                if block.pool
                else f"{sum(block.line_bytes):,} bytes of rows stand for"
            )
            reasons.append(f"Fused, so that {held} {whole:,} {'bytes ' * bool(block.pool)}of tensors.")
    if block.cores > 1:
        how = "Its rows are spread over" if len(block.kernels) == 1 else "Its independent layers share"
        how = "Its kernel divides its work among" if block.parts > 1 else how
        reasons.append(f"{how} {block.cores} cores.")
    if any(is_part(y) for layer in block.layers for y in layer.outputs):
        why = "the cores can share the layer" if block.cores > 1 else "the whole tensor never exists"
        reasons.append(f"Split by channels, so that {why}.")
    if block.reuses:
        reasons.append("Its output overwrites the input that it has finished with.")
    if any(len(layer.nodes) > 1 for layer in block.layers):
        reasons.append("Element-wise operators are fused, which saves a pass over memory each.")
    return " ".join([*reasons, *dict.fromkeys(kernel.reason for kernel in block.kernels if kernel.reason)])
