"""The steps from a graph to an opencl bundle, and from the bundle to a run."""

import contextlib
import logging
import os
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from edgesmith.devices import Device
from edgesmith.errors import BudgetError, OptionError, UnavailableError, UnsupportedError
from edgesmith.ir import Graph
from edgesmith.kernels.rules import SupportTable
from edgesmith.kernels.selection import kernel_table
from edgesmith.limits import MAX_TENSOR_BYTES
from edgesmith.options import CompileOptions
from edgesmith.report.advice import Change
from edgesmith.report.models import Report
from edgesmith.report.placement import NodeSupport
from edgesmith.runtime.launch import Launch as ProgramLaunch
from edgesmith.runtime.protocol import Job, Signature
from edgesmith.runtime.session.base import Session
from edgesmith.runtime.session.ranged import RangedSession
from edgesmith.schedule.layer import Layer
from edgesmith.schedule.storage import Storages
from edgesmith.targets.base import Build, Execution, JobRunner, Request, Target
from edgesmith.targets.c.extents import with_last_row_switch
from edgesmith.targets.c.target import runnable
from edgesmith.targets.opencl import devices, on_device, reporting, runner, tuning
from edgesmith.targets.opencl.arena import plan_arena
from edgesmith.targets.opencl.cache.replay import replay
from edgesmith.targets.opencl.changes import halving
from edgesmith.targets.opencl.cl2 import features
from edgesmith.targets.opencl.context import Buffers, Context, Measured
from edgesmith.targets.opencl.dependent.fusion import pairs_in
from edgesmith.targets.opencl.dependent.schedule import schedule, with_branch_order
from edgesmith.targets.opencl.hardware import PRESETS, OpenClHardware
from edgesmith.targets.opencl.kernel import Kernel, Launch, RegionCall
from edgesmith.targets.opencl.kernels.append import with_appends
from edgesmith.targets.opencl.kernels.chain import chained
from edgesmith.targets.opencl.kernels.choose import FAMILIES, kernels_of, layers_of, survey
from edgesmith.targets.opencl.kernels.panels.family import float_layers_on_panels
from edgesmith.targets.opencl.ranges.following import with_liveness
from edgesmith.targets.opencl.regions.nest import expanded, flattened
from edgesmith.targets.opencl.regions.serial import count_uses, is_small, merged
from edgesmith.targets.opencl.report import CacheMisses
from edgesmith.targets.opencl.sources import Sources, pack_weights
from edgesmith.targets.opencl.spec import OpenClOptions
from edgesmith.targets.parts import PartSize
from edgesmith.targets.reporting import build_report, range_infos

log = logging.getLogger(__name__)

# Unless told otherwise, timing goes on for about this many multiply-accumulates.
_TIMED_MACS = {"gpu": 2 * 10**11, "cpu": 5 * 10**9}
_MACS_PER_LAUNCH = 10**6
# The shares of the tuning time by which layers, and then fused pairs, are done. Features have the rest.
_LAYERS_SHARE, _PAIRS_SHARE = 0.65, 0.9


