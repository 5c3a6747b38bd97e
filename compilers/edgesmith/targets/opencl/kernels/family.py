"""A family is a way to run some layers, with a space of schedules to choose from."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from edgesmith.ir import Window
from edgesmith.ir.tensor import FLOAT
from edgesmith.kernels.findings import first_misfit
from edgesmith.kernels.rules import rule
from edgesmith.kernels.selection import KernelFamily
from edgesmith.schedule.layer import Layer
from edgesmith.targets.opencl.context import Context
from edgesmith.targets.opencl.kernel import Kernel

Schedule = Mapping[str, int]


class Family(KernelFamily, ABC):
    can_be_timed = True  # on inputs that are zeros

    def __init__(self, layer: Layer, context: Context) -> None:
        self.layer, self.context = layer, context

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


@rule()
def planar_window(layer: Layer) -> str | None:
    """windows over one or two axes."""
    window = getattr(layer.head.op, "window", None)
    return None if window is None or window.rank in (1, 2) else f"a {window.rank}-D window"


@rule()
def narrow_inputs(layer: Layer) -> str | None:
    """float32, or integers of 8 or 16 bits, and no empty tensor."""
    return first_misfit(
        layer.head.inputs[:2], lambda x: x.size and (x.dtype == FLOAT or x.dtype.itemsize <= 2)
    )


def widest(count: int, most: int) -> int:
    """The widest vector, of at most `most` lanes, into which a count divides."""
    return next(width for width in (16, 8, 4, 2, 1) if width <= most and count % width == 0)
