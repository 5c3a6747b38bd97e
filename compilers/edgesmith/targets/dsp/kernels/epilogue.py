"""The epilogue of the HVX kernels, in the two stages of es_hvx_requant.h.

A kernel rescales its vectors of sums in the order that takes the fewest registers, and then narrows them four at a
time. It stores the bytes itself, since only it knows where a whole vector may overrun. Fused nodes become one table
look-up on those 128 bytes, which takes far fewer instructions than four vectors of 32-bit lanes would.
"""

from collections.abc import Sequence
from dataclasses import replace

from edgesmith.codegen.expr import TableLookup, Variable
from edgesmith.codegen.loops import VectorStore
from edgesmith.codegen.vector.dialect import Saturation, saturation_of
from edgesmith.codegen.vector.epilogue import Epilogue
from edgesmith.codegen.vector.kernel import byte_table
from edgesmith.ir import Array, Node, Requant, Rounding, ops
from edgesmith.ir.tensor import INT8, UINT8
from edgesmith.schedule.layer import Layer
from edgesmith.targets.dsp.dialect import UNSHIFTED, Hvx, raises, shifts

# A fused look-up is spent on unused lanes too, so it pays only if this share of them hold results.
LEAST_FILL = 0.95


class ByteEpilogue:
    """`constants` are the kernel's own, which a fused table follows. `requant` replaces that of the head."""

    def __init__(self, layer: Layer, constants: Sequence[Array] = (), requant: Requant | None = None) -> None:
        head, self.dialect = layer.head, Hvx()
        assert isinstance(head.op, ops.Conv | ops.Dense | ops.AveragePool)
        self._requant = requant or _per_channel(head)
        rescaled = Node(replace(head.op, requant=self._requant), head.inputs, head.output)
        self._head = Epilogue(Layer((rescaled,)), self.dialect)
        self._table = byte_table(Layer(layer.nodes[1:])) if len(layer.nodes) > 1 else None
        self.constants = [*constants] if self._table is None else [*constants, self._table]

    @property
    def is_long(self) -> bool:
        """Whether the rescaling takes about twice the instructions of the usual form, or more."""
        return self._requant.rounding != Rounding.TWICE or raises(self._requant)

    def parameters(self, bias: Array) -> Array:
        """[channel, column]: the bias, then the mantissa and shift unless there is only one channel."""
        table = self._head.parameters(bias)
        table[:, 2:] = shifts(table[:, 2:], self._requant.rounding)
        return table

    def rescale(self, sums: str, mantissa: str, shift: str) -> str:
        """The first stage, as a C expression of three others. With a single factor, only `sums` is used."""
        exponent = f"{UNSHIFTED[self._requant.rounding]} - {shift}"
        (halves,) = self.dialect.first_stage(
            self._saturation(name=sums, mantissa=mantissa, exponent=exponent)
        )
        return halves or sums

    def narrow(self, vectors: Sequence[str], interleaved: bool = False) -> str:
        """A C expression for the finished bytes of up to four rescaled vectors."""
        saturation = self._saturation(name=vectors[0])
        if self._requant.low == self._requant.high:  # the IR has folded the rescaling into a constant
            narrowed = self.dialect.pack(saturation, INT8)
        else:
            narrowed = self.dialect.second_stage(vectors, saturation, interleaved)
        if self._table is None:
            return narrowed
        lanes = self.dialect.lanes_for(1)
        index = Variable(UINT8, None, narrowed, lanes=lanes)
        table = f"c{len(self.constants) - 1}"
        return self.dialect.bare(TableLookup(INT8, None, table, self._table.size, index, lanes=lanes))

    def _saturation(self, **names: str) -> Saturation:
        sums = {**names, "at": "0", "like": "0", "lanes": self.dialect.lanes, "vector": 0}
        (store,) = self._head.statements([sums])
        assert isinstance(store, VectorStore)
        return saturation_of([piece.value for piece in store.pieces], INT8)


def _per_channel(head: Node) -> Requant:
    """Even a single factor goes into the parameters, so that layers of one shape can share their code."""
    assert isinstance(head.op, ops.Conv | ops.Dense) and head.op.requant
    mantissas, exponents = (tuple(x.tolist()) for x in head.op.requant.per_channel(head.output.shape[-1]))
    return replace(head.op.requant, mantissas=mantissas, exponents=exponents)