class OpenClTarget(Target[OpenClHardware]):
    name = "opencl"
    summary = "OpenCL C 1.2 kernels for GPUs and CPU runtimes, with a plain C host program"
    default_hardware = "native"
    device_systems = ("linux", "android")
    hardware_type = OpenClHardware
    takes_ranges = True

    def presets(self) -> Mapping[str, OpenClHardware]:
        try:
            native = devices.chosen_device(devices.device_choice(None)).hardware()
        except UnavailableError:
            summary = "This machine has no OpenCL device: as for a mobile GPU"
            native = PRESETS["mobile"].model_copy(update={"name": "native", "summary": summary})
        return {"native": native, **PRESETS}

    def preset_names(self) -> list[str]:
        return ["native", *PRESETS]

    def hardware(self, choice: str | Mapping[str, Any] | None) -> OpenClHardware:
        """Only `native` starts this machine's runtime, which may be slow or broken."""
        fixed = PRESETS.get(choice.lower()) if isinstance(choice, str) else None
        return fixed or super().hardware(choice)

    def part_size(self, hardware: OpenClHardware) -> PartSize:
        return PartSize("phone or GPU", (1, hardware.compute_units))

    def searched_presets(self) -> list[str]:
        """Every preset is timed on this machine's device, so the others' times would not be theirs."""
        return [self.default_hardware]

    def runner(self) -> tuple[bool, str]:
        try:
            return (
                True,
                f"Devices, for --device: {devices.numbered(devices.list_devices(devices.Choice('')))}.",
            )
        except UnavailableError as error:
            return False, str(error)

    def unusable_options(self, options: CompileOptions) -> set[str]:
        return super().unusable_options(options) | {"threads", "tuning"}

    def compile(self, graph: Graph, request: Request) -> Build:
        context = with_liveness(_with_measurements(self._context(graph, request)))
        options, notes = context.options, [*graph.notes]
        context = replace(context, features=features.wanted(context))
        if graph.directives:
            notes.append("The model's directives were not followed: opencl chooses its own fusion and tiles.")
        sources = _fitted(context, request)
        if sources.context.low_memory:
            notes.append(
                "To fit the budget, no layer uses Winograd's method or splits its sums over work-groups."
            )
        if tuned := sum(launch.kernel.tuned for launch in sources.launches):
            notes.append(f"{tuned} of {len(sources.launches)} launches have schedules that --tune measured.")
        if options.simulate_cache and context.buffers.regions:
            notes.append("The simulated cache sees one step of each loop, and both branches of each If.")
        details = reporting.build_info(sources, _cache_misses(sources) if options.simulate_cache else None)
        repeatable = options.model_copy(update={"schedules": context.measured.used})
        files, steps = sources.library() | sources.rest(), reporting.steps_of(sources)
        notes += reporting.bound_notes(steps)
        report = build_report(
            sources.plan,
            graph,
            self.name,
            context.hardware,
            replace(request, options=repeatable),
            memory=reporting.memory_of(sources),
            trade_off=[],
            steps=steps,
            ranges=range_infos(sources.plan.graph, sources.plan.addresses),
            prologue_steps=sources.plan.prologue_steps,
            notes=notes,
            files=sorted(files),
            opencl=details,
        )
        return Build(files, report)

    def changes(self, graph: Graph, options: CompileOptions, report: Report) -> Iterator[Change]:
        return halving(graph, OpenClOptions.of(options), report)

    def survey(self, graph: Graph, options: CompileOptions) -> list[NodeSupport]:
        return survey(self._context_for(graph, OpenClOptions.of(options)), self.name)

    def support_tables(self) -> list[SupportTable]:
        return [kernel_table(self.name, FAMILIES)]

    def run(self, build: Build, job: Job) -> Execution:
        with _installed(build, None) as run:
            return run(job)

    def require_match(self, report: Report, device: Device) -> None:
        on_device.opencl_toolchain(device)

    def deploy(self, build: Build, device: Device) -> contextlib.AbstractContextManager[JobRunner]:
        return _installed(build, device)

    def hardware_for(self, device: Device) -> str:
        return "mobile"

    def chosen_hardware(self, device: Device, options: CompileOptions) -> dict[str, Any]:
        choice = devices.device_choice(OpenClOptions.of(options).device, device)
        return devices.chosen_device(choice).hardware().model_dump(mode="json")

    def load(self, build: Build) -> Session | None:
        choice = devices.device_choice(build.report.options.get("device"))
        device = devices.chosen_device(choice)
        return runner.resident(build, choice, device.is_cpu) if os.name == "posix" else None

    def load_ranged(self, build: Build) -> RangedSession | None:
        choice = devices.device_choice(build.report.options.get("device"))
        device = devices.chosen_device(choice)
        return runner.ranged_resident(build, choice, device.is_cpu) if os.name == "posix" else None

    def launch(self, build: Build, files: Mapping[str, bytes]) -> ProgramLaunch:
        return self.launch_on(build, files, None)

    def launch_on(self, build: Build, files: Mapping[str, bytes], device: Device | None) -> ProgramLaunch:
        choice = devices.device_choice(build.report.options.get("device"), device)
        return runner.launch(build, files, choice, devices.chosen_device(choice).name)

    def tune(self, graph: Graph, request: Request, seconds: float) -> CompileOptions:
        """Adds to the schedules that are saved for the device, which `compile` then finds."""
        _tune(self._context(graph, request), request, seconds)
        return request.options.model_copy(update={"tune": None})

    def _context(self, graph: Graph, request: Request) -> Context:
        options = OpenClOptions.of(request.options)
        _check_options(options)
        _check_ranges(graph, options)
        return self._context_for(runnable(with_last_row_switch(graph)), options)

    def _context_for(self, graph: Graph, options: OpenClOptions) -> Context:
        hardware = self._hardware_for(options)
        _check_precision(graph, hardware)
        return Context(
            graph, hardware, options, Buffers(Storages(graph)), on_panels=float_layers_on_panels(graph)
        )

    def _hardware_for(self, options: OpenClOptions) -> OpenClHardware:
        # A description that is spelt out, as a manifest's is, needs no device.
        if options.device and str(options.hardware or "native").lower() == "native":
            return devices.chosen_device(devices.device_choice(options.device)).hardware()
        return self.hardware(options.hardware)


