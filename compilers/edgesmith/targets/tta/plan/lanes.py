"""How a pass is laid on the lanes, as pixels times channels, and its constants in that order."""

from dataclasses import dataclass

import numpy as np

from edgesmith.ir import Array
from edgesmith.targets.tta.core.units import HELD_LINES, ROW_VECTORS, WINDOW_VECTORS
from edgesmith.targets.tta.hardware import TtaHardware
from edgesmith.targets.tta.plan.work import ACCUMULATING, PAIRED, Pass

# Estimates, in cycles: to load a group's parameters and fill the pipeline, and the scalar softmax of one value.
GROUP_CYCLES = 40
SOFTMAX_CYCLES = 30


def divided(count: int, by: int) -> int:
    return -(-count // by)


@dataclass(frozen=True)
class Lanes:
    """Lane n computes pixel n // group and channel n % group. `group` channels make a group."""

    work: Pass
    hardware: TtaHardware
    group: int
    pixels: int

    @property
    def pieces(self) -> int:
        """The steps in which the requantiser takes the lanes."""
        return divided(self.group * self.pixels, self.hardware.requant_lanes)

    @property
    def weight_bytes(self) -> int:
        """Of a group."""
        return self.group * self.work.taps if self.work.weights is not None else 0

    @property
    def doubled(self) -> bool:
        """Whether the next group's weights can arrive while this one's are in use."""
        return 2 * self.weight_bytes <= self.hardware.weight_bytes

    @property
    def vectors(self) -> int:
        """Of a group's parameters."""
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
        """The output channels within which groups are cut: a group covers whole fans, or lies within one."""
        work = self.work
        return work.fan if self.group % work.fan else work.output.channels

    @property
    def groups(self) -> int:
        return self.work.output.channels // self.stretch * divided(self.stretch, self.group)

    def steps(self, height: int, width: int) -> int:
        """Of the inner loop, for one group."""
        return height * divided(width, self.pixels) * self.work.taps

    def cycles(self, height: int, width: int) -> float:
        """An estimate, for one group."""
        work, hardware = self.work, self.hardware
        if work.routine == "softmax":
            return height * width * (SOFTMAX_CYCLES * self.group + 2 * GROUP_CYCLES)
        interval = max(divided(8, hardware.buses), divided(4, hardware.vector_buses))
        interval *= 3 if work.routine in PAIRED else 1
        return GROUP_CYCLES + self.steps(height, width) * (interval + self._stalls())

    def _stalls(self) -> float:
        """For each step, where the lanes' elements lie further apart than the image memory's window."""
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

    def weights(self, channels: range) -> bytes:
        """[group, tap, channel], for some whole groups."""
        assert self.work.weights is not None
        return self._in_groups(self.work.weights, channels).swapaxes(1, 2).tobytes()

    def parameters(self, channels: range) -> bytes:
        """[group, row, bias or multiplier or shifts, lane]; one group if the channels are alike; or a table."""
        work, width = self.work, self.hardware.requant_lanes
        if work.routine in PAIRED:
            return np.repeat(work.parameters, width).tobytes()
        if work.routine not in ACCUMULATING:
            return work.parameters.tobytes().ljust(self.bias_bytes, b"\0")
        groups = self._in_groups(work.parameters, channels) if work.per_channel else work.parameters[None]
        by_lane = groups[:, np.arange(self.pieces * width) % groups.shape[1]]
        return by_lane.reshape(len(groups), self.pieces, width, ROW_VECTORS).swapaxes(2, 3).tobytes()

    def _in_groups(self, rows: Array, channels: range) -> Array:
        kept = rows[channels.start : channels.stop]
        return np.pad(kept, ((0, -len(kept) % self.group), (0, 0))).reshape(-1, self.group, rows.shape[1])


def narrowest(work: Pass, hardware: TtaHardware) -> Lanes:
    """It needs the least of every memory."""
    return Lanes(work, hardware, work.fan if work.routine == "softmax" else 1, 1)


def choices(work: Pass, hardware: TtaHardware) -> list[Lanes]:
    """Those whose groups fit the weight and bias memories, the fastest first."""
    if work.routine == "softmax":
        return [narrowest(work, hardware)]
    y, width = work.output, hardware.requant_lanes
    # Sums must have left the shift register before the next ones are ready.
    pieces = (
        min(work.taps, hardware.bias_bytes // (4 * width * ROW_VECTORS))
        if work.routine in ACCUMULATING
        else 1
    )
    lanes = min(hardware.lanes_for(work.itemsize), max(pieces, 1) * width)
    found = []
    for group in range(1, min(lanes, y.channels) + 1):
        most = min(lanes // group, y.width)
        if group < work.fan or group % work.fan == 0:
            for pixels in dict.fromkeys((most, min(most, HELD_LINES), divided(most, 2))):
                found.append(Lanes(work, hardware, group, divided(y.width, divided(y.width, pixels))))

    def cycles(choice: Lanes) -> float:
        computing = choice.cycles(y.height, y.width)
        loading = hardware.transfer_cycles(choice.weight_bytes + choice.bias_bytes * work.per_channel)
        return choice.groups * (max(computing, loading) if choice.doubled else computing + loading)

    fitting = (choice for choice in found if choice.weight_bytes <= hardware.weight_bytes)
    return sorted(fitting, key=cycles) or [narrowest(work, hardware)]
