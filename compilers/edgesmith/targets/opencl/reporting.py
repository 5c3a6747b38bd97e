"""Fills the reports of a build and of a run. A step is one launch."""

from collections.abc import Sequence
from dataclasses import replace

from edgesmith.ir import Graph, ops
from edgesmith.report.models import MemoryInfo, Report, RunReport, StepInfo, StepTime
from edgesmith.report.overheads import launch_gaps
from edgesmith.targets.opencl.arena import MACHINE
from edgesmith.targets.opencl.cl2 import features
from edgesmith.targets.opencl.dependent.describe import dependences
from edgesmith.targets.opencl.devices import Device
from edgesmith.targets.opencl.kernel import Kernel, Launch, PipeEnd
from edgesmith.targets.opencl.kernels.chain import is_tiny
from edgesmith.targets.opencl.report import CacheMisses, KernelEvent, LaunchInfo, OpenClBuild, OpenClRun
from edgesmith.targets.opencl.runner import Times
from edgesmith.targets.opencl.sources import Sources
from edgesmith.targets.reporting import constant_infos, memory_info, node_ids, step_info

_NAMED_STEPS = 5
_COUNTING = (ops.Attention, ops.Append, ops.CountedReduce, ops.Gather, ops.Slice, ops.While)


def memory_of(sources: Sources) -> MemoryInfo:
    """The arena's size includes the pipe, which the OpenCL runtime allocates."""
    plan, offsets = sources.plan, sources.weights.offsets
    return memory_info(
        replace(plan, arena_bytes=plan.arena_bytes + sources.pipe_packets * PipeEnd.PACKET_BYTES),
        level="global",
        alignment=MACHINE.alignment,
        weights_bytes=len(sources.weights.content),
        code_bytes=len(sources.kernels),
        stack_bytes=0,
        constants=constant_infos(
            [(offsets[x], x.nbytes) for x in launch.kernel.constants.values()] for launch in sources.launches
        ),
    )


def steps_of(sources: Sources) -> list[StepInfo]:
    ids = node_ids(sources.context.graph)
    ids |= {node: ids[holder] for node, holder in sources.context.buffers.inner_nodes().items()}
    steps = []
    for launch, runs in zip(sources.launches, sources.plan.runs(), strict=True):
        kernel = launch.kernel
        at_bound = _is_at_bound(kernel, sources.context.graph)
        reason = f"{'It runs at the bound. ' * at_bound}{kernel.reason}".strip()
        step = step_info(kernel.layers, ids, kernel=kernel.family, macs=runs * _macs(launch), reason=reason)
        steps.append(step.model_copy(update={"at_bound": at_bound}))
    return steps


def _is_at_bound(kernel: Kernel, graph: Graph) -> bool:
    """Whether it does all its work on a ranged tensor, whatever the sizes. Some operators are told their counts."""
    heads = [layer.head for layer in kernel.layers if not isinstance(layer.head.op, _COUNTING)]
    ranged = [head for head in heads if any(name in graph.varying_sources for name in head.sources)]
    arrays = [x for head in ranged for x in (*head.inputs, *head.outputs) if not x.is_constant]
    return bool(graph.ranges) and not kernel.is_ranged and not is_tiny(0, arrays)


def bound_notes(steps: Sequence[StepInfo]) -> list[str]:
    names = [f'"{step.name}"' for step in steps if step.at_bound]
    listed = ", ".join(names[:_NAMED_STEPS]) + ", …" * (len(names) > _NAMED_STEPS)
    note = (
        f"{len(names)} of {len(steps)} steps run at the bound of a ranged axis, whatever its size: {listed}."
    )
    return [note] if names else []


def _macs(launch: Launch) -> int:
    """A kernel's MACs are divided among its launches by their work-groups."""
    kernel, groups = launch.kernel, launch.groups
    return kernel.macs * groups.stop // kernel.groups - kernel.macs * groups.start // kernel.groups


def build_info(sources: Sources, cache: CacheMisses | None) -> OpenClBuild:
    hardware = sources.context.hardware
    launches = [
        LaunchInfo(
            kernel=call.name,
            family=kernel.family,
            schedule=kernel.schedule,
            tuned=kernel.tuned,
            work_groups=len(call.launch.groups),
            work_items=call.function.work_items,
            first_group=call.launch.groups.start,
            local_bytes=kernel.local_bytes,
            relays=call.launch.relays,
            queue=call.launch.queue,
            after=call.after,
            runs=runs,
        )
        for call, runs in zip(sources.program.calls, sources.plan.runs(), strict=True)
        for kernel in [call.launch.kernel]
    ]
    precision = "float16" if sources.context.options.float16 else "float32"
    return OpenClBuild.model_validate(
        {
            "device": hardware.device,
            "kind": hardware.kind,
            "precision": precision,
            "launches": launches,
            "dependences": dependences(sources.launches, sources.context.buffers),
            "cache": cache,
            "features": features.choices(sources),
        }
    )


def run_report(report: Report, device: Device, times: Times, samples: int, runs: int) -> RunReport:
    (built,) = report.sections(OpenClBuild)
    launches = built.launches
    starts, durations, latency_ms = times.starts / 1e3, times.durations / 1e3, times.whole / 1e6
    timeline = [
        KernelEvent(step=at, queue=launch.queue, start_us=starts[at], duration_us=durations[at])
        for at, launch in enumerate(launches)
    ]
    steps = [
        StepTime(name=step.name, op=step.op, latency_ms=taken / 1e3, counters={"launches": launch.runs})
        for step, launch, taken in zip(report.steps, launches, durations, strict=True)
    ]
    return RunReport(
        target=report.target,
        device=device.name,
        latency_ms=latency_ms,
        basis="measured",
        method=f"The median of {runs} run{'s' * (runs > 1)} by the host's clock, from the first launch until the "
        "device has finished, after a warm-up. Copying inputs and outputs is not included. Steps are timed by "
        "OpenCL events, in runs of their own.",
        counters={"launches": sum(launch.runs for launch in launches)},
        samples=samples,
        repeat=runs,
        steps=steps + launch_gaps(steps, latency_ms),
        opencl=OpenClRun(
            platform=device.platform,
            driver=device.driver,
            kernel_ms=float(durations.sum()) / 1e3,
            transfer_ms=times.transfers / 1e6,
            features=features.uses(built.features, times.native),
            cached_binary=times.cached,
            float16_arithmetic=report.options.get("float16", False)
            and any(_has_halves(device, x) for x in launches),
            timeline=timeline,
        ),
    )


def emulated_run(report: Report, device: Device, samples: int) -> RunReport:
    """On a board that is an emulator, whose clock says nothing of any hardware."""
    lanes = max(device.compute_units * device.vector_width, 1)
    steps = [
        StepTime(name=step.name, op=step.op, latency_ms=step.macs / lanes / 1e6, counters={})
        for step in report.steps
    ]
    return RunReport(
        target=report.target,
        device=device.name,
        latency_ms=sum(step.latency_ms for step in steps),
        basis="estimated",
        method="The outputs are from an emulator, which is not timed. Time is a rough floor: the "
        f"multiply-accumulates at one a cycle in each of {lanes} lanes, at 1 GHz. No silicon was used.",
        counters={},
        samples=samples,
        repeat=1,
        steps=steps,
    )


def _has_halves(device: Device, launch: LaunchInfo) -> bool:
    """Whether it multiplies in float16, if its model is in float16."""
    return bool(launch.schedule.get("mma") or (device.has_float16 and launch.schedule.get("stage")))
