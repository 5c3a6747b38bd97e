"""The AXI4 master: carries out one transfer at a time, between a region of external memory and one of the core's."""

from collections.abc import Mapping, Sequence

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.fifo import SyncFIFO

from edgesmith.targets.tta.core.units import ROUTE_OUT
from edgesmith.targets.tta.rtl import axi
from edgesmith.targets.tta.rtl.control_port import Region
from edgesmith.targets.tta.rtl.logic import one_hot_mux, resized, rotated, wire
from edgesmith.targets.tta.rtl.storage import Write, write_of

_NORMAL_MEMORY = 0b0011  # AxCACHE: bufferable and modifiable


class _Walker:
    """Cuts runs into pieces that cross no multiple of `unit` bytes. It stops at a run outside the region."""

    def __init__(self, m: Module, unit: int, begins: Value, transfer: Mapping[str, Value]) -> None:
        self.steps, self.is_active = Signal(), Signal()
        self.address = Signal(axi.ADDRESS_BITS)
        run, row = Signal(axi.ADDRESS_BITS), Signal(axi.ADDRESS_BITS)  # where the present ones start
        left, runs, rows = (Signal(len(transfer[name]), name=name) for name in ("bytes", "runs", "rows"))
        room = wire(m, (unit - self.address[: unit.bit_length() - 1])[: unit.bit_length()])
        self.ends_run = wire(m, left <= room)
        self.length = wire(m, Mux(self.ends_run, resized(left, len(room)), room))
        is_inside = Signal()
        self.has_strayed = wire(m, self.is_active & ~is_inside)
        self.is_valid = wire(m, self.is_active & is_inside)
        ends_row = wire(m, runs <= 1)
        following = wire(m, Mux(ends_row, row + transfer["row_pitch"], run + transfer["run_pitch"]))
        with m.If(begins):
            m.d.sync += [each.eq(transfer["first"]) for each in (self.address, run, row)]
            m.d.sync += [left.eq(transfer["bytes"]), runs.eq(transfer["runs"]), rows.eq(transfer["rows"])]
            m.d.sync += [self.is_active.eq(1), is_inside.eq(transfer["is_sound"])]
        with m.Elif(self.has_strayed):
            m.d.sync += self.is_active.eq(0)
        with m.Elif(self.steps & self.ends_run):
            m.d.sync += [self.address.eq(following), run.eq(following), left.eq(transfer["bytes"])]
            m.d.sync += [
                runs.eq(Mux(ends_row, transfer["runs"], runs - 1)),
                is_inside.eq(following <= transfer["last"]),
            ]
            with m.If(ends_row):
                m.d.sync += [row.eq(following), rows.eq(rows - 1), self.is_active.eq(rows > 1)]
        with m.Elif(self.steps):
            m.d.sync += [self.address.eq(self.address + room), left.eq(left - room)]


