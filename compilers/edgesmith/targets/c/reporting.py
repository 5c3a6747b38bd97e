"""Fills a build report from a plan."""

import importlib.metadata
from collections.abc import Callable, Sequence

from edgesmith.codegen.kernel import Kernel
from edgesmith.ir import Graph, Node
from edgesmith.ir.rewrite import joined_sources
from edgesmith.kernels.selection import LowMemoryKernel
from edgesmith.memory.plan import Plan
from edgesmith.options import CompileOptions
from edgesmith.report.graph import graph_info, operator_name, port_info
from edgesmith.report.models import BufferInfo, MemoryInfo, PartitionInfo, Report, StepInfo, TradeOffPoint
from edgesmith.schedule.block import Block, MachineModel
from edgesmith.schedule.channels import is_part
from edgesmith.targets.base import Build, Hardware, Request
from edgesmith.targets.c.builder import BuiltNetwork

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
) -> Build:
    """`ported` is the graph that still has its empty ports, and `notes` are the target's own."""
    plan, graph, options = built.plan, built.plan.graph, request.options
    files = built.library | built.sources.rest()
    offsets = [
        {port.name: plan.addresses[port.tensor] for port in side} for side in (graph.inputs, graph.outputs)
    ]
    report = Report(
        edgesmith_version=importlib.metadata.version("edgesmith"),
        name=request.name,
        model=request.model,
        target=target,
        hardware=hardware.model_dump(mode="json"),
        options=options.model_dump(mode="json"),
        inputs=[port_info(port, offsets[0].get(port.name, 0)) for port in ported.inputs],
        outputs=[port_info(port, offsets[1].get(port.name, 0)) for port in ported.outputs],
        macs=graph.macs,
        memory=memory_info(built, machine),
        trade_off=trade_off(built) if options.optimize else [],
        partitions=[PartitionInfo(device=target, macs=graph.macs, nodes=list(range(len(graph.nodes))))],
        steps=step_infos(plan, options, cycles),
        graph=graph_info(graph),
        notes=[*graph.notes, *built.search.scheduler.notes, *notes, *memory_notes(built)],
        files=sorted(files),
        self_test_id=built.sources.self_test_id,
    )
    return Build(files, report)


def memory_notes(built: BuiltNetwork) -> list[str]:
    notes = []
    kernels = [kernel for step in built.plan.steps for kernel in step.block.kernels]
    if plain := sum(isinstance(kernel, LowMemoryKernel) for kernel in kernels):
        notes.append(
            f"To fit the RAM, {plain} of {len(kernels)} layers run as plain loops, which are much slower than "
            "tuned kernels. A little more RAM may keep them: see trade_off in report.json."
        )
    if built.stack_bytes >= STACK_LIMIT:
        notes.append(f"A run needs {built.stack_bytes:,} bytes of stack, more than the usual 4 KB.")
    return notes


def memory_info(built: BuiltNetwork, machine: MachineModel) -> MemoryInfo:
    plan = built.plan
    return MemoryInfo(
        arena_bytes=plan.arena_bytes,
        arena_alignment=machine.alignment,
        lower_bound_bytes=plan.lower_bound_bytes,
        weights_bytes=built.weights_bytes,
        code_bytes=built.code_bytes,
        stack_bytes=built.stack_bytes,
        state_bytes=plan.state_bytes,
        buffers=[
            BufferInfo(
                name=b.name,
                kind=b.kind,
                level="ram",
                offset=b.offset,
                bytes=b.size,
                first_step=b.first,
                last_step=b.last,
            )
            for b in plan.buffers
        ],
        constants=list(built.constants),
    )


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
    ids, infos = _node_ids(plan.graph), []
    directed = {source for directive in plan.graph.directives for source in directive.sources}
    for step in plan.steps:
        block = step.block
        nodes = [node for layer in block.layers for node in layer.nodes]
        heads = [layer.head for layer in block.layers]
        infos.append(
            StepInfo(
                name=heads[0].name if len(heads) == 1 else f"{heads[0].name} … {heads[-1].name}",
                op=" + ".join(map(operator_name, nodes)),
                nodes=[ids[node] for node in nodes],
                sources=list(joined_sources([node.sources for node in nodes])),
                kernel=", ".join(
                    dict.fromkeys(kernel.label_for(block.rows(kernel)) for kernel in block.kernels)
                ),
                macs=sum(node.macs for node in nodes),
                estimated_cycles=cycles(block),
                reason=_reason(block, options, any(directed.intersection(node.sources) for node in nodes)),
            )
        )
    return infos


def _node_ids(graph: Graph) -> dict[Node, int]:
    return {node: at for at, node in enumerate(graph.nodes)}


def _reason(block: Block[Kernel], options: CompileOptions, directed: bool) -> str:
    reasons = []
    if block.stream:
        why = "as a directive asks" if directed or not options.ram else f"to fit {options.ram:,} bytes of RAM"
        reasons.append(f"Split into stripes of {block.height} row{'s' * (block.height > 1)}, {why}.")
        if whole := sum(layer.output.nbytes for layer in block.layers[:-1]):
            reasons.append(
                f"Fused, so that {sum(block.line_bytes):,} bytes of rows stand for {whole:,} of tensors."
            )
    if block.cores > 1:
        how = "Its rows are spread over" if len(block.kernels) == 1 else "Its independent layers share"
        reasons.append(f"{how} {block.cores} cores.")
    if any(is_part(y) for layer in block.layers for y in layer.outputs):
        why = "the cores can share the layer" if block.cores > 1 else "the whole tensor never exists"
        reasons.append(f"Split by channels, so that {why}.")
    if block.reuses:
        reasons.append("Its output overwrites the input that it has finished with.")
    if any(len(layer.nodes) > 1 for layer in block.layers):
        reasons.append("Element-wise operators are fused, which saves a pass over memory each.")
    return " ".join([*reasons, *dict.fromkeys(kernel.reason for kernel in block.kernels if kernel.reason)])
