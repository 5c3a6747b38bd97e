"""Chooses the kernels of each layer."""

from collections.abc import Mapping

from edgesmith.codegen import kernel as c_kernels
from edgesmith.ir import Node, ops
from edgesmith.schedule.fuse import fuse_layers
from edgesmith.schedule.layer import Layer
from edgesmith.schedule.order import order_layers
from edgesmith.targets.c.tuned import wording
from edgesmith.targets.opencl.context import Context
from edgesmith.targets.opencl.kernel import Kernel
from edgesmith.targets.opencl.kernels.family import Family, Schedule
from edgesmith.targets.opencl.kernels.loops import loop_kernels
from edgesmith.targets.opencl.kernels.product import ProductFamily
from edgesmith.targets.opencl.kernels.window import WindowFamily

# The first that takes a layer runs it.
FAMILIES: tuple[type[Family], ...] = (WindowFamily, ProductFamily)


def layers_of(context: Context) -> list[Layer]:
    """In the order of a run, and ending with the copies that make the next run's state."""
    graph, storages = context.graph, context.buffers.storages
    fuses = c_kernels.LoopKernel.takes if context.options.optimize else lambda layer: False
    state_updates = [Layer((Node(ops.Unary("copy"), (s.following,), s.current),)) for s in graph.states]
    return order_layers(fuse_layers(graph, storages.views, fuses), storages) + state_updates


def family_of(layer: Layer, context: Context) -> Family | None:
    near = [
        family for family in FAMILIES if context.options.optimize and isinstance(layer.head.op, family.heads)
    ]
    return next((family(layer, context) for family in near if not family.broken_rule(layer)), None)


def kernels_of(layer: Layer, context: Context, tuned: Mapping[str, Schedule]) -> list[Kernel]:
    """`tuned` holds measured schedules by key. One that this hardware or budget rules out is passed over."""
    family = family_of(layer, context)
    if family is None:
        kernels = loop_kernels(layer, context)
        near = [each for each in FAMILIES if isinstance(layer.head.op, each.heads)]
        if near and (rule := near[-1].broken_rule(layer)):
            kernels[0].reason = f"The {near[-1].name} kernel takes {wording(rule)}"
        return kernels
    candidates, measured = family.candidates(), tuned.get(family.key)
    schedule = measured if measured is not None and measured in candidates else candidates[0]
    kernels = family.kernels(schedule)
    for kernel in kernels:
        kernel.schedule, kernel.tuned = dict(schedule), schedule is measured
    return kernels
