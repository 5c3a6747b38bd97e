"""How the convolution kernel cuts up a layer.

A vector holds 4 weights for each of 32 output channels (a *channel block*), and a scalar register 4 input bytes, so
channels-last tensors need no transposing. Where channels are few, `fold` neighbouring output pixels count as
one *place*, with that many times the channels and a wider window. A *tile* is a few places, by a *group* of
up to four channel blocks. The input passes through scratch a *stripe* at a time, which pads and aligns it.
Weights that overflow the cache are cut by channels into *passes*, each of which goes over the whole input.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from edgesmith.ir import Array, Shape, Window
from edgesmith.targets.dsp.kernels.base import LANES, SLACK, VECTOR, divide_up, round_up

WORD = 4
GROUP_BLOCKS = 4
MAX_FOLD = 16
# A group with no more multiplies than this has no inner loop.
UNROLLED_PRODUCTS = 200
# The most scratch for a stripe, unless one row or one tile needs more.
STRIPE_BYTES = 4096
# Folding pixels multiplies the weights, so it is allowed only up to this size.
FOLDED_WEIGHT_BYTES = 12 * 1024
# What a byte of weights or scratch is worth, in packets.
_BYTE_PACKETS = 0.05


@dataclass(frozen=True)
class Geometry:
    """A `flat` layer has no window: its pixels are one long row, whatever the tensor's shape."""

    source: Shape  # batch, height, width, channels
    result: Shape
    window: Window

    @property
    def flat(self) -> bool:
        return self.window.taps == 1 and self.window.strides == (1, 1) and not self.window.is_padded