@contextlib.contextmanager
def _installed(build: Build, on: Device | None) -> Iterator[JobRunner]:
    report = build.report
    choice = devices.device_choice(report.options.get("device"), on)
    device, emulated = devices.chosen_device(choice), on.info if on and on.info.emulator else None
    macs = report.macs * (1 if report.options.get("optimize", True) else 20)
    work = macs + _MACS_PER_LAUNCH * len(report.steps)
    usual = min(max(_TIMED_MACS["cpu" if device.is_cpu else "gpu"] // max(work, 1), 3), 200)
    program = runner.build_runner(build.files, report.name, Signature.of(report), choice)
    with program.installed(choice.transport) as ask:

        def run(job: Job) -> Execution:
            runs = usual if job.repeat is None else job.repeat
            answer, timing = ask(replace(job, repeat=0 if emulated else runs)), None
            if runs and emulated:
                timing = reporting.emulated_run(report, device, job.samples)
            elif runs:
                timing = reporting.run_report(report, device, runner.Times.of(answer), job.samples, runs)
            if timing and on:
                timing.device = f"{timing.device} in {on.info.title}"
            return Execution(answer.outputs, answer.state, timing)

        yield run


def plan_launches(context: Context) -> list[Launch]:
    first, rest = (_launches(layers, context) for layers in _layers_by_part(context))
    return [*(replace(launch, in_prologue=bool(rest)) for launch in first), *rest]


def _layers_by_part(context: Context) -> tuple[list[Layer], list[Layer]]:
    """Those of the prologue, and the others. No launch may hold layers of both."""
    layers, prologue = layers_of(with_branch_order(context)), context.buffers.storages.prologue
    return [x for x in layers if x.head in prologue], [x for x in layers if x.head not in prologue]


def _launches(layers: list[Layer], context: Context) -> list[Launch]:
    outer = schedule(chained(_kernels_of_layers(layers, context), context), context, context.measured)
    runs = [expanded(launch, context, _region_launches) for launch in outer]
    uses = count_uses([item for run in runs for item in run], context)
    return flattened([item for run in runs for item in merged(run, uses, context)], context)


def _region_launches(context: Context) -> list[Launch]:
    """Small kernels are left as they are, since they will share one launch."""
    kernels = _layer_kernels(context)
    if all(is_small(kernel, context) or isinstance(kernel, RegionCall) for kernel in kernels):
        return list(map(Launch.whole, kernels))
    return schedule(chained(kernels, context), context, context.measured)


def _with_measurements(context: Context) -> Context:
    given = context.options.schedules
    known = tuning.saved_schedules(context.hardware.device) if given is None else given
    return replace(context, measured=Measured(known))


def _kernels(context: Context) -> list[Kernel]:
    return chained(_layer_kernels(context), context)


def _layer_kernels(context: Context) -> list[Kernel]:
    return _kernels_of_layers(layers_of(with_branch_order(context)), context)


def _kernels_of_layers(layers: list[Layer], context: Context) -> list[Kernel]:
    kernels = [kernel for layer in layers for kernel in kernels_of(layer, context, context.measured)]
    return with_appends(kernels, context)


def _cache_misses(sources: Sources) -> CacheMisses:
    context, hardware = sources.context, sources.context.hardware
    plain = replace(
        context, options=context.options.model_copy(update={"scheduling": False}), features=frozenset()
    )
    own = replay(sources.launches, sources.plan, hardware)
    launches = plan_launches(plain)
    baseline = replay(launches, plan_arena(launches, plain), hardware)
    return CacheMisses(
        cache_bytes=hardware.cache_bytes,
        line_bytes=hardware.cache_line_bytes,
        ways=hardware.cache_ways,
        accesses=own.accesses,
        misses=own.misses,
        weight_misses=own.weight_misses,
        baseline_misses=baseline.misses,
        baseline_weight_misses=baseline.weight_misses,
    )


def _check_options(options: OpenClOptions) -> None:
    if options.threads > 1:
        raise OptionError("An OpenCL device uses all its cores. Leave out --threads.")
    if options.tuning:
        raise OptionError(
            "These choices were tuned for another target. Give --tuning an opencl bundle, or leave it out."
        )
    if options.float16 and not options.optimize:
        raise OptionError("Only tuned kernels take float16, so it cannot be combined with -O0.")


def _check_ranges(graph: Graph, options: OpenClOptions) -> None:
    """These fix the work-groups of each launch, or what passes between them."""
    fixed = [f"--opencl-features {name}" for name in options.opencl_features or () if name != "svm"]
    for flag in [*fixed, *["--simulate-cache"] * options.simulate_cache] if graph.ranges else ():
        raise OptionError(
            f'{flag} needs fixed sizes, but "{graph.ranges[0].name}" has a range. Leave it out, or pin that.'
        )


def _check_precision(graph: Graph, hardware: OpenClHardware) -> None:
    node = next((node for node in graph.nodes if node.uses_double), None)
    if node and not hardware.float64:
        raise UnsupportedError(
            f'"{node.name}" computes in float64, which the hardware "{hardware.name}" lacks. Add --float32 to '
            "compute in float32, or set float64 = true in a hardware file if the device has it."
        )


def _tune(context: Context, request: Request, seconds: float) -> None:
    choice = devices.device_choice(context.options.device, request.on)
    device = devices.chosen_device(choice)
    if context.hardware.device != device.hardware().device:
        raise OptionError(
            f'Tuning measures on "{device.name}", which the hardware "{context.hardware.name}" does not describe. '
            "Leave out --hardware, or --tune."
        )
    start = time.monotonic()
    log.info("%s", tuning.tune(context, choice, start + seconds * _LAYERS_SHARE))
    if context.is_scheduled:
        context = _with_measurements(context)
        pairs = (pair for each in context.with_inner() for pair in pairs_in(_kernels(each), each).values())
        searches = tuning.searches_among(pairs, context.measured)
        if time.monotonic() < (deadline := start + seconds * _PAIRS_SHARE):
            tuning.search_all(searches, context, choice, deadline)
            tuning.save(searches, context.hardware.device)
    if context.options.opencl_features is None and not context.graph.ranges:
        context = _with_measurements(context)
        features.measure(
            context, choice, device.features, start + seconds, lambda form: _fitted(form, request)
        )


def _fitted(context: Context, request: Request) -> Sources:
    """The fastest form within the budgets: with scratch and transformed weights, or else without."""
    options = context.options
    ram, flash = options.ram or MAX_TENSOR_BYTES, options.flash or 2 * MAX_TENSOR_BYTES
    arenas, sizes = [], []
    for form in (context, replace(context, low_memory=True)):
        launches = plan_launches(form)
        plan = plan_arena(launches, form)
        arenas.append(plan.arena_bytes)
        if plan.arena_bytes <= min(ram, MAX_TENSOR_BYTES):
            sources = Sources(request.name, request.model, launches, plan, pack_weights(launches, plan), form)
            sizes.append(len(sources.weights.content) + len(sources.kernels))
            if sizes[-1] <= flash:
                return sources
    if sizes:
        raise BudgetError(
            f"Nothing fits in {flash:,} bytes of flash. The smallest build needs {min(sizes):,} for its weights and "
            f"the source of its kernels: use --flash {min(sizes)}.",
            smallest_flash_bytes=min(sizes),
        )
    least = min(arenas)
    if least > MAX_TENSOR_BYTES:
        raise UnsupportedError(f"A run needs {least:,} bytes of device memory; the limit is 2 GiB.")
    raise BudgetError(
        f"No plan fits in {ram:,} bytes of RAM. The smallest needs {least:,}: use --ram {least}. "
        "opencl holds whole tensors; the cpu and dsp targets can also split them into rows.",
        smallest_ram_bytes=least,
    )
