"""The TTA as the accelerator of a hybrid bundle."""

import functools
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgesmith.errors import OptionError
from edgesmith.ir import Graph, Node, Tensor, ops
from edgesmith.kernels.rules import Refusal
from edgesmith.report.models import Report
from edgesmith.targets.base import Request
from edgesmith.targets.hybrid.accelerator import (
    Accelerator,
    DeviceFiles,
    DeviceProgram,
    DeviceStep,
    Layout,
    Part,
    Placed,
)
from edgesmith.targets.tta import files, reporting
from edgesmith.targets.tta.core.features import Core
from edgesmith.targets.tta.core.from_adf import machine_of
from edgesmith.targets.tta.hardware import TtaHardware
from edgesmith.targets.tta.machine import MachineError
from edgesmith.targets.tta.plan import rules
from edgesmith.targets.tta.plan.float_tables import fused_on_host, with_float_tables
from edgesmith.targets.tta.plan.fusion import fusable
from edgesmith.targets.tta.plan.lanes import resident_cycles, run_cycles
from edgesmith.targets.tta.plan.lowering import lower
from edgesmith.targets.tta.plan.packed import with_integer_products
from edgesmith.targets.tta.plan.partition import Plan, outline_partition, plan_partition
from edgesmith.targets.tta.plan.ram_budget import least_ram, smaller_plans
from edgesmith.targets.tta.plan.sizing import checked_outline
from edgesmith.targets.tta.plan.squares import with_int16_squares
from edgesmith.targets.tta.plan.tiling import Tiling, is_large
from edgesmith.targets.tta.program.linking import Linked, link
from edgesmith.targets.tta.program.records import ARENA, CONSTANTS, Homes
from edgesmith.targets.tta.rtl.files import bundle_files
from edgesmith.targets.tta.spec import TtaOptions

# The host is modelled as a scalar microcontroller at the TTA's clock. Its cycles for a MAC, an element and a node:
HOST_MAC, HOST_ELEMENT, HOST_NODE = 3, 40, 1000
_LAUNCH_CYCLES = 200
_POINTER_BYTES = 8
_FUSED_ON_HOST = Refusal(
    "constraint", "the host computes it with its reader, and so need not store its floats"
)


class ProgramMisfitError(MachineError):
    """The machine cannot run a program that has more than the basic routines."""


@dataclass(frozen=True, kw_only=True, eq=False)
class TtaProgram(DeviceProgram):
    """Its constants are the weight segments, the bias segments, then the plan's."""

    plan: Plan


def _homes(placed: Placed[TtaProgram]) -> Homes:
    part, plan = placed.part, placed.program.plan
    weights, biases, *constants = placed.constants
    ports = zip((*part.inputs, *part.outputs), (*placed.inputs, *placed.outputs), strict=True)
    tensors = {tensor: (ARENA, offset) for tensor, offset in ports}
    tensors |= {tensor: (ARENA, placed.scratch + offset) for tensor, offset in plan.residency.scratch.items()}
    tensors |= {tensor: (CONSTANTS, offset) for tensor, offset in zip(plan.constants, constants, strict=True)}
    return Homes(tensors, {"weight": weights, "bias": biases})


def _step(node: Node, tilings: list[Tiling]) -> DeviceStep:
    if not tilings:
        if isinstance(node.op, ops.Reshape):
            return DeviceStep((node,), "tta view", "It shares its input's bytes.", 0)
        return DeviceStep((node,), "tta fused", "The layer before stores its results through this table.", 0)
    lanes = max(tilings, key=Tiling.cycles).lanes
    pages, segments = (
        sum(tiling.page_count for tiling in tilings),
        max(tiling.segment_count for tiling in tilings),
    )
    reason = (
        f"Pixels x channels at once: {lanes.pixels} x {lanes.group}. Pages: {pages}. Segments: {segments}."
    )
    if lanes.work.routine == "softmax":
        reason = "On the scalar unit."
    return DeviceStep(
        (node,), f"tta {lanes.work.routine}", reason, round(sum(tiling.cycles() for tiling in tilings))
    )


def _host_cycles(node: Node) -> int:
    op = node.op
    if isinstance(op, ops.ControlFlow):
        return HOST_NODE + op.most_runs * max(sum(map(_host_cycles, each.nodes)) for each in op.regions)
    elements = 0 if isinstance(op, ops.Reshape) else max(x.size for x in (*node.inputs[:1], *node.outputs))
    return HOST_MAC * node.macs + HOST_ELEMENT * elements + HOST_NODE


def _program(part: Part, plan: Plan) -> TtaProgram:
    segments = [np.frombuffer(image, np.uint8) for image in (plan.weights, plan.biases)]
    return TtaProgram(
        constants=[*segments, *(tensor.value for tensor in plan.constants)],
        scratch_bytes=plan.residency.scratch_bytes,
        steps=[_step(node, plan.tilings(step)) for step, node in enumerate(part.nodes)],
        plan=plan,
    )


