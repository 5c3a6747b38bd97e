"""A family is a way to run some layers, with a space of schedules to choose from."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

from edgesmith.ir import Op, Window
from edgesmith.ir.tensor import FLOAT
from edgesmith.schedule.layer import Layer
from edgesmith.targets.c.tuned import Rule
from edgesmith.targets.opencl.context import Context
from edgesmith.targets.opencl.kernel import Kernel

Schedule = Mapping[str, int]


class Family(ABC):
    """Rules are tried in order, so each may rely on earlier ones."""

    name: ClassVar[str]
    heads: ClassVar[tuple[type[Op], ...]]
    rules: ClassVar[tuple[Rule, ...]]

    def __init__(self, layer: Layer, context: Context) -> None:
        self.layer, self.context = layer, context

    @classmethod
    def broken_rule(cls, layer: Layer) -> Rule | None:
        return next((rule for rule in cls.rules if not rule(layer)), None)

    @property
    def key(self) -> str:
        """Layers with one key have the same candidates, and share a tuned schedule."""
        op, inputs = self.layer.head.op, self.layer.head.inputs[:2]
        arrays = " ".join(f"{x.dtype}{list(x.shape)}{'c' * x.is_constant}" for x in inputs)
        return f"{op.title} {arrays} {getattr(op, 'window', '')}{' float16' * self.context.options.float16}".strip()

    @abstractmethod
    def candidates(self) -> Sequence[Schedule]:
        """All that the hardware can run, from the fastest by the cost model."""

    @abstractmethod
    def kernels(self, schedule: Schedule) -> list[Kernel]: ...


def planar(window: Window) -> Window:
    """A window over one axis, as one over rows of a single column."""
    if window.rank == 2:
        return window
    return Window(
        (*window.size, 1),
        (*window.strides, 1),
        (*window.dilations, 1),
        (*window.before, 0),
        (*window.after, 0),
    )


def is_planar(layer: Layer) -> bool:
    """windows over one or two axes."""
    window = getattr(layer.head.op, "window", None)
    return window is None or window.rank in (1, 2)


def has_narrow_inputs(layer: Layer) -> bool:
    """float32, or integers of 8 or 16 bits, and no empty tensor."""
    inputs = layer.head.inputs[:2]
    narrow = all(x.size and (x.dtype == FLOAT or x.dtype.itemsize <= 2) for x in inputs)
    return narrow and not any(node.uses_double for node in layer.nodes)


def widest(count: int, most: int) -> int:
    """The widest vector, of at most `most` lanes, into which a count divides."""
    return next(width for width in (16, 8, 4, 2, 1) if width <= most and count % width == 0)
