"""The graph that a source builds, with its layers' names and weights."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from edgesmith.formats.nnl.called_models import CalledModels
from edgesmith.formats.nnl.faults import MAX_COMPUTED_BYTES, MAX_RANK, Fault
from edgesmith.formats.nnl.values import Type, Value, as_array, checked, describe, is_whole
from edgesmith.formats.nnl.weights import Weights
from edgesmith.ir import Builder, Op, Port, Quant, Shape, Tensor
from edgesmith.ir.tensor import DOUBLE
from edgesmith.limits import limits


class Network(Builder):
    def __init__(self) -> None:
        super().__init__()
        self.weights = Weights()
        self.models: CalledModels | None = None
        # For each result of a called model: its port there and, if its size depends on the data, its true shape.
        self.called_ports: dict[Tensor, tuple[Port, Tensor | None]] = {}
        self.path = ""  # of the block that is being expanded, with a final dot
        self.named: dict[str, Tensor] = {}
        self.powers: dict[Tensor, float] = {}  # estimated mean squares, for seeded weights
        self.sample_rates: set[float] = set()  # of its mel layers
        self._taken: set[str] = set()
        self._counts: Counter[str] = Counter()
        self._computed = 0

    def claim(self, kind: str, wanted: Value = None) -> str:
        """Reserves a layer's or a block's full name: `wanted`, or else its kind with the next free number."""
        if wanted is None:
            stem = self.path + kind + "_" * kind[-1].isdigit()
            self._counts[stem] += 1
            while f"{stem}{self._counts[stem]}" in self._taken:
                self._counts[stem] += 1
            name = f"{stem}{self._counts[stem]}"
        elif is_whole(wanted) or (isinstance(wanted, str) and wanted):
            name = f"{self.path}{wanted}"
        else:
            raise Fault(f"{describe(wanted)} is not a name", 'Give text or a whole number: name="conv1".')
        if name in self._taken:
            advice = 'In a loop, write name="layer" + i. To share weights, give both layers one weight=.'
            raise Fault(f'there is already a layer named "{name}"', advice)
        self._taken.add(checked(name))
        return name

    @contextmanager
    def layer(self, name: str, kind: str, arguments: Mapping[str, Value]) -> Iterator[list[Tensor]]:
        """The source of the nodes that are added inside. The caller puts the layer's results in the list."""
        with self.source(name):
            yield []

    def weight(self, name: str, shape: Shape | None, reach: float, centre: float = 0.0) -> Tensor:
        return self.weights.get(name, shape, reach, centre)

    def add_outputs(
        self, op: Op, *inputs: Tensor, quants: Sequence[Quant | None] = (), names: Sequence[str] = ()
    ) -> tuple[Tensor, ...]:
        if len(self.nodes) >= (most := limits().nodes):
            raise Fault(f"the network is over the limit of {most:,} nodes", "Repeat less.")
        for port, true_shape in filter(None, map(self.called_ports.get, inputs)):
            if true_shape:
                cause = f'the size of "{port.name}" depends on the data, so no layer can take it'
                raise Fault(cause, "Make it an output, or cut its model earlier with outputs=.")
        outputs = super().add_outputs(op, *inputs, quants=quants, names=names)
        for output in outputs:
            if output.rank > MAX_RANK:
                raise Fault(f"{output.rank} axes are over the limit of {MAX_RANK}", "Merge some of them.")
            self._computed += output.nbytes if output.is_constant else 0
        if self._computed > MAX_COMPUTED_BYTES:
            cause = f"computed constants pass the limit of {MAX_COMPUTED_BYTES >> 30} GiB"
            raise Fault(cause, "Compute them beforehand, and put them in the weights file.")
        return outputs


@dataclass(frozen=True)
class NnlLayer:
    """One call of a built-in."""

    network: Network
    builder: Builder  # the network, or the loops of an operator
    name: str
    type: Type | None  # of the result, if the call states it

    @property
    def quant(self) -> Quant | None:
        return self.type.quant if self.type else None

    def add(self, op: Op, *inputs: Tensor) -> Tensor:
        return self.builder.add(op, *inputs, quant=self.quant)

    def weight(self, role: str, shape: tuple[int, ...], reach: float, centre: float = 0.0) -> Tensor:
        return self.network.weight(f"{self.name}.{role}", shape, reach, centre)

    def alike(self, a: Value, b: Value) -> tuple[Tensor, Tensor]:
        """A number or a list takes the type of the tensor beside it."""
        given = [x for x in (a, b) if isinstance(x, Tensor)]
        if self.builder is not self.network:
            # In an operator's loops, an integer beside a float becomes one.
            wide = DOUBLE if any(x.dtype == DOUBLE for x in given) else None
            pair = [
                x if isinstance(x, Tensor) else self.builder.constant(as_array(x, wide), wide) for x in (a, b)
            ]
            widest = max(
                (x.dtype for x in pair), key=lambda dtype: ("buif".index(dtype.kind), dtype == DOUBLE)
            )
            return self.builder.cast(pair[0], widest), self.builder.cast(pair[1], widest)
        dtype = (
            given[0].dtype
            if given
            else max(as_array(a).dtype, as_array(b).dtype, key=lambda t: t.kind == "f")
        )
        left, right = (
            x if isinstance(x, Tensor) else self.builder.constant(as_array(x, dtype), dtype) for x in (a, b)
        )
        return left, right
