"""One pass from a graph to the network's compiled object: schedule, plan, verify, emit, and measure."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from edgesmith.codegen.kernel import Kernel, SmallLoopKernel
from edgesmith.errors import UnsupportedError
from edgesmith.ir import Graph, ops
from edgesmith.ir.extents.liveness import Liveness
from edgesmith.kernels.chunks import chunked
from edgesmith.kernels.selection import KernelLibrary, low_memory
from edgesmith.limits import MAX_TENSOR_BYTES
from edgesmith.memory.budget_search import BudgetSearch
from edgesmith.memory.plan import Plan
from edgesmith.memory.verify import verify_plan
from edgesmith.report.models import ConstantInfo
from edgesmith.runtime import toolchain
from edgesmith.schedule.block import MachineModel
from edgesmith.schedule.builder import ScheduleBuilder
from edgesmith.schedule.layer import Layer
from edgesmith.targets.base import Request
from edgesmith.targets.c import footprint
from edgesmith.targets.c.flash import Saving, fit_flash
from edgesmith.targets.c.regions import with_regions
from edgesmith.targets.c.row_input import ReadRows, ReadRowsKernel, require_streaming
from edgesmith.targets.c.sources import Platform, Sources, compile_flags

# Inlined kernels share constants, which may spill. A bundle takes under 4 KB, with any compiler.
_MOST_INLINED_STACK_BYTES = 3072


class BundleFiles(Protocol):
    @property
    def weights(self) -> bytes: ...
    @property
    def self_test_id(self) -> str | None: ...
    def rest(self) -> dict[str, bytes]: ...


@dataclass(frozen=True)
class BuiltNetwork:
    search: BudgetSearch[Kernel]
    plan: Plan[Kernel]
    sources: BundleFiles
    library: dict[str, bytes]
    sizes: Callable[[], footprint.Footprint]  # waits for the C compiler, which works beside Python until then
    constants: Sequence[ConstantInfo] = ()
    other_code_bytes: int = 0  # outside the compiled object

    @property
    def code_bytes(self) -> int:
        return self.sizes().code_bytes + self.other_code_bytes

    @property
    def stack_bytes(self) -> int:
        return self.sizes().stack_bytes

    @property
    def weights_bytes(self) -> int:
        return len(self.sources.weights)


@dataclass(frozen=True)
class BundleBuilder:
    graph: Graph
    kernels: KernelLibrary[Any]
    machine: MachineModel
    platform: Platform
    request: Request
    write: Callable[[Plan[Kernel], MachineModel, Platform, Request], Sources] = Sources

    def within_flash(self) -> BuiltNetwork:
        flash = self.request.options.flash
        return fit_flash(flash, self.build_network) if flash else self.build_network()

    def build_network(self, savings: Collection[Saving] | None = None) -> BuiltNetwork:
        """With `savings`, even none, no kernel may grow its weights."""
        options, name = self.request.options, self.request.name
        # The tuner times steps, so the layers inside a region share its variant.
        steps = {each.name: node.name for node in self.graph.nodes for each in ops.with_inner(node)}
        steps |= {node.name: node.name for node in self.graph.nodes}

        # By name and shape, since the scheduler may rewrite the graph.
        live = Liveness(self.graph) if self.graph.ranges else None
        ranged = {(y.name, y.shape): live.axes(y) for y in self.graph.producers()} if live else {}

        def kernel(layer: Layer) -> Kernel:
            if isinstance(layer.head.op, ReadRows):
                return ReadRowsKernel(layer, name)
            if savings and Saving(layer.outputs[0].name, is_plain=True) in savings:
                return SmallLoopKernel(layer, "Plain loops, which are smaller, to fit the flash.")
            variant = options.tuning.get(steps.get(layer.head.name, layer.head.name), 0)
            select = functools.partial(self.kernels.kernel, compact=savings is not None, variant=variant)
            found = chunked(layer, ranged.get((layer.outputs[0].name, layer.outputs[0].shape), ()), select)
            if savings and Saving(layer.outputs[0].name, is_plain=False) in savings:
                found.shrink()
            return found

        def fuses(layer: Layer) -> bool:
            return not isinstance(layer.head.op, ReadRows) and self.kernels.fuses(layer)

        may_split = options.optimize and not self.request.whole_layers
        for_cache = may_split and savings is None and not live
        builder = ScheduleBuilder(
            self.machine,
            kernel,
            fuses,
            options.optimize,
            low_memory,
            for_cache,
            pools=True,
            for_frames=may_split,
        )
        search = BudgetSearch(self.graph, with_regions(builder, options.ram))
        plan = search.within(options.ram) if options.ram or self.machine.regions else search.fastest()
        require_streaming(plan)
        verify_plan(plan.graph, plan)
        if plan.arena_bytes > MAX_TENSOR_BYTES:
            raise UnsupportedError(f"A run needs {plan.arena_bytes:,} bytes of RAM; the limit is 2 GiB.")
        sources = self.write(plan, self.machine, self.platform, self.request)
        library = sources.library()

        def measure() -> footprint.Footprint:
            built = network_object(library, name, self.platform.elf_flags, options.optimize)
            return footprint.read_footprint(built, name)

        pool = ThreadPoolExecutor(1)
        sizes = pool.submit(measure)
        pool.shutdown(wait=False)
        if sources.network.inlined and sizes.result().stack_bytes > _MOST_INLINED_STACK_BYTES:
            return replace(self, platform=replace(self.platform, inline_cycles=0)).build_network(savings)
        return BuiltNetwork(search, plan, sources, library, sizes.result, sources.network.constants())


def network_object(
    library: Mapping[str, bytes], name: str, target_flags: Sequence[str], optimize: bool
) -> Path:
    arguments = [*target_flags, *compile_flags(optimize), *footprint.FLAGS, "-g0", "-c", f"{name}_net.c"]
    return toolchain.build(library, arguments, ".o")