class Transfers:
    """`is_blocked` holds while the store unit has the image memory's second port. `window` is what that port read."""

    def __init__(self, port: axi.Port, regions: Sequence[Region], is_blocked: Value) -> None:
        self.m, self.port, self.regions, self.is_blocked = Module(), port, regions, is_blocked
        self.beat_bytes = len(port["wstrb"])
        self.is_busy, self.ends, self.route = Signal(), Signal(), Signal(3)
        self.has_bus_error, self.has_strayed = Signal(), Signal()
        self._reads_image, self._is_out, self._fills_image = Signal(), Signal(), Signal()

    def build(self, may_begin: Value, oldest: Mapping[str, Value], window: Value) -> tuple[Write, Value]:
        """Gives the write to the memory of `route`, and the address of that write or of a read of the image memory."""
        m, port = self.m, self.port
        begins, transfer = self._begin(may_begin, oldest)
        burst_bytes = min(axi.BOUNDARY_BYTES, axi.MOST_BEATS * self.beat_bytes)
        bursts, beats = (_Walker(m, unit, begins, transfer) for unit in (burst_bytes, self.beat_bytes))
        near = Signal(len(oldest["address"]))
        m.d.sync += near.eq(Mux(begins, oldest["address"], near + Mux(beats.steps, beats.length, 0)))
        unanswered = self._request(bursts)
        is_writing, write = self._receive(beats, near)
        is_sending = self._send(beats, near, window, burst_bytes)
        m.d.comb += beats.steps.eq(port.fires("r") | self._reads_image)
        is_under_way = bursts.is_active | beats.is_active | is_writing | is_sending | unanswered.any()
        m.d.comb += self.ends.eq(self.is_busy & ~is_under_way)
        m.d.sync += self.is_busy.eq(begins | self.is_busy & is_under_way)
        with m.If(bursts.has_strayed):
            m.d.sync += self.has_strayed.eq(1)
        with m.If(port.fires("r") & port["rresp"][1] | port.fires("b") & port["bresp"][1]):
            m.d.sync += self.has_bus_error.eq(1)
        return write, wire(m, Mux(self._is_out, near, write.address))

    def _begin(self, may_begin: Value, oldest: Mapping[str, Value]) -> tuple[Value, dict[str, Value]]:
        m, is_due = self.m, wire(self.m, may_begin & ~self.is_busy & ~self.has_strayed & ~self.has_bus_error)
        chosen = [(oldest["region"] == at, region) for at, region in enumerate(self.regions)]
        base = wire(m, one_hot_mux((is_it, region.base) for is_it, region in chosen))
        spare = wire(m, one_hot_mux((is_it, region.size) for is_it, region in chosen) - oldest["bytes"])
        # Only the first region may be written.
        may_route = (oldest["route"] < ROUTE_OUT) | (oldest["route"] == ROUTE_OUT) & (oldest["region"] == 0)
        is_sound = wire(m, may_route & oldest["bytes"].any() & (oldest["offset"] <= spare))
        last = Signal(axi.ADDRESS_BITS + 1)  # the highest address at which a run may start
        with m.If(is_due):
            m.d.sync += [last.eq(base + spare[:-1]), self.route.eq(oldest["route"])]
            m.d.sync += [
                self._is_out.eq(oldest["route"] == ROUTE_OUT),
                self._fills_image.eq(oldest["route"] == 0),
            ]
        return is_due, {
            **oldest,
            "first": wire(m, base + oldest["offset"]),
            "last": last,
            "is_sound": is_sound,
        }

    def _request(self, bursts: _Walker) -> Value:
        """Addresses go out ahead of the data. Gives the count of write bursts without a response."""
        m, port, size = self.m, self.port, self.beat_bytes.bit_length() - 1
        unanswered = Signal(16)
        beats_after_first = (bursts.address[:size] + bursts.length - 1)[size:]
        for channel, is_due in (("ar", ~self._is_out), ("aw", self._is_out & ~unanswered[-1])):
            fixed = {"size": size, "burst": axi.INCREMENTING, "cache": _NORMAL_MEMORY, "prot": 0}
            m.d.comb += [port[channel + name].eq(value) for name, value in fixed.items()]
            m.d.comb += [
                port[f"{channel}valid"].eq(bursts.is_valid & is_due),
                port[f"{channel}addr"].eq(Cat(Const(0, size), bursts.address[size:])),
                port[f"{channel}len"].eq(beats_after_first),
            ]
        m.d.comb += [bursts.steps.eq(port.fires("ar") | port.fires("aw")), port["bready"].eq(1)]
        m.d.sync += unanswered.eq(unanswered + port.fires("aw") - port.fires("b"))
        return unanswered

    def _receive(self, beats: _Walker, near: Value) -> tuple[Value, Write]:
        m, port = self.m, self.port
        flows = wire(m, ~(self.is_blocked & self._fills_image))
        m.d.comb += port["rready"].eq(beats.is_valid & ~self._is_out & flows)
        arriving = write_of(m, near, Mux(port.fires("r"), beats.length, 0), port["rdata"], beats.address)
        parts = arriving.address, arriving.length, arriving.ring
        waiting = Write(
            *(
                Signal(len(part), name=f"beat_{name}")
                for name, part in zip(Write._fields, parts, strict=False)
            )
        )
        with m.If(flows):
            m.d.sync += [held.eq(part) for held, part in zip(waiting, parts, strict=False)]
        return waiting.length.any(), waiting

    def _send(self, beats: _Walker, near: Value, window: Value, burst_bytes: int) -> Value:
        """Beats wait in a queue, so that WREADY reaches neither the walker nor the memory within a cycle."""
        m, port, size = self.m, self.port, self.beat_bytes.bit_length() - 1
        sent = Cat(port["wdata"], port["wstrb"], port["wlast"])
        queue = m.submodules.outgoing = SyncFIFO(width=len(sent), depth=4)
        has_room, is_read, is_last, strobes = Signal(), Signal(), Signal(), Signal(self.beat_bytes)
        first_bank = Signal((len(window) // 8).bit_length() - 1)
        # Two beats may still be on their way when a third is read.
        m.d.sync += has_room.eq(queue.level <= queue.depth - 3)
        m.d.comb += self._reads_image.eq(beats.is_valid & self._is_out & ~self.is_blocked & has_room)
        skipped, ends_burst = beats.address[:size], beats.address[size : burst_bytes.bit_length() - 1].all()
        m.d.sync += [
            is_read.eq(self._reads_image),
            is_last.eq(beats.ends_run | ends_burst),
            strobes.eq((~(Const(-1, self.beat_bytes) << beats.length))[: self.beat_bytes] << skipped),
            first_bank.eq(near - skipped),
        ]
        data = rotated(m, window, first_bank, self.beat_bytes) & Cat(each.replicate(8) for each in strobes)
        m.d.comb += [queue.w_en.eq(is_read), queue.w_data.eq(Cat(data, strobes, is_last))]
        m.d.comb += [queue.r_en.eq(port["wready"]), port["wvalid"].eq(queue.r_rdy), sent.eq(queue.r_data)]
        return is_read | port["wvalid"]
