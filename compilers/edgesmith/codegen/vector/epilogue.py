"""Finishes a tuned kernel's vectors of sums: requantises them, applies the layer's fused nodes, and stores them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from edgesmith.codegen.expr import Expr, Load, Variable, apply, number
from edgesmith.codegen.loops import Statement
from edgesmith.codegen.lower.elementwise import requantised_by, scaling
from edgesmith.codegen.lower.layer_loops import LayerLoops, broadcast_load
from edgesmith.codegen.vector.cost import instructions
from edgesmith.codegen.vector.dialect import Dialect
from edgesmith.codegen.vector.widen import Part, ScalarOnlyError, Stride, Widener
from edgesmith.ir import Array, Node, Requant, ops
from edgesmith.ir.tensor import FLOAT, INT32
from edgesmith.schedule.layer import Layer

# A vector of sums: its `name`, the index `at` of its first element in y (a sum, in C), how many of its `lanes`
# hold sums, and the number of its channel `vector`, by which mantissa0, exponent0 and so on are named,
# unless it has its own `mantissa` and `exponent`.
Sums = Mapping[str, Any]

_STRIDES: dict[str, Stride] = {
    "at": 1,
    "channel": 1,
    "pixel": 0,
    "sum": None,
    "mantissa": None,
    "exponent": None,
}
# For a vector. A tile holds a copy for each of its vectors, so longer chains are smaller in a loop of their own.
_MOST_INSTRUCTIONS = {FLOAT: 12, INT32: 76}


class _ElementLoops(LayerLoops):
    """The statements for one element. Its place is `at` in y, which is also `pixel` and `channel`."""

    def __init__(self, layer: Layer, constants: Sequence[Array]) -> None:
        super().__init__(layer, split=True)
        self.constants = list(constants)
        y = layer.output
        shape, channels = y.shape or (1,), (y.shape or (1,))[-1]
        self._at = Variable(INT32, (0, y.size - 1), "at")
        pixel = Variable(INT32, (0, y.size // channels - 1), "pixel") + self.first * (
            layer.row_size // channels
        )
        outer = [
            apply("rem", pixel / math.prod(shape[at + 1 : -1]), size) for at, size in enumerate(shape[:-1])
        ]
        index = [*outer, Variable(INT32, (0, channels - 1), "channel")]
        value: Expr = Variable(FLOAT if layer.head.output.is_float else INT32, None, "sum")
        if requant := _requant(layer):
            factor = [
                Variable(INT32, (int(x.min()), int(x.max())), name) if len(x) > 1 else number(int(x[0]))
                for name, x in zip(("mantissa", "exponent"), scaling(requant), strict=True)
            ]
            value = requantised_by(requant, value, *factor)
        result = self.finished(index, value.to(layer.head.output.dtype))
        self.assign(Load(y.dtype, None, "y", y.size, self._at), result)

    def read(self, node: Node, position: int, index: Sequence[Expr]) -> Expr:
        """An operand of the output's shape starts at the same row as y."""
        tensor = node.inputs[position]
        if tensor.is_constant or tensor.shape != self.layer.output.shape:
            return super().read(node, position, index)
        flat = replace(self.input(node, position), shape=(tensor.size,), origin=None)
        return self.let(broadcast_load(flat, [self._at]))


