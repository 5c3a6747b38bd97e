"""The kernel of any layer whose loops can be vectorised."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from edgesmith.codegen.kernel import Code, Kernel, LoopKernel
from edgesmith.codegen.loops import Statement
from edgesmith.codegen.lower import lower
from edgesmith.codegen.lower.layer_loops import LayerLoops
from edgesmith.codegen.vector.cost import instructions
from edgesmith.codegen.vector.dialect import Dialect
from edgesmith.codegen.vector.short_rows import with_joined_pixels
from edgesmith.codegen.vector.vectorise import Vectoriser
from edgesmith.ir import Array, DType, Node, Tensor, ops
from edgesmith.ir.tensor import INT8, UINT8
from edgesmith.schedule.layer import Layer

# To enter a kernel and broadcast its constants.
_SETUP_INSTRUCTIONS = 20
# A layer of fewer elements takes little time, so it stays scalar if it has more instructions than this for each.
_FEW_ELEMENTS, _LONG_ELEMENT = 32, 32


@dataclass(frozen=True)
class _Form:
    """One way to compute a layer."""

    source: Layer  # the layer, or one that gives the same results from the same operands
    dialect: Dialect
    loops: LayerLoops
    body: list[Statement]
    refusal: str | None  # why no loop has lanes; None if one has

    @classmethod
    def of(cls, source: Layer, loops: LayerLoops, dialect: Dialect) -> "_Form":
        plain = LoopKernel(source)
        vectoriser = Vectoriser(dialect, any(map(plain.overwrites, range(len(source.operands)))))
        if is_small(source) and instructions(loops.body, dialect) > _LONG_ELEMENT * source.outputs[0].size:
            return cls(
                source,
                dialect,
                loops,
                loops.body,
                "It is scalar, since it has too few elements for so much code.",
            )
        body = vectoriser.statements(loops.body)
        return cls(source, dialect, loops, body, None if vectoriser.vectorised else vectoriser.reason)

    @property
    def instructions(self) -> float:
        return instructions(self.body, self.dialect)


class VectorKernel(Kernel):
    def __init__(self, layer: Layer, form: _Form, reason: str) -> None:
        super().__init__(layer)
        self._form, self._plain, self.reason = form, LoopKernel(layer), reason
        dialect = self.dialect = form.dialect
        self.label = f"{dialect.name} {_lane_type(layer)} {'vectors' if dialect.lanes > 1 else 'unrolled'}"
        self._row_instructions = form.instructions / layer.rows

    def cost(self, rows: int) -> float:
        return (_SETUP_INSTRUCTIONS + self._row_instructions * rows) * self.dialect.cycles

    def scratch(self, rows: int) -> int:
        return self._plain.scratch(rows)

    def overwrites(self, operand: int) -> bool:
        return self._plain.overwrites(operand)

    def followed(self, axes: Collection[int]) -> Mapping[int, int]:
        """A loop that ends at run time gets no lanes from us. Along the last axis, only the cheapest do as well."""
        nodes, y = self.layer.nodes, self.layer.outputs[0]
        is_cheap = y.outer_axis is None or not any(
            isinstance(node.op, ops.Unary) or node.macs for node in nodes
        )
        return self._plain.followed([axis for axis in axes if axis < y.rank - 1 or is_cheap])

    def code(self, rows: int, split: bool) -> Code:
        return self.code_within(rows, split, ())

    def code_within(self, rows: int, split: bool, axes: Collection[int]) -> Code:
        source, form = self.layer if axes else self._form.source, self._form
        if split or axes:
            form = _Form.of(source, lower(source, split, limits=axes), self.dialect)
        body = self._plain.prologue + self.dialect.text(form.body, "independent")
        headers = (*self._plain.headers, *self.dialect.headers)
        return Code(body, form.loops.constants, headers, form.loops.can_fail)


def _lane_type(layer: Layer) -> DType:
    """That of its output, unless it searches an input and gives places."""
    searches = len(layer.outputs) > 1 or isinstance(layer.head.op, ops.ArgSort)
    return (max(layer.head.inputs, key=lambda x: x.size) if searches else layer.outputs[0]).dtype


def loop_kernel(layer: Layer, dialects: Sequence[Dialect], reason: str = "") -> VectorKernel | LoopKernel:
    """In the dialect that takes the fewest instructions, or else as scalar loops whose reason says why."""
    if not dialects:
        return LoopKernel(layer, reason)
    alike: list[Layer | None] = [layer]
    if len(layer.outputs) == 1:
        alike += [_as_lookup(layer), with_joined_pixels(layer, dialects[0].lanes)]
    sources = {source: lower(source, split=False) for source in alike if source}
    forms = [_Form.of(source, loops, dialect) for dialect in dialects for source, loops in sources.items()]
    if wide := [form for form in forms if form.refusal is None]:
        return VectorKernel(layer, min(wide, key=lambda form: form.instructions), reason)
    scalar = dialects[0] if dialects[0].lanes == 1 else None
    return LoopKernel(layer, f"{reason} {forms[0].refusal}".strip(), scalar)


def is_small(layer: Layer) -> bool:
    """A recurrent cell is not, since it runs at every step."""
    if any(isinstance(node.op, ops.QuantTanh | ops.FixedSquash) for node in layer.nodes):
        return False
    return all(x.size < _FEW_ELEMENTS for x in (*layer.outputs, *layer.head.inputs[:2]))


def stalls(layer: Layer) -> bool:
    """Whether fused divisions would hold up the scalar ones that each row of a normalisation starts with."""
    return isinstance(layer.head.op, ops.Normalise) and isinstance(layer.nodes[-1].op, ops.Quantize)


def byte_table(layer: Layer) -> Array | None:
    """For a layer that is an exact function of one byte, its result for each byte, read as unsigned."""
    if len(layer.operands) != 1 or not all(map(_is_uniform_on_integers, layer.nodes)):
        return None
    x, y = layer.operands[0].tensor, layer.output
    if x.shape != y.shape or not {x.dtype, y.dtype} <= {INT8, UINT8}:
        return None
    return results_by_byte(layer)


def results_by_byte(layer: Layer) -> Array:
    """Evaluates a layer on each value, read as unsigned, of its only operand."""
    x, y = layer.operands[0].tensor, layer.output
    values = {x: np.arange(256, dtype=UINT8).view(x.dtype)}
    for node in layer.nodes:
        inputs = [each.value if each.is_constant else values[each] for each in node.inputs]
        values[node.output] = node.op.evaluate(node, *inputs).astype(node.output.dtype).ravel()
    return values[y]


def _is_uniform_on_integers(node: Node) -> bool:
    """Whether it treats every element alike."""
    op = node.op
    if not isinstance(op, ops.Lookup | ops.Clamp | ops.Rescale | ops.QuantAdd | ops.QuantMul):
        return False
    data = node.inputs[:1] if isinstance(op, ops.Lookup) else node.inputs
    if isinstance(op, ops.Rescale) and len(op.requant.mantissas) > 1:
        return False
    return not any(
        x.is_float or (x.quant and x.quant.axis is not None) or (x.is_constant and x.size > 1) for x in data
    )


def _as_lookup(layer: Layer) -> Layer | None:
    table = byte_table(layer)
    if table is None:
        return None
    x = layer.operands[0].tensor
    ascending = np.roll(table, 128) if x.dtype == INT8 else table
    entries = Tensor("table", table.shape, table.dtype, data=ascending)
    return Layer((Node(ops.Lookup(), (x, entries), layer.output),))
