"""Float attention, whose work follows the true sizes, in two forms.

Many queries go by tiles, against a block of keys at a time that is decoded into the first-level cache. Each tile keeps
its greatest score, its total and its sums from block to block, and rescales them as the greatest grows.

A few queries, such as a decoder's step has, go one token at a time with channels in the lanes. That reads K and V
once, where they lie, in several streams. attention_step.j2 has it.
"""

from dataclasses import dataclass

from edgesmith.codegen.kernel import Code
from edgesmith.schedule.layer import Layer
from edgesmith.targets.cpu.hardware import CpuHardware
from edgesmith.targets.cpu.kernels.attention import SQUARE, AttentionKernel, in_squares
from edgesmith.targets.cpu.kernels.word_product import ceil_div

# The floats of K and V in a block, and the most and fewest keys.
_BLOCK_FLOATS, _MOST_KEYS, _FEWEST_KEYS = 12288, 96, 24
# So many queries share a block, which is then a small part of their time to copy.
_QUERIES_AT_ONCE = 384
# Rows of this many floats would fall into a few sets of the cache, so they are one line further apart.
_ALIASED, _LINE = 32, 16
_LONG_SCORES, _UNROLL = 2**18, 4


@dataclass(frozen=True)
class Step:
    """The sizes of the form for a few queries. Pitches are those of a head's arrays, in floats."""

    heads: int  # of a group, that it takes at once
    vectors: int  # of V's channels that it sums at once
    query_pitch: int
    score_pitch: int
    sum_pitch: int
    # Several heads have enough arithmetic to stall a core's own reading ahead. So V is asked for while K is multiplied,
    # and the next group's K while V is.
    prefetches: bool

    @property
    def streams(self) -> int:
        """One core reads memory fastest in about four."""
        return 2 if self.prefetches else 4

    @property
    def run(self) -> int:
        """The keys of each stream of V whose channels it sums in one pass."""
        return 32 // self.streams


class FloatAttentionKernel(AttentionKernel):
    name = "float attention"

    def __init__(self, layer: Layer, hardware: CpuHardware) -> None:
        super().__init__(layer, hardware)
        depth, lanes = self.op.value.depth, self.vectors.lanes
        self.value_pitch = depth + _LINE * (depth % _ALIASED == 0)
        most = min(max(_BLOCK_FLOATS // (self.op.key.depth + depth) // 12 * 12, _FEWEST_KEYS), _MOST_KEYS)
        self.block = self.keys if self.keys <= 2 * most else most
        # Up to this many tokens leave so many lanes idle that they are quicker one by one.
        self.few = max(3 * lanes // 2 // max(self.group, 2), 1)
        self.has_tiles = self.queries > self.few
        self.step = self._step() if self.is_sized or not self.has_tiles else None

    @classmethod
    def pays(cls, layer: Layer, hardware: CpuHardware) -> bool:
        """The loops are as quick for one or two queries against a few keys, and smaller."""
        node = layer.head
        is_tiny = node.output.shape[1] <= 2 and node.inputs[1].shape[-2] <= SQUARE
        return node.output.is_float and super().pays(layer, hardware) and not is_tiny

    @property
    def has_transposed_bias(self) -> bool:
        return super().has_transposed_bias and not self.step

    def _step(self) -> Step:
        """A tile of sums needs a register for each of its heads too, and one more."""
        op, registers, lanes = self.op, self.vectors.tiles.registers, self.vectors.lanes
        heads = _evened(self.group, (registers - 1) // (SQUARE + 1))
        vectors = _evened(ceil_div(op.value.depth, lanes), (registers - 1) // heads - 1)
        sizes = op.key.depth, self.keys + lanes, op.value.depth
        query_pitch, score_pitch, sum_pitch = (size + -size % lanes for size in sizes)
        return Step(
            heads, vectors, query_pitch, score_pitch, sum_pitch, heads > 1 and self.vectors.prefetches
        )

    @property
    def unroll(self) -> int:
        """Steps in a turn of the first product. Only long attention repays the code."""
        is_long = self.keys * self.queries >= _LONG_SCORES
        return _UNROLL if is_long and not self.query_steps % _UNROLL else 1

    @property
    def state_words(self) -> int:
        """For each lane of a tile: its query, its sums, its greatest score and its total."""
        return in_squares(self.query_steps) + self.output_words + 2

    def tiles_at_once(self, rows: int) -> int:
        width = self.width(rows)
        most = max(min(_QUERIES_AT_ONCE, self.keys // 2) // (width * self.vectors.lanes), 1)
        count = ceil_div(self.vectors_in(rows), width)
        return 1 if self.block == self.keys else _evened(count, most)

    def buffers(self, rows: int) -> dict[str, int]:
        op, lanes, tiled, stepped = self.op, self.vectors.lanes, {}, {}
        if self.has_tiles:
            span, biases = self.width(rows) * lanes, in_squares(self.block) * self.transposes_bias
            tiled = {
                "key_rows": self.block * op.key.depth,
                "value_rows": self.block * self.value_pitch,
                "staged": SQUARE * max(in_squares(self.query_steps), self.output_words, biases),
                "states": self.tiles_at_once(rows) * span * self.state_words,
                "biases": biases * span,
                "scores": self.block * span,
            }
        if step := self.step:
            stepped = {
                "staged": step.heads * step.query_pitch,
                "states": step.heads * step.sum_pitch,
                "key_rows": step.heads,
                "scores": step.heads * step.score_pitch,
            }
        return {name: max(tiled.get(name, 0), stepped.get(name, 0)) for name in tiled | stepped}

    def cost(self, rows: int) -> float:
        op, vectors = self.op, self.vectors
        queries = rows if self.layer.axis == 1 else self.queries
        seen = min(op.window or self.keys, self.keys - op.causal * min(self.queries, self.keys) / 2)
        if self.has_tiles and not (self.step and queries <= self.few):
            return super().cost(rows) * seen / self.keys
        key = (op.key.depth + op.value.depth) / vectors.lanes + SQUARE
        return self.groups_in(rows) * self.group * queries * seen * key * vectors.load_cycles

    def code(self, rows: int, split: bool) -> Code:
        return self.render_attention(
            "float_attention.c.j2", [], rows, split, tiles_at_once=self.tiles_at_once(rows)
        )


def _evened(count: int, most: int) -> int:
    """The size of the fewest pieces of at most `most`, when they are as equal as can be."""
    return ceil_div(count, ceil_div(count, most))
