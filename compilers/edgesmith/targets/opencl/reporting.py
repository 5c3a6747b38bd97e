"""Fills the reports of a build and of a run. A step is one launch."""

import numpy as np

from edgesmith.ir.rewrite import joined_sources
from edgesmith.report.models import (
    BufferInfo,
    ConstantInfo,
    MemoryInfo,
    Report,
    RunReport,
    StepInfo,
    StepTime,
)
from edgesmith.targets.opencl.arena import ALIGNMENT
from edgesmith.targets.opencl.cl2 import features
from edgesmith.targets.opencl.dependent.describe import dependences
from edgesmith.targets.opencl.devices import Device
from edgesmith.targets.opencl.kernel import Launch, PipeEnd
from edgesmith.targets.opencl.program import operators
from edgesmith.targets.opencl.report import CacheMisses, KernelEvent, LaunchInfo, OpenClBuild, OpenClRun
from edgesmith.targets.opencl.runner import Times
from edgesmith.targets.opencl.sources import Sources


def memory_info(sources: Sources) -> MemoryInfo:
    arena = sources.arena
    buffers = [
        BufferInfo(
            name=b.name,
            kind=b.kind,
            level="global",
            offset=b.offset,
            bytes=b.size,
            first_step=b.first,
            last_step=b.last,
        )
        for b in arena.buffers.values()
        if b.size
    ]
    return MemoryInfo(
        arena_bytes=arena.size + sources.pipe_packets * PipeEnd.PACKET_BYTES,
        arena_alignment=ALIGNMENT,
        lower_bound_bytes=arena.lower_bound,
        weights_bytes=len(sources.weights.content),
        code_bytes=len(sources.kernels),
        stack_bytes=0,
        state_bytes=arena.state_bytes,
        buffers=buffers,
        constants=_constants(sources),
    )


def _constants(sources: Sources) -> list[ConstantInfo]:
    found: dict[int, ConstantInfo] = {}
    for step, call in enumerate(sources.program.calls):
        for constant in call.launch.kernel.constants.values():
            offset = sources.weights.offsets[constant]
            found.setdefault(offset, ConstantInfo(step=step, offset=offset, bytes=constant.nbytes))
    return list(found.values())


def step_infos(sources: Sources) -> list[StepInfo]:
    ids = {node: at for at, node in enumerate(sources.context.graph.nodes)}
    infos = []
    for call in sources.program.calls:
        kernel = call.launch.kernel
        nodes = [node for layer in kernel.layers for node in layer.nodes]
        first, last = kernel.layers[0].head.name, kernel.layers[-1].head.name
        infos.append(
            StepInfo(
                name=first if len(kernel.layers) == 1 else f"{first} … {last}",
                op=operators(kernel),
                nodes=[ids[node] for node in nodes if node in ids],
                sources=list(joined_sources([node.sources for node in nodes])),
                kernel=kernel.family,
                macs=_macs(call.launch),
                reason=kernel.reason,
            )
        )
    return infos


def _macs(launch: Launch) -> int:
    """Shared out so that the launches of a kernel add up to its own."""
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
            queue=call.launch.queue,
            after=call.after,
        )
        for call in sources.program.calls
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


def run_report(report: Report, device: Device, times: Times, samples: int) -> RunReport:
    (built,) = report.sections(OpenClBuild)
    launches = built.launches
    runs = len(times.whole_seconds)
    starts = np.median(times.events[..., 0], axis=0) / 1e3
    durations = np.median(times.events[..., 1] - times.events[..., 0], axis=0) / 1e3
    timeline = [
        KernelEvent(step=at, queue=launch.queue, start_us=starts[at], duration_us=durations[at])
        for at, launch in enumerate(launches)
    ]
    return RunReport(
        target=report.target,
        device=device.name,
        latency_ms=1e3 * float(np.median(times.whole_seconds)),
        basis="measured",
        method=f"The median of {runs} run{'s' * (runs > 1)} by the host's clock, from the first launch until the "
        "device has finished, after a warm-up. Copying inputs and outputs is not included. Steps are timed by "
        "OpenCL events, in runs of their own.",
        counters={"launches": len(launches)},
        samples=samples,
        repeat=runs,
        steps=[
            StepTime(name=step.name, op=step.op, latency_ms=taken / 1e3, counters={"launches": 1})
            for step, taken in zip(report.steps, durations, strict=True)
        ],
        opencl=OpenClRun(
            platform=device.platform,
            driver=device.driver,
            kernel_ms=float(durations.sum()) / 1e3,
            transfer_ms=1e3 * float(np.median(times.transfer_seconds)),
            features=features.uses(built.features, times.native),
            cached_binary=times.cached,
            float16_arithmetic=device.has_float16 and any(_in_halves(report, launch) for launch in launches),
            timeline=timeline,
        ),
    )


def _in_halves(report: Report, launch: LaunchInfo) -> bool:
    return bool(report.options.get("float16") and launch.schedule.get("stage"))
