"""Chooses the kernels of each layer."""

from collections.abc import Callable, Mapping

from edgesmith.codegen import kernel as c_kernels
from edgesmith.ir import Node, ops
from edgesmith.kernels.rules import Refusal
from edgesmith.kernels.selection import KernelChoice, select, step_reason
from edgesmith.kernels.survey import survey_kernels
from edgesmith.report.placement import NodeSupport
from edgesmith.schedule.fuse import fuse_layers
from edgesmith.schedule.layer import Layer
from edgesmith.schedule.order import order_layers
from edgesmith.targets.opencl.context import Context
from edgesmith.targets.opencl.kernel import Kernel, RegionCall
from edgesmith.targets.opencl.kernels.attention.family import AttentionFamily
from edgesmith.targets.opencl.kernels.family import Family, Schedule
from edgesmith.targets.opencl.kernels.fourier import FourierKernel, fits_a_group
from edgesmith.targets.opencl.kernels.image import Image
from edgesmith.targets.opencl.kernels.loops import loop_kernels
from edgesmith.targets.opencl.kernels.norm import fold_norms
from edgesmith.targets.opencl.kernels.panels.family import PanelFamily
from edgesmith.targets.opencl.kernels.panels.gather import gather_kernels, gathers_panels
from edgesmith.targets.opencl.kernels.panels.product import takes_norm
from edgesmith.targets.opencl.kernels.pool import is_global_pool, pool_kernels
from edgesmith.targets.opencl.kernels.product import ProductFamily
from edgesmith.targets.opencl.kernels.window import WindowFamily

# The first that takes a layer runs it.
FAMILIES: tuple[type[Family], ...] = (WindowFamily, ProductFamily, PanelFamily, AttentionFamily)


def _families(optimize: bool) -> tuple[type[Family], ...]:
    return FAMILIES if optimize else ()


def _select(layer: Layer, context: Context) -> type[Family] | Refusal:
    optimize = context.options.optimize
    is_marked = optimize and layer.head in context.on_panels and isinstance(layer.head.op, ops.Dense)
    return PanelFamily if is_marked else select(_families(optimize), layer)


def _fuses(optimize: bool) -> Callable[[Layer], bool]:
    return lambda layer: (
        optimize and not isinstance(layer.head.op, ops.ControlFlow) and c_kernels.LoopKernel.takes(layer)
    )


def _untuned_kernels(layer: Layer, context: Context) -> list[Kernel]:
    if isinstance(layer.head.op, ops.ControlFlow):
        return [RegionCall(layer)]
    if context.options.optimize and context.hardware.kind == "gpu" and is_global_pool(layer.head):
        return pool_kernels(layer, context)
    if context.options.optimize and fits_a_group(layer, context):
        return [FourierKernel(layer, context)]
    if context.options.optimize and gathers_panels(layer, context):
        return gather_kernels(layer, context)
    return loop_kernels(layer, context)


def survey(context: Context, device: str) -> list[NodeSupport]:
    optimize = context.options.optimize

    def choice(layer: Layer) -> KernelChoice:
        family = _select(layer, context)
        if not isinstance(family, Refusal):
            return KernelChoice(family.name)
        kernel = _untuned_kernels(layer, context)[0]
        return KernelChoice(kernel.family, kernel.family == "vectors", kernel.reason)

    return survey_kernels(context.graph, device, _families(optimize), _fuses(optimize), choice)


def layers_of(context: Context) -> list[Layer]:
    """In the order of a run, and ending with the copies that make the next run's state."""
    graph, storages = context.graph, context.buffers.storages
    fuses = _fuses(context.options.optimize)
    copied = (s for s in graph.states if storages[s.following] is not storages[s.current])
    state_updates = [Layer((Node(ops.Unary("copy"), (s.following,), s.current),)) for s in copied]
    layers = order_layers(fuse_layers(graph, storages.views, fuses), storages) + state_updates
    if context.saves_launches and not context.low_memory:
        return fold_norms(layers, context.buffers, lambda layer, norm: _takes_norm(layer, norm, context))
    return layers


def _takes_norm(layer: Layer, norm: Layer, context: Context) -> bool:
    op, family = layer.head.op, _select(layer, context)
    if family is PanelFamily:
        return takes_norm(layer, norm, context)
    if family is not ProductFamily:
        return False
    if isinstance(op, ops.Conv):
        return op.groups == 1 and Image.of(layer.head).is_pointwise
    return isinstance(op, ops.Dense)


def family_of(layer: Layer, context: Context) -> Family | None:
    family = _select(layer, context)
    return None if isinstance(family, Refusal) else family(layer, context)


def kernels_of(layer: Layer, context: Context, tuned: Mapping[str, Schedule]) -> list[Kernel]:
    """`tuned` holds measured schedules by key. One that this hardware or budget rules out is passed over."""
    chosen = _select(layer, context)
    if isinstance(chosen, Refusal):
        kernels = _untuned_kernels(layer, context)
        kernels[0].reason = f"{step_reason(chosen)} {kernels[0].reason}".strip()
        return kernels
    family = chosen(layer, context)
    candidates, measured = family.candidates(), tuned.get(family.key)
    schedule = measured if measured is not None and measured in candidates else candidates[0]
    kernels = family.kernels(schedule)
    for kernel in kernels:
        kernel.schedule, kernel.tuned = dict(schedule), schedule is measured
    return kernels
