"""The builder that importers use."""

from collections.abc import Sequence
from dataclasses import replace

from numpy.typing import DTypeLike

from edgesmith.ir import ops
from edgesmith.ir.extents import movement, values
from edgesmith.ir.extents.narrowing import narrowed
from edgesmith.ir.extents.ports import with_bounds_checked, with_shape_ports, with_size_ports
from edgesmith.ir.extents.rules import rule
from edgesmith.ir.extents.size import Size, of_ranges
from edgesmith.ir.extents.tracker import Tracker, capacity
from edgesmith.ir.graph import Graph, MultiOutputOp, Node, Op, Port
from edgesmith.ir.ranges import Range
from edgesmith.ir.tensor import INT32, Quant, Tensor


class ExtentBuilder(Tracker):
    """`shape` reads a tensor's extents and `with_shape` sets them. `variable` and `scalar` turn a tensor into a
    size and back.

    `slice` and `concat` mean true sizes. The numbers that `reshape` and `broadcast` take are static sizes, as in
    `Tensor.shape`; `movement` has their forms for true ones.
    """

    def __init__(self) -> None:
        super().__init__()
        self.ranges: list[Range] = []
        self.range_sizes: dict[str, Size] = {}

    def declare(self, ranges: Sequence[Range]) -> None:
        """Gives each range that is no sum its tensor. `finish` makes that an input, unless it is a state by then."""
        self.ranges = [x if x.parts else replace(x, tensor=Tensor(x.name, (1,), INT32)) for x in ranges]
        self.range_sizes = of_ranges(self.ranges)

    def ranged_input(
        self, name: str, shape: Sequence[int | str], dtype: DTypeLike, quant: Quant | None = None
    ) -> Tensor:
        """As `input`. An axis may be given as the name of a range."""
        sizes = [self.range_sizes[size] if isinstance(size, str) else size for size in shape]
        x = self.input(name, [capacity(size) for size in sizes], dtype, quant)
        if axes := tuple(axis for axis, size in enumerate(shape) if isinstance(size, str)):
            names = tuple(size if isinstance(size, str) else None for size in shape)
            self.inputs[-1] = replace(self.inputs[-1], varying_axes=axes, ranges=names)
        return self.label(x, (*sizes, *x.shape[len(sizes) :]))

    def add_outputs(
        self, op: Op, *inputs: Tensor, quants: Sequence[Quant | None] = (), names: Sequence[str] = ()
    ) -> tuple[Tensor, ...]:
        if self.follows_extents and self.varies(*_operands(op, inputs)):
            return (self._by_rule(op, inputs, next(iter(quants), None)),)
        outputs = super().add_outputs(op, *inputs, quants=quants, names=names)
        self.made.update({y: self.nodes[-1] for y in outputs if not y.is_constant})
        if self.follows_extents and outputs and outputs[0] in self.made:
            return (self._with_values(outputs[0]), *outputs[1:])
        return outputs

    def _by_rule(self, op: Op, inputs: Sequence[Tensor], quant: Quant | None) -> Tensor:
        if isinstance(op, MultiOutputOp):
            raise self.refusal(next(x for x in inputs if self.varies(x)))
        with self.at_bounds():
            y, sizes = rule(op, self, inputs, quant)
        is_new = y not in inputs and not self.varies(y)
        fits = all(
            room == size if isinstance(size, int) else room >= capacity(size)
            for room, size in zip(y.shape, sizes, strict=True)
        )
        y = self.label(y, sizes) if is_new and fits else self.with_shape(y, sizes)
        self.origins[y] = Node(op, tuple(inputs), y)
        return y

    def _with_values(self, y: Tensor) -> Tensor:
        """Follows arithmetic on sizes, and folds the results that are fixed, such as the 4 of a shape [n, 4]."""
        node = self.made[y]
        found = values.evaluated(self, node) if any(x in self.values for x in node.inputs) else None
        if found is None:
            return y
        if not values.is_symbolic(found):
            return self.constant(found.astype(y.dtype), name=y.name)
        self.values[y] = found
        return y

    def finish(self, outputs: Sequence[Port]) -> Graph:
        ports = with_shape_ports(self, outputs, self.range_sizes)
        graph = super().finish(with_bounds_checked(self, ports, self.bound_checks))
        ranges, notes = narrowed(self.ranges, self.naturals)
        return with_size_ports(
            replace(graph, notes=[*graph.notes, *notes], varying_sources=self.varying_sources), ranges
        )

    def with_checks(self, results: Sequence[Tensor], first: int) -> list[Tensor]:
        """A region's results, which wait for its own checks of bounds: those from this one on."""
        ports = [Port.of(y.name, y) for y in results]
        return [port.tensor for port in with_bounds_checked(self, ports, self.bound_checks[first:])]

    def sizes_in(self, x: Tensor) -> list[Size] | None:
        """The elements of a short list of integers. None for any other tensor."""
        return list(values.sizes_in(self, x).flat) if values.may_hold_sizes(self, x) else None

    def size_in(self, x: Tensor) -> Size:
        """The value of one integer."""
        size: Size = values.sizes_in(self, x).item()
        return size

    def slice(self, x: Tensor, cuts: dict[int, slice]) -> Tensor:
        if not self.follows_extents or not self.varies(x):
            return super().slice(x, cuts)
        wanted = {axis: movement.Cut(cut.start, cut.stop, cut.step or 1) for axis, cut in cuts.items()}
        return movement.cut(self, x, wanted)


def _operands(op: Op, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    """All but the tensors that a region captures: its own nodes have already honoured their extents."""
    if isinstance(op, ops.While):
        return inputs[: op.carried + op.scanned]
    return inputs[:1] if isinstance(op, ops.If) else inputs