class Epilogue:
    """`constants` are the kernel's own. Those of the fused nodes follow them in `self.constants`."""

    def __init__(self, layer: Layer, dialect: Dialect, constants: Sequence[Array] = ()) -> None:
        self.dialect, self._requant = dialect, _requant(layer)
        self._channels, self._dtype = layer.output.shape[-1], FLOAT if layer.head.output.is_float else INT32
        loops = _ElementLoops(layer, constants)
        self._body, self.constants = loops.body, loops.constants
        self.is_per_channel = bool(self._requant and len(self._requant.mantissas) > 1)
        self._sample = self.statements(
            [{"name": "s", "at": "0", "like": "0", "lanes": 4 * dialect.lanes, "vector": 0}]
        )
        self.instructions = 2 + instructions(self._sample, dialect) / len(dialect.registers("s", INT32))

    @classmethod
    def suits(cls, layer: Layer, dialect: Dialect) -> bool:
        """Whether the fused nodes are better here than in a loop of their own."""
        fused = layer.nodes[1:]
        if any(isinstance(node.op, ops.Lookup | ops.Interpolate) for node in fused):
            return False  # that loop looks up a whole register of bytes at once
        try:
            epilogue = cls(layer, dialect)
            dialect.text(epilogue._sample)
        except ScalarOnlyError:
            return False
        if dialect.lanes == 1 and epilogue.constants:
            return False  # flash is scarce on a core without vectors
        return epilogue.instructions <= _MOST_INSTRUCTIONS[epilogue._dtype]

    def parameters(self, bias: Array) -> Array:
        """[channel, column]: the bias, then the mantissa and exponent if they differ by channel."""
        return np.stack(
            [bias, *(scaling(self._requant) if self._requant and self.is_per_channel else ())], axis=1
        )

    def finish(self, tile: Sequence[Sums]) -> str:
        """C statements. No vector of the tile may cross from one pixel into the next."""
        # Vectors of the same channels share one calculation of which those are.
        first_of = {sums["vector"]: sums["at"] for sums in reversed(tile)}
        tile = [{**sums, "like": first_of[sums["vector"]]} for sums in tile]
        # As many vectors at a time as one register of results takes.
        group = 1 if self._dtype == FLOAT or self.dialect.lanes == 1 else 4
        blocks = (
            self.dialect.text(self.statements(tile[at : at + group])) for at in range(0, len(tile), group)
        )
        return "\n".join(f"{{\n{block}\n}}" for block in blocks)

    def statements(self, tile: Sequence[Sums]) -> list[Statement]:
        """For vectors that also have `like`: the `at` of the tile's first vector of the same channels."""
        parts = [part for sums in tile for part in self._parts(sums)]
        if self.dialect.lanes > 1:
            return Widener(_STRIDES, parts, self.dialect.lanes, adjacent=False).statements(self._body)
        # One scalar after the other, which takes the fewest registers.
        wideners = (Widener(_STRIDES, [part], 1, first_part=at) for at, part in enumerate(parts))
        statements = [statement for widener in wideners for statement in widener.statements(self._body)]
        # A value that is the same for all parts comes back as the same statement, and is declared once.
        return list({id(statement): statement for statement in statements}.values())

    def _parts(self, sums: Sums) -> list[Part]:
        """The kernel's own variables and expressions stand in the IR as variables of that name."""
        lanes, registers = self.dialect.lanes, self.dialect.registers
        vectors = {
            "sum": (sums["name"], self._dtype),
            "mantissa": (sums.get("mantissa", f"mantissa{sums['vector']}"), INT32),
            "exponent": (sums.get("exponent", f"exponent{sums['vector']}"), INT32),
        }
        # Without brackets, `y + at + 8` is pointer arithmetic, which compilers fold into one address.
        texts = sums["at"], f"({sums['at']})", f"({sums['like']})"
        added, at, like = (Variable(INT32, (0, 2**31 - 65), text) for text in texts)
        parts = []
        for step, offset in enumerate(range(0, min(sums["lanes"], lanes * len(registers("", INT32))), lanes)):
            values: dict[str, Expr] = {
                key: Variable(dtype, None, registers(name, dtype)[step], lanes=lanes)
                for key, (name, dtype) in vectors.items()
            }
            values |= {
                "at": added + offset,
                "channel": apply("rem", like, self._channels) + offset,
                "pixel": at / self._channels,
            }
            parts.append(Part(values, min(sums["lanes"] - offset, lanes)))
        return parts


def _requant(layer: Layer) -> Requant | None:
    requant: Requant | None = getattr(layer.head.op, "requant", None)
    return requant