@dataclass(frozen=True)
class ConvPlan:
    geometry: Geometry
    fold: int
    places: int  # in a tile
    stripe: int  # tiles if flat, or else output rows
    passes: int = 1

    @property
    def channels(self) -> int:
        """The output bytes of a place."""
        return self.fold * self.geometry.result[3]

    @property
    def channel_blocks(self) -> int:
        """How many one pass computes."""
        return divide_up(self.channels, LANES) // self.passes

    @property
    def later_groups(self) -> int:
        """The full groups. The one with the last channels goes before them, since its stores overrun."""
        return (self.channel_blocks - 1) // GROUP_BLOCKS

    @property
    def step(self) -> int:
        """Input bytes from one place to the next."""
        return self.fold * self.geometry.window.strides[1] * self.geometry.source[3]

    @property
    def phases(self) -> range:
        """Word loads must be aligned, so a stripe is staged once for each byte offset of a place in a word."""
        return range(0, WORD, math.gcd(self.step, WORD))

    @property
    def gap(self) -> int:
        """Input bytes from one tap to the next along a row."""
        return self.geometry.window.dilations[1] * self.geometry.source[3]

    @property
    def runs(self) -> int:
        """The contiguous parts of a window's row. Holes that cannot be skipped get weights of zero."""
        window = self.geometry.window
        return window.size[1] if window.dilations[1] > 1 and self.fold == 1 and self.gap % WORD == 0 else 1

    @property
    def run_words(self) -> int:
        window = self.geometry.window
        pixels = 1 if self.runs > 1 else window.extents[1] + (self.fold - 1) * window.strides[1]
        return divide_up(pixels * self.geometry.source[3], WORD)

    @property
    def words(self) -> int:
        return self.geometry.window.size[0] * self.runs * self.run_words

    @property
    def loads_pairs(self) -> bool:
        """Whether two words come in one aligned load."""
        return self.step % (2 * WORD) == 0 and (self.runs == 1 or self.gap % (2 * WORD) == 0)

    @property
    def row_places(self) -> int:
        return self.stripe * self.places if self.geometry.flat else self.geometry.result[2] // self.fold

    @property
    def pitch(self) -> int:
        """Bytes from one staged row to the next."""
        (_, _, width, depth), window = self.geometry.source, self.geometry.window
        if self.geometry.flat:
            return self.row_places * self.step
        return round_up((window.before[1] + width + window.after[1]) * depth, 2 * WORD)

    @property
    def staged_rows(self) -> int:
        window = self.geometry.window
        return 1 if self.geometry.flat else (self.stripe - 1) * window.strides[0] + window.extents[0]

    @property
    def phase_starts(self) -> list[int]:
        """Phases are staged in order, so each may overrun into the next."""
        size = round_up(self.staged_rows * self.pitch + WORD, 2 * WORD)
        return [at * size + -phase % WORD for at, phase in enumerate(self.phases)]

    @property
    def spill_start(self) -> int:
        """Where a tile goes in scratch, if its stores would pass the stripe's last output."""
        return round_up(self.phase_starts[-1] + self.staged_rows * self.pitch, VECTOR)

    @property
    def tile_bytes(self) -> int:
        return self.places * self.channels

    @property
    def scratch(self) -> int:
        return self.spill_start + self.tile_bytes + VECTOR

    @property
    def weight_bytes(self) -> int:
        return self.channel_blocks * self.words * VECTOR

    @cached_property
    def offsets(self) -> Array:
        """[tile, place]: where each window of a stripe starts in scratch."""
        rows = np.arange(1 if self.geometry.flat else self.stripe)[:, None]
        starts = rows * self.geometry.window.strides[0] * self.pitch + np.arange(self.row_places) * self.step
        starts = (starts + np.array(self.phase_starts)[starts % WORD // self.phases.step]).ravel()
        return np.pad(starts, (0, -len(starts) % self.places), "edge").reshape(-1, self.places)

    def unrolls(self, channel_blocks: int) -> bool:
        return self.words * self.places * channel_blocks <= UNROLLED_PRODUCTS

    def within(self, rows: int) -> "ConvPlan":
        """This plan, with a stripe no longer than calls of this many rows need."""
        batch, _, width, _ = self.geometry.result
        most = divide_up(batch * rows * width, self.fold * self.places) if self.geometry.flat else rows
        return replace(self, stripe=min(self.stripe, most))

    def packets(self, rows: int) -> float:
        """The estimate for this many rows of the geometry's result."""
        batch, _, width, _ = self.geometry.result
        if self.geometry.flat:
            tiles = divide_up(batch * rows * width, self.fold * self.places)
            stripes = divide_up(tiles, self.stripe)
        else:
            whole, rest = divmod(rows, self.stripe)
            tiles = whole * divide_up(self.stripe * self.row_places, self.places)
            tiles = batch * (tiles + divide_up(rest * self.row_places, self.places))
            stripes = batch * divide_up(rows, self.stripe)
        # A packet has two multiplies or one vector load. Summing the inputs takes a multiply's slot too.
        products = self.words * max(self.places * (self.channel_blocks + 0.25) / 2, self.channel_blocks)
        loads = self.words * self.places * (0.25 if self.loads_pairs else 0.5)
        finishing = self.places * (3.5 * self.channel_blocks + 1.5) + 10 * (1 + self.later_groups)
        staging = len(self.phases) * self.staged_rows * (5 + 2 * self.pitch / VECTOR)
        each = tiles * (max(products, loads + self.channel_blocks) + finishing) + stripes * (staging + 25)
        return 20 + self.passes * each

    def cached(self, resident_bytes: int) -> "ConvPlan":
        """This plan in the fewest passes whose weights stay in the cache between tiles, if any do."""
        groups, rest = divmod(self.channels, GROUP_BLOCKS * LANES)
        if rest or math.prod(self.geometry.result[:3]) <= self.fold * self.places or self.fold > 1:
            return self
        even = (count for count in range(1, groups + 1) if groups % count == 0)
        return replace(self, passes=next((n for n in even if self.weight_bytes <= n * resident_bytes), 1))


def best_plan(geometry: Geometry, tile_bytes: int | None) -> ConvPlan:
    """The cheapest plan, preferring those whose scratch fits in `tile_bytes`."""

    def price(plan: ConvPlan) -> tuple[bool, float]:
        spills = tile_bytes is not None and plan.scratch + SLACK > tile_bytes
        return spills, plan.packets(geometry.result[1]) + _BYTE_PACKETS * (plan.weight_bytes + plan.scratch)

    return min((plan for fold in _folds(geometry) for plan in _plans(geometry, fold)), key=price)


def _folds(geometry: Geometry) -> Iterator[int]:
    yield 1
    for fold in range(2, MAX_FOLD + 1):
        fits = geometry.flat or geometry.result[2] % fold == 0
        if fits and ConvPlan(geometry, fold, 1, 1).weight_bytes <= FOLDED_WEIGHT_BYTES:
            yield fold


def _plans(geometry: Geometry, fold: int) -> Iterator[ConvPlan]:
    channel_blocks = ConvPlan(geometry, fold, 1, 1).channel_blocks
    for places in (*[8, 6] * (channel_blocks <= 2), 4, 3, 2, 1):
        for stripe in (1, 2, 3, 4, 6, 8, 12, 16, 32, 64):
            plan = ConvPlan(geometry, fold, places, stripe).within(geometry.result[1])
            if stripe > 1 and plan.spill_start > STRIPE_BYTES + VECTOR:
                break
            # A loop keeps each place's sum and inputs in scalar registers, which have room for four.
            if places <= 4 or plan.unrolls(channel_blocks):
                yield plan
