"""Tuned kernels, the rules that say which layers they take, and the choice of a kernel for a layer."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Generic

from edgesmith.codegen.kernel import Kernel, LoopKernel
from edgesmith.ir import Op
from edgesmith.schedule.layer import Layer
from edgesmith.targets.base import H

# True if the layer keeps the rule. Its docstring completes "The kernel takes ...", in messages and the docs.
Rule = Callable[[Layer], bool]

LOW_MEMORY_REASON = "Plain loops, which need no scratch, to fit the RAM."


def no_float64(layer: Layer) -> bool:
    """no float64."""
    return not any(node.uses_double for node in layer.nodes)


class TunedKernel(Kernel, Generic[H]):
    """A microkernel for one family of layers. Rules are tried in order, so each may rely on earlier ones."""

    family: ClassVar[str]
    heads: ClassVar[tuple[type[Op], ...]]
    rules: ClassVar[tuple[Rule, ...]]
    grows_weights: ClassVar[bool] = False  # it is the first thing given up for a flash budget

    def __init__(self, layer: Layer, hardware: H) -> None:
        super().__init__(layer)
        self.hardware = hardware

    def vary(self, variant: int) -> None:
        """Take the cost model's next choice of tiles, or the one after, for tuning by measurement."""

    @classmethod
    def broken_rule(cls, layer: Layer) -> Rule | None:
        return next((rule for rule in (no_float64, *cls.rules) if not rule(layer)), None)


def wording(rule: Rule) -> str:
    return " ".join((inspect.getdoc(rule) or "").split())


class KernelLibrary(Generic[H]):
    """The first family that takes a layer runs it; plain loops run the rest."""

    def __init__(self, families: Sequence[type[TunedKernel[H]]], hardware: H, fusing: bool = True) -> None:
        self.families, self.hardware, self.fusing = families, hardware, fusing

    def kernel(self, layer: Layer, compact: bool = False, variant: int = 0) -> Kernel:
        if family := self._family(layer, compact):
            kernel = family(layer, self.hardware)
            kernel.vary(variant)
            return kernel
        # The last family is the most general one.
        near = [family for family in self.families if isinstance(layer.head.op, family.heads)]
        rule = near[-1].broken_rule(layer) if near else None
        return LoopKernel(layer, f"The {near[-1].family} kernel takes {wording(rule)}" if rule else "")

    def fuses(self, layer: Layer) -> bool:
        """Fusing must not cost any of the nodes its tuned kernel."""
        if not self.fusing:
            return False
        if self._family(layer):
            return True
        return LoopKernel.takes(layer) and not any(self._family(Layer((node,))) for node in layer.nodes)

    def _family(self, layer: Layer, compact: bool = False) -> type[TunedKernel[H]] | None:
        near = (
            f
            for f in self.families
            if isinstance(layer.head.op, f.heads) and not (compact and f.grows_weights)
        )
        return next((family for family in near if not family.broken_rule(layer)), None)


def low_memory(kernel: Kernel) -> Kernel:
    """Plain loops, where they need less RAM than this kernel."""
    if not isinstance(kernel, TunedKernel):
        return kernel
    layer = kernel.layer
    plain = LoopKernel(layer, LOW_MEMORY_REASON)
    in_place = any(plain.overwrites(at) and not kernel.overwrites(at) for at in range(len(layer.operands)))
    saves = in_place or kernel.scratch(1) or kernel.scratch(layer.rows)
    return plain if saves and LoopKernel.takes(layer) else kernel


def support_table(families: Sequence[type[TunedKernel[Any]]]) -> str:
    """The families and their rules as a Markdown table."""
    rows = [
        f"| {family.family} | {', '.join(op.__name__ for op in family.heads)} | "
        f"{'; '.join(wording(rule).rstrip('.') for rule in family.rules)} |"
        for family in families
    ]
    return "\n".join(["| Kernel | Operators | It takes |", "| --- | --- | --- |", *rows])
