"""A fused pair as two kernels again, whose tiles pass through a pipe."""

from pathlib import Path

from edgesmith.codegen.templates import render
from edgesmith.targets.opencl.dependent.fused import ALIGNMENT, FusedKernel
from edgesmith.targets.opencl.kernel import Kernel, MemoryAccess, PipeEnd, Views

TEMPLATE = Path(__file__).with_name("piped.cl.j2")


class PipedKernel(Kernel):
    """A work-group reserves one run of packets: its tile's number, then the tile. Any group may take any run."""

    def __init__(self, fused: FusedKernel, writes: bool) -> None:
        half = fused.first if writes else fused.consumer.kernel
        super().__init__(*half.layers)
        self.fused, self.prefix = fused, "p_" if writes else "c_"
        self.family = f"{half.family} {'into' if writes else 'from'} a pipe"
        self.groups, self.items, self.schedule = fused.groups, fused.items, fused.schedule
        self.macs, self.takes_half, self.has_barrier = half.macs, fused.takes_half, True
        # After the rest come the reservation and the tile's number.
        self.local_bytes = -(-fused.local_bytes // ALIGNMENT) * ALIGNMENT + ALIGNMENT
        self.run = 1 + fused.tile_bytes // PipeEnd.PACKET_BYTES
        self.pipe = PipeEnd(writes, self.run * self.groups)
        self.inputs = {name: x for name, x in fused.inputs.items() if name.startswith(self.prefix)}
        self.outputs = {name: x for name, x in fused.outputs.items() if name.startswith(self.prefix)}
        self.constants = {name: x for name, x in fused.constants.items() if name.startswith(self.prefix)}

    def body(self, views: Views) -> str:
        return render(
            TEMPLATE, kernel=self, fused=self.fused, views=views, notes=self.local_bytes - ALIGNMENT
        )

    def accesses(self, group: int) -> list[MemoryAccess]:
        """As if tiles arrived in order. The pipe's own memory is the runtime's, and is left out."""
        return (
            self.fused.producer_accesses(group)
            if self.prefix == "p_"
            else self.fused.consumer_accesses(group)
        )
