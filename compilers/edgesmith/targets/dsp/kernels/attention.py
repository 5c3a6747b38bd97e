"""Int8 attention. A head's keys and values are packed once; a few queries at a time then pass through both products."""

from typing import NamedTuple

import numpy as np

from edgesmith.codegen.kernel import Code
from edgesmith.ir import ops
from edgesmith.kernels.layer_rules import plain_attention, unfused
from edgesmith.kernels.rules import rule
from edgesmith.schedule.layer import Layer
from edgesmith.targets.dsp.dialect import UNSHIFTED
from edgesmith.targets.dsp.kernels.base import VECTOR, Accesses, HvxKernel, round_up
from edgesmith.targets.dsp.kernels.operands import Operands
from edgesmith.targets.dsp.kernels.planar_table import PlanarTable
from edgesmith.targets.dsp.kernels.tile_shape import TileShape


@rule()
def integer_form(layer: Layer) -> str | None:
    """int8 data."""
    return "float32 data" if layer.head.output.is_float else None


class _Tiles(NamedTuple):
    scoring: TileShape  # queries by keys
    mixing: TileShape  # weights by values


class Attention(HvxKernel):
    name = "attention"
    label = "hvx attention"
    heads = (ops.Attention,)
    rules = (integer_form, plain_attention, unfused)

    @property
    def _op(self) -> ops.Attention:
        assert isinstance(self.layer.head.op, ops.Attention)
        return self.layer.head.op

    def _sizes(self, rows: int) -> tuple[int, int]:
        """The samples of a call, and the queries of each."""
        batch, queries, _ = self.layer.output.shape
        return (rows, queries) if batch > 1 else (1, rows)

    def _tiles(self, rows: int) -> _Tiles:
        op, keys = self._op, self.layer.head.inputs[1].shape[1]
        assert op.integer
        planes = 1 + (op.integer.peak > 255)
        count = TileShape.rows_for(self._sizes(rows)[1], planes)
        return _Tiles(
            TileShape(count, op.query.depth, keys),
            TileShape(count, keys, op.value.depth, planes, is_signed=False),
        )

    def _scratch_parts(self, rows: int) -> list[int]:
        """Bytes of the keys, the values, the scores, and the staged queries or weights."""
        scoring, mixing = self._tiles(rows)
        scores = scoring.rows * round_up(2 * scoring.columns, VECTOR)
        return [scoring.right_bytes, mixing.right_bytes, scores, max(scoring.left_bytes, mixing.left_bytes)]

    def scratch(self, rows: int) -> int:
        return sum(self._scratch_parts(rows))

    def cost(self, rows: int) -> float:
        (samples, queries), tiles = self._sizes(rows), self._tiles(rows)
        softmax = queries * (8 + tiles.scoring.columns / 16)
        head = softmax + sum(tile.packets(queries) + tile.packing_packets for tile in tiles)
        return 30 + samples * self._op.query.count * head

    def accesses(self, rows: int) -> Accesses:
        tile_macs = VECTOR * self._tiles(rows).scoring.rows
        return super().accesses(rows)._replace(scratch=self.layer.head.macs / tile_macs)

    def code(self, rows: int, split: bool) -> Code:
        op, inputs, operands = self._op, self.layer.head.inputs, Operands(self.layer)
        assert op.integer
        scoring, mixing = self._tiles(rows)
        weights = PlanarTable.of(op.integer.weights, mixing.left_planes)
        return self.render(
            "attention.c.j2",
            operands.constants,
            "es_hvx_product.h",
            op=op,
            form=op.integer,
            inputs=inputs,
            pointers=[operands.pointer(at) for at in range(len(inputs))],
            skipped=[operands.skipped(at) for at in range(len(inputs))],
            weights=weights,
            table=operands.table(weights.entries),
            scoring=scoring,
            mixing=mixing,
            places=np.cumsum([0, *self._scratch_parts(rows)]),
            shift=UNSHIFTED[op.integer.requant.rounding] - op.integer.exponent,
        )
