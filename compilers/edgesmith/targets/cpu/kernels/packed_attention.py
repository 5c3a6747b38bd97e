"""Int8 attention on a microcontroller. Each head's keys and values are packed into panels at run time.

A query, and later its weights, are then an int16 column for a tile of one pixel. The loop IR does the rest.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from edgesmith.codegen.expr import Variable
from edgesmith.codegen.kernel import Code
from edgesmith.codegen.loops import Memory
from edgesmith.codegen.lower.attention import Row, integer_means, integer_weights
from edgesmith.codegen.lower.layer_loops import LayerLoops
from edgesmith.codegen.templates import render_body
from edgesmith.codegen.vector.vectorise import Vectoriser
from edgesmith.ir import ops
from edgesmith.ir.tensor import INT16, INT32
from edgesmith.kernels.layer_rules import plain_attention
from edgesmith.schedule.layer import Layer
from edgesmith.targets.cpu.hardware import CpuHardware
from edgesmith.targets.cpu.kernels.microcontroller import KERNELS, AssemblyKernel, TileRoutine
from edgesmith.targets.cpu.kernels.packed_matmul import LEAST_ROWS, PACKING_CYCLES

# For a score, and for an element of the output, in the loop IR's scalar code.
_SCORE_CYCLES, _MEAN_CYCLES = 30, 20


@dataclass(frozen=True)
class Product:
    """Of a column of `depth` elements by so many `channels`."""

    routine: TileRoutine
    depth: int
    channels: int

    @property
    def padded_channels(self) -> int:
        return self.channels + -self.channels % self.routine.tile.channels

    @property
    def panel_bytes(self) -> int:
        return self.padded_channels * self.routine.length


class PackedAttentionKernel(AssemblyKernel):
    name = "microcontroller attention"
    heads = (ops.Attention,)
    rules = (plain_attention,)
    can_shrink = False

    def __init__(self, layer: Layer, hardware: CpuHardware) -> None:
        super().__init__(layer, hardware)
        assert isinstance(layer.head.op, ops.Attention)
        op, keys = layer.head.op, layer.head.inputs[1].shape[1]
        self.op, self.assembly = op, self.vectors.assembly[INT16].tiles
        self.scores, self.means = self._product(op.query.depth, keys), self._product(keys, op.value.depth)
        self.label = f"{self.assembly.name} int8 attention"

    @classmethod
    def pays(cls, layer: Layer, hardware: CpuHardware) -> bool:
        node, assembly = layer.head, hardware.instructions.vectors[0].assembly
        is_computed = not any(x.is_constant for x in node.inputs[:3])
        return (
            INT16 in assembly
            and is_computed
            and not node.output.is_float
            and node.output.shape[1] >= LEAST_ROWS
        )

    def _product(self, depth: int, channels: int) -> Product:
        tile = next(tile for tile in self.assembly.shapes if tile.pixels == 1)
        return Product(
            TileRoutine(self.assembly, tile, INT16, depth + -depth % self.assembly.step(INT16)),
            depth,
            channels,
        )

    def _scratch_parts(self) -> list[int]:
        """The bytes of the sums, a row of int16, its column, and the two sets of panels."""
        both = self.scores, self.means
        length, tile = max(each.routine.length for each in both), self.scores.routine.tile
        column = self.assembly.column_bytes(tile, length, INT16) * self.assembly.expands
        sizes = (
            4 * max(each.padded_channels for each in both),
            2 * length,
            column,
            *(x.panel_bytes for x in both),
        )
        return [size + -size % 4 for size in sizes]

    def scratch(self, rows: int) -> int:
        return sum(self._scratch_parts())

    def cycles(self, rows: int) -> float:
        batch, queries, _ = self.layer.output.shape
        batch, queries = (batch, rows) if self.layer.axis == 1 else (rows, queries)
        query = (_SCORE_CYCLES * self.scores.channels + _MEAN_CYCLES * self.means.channels) / self.lanes + 300
        packing = 0
        for each in (self.scores, self.means):
            tile, length = each.routine.tile, each.routine.length
            query += each.padded_channels / tile.channels * self.assembly.tile_cycles(tile, length, INT16)
            packing += PACKING_CYCLES * each.panel_bytes
        return batch * self.op.query.count * (packing + queries * query)

    def code(self, rows: int, split: bool) -> Code:
        node, loops, dialect = self.layer.head, LayerLoops(self.layer, split), self.vectors.dialect
        assert self.op.integer
        sizes = {"sample": node.output.shape[0], "query": node.output.shape[1], "head": self.op.query.count}
        places = (Variable(INT32, (0, size - 1), name) for name, size in sizes.items())
        row = Row(self.op, node, loops, Memory("row", (self.scores.channels,), INT16), *places)
        sums = Memory("sums", (max(self.scores.channels, self.means.channels),), INT32)
        total, mantissa = integer_weights(row, self.op.integer, sums.__getitem__)
        count = len(loops.body)
        integer_means(row, self.op.integer, total, mantissa, sums.__getitem__)
        texts = [
            dialect.text(Vectoriser(dialect).statements(part))
            for part in (loops.body[:count], loops.body[count:])
        ]

        def start(position: int) -> str:
            """Of this head's first channel in its first token, or in its query."""
            token = row.query if position == 0 else Variable(INT32, (0, 0), "0")
            load = row.stored(position, token, Variable(INT32, (0, 0), "0"))
            return f"{load.array} + ({dialect.bare(load.index)})"

        values: dict[str, Any] = {
            "starts": [start(position) for position in range(3)],
            "places": [
                [loops.table(x).name for x in each.routine.places] for each in (self.scores, self.means)
            ],
            "offsets": np.cumsum([0, *self._scratch_parts()]).tolist(),
        }
        body = render_body(KERNELS / "packed_attention.c.j2", k=self, layer=self.layer, texts=texts, **values)
        routines = (self.scores.routine.definition, self.means.routine.definition)
        return Code(body, loops.constants, (self.vectors.header, *dialect.headers), routines=routines)
