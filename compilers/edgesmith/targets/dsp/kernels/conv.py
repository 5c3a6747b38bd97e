"""Convolutions and dense layers; conv_plan.py explains the form and its terms.

HVX multiplies unsigned vectors by scalars, so inputs and weights are both moved up by 128. The bias undoes
that for the inputs; for the weights it takes the sum of each window, which also serves any zero point.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from edgesmith.codegen.kernel import Code
from edgesmith.ir import Array, Window, ops
from edgesmith.ir.tensor import INT32, INT64
from edgesmith.kernels.layer_rules import unfused, window_2d
from edgesmith.kernels.rules import rule
from edgesmith.schedule.layer import Layer
from edgesmith.targets.dsp.hardware import DspHardware
from edgesmith.targets.dsp.kernels import rules
from edgesmith.targets.dsp.kernels.base import LANES, VECTOR, HvxKernel, as_bytes, padded
from edgesmith.targets.dsp.kernels.conv_plan import GROUP_BLOCKS, WORD, ConvPlan, Geometry, best_plan
from edgesmith.targets.dsp.kernels.requant import VectorRequant


@rule()
def few_groups(layer: Layer) -> str | None:
    """at most 4 groups, or any number over at most 32 input channels."""
    op, channels = layer.head.op, layer.head.inputs[0].shape[-1]
    if isinstance(op, ops.Conv) and op.groups > 4 and channels > 32:
        return f"{op.groups} groups over {channels} channels"
    return None


@dataclass(frozen=True)
class Store:
    """Writes a vector of results, from its byte `skip` on, at an offset in the tile."""

    skip: int
    offset: int


@dataclass(frozen=True)
class Pack:
    """Up to four sums, as (place, block), that are narrowed into one vector."""

    sums: list[tuple[int, int]]
    stores: list[Store]


@dataclass(frozen=True)
class Group:
    channel_blocks: int
    packs: list[Pack]
    unrolled: bool


class Convolution(HvxKernel):
    name = "convolution"
    heads = (ops.Conv, ops.Dense)
    rules = (rules.int8, rules.constant_weights, window_2d, few_groups, unfused)

    def __init__(self, layer: Layer, hardware: DspHardware) -> None:
        super().__init__(layer, hardware)
        op, x, y = layer.head.op, layer.head.inputs[0], layer.output
        assert isinstance(op, ops.Conv | ops.Dense) and op.requant
        self.requant = VectorRequant.of(op.requant, y.shape[-1])
        if isinstance(op, ops.Conv):
            self.geometry, self.groups = Geometry(x.shape, y.shape, op.window), op.groups
        else:
            image = (1, layer.rows, layer.row_size // y.shape[-1])
            self.geometry = Geometry((*image, x.shape[-1]), (*image, y.shape[-1]), Window.of((1, 1)))
            self.groups = 1
        self.label = "hvx dense" if self.geometry.flat else "hvx convolution"
        self._whole = best_plan(self.geometry, hardware.tile_bytes).cached(hardware.resident_bytes)

    def _plan(self, rows: int) -> ConvPlan:
        return self._whole.within(self._height(rows))

    def _height(self, rows: int) -> int:
        """Image rows in a call. A convolution of a batch does not tile, so its one row is the whole."""
        return rows * self.geometry.result[1] // self.layer.rows

    def cost(self, rows: int) -> float:
        return self._plan(rows).packets(self._height(rows))

    def scratch(self, rows: int) -> int:
        return self._plan(rows).scratch

    def overwrites(self, operand: int) -> bool:
        """A stripe is staged before its outputs are written, and they end no later than it does."""
        shrinks = self.geometry.result[3] <= self.geometry.source[3]
        return self.geometry.flat and shrinks and self._whole.passes == 1

    def code(self, rows: int, split: bool) -> Code:
        plan, x = self._plan(rows), self.layer.head.inputs[0]
        zeros = self._weight_zeros()
        mixed_zeros = bool(np.ptp(zeros))
        spacing = plan.offsets - plan.offsets[:, :1]
        evenly = bool((spacing == spacing[0]).all())
        first = _group(plan, plan.channel_blocks - plan.later_groups * GROUP_BLOCKS)
        later = _group(plan, GROUP_BLOCKS)
        offsets = plan.offsets[:, 0] if evenly else plan.offsets
        packed = self._packed(plan, mixed_zeros)
        return self.render(
            "conv.c.j2",
            [packed, offsets.astype(INT32)],
            "es_hvx_conv.h",
            plan=plan,
            geometry=self.geometry,
            split=split,
            pass_bytes=packed.nbytes // plan.passes,
            requant=self.requant,
            pad=x.zero_point + 128,
            weight_zero=None if mixed_zeros else int(zeros[0]),
            spacing=spacing[0].tolist() if evenly else None,
            first_group=first,
            later_group=later,
            reach=plan.later_groups * VECTOR + first.packs[-1].stores[-1].offset + VECTOR,
        )

    def _weight_zeros(self) -> Array:
        """Per output channel, the unsigned weight that means zero."""
        weights = self.layer.head.inputs[1]
        zeros = weights.q.zero_points if weights.quant else (0,)
        return np.broadcast_to(np.array(zeros, INT64) + 128, weights.shape[0])

    def _filters(self, plan: ConvPlan) -> Array:
        """[channel of a place, byte of its window], less the zero points."""
        weights, window = self.layer.head.inputs[1], self.geometry.window
        channels, depth = self.geometry.result[3], self.geometry.source[3]
        centred = weights.centred(weights.value).astype(np.int16).reshape(channels, *window.size, -1)
        filters = np.zeros((plan.fold, channels, window.size[0], plan.runs * plan.run_words * WORD), np.int16)
        for pixel, tap, group in np.ndindex(plan.fold, window.size[1], self.groups):
            start = pixel * window.strides[1] * depth + group * depth // self.groups
            start += tap * (plan.run_words * WORD if plan.runs > 1 else plan.gap)
            own = slice(group * channels // self.groups, (group + 1) * channels // self.groups)
            filters[pixel, own, :, start : start + depth // self.groups] = centred[own, :, tap]
        return filters.reshape(plan.channels, -1)

    def _packed(self, plan: ConvPlan, mixed_zeros: bool) -> Array:
        """For each group in the order of use: vectors [word, block] of weights, then [block, parameter]."""
        x, _, bias = self.layer.head.inputs
        filters, zeros = self._filters(plan), np.tile(self._weight_zeros(), plan.fold)
        biases = np.tile(bias.value, plan.fold) - (x.zero_point + 128) * filters.sum(axis=1, dtype=INT64)
        scaling = [np.tile(values, plan.fold) for values in (self.requant.mantissas, self.requant.shifts)]
        parameters = padded(np.stack([biases, *scaling, *[zeros] * mixed_zeros]).astype(INT32), 1, LANES)
        parameters = parameters.reshape(-1, plan.passes * plan.channel_blocks, LANES).swapaxes(0, 1)
        weights = padded((filters + zeros[:, None].astype(np.int16)).astype(np.uint8), 0, LANES)
        weights = weights.reshape(-1, LANES, plan.words, WORD).transpose(2, 0, 1, 3)
        parts = []
        for turn, group in product(range(plan.passes), (plan.later_groups, *range(plan.later_groups))):
            start = turn * plan.channel_blocks + group * GROUP_BLOCKS
            channel_blocks = slice(start, start + GROUP_BLOCKS)
            parts += [weights[:, channel_blocks].ravel(), as_bytes(parameters[channel_blocks]).ravel()]
        return np.concatenate(parts)


def _group(plan: ConvPlan, channel_blocks: int) -> Group:
    """Stores are whole vectors at rising offsets, so each puts right what the one before wrote too much."""
    sums = list(np.ndindex(plan.places, channel_blocks))
    packs = []
    for start in range(0, len(sums), 4):
        members = [(place, block) for place, block in sums[start : start + 4]]
        offsets = [place * plan.channels + block * LANES for place, block in members]
        stores = [
            Store(at * LANES, offset)
            for at, offset in enumerate(offsets)
            if at == 0 or offset != offsets[at - 1] + LANES
        ]
        packs.append(Pack(members, stores))
    return Group(channel_blocks, packs, plan.unrolls(channel_blocks))