class TtaAccelerator(Accelerator[TtaProgram]):
    has_trace = True
    has_memories = True

    def __init__(self, hardware: TtaHardware, request: Request, basic: bool = False) -> None:
        self.hardware, self.name = hardware, request.name
        self.options = TtaOptions.of(request.options)
        self.machine = machine_of(hardware)
        self.core = Core.of(hardware, self.machine, not request.options.optimize, basic)
        self.about = f"a transport-triggered processor of {hardware.lanes} lanes"
        self.alignment = max(self.alignment, hardware.beat_bytes)
        self.launch_us = _LAUNCH_CYCLES / hardware.clock_mhz
        self._refusals: dict[Node, Refusal | None] = {}
        self._taken: list[Node] = []
        self._fused: Collection[Node] = ()
        self._linked: tuple[Layout[TtaProgram], Linked] | None = None

    def rewrite(self, graph: Graph) -> Graph:
        graph = with_int16_squares(graph) if self.core.data_bits == 16 else graph
        graph = with_integer_products(graph, self.core)
        dequantises = any(isinstance(node.op, ops.Dequantize) for node in graph.nodes)
        if dequantises and self.core.has("32-bit elements"):
            self.core = self.core.model_copy(update={"moves_floats": True})
            graph = with_float_tables(graph)
            self._refusals = dict.fromkeys(fused_on_host(graph), _FUSED_ON_HOST)
        self._taken = [node for node in graph.nodes if not self.refusal(node)]
        others = (x for node in graph.nodes if self.refusal(node) for x in node.inputs)
        self._fused = fusable(self._taken, [*graph.results, *others], self.core)
        return graph

    def refusal(self, node: Node) -> Refusal | None:
        if node not in self._refusals:
            self._refusals[node] = rules.refusal(node, self.core)
        return self._refusals[node]

    def node_us(self, node: Node) -> float:
        """The node's estimated time, with that of paging its large feature maps."""
        if isinstance(node.op, ops.Reshape) or node in self._fused:
            return 0
        core, works = self.core, list(lower(node.op, node, self.core))
        counts, cycles = Counter(work.geometry for work in works), 0.0
        for geometry, work in {work.geometry: work for work in works}.items():
            paging = sum(run_cycles(view.runs, core) for view in work.views if is_large(view, core))
            cycles += counts[geometry] * max(resident_cycles(work, core), paging)
        return cycles / core.clock_mhz

    def transfer_us(self, tensor: Tensor) -> float:
        return self.hardware.transfer_cycles(tensor.nbytes) / self.hardware.clock_mhz

    def host_us(self, node: Node, modelled_us: float) -> float:
        return max(modelled_us, _host_cycles(node) / self.hardware.clock_mhz)

    def program(self, part: Part) -> TtaProgram:
        return _program(part, self._plan(part, self.core))

    def _plan(self, part: Part, hardware: Core) -> Plan:
        ports = (*part.inputs, *part.outputs)
        outliner = functools.partial(outline_partition, part.nodes, ports)
        return plan_partition(checked_outline(part.nodes, self._taken, hardware, outliner), hardware)

    def ram_bytes(self, layout: Layout[TtaProgram]) -> int:
        plans = [placed.program.plan for placed in layout.partitions]
        return sum(each.used_bytes for each in reporting.memories(plans, self.linked(layout), self.hardware))

    def smaller_programs(
        self, parts: Sequence[Part], programs: Sequence[TtaProgram], ram: int
    ) -> Iterator[list[TtaProgram]]:
        nodes, plans = [node for part in parts for node in part.nodes], [each.plan for each in programs]
        skipped = None
        for smaller in smaller_plans(
            plans, nodes, self.core, lambda hardware: [self._plan(part, hardware) for part in parts]
        ):
            if least_ram(smaller) <= ram:
                skipped = None
                yield list(map(_program, parts, smaller))
            else:
                skipped = smaller
        if skipped:
            yield list(map(_program, parts, skipped))

    def context_bytes(self, programs: Sequence[TtaProgram]) -> int:
        return _POINTER_BYTES

    def linked(self, layout: Layout[TtaProgram]) -> Linked:
        if not self._linked or self._linked[0] is not layout:
            plans = [(placed.program.plan, _homes(placed)) for placed in layout.partitions]
            steps = max((len(placed.part.nodes) for placed in layout.partitions), default=0)
            try:
                self._linked = layout, link(plans, steps, self.machine, self.hardware, self.options)
            except MachineError as error:
                if self.core.basic:
                    raise
                raise ProgramMisfitError(str(error), **error.details) from None
        return self._linked[1]

    def files(self, layout: Layout[TtaProgram]) -> DeviceFiles:
        partitions = [(placed.part, placed.program.plan) for placed in layout.partitions]
        linked = self.linked(layout)
        device = files.device_files(self.name, partitions, linked, self.hardware)
        if not self.options.rtl:
            return device
        if not partitions:
            raise OptionError(f"--rtl has nothing to build for. {files.UNUSED}")
        rtl = bundle_files(self.name, layout, linked, self.hardware, files.most_cycles(partitions))
        return replace(device, files={**device.files, **rtl})

    def amend(self, report: Report, layout: Layout[TtaProgram]) -> Report:
        plans = [placed.program.plan for placed in layout.partitions]
        return report.model_copy(
            update={"tta": reporting.tta_report(report, plans, self.linked(layout), self.hardware)}
        )
