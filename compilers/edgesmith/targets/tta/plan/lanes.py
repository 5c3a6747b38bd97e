"""Maps a pass onto the vector lanes, as pixels times channels, and packs its constants in that order."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from edgesmith.kernels.packing import pack
from edgesmith.targets.tta.core.units import HELD_LINES, ROW_VECTORS, WINDOW_VECTORS
from edgesmith.targets.tta.hardware import TtaHardware
from edgesmith.targets.tta.plan.window_pass import ACCUMULATING, PAIRED, WindowPass

# Estimates, in cycles: to read a page's records; to load a group's parameters and fill the pipeline; and the
# scalar softmax of one value.
TASK_CYCLES = 150
GROUP_CYCLES = 40
SOFTMAX_CYCLES = 30
# Each part of a filter needs records of its own, so none but the first has fewer taps than this.
LEAST_PART_TAPS = 64


def divided(count: int, by: int) -> int:
    return -(-count // by)


@dataclass(frozen=True)
class Lanes:
    """Lane n computes pixel n // group and channel n % group. `group` channels make a group.

    A long filter is split along its input channels. The accumulators then keep one block of pixels through all parts.
    """

    work: WindowPass
    hardware: TtaHardware
    group: int
    pixels: int
    split: int | None = None  # the input channels of a part

    @property
    def depth(self) -> int:
        return self.split or self.work.depth

    @property
    def part_count(self) -> int:
        return divided(self.work.depth, self.depth)

    def parts(self) -> list[range]:
        """The short part comes first, since the last must run long enough for the sums to be shifted out."""
        stops = range(self.work.depth, 0, -self.depth)
        return [range(max(stop - self.depth, 0), stop) for stop in reversed(stops)]

    def input_channels(self, channels: range, part: range) -> range:
        read = self.work.input_channels(channels)
        return read[part.start : part.stop] if self.split else read

    @property
    def pieces(self) -> int:
        """How many steps the requantiser needs for all the lanes."""
        return divided(self.group * self.pixels, self.hardware.requant_lanes)

    @property
    def weight_bytes(self) -> int:
        """Of a group's largest part."""
        return self.group * self.work.area * self.depth if self.work.weights is not None else 0

    @property
    def doubled(self) -> bool:
        """Whether the next group's weights can arrive while this one's are in use."""
        return 2 * self.weight_bytes <= self.hardware.weight_bytes

    @property
    def vectors(self) -> int:
        """How many vectors a group's parameters fill."""
        if self.work.routine in ACCUMULATING:
            return ROW_VECTORS * self.pieces
        if self.work.routine in PAIRED:
            return ROW_VECTORS * len(self.work.parameters)
        return divided(self.work.parameters.nbytes, 4 * self.hardware.requant_lanes)

    @property
    def bias_bytes(self) -> int:
        return self.vectors * 4 * self.hardware.requant_lanes

    @property
    def stretch(self) -> int:
        """No group crosses a multiple of this many channels: it covers whole convolution groups, or part of one."""
        work = self.work
        return work.fan if self.group % work.fan else work.output.channels

    @property
    def groups(self) -> int:
        return self.work.output.channels // self.stretch * divided(self.stretch, self.group)

    def steps(self, height: int, width: int, depth: int) -> int:
        """Iterations of the inner loop, for one group."""
        return height * divided(width, self.pixels) * self.work.area * depth

    def cycles(self, height: int, width: int) -> float:
        """An estimate, for one group."""
        work, hardware = self.work, self.hardware
        if work.routine == "softmax":
            return height * width * (SOFTMAX_CYCLES * self.group + 2 * GROUP_CYCLES)
        interval = max(divided(8, hardware.buses), divided(4, hardware.vector_buses))
        interval *= 3 if work.routine in PAIRED else 1
        return GROUP_CYCLES + self.steps(height, width, work.depth) * (interval + self._stalls())

    def _stalls(self) -> float:
        """Stall cycles per step, when the lanes' elements do not fit one access to the image memory."""
        work, x, y = self.work, self.work.inputs[0], self.work.output
        window = WINDOW_VECTORS * self.hardware.lanes
        reach = ((self.group - 1) // work.fan * work.depth + 1) * x.itemsize
        pitch = work.x.stride * x.pixel_pitch * x.itemsize
        span = (self.pixels - 1) * pitch + reach
        reads: float = min(divided(span, window), self.pixels * min(divided(reach, window), self.group))
        if reads > 1 and reach == x.itemsize and self.pixels <= HELD_LINES:
            reads = 1 + (self.pixels - 1) / min(work.depth, self.hardware.lanes // x.itemsize)
        stored = min(divided(self.hardware.requant_lanes, self.group), self.pixels)
        writes = divided(stored, max(window // (y.pixel_pitch * y.itemsize), 1))
        return reads - 1 + (writes - 1) * self.pieces / work.taps

    def weights(self, channels: range, part: range) -> bytes:
        """[group, tap, channel], for some whole groups."""
        assert self.work.weights is not None
        filters, group = (
            self.work.weights[channels.start : channels.stop, :, part.start : part.stop],
            self.group,
        )
        return pack(
            filters, lambda channel, at, depth: (channel // group, at, depth, channel % group)
        ).tobytes()

    def parameters(self, channels: range) -> bytes:
        """[group, row, bias or multiplier or shifts, lane]; one group if the channels are alike; or a table."""
        work, width = self.work, self.hardware.requant_lanes
        if work.routine in PAIRED:
            return np.repeat(work.parameters, width).tobytes()
        if work.routine not in ACCUMULATING:
            return work.parameters.tobytes().ljust(self.bias_bytes, b"\0")
        groups = work.parameters[None]
        if work.per_channel:
            table, group = work.parameters[channels.start : channels.stop], self.group
            groups = pack(table, lambda channel, column: (channel // group, channel % group, column))
        by_lane = groups[:, np.arange(self.pieces * width) % groups.shape[1]]
        return pack(by_lane, lambda at, lane, column: (at, lane // width, column, lane % width)).tobytes()


def narrowest(work: WindowPass, hardware: TtaHardware) -> Lanes:
    """The layout that needs the least of every memory."""
    depth = divided(LEAST_PART_TAPS, work.area)
    split = depth if depth < work.depth and work.weights is not None else None
    return Lanes(work, hardware, work.fan if work.routine == "softmax" else 1, 1, split)


def _layouts(work: WindowPass, hardware: TtaHardware) -> Iterator[Lanes]:
    y, width = work.output, hardware.requant_lanes
    # Sums must have left the shift register before the next ones are ready.
    pieces = (
        min(work.taps, hardware.bias_bytes // (4 * width * ROW_VECTORS))
        if work.routine in ACCUMULATING
        else 1
    )
    lanes = min(hardware.lanes_for(work.itemsize), max(pieces, 1) * width)
    for group in range(1, min(lanes, y.channels) + 1):
        most = min(lanes // group, y.width)
        if group < work.fan or group % work.fan == 0:
            for pixels in dict.fromkeys((most, min(most, HELD_LINES), divided(most, 2))):
                yield Lanes(work, hardware, group, divided(y.width, divided(y.width, pixels)))


def _split(layouts: Iterable[Lanes], least_depth: int) -> Iterator[Lanes]:
    """Splits filters that are too long to double-buffer, where a pixel's lanes all read the same inputs."""
    for whole in layouts:
        work, hardware = whole.work, whole.hardware
        window = work.y.extent(1) * work.x.extent(whole.pixels) * work.itemsize
        most = min(
            hardware.weight_bytes // (2 * whole.group * work.area), hardware.image_bytes // (3 * window)
        )
        depth = max(most, least_depth)
        if depth < work.depth and whole.group <= work.fan and whole.pieces <= depth * work.area:
            yield replace(whole, split=depth)


def _total_cycles(lanes: Lanes) -> float:
    """An estimate, with the feature maps resident."""
    work, y = lanes.work, lanes.work.output
    computing = lanes.cycles(y.height, y.width)
    loading = lanes.hardware.transfer_cycles(lanes.weight_bytes + lanes.bias_bytes * work.per_channel)
    if lanes.split:
        tasks = y.height * divided(y.width, lanes.pixels) * lanes.part_count
        computing, loading = computing + tasks * (TASK_CYCLES + GROUP_CYCLES), tasks * loading
    return lanes.groups * (max(computing, loading) if lanes.doubled else computing + loading)


def choices(work: WindowPass, hardware: TtaHardware, one_lane: bool = False) -> list[Lanes]:
    """The layouts that fit the weight and bias memories, fastest first. The narrowest is the last resort."""
    least = narrowest(work, hardware)
    if work.routine == "softmax":
        return [least]
    found = [Lanes(work, hardware, 1, 1)] if one_lane else list(_layouts(work, hardware))
    found += list(_split(found, least.split)) if least.split else []
    fitting = (choice for choice in found if choice.weight_bytes <= hardware.weight_bytes)
    return [*sorted(fitting, key=_total_cycles), least]
