"""Memories: banks of two-port RAM for data, and arrays of registers inside the units."""

from typing import NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.hdl import ValueLike
from amaranth.lib.memory import Memory

from edgesmith.targets.tta.core.banks import Banks
from edgesmith.targets.tta.rtl.logic import any_of, resized, rotated, wire


class Write(NamedTuple):
    """Consecutive bytes. `ring` has 2^n bytes, and the one for an address is at that address modulo 2^n."""

    address: Value
    length: Value  # in bytes; 0 for none
    ring: Value
    strobes: Value = Const(1, 1)  # a ring of bits likewise: a byte whose bit is 0 is skipped


def write_of(
    m: Module, address: Value, length: Value, data: Value, first: Value, strobes: Value | None = None
) -> Write:
    """Of the bytes of `data` from `first` on."""
    size, by = 1 << (len(data) // 8 - 1).bit_length(), wire(m, first - address)
    write = Write(address, length, rotated(m, resized(data, 8 * size), by, size))
    return (
        write
        if strobes is None
        else write._replace(strobes=rotated(m, resized(strobes, size), by, size, bits=1))
    )


def ram_of(bits: int, depth: int) -> Memory:
    """No program needs a word in the cycle in which it is written, so synthesis need add no logic for that case."""
    return Memory(shape=bits, depth=depth, init=[], attrs={"no_rw_check": 1})


class BankedMemory:
    """Byte n is in bank n modulo the count of banks, so a window of that many bytes has one byte in each.

    A read gives the window in the next cycle, as a ring with bank 0 first, and keeps it until the next read.
    """

    def __init__(self, m: Module, banks: Banks) -> None:
        self.m, self.banks = m, banks
        self._rams = [ram_of(8, banks.rows) for _ in range(banks.count)]
        for at, ram in enumerate(self._rams):
            m.submodules[f"bank{at}"] = ram

    def rows(self, address: Value) -> list[Value]:
        """Each bank's row, for the window at this address."""
        banks = self.banks
        address = wire(self.m, resized(address, banks.address_bits))
        # A bank before the window's first gives its byte from the next row.
        sums = (address + (banks.count - 1 - at) for at in range(banks.count))
        return [wire(self.m, each[banks.bank_bits : banks.address_bits]) for each in sums]

    def read_port(self, address: Value, enable: ValueLike) -> Value:
        return self.read_rows(self.rows(address), enable)

    def read_rows(self, rows: list[Value], enable: ValueLike) -> Value:
        enable = wire(self.m, enable)
        ports = [ram.read_port() for ram in self._rams]
        for port, row in zip(ports, rows, strict=True):
            self.m.d.comb += [port.addr.eq(row), port.en.eq(enable)]
        return wire(self.m, Cat(port.data for port in ports))

    def write_port(self, write: Write, enable: Value) -> None:
        self._write(self.rows(write.address), write.ring, Mux(enable, self._enables(write), 0))

    def shared_port(self, takes: Value, first: Write, enable: Value, second: Write, address: Value) -> Value:
        """Writes `first` if that `takes` the port. Otherwise, at `address`, it writes `second` or else reads."""
        rows, bits = self.rows(Mux(takes, first.address, address)), max(len(first.ring), len(second.ring))
        ring = Mux(takes, *(each.ring.replicate(bits // len(each.ring)) for each in (first, second)))
        enables = Mux(takes, self._enables(first), Mux(enable, self._enables(second), 0))
        self._write(rows, ring, enables)
        return self.read_rows(rows, 1)

    def _enables(self, write: Write) -> Value:
        """A bit for each bank."""
        m, count = self.m, self.banks.count
        first, strobes = wire(m, write.address[: self.banks.bank_bits]), wire(m, write.strobes)
        stop = wire(m, first + write.length[: self.banks.bank_bits + 1])
        is_inside = (
            ((first <= at) if at + 1 < count else 1) & (stop > at) | (stop > at + count)
            for at in range(count)
        )
        return Cat(is_inside) & strobes.replicate(count // len(strobes))

    def _write(self, rows: list[Value], ring: Value, enables: Value) -> None:
        ring, enables = wire(self.m, ring), wire(self.m, enables)
        for at, (ram, row) in enumerate(zip(self._rams, rows, strict=True)):
            port, byte = ram.write_port(), ring.word_select(at % (len(ring) // 8), 8)
            self.m.d.comb += [port.addr.eq(row), port.data.eq(byte), port.en.eq(enables[at])]


class RegisterArray:
    """Is read in the same cycle, so an FPGA makes it of distributed RAM. If `cleared`, it holds zeros after a reset."""

    def __init__(
        self, m: Module, name: str, size: int, bits: int, domain: str = "step", cleared: bool = False
    ) -> None:
        self.m, self.domain = m, domain
        self._ram = m.submodules[name] = Memory(shape=bits, depth=max(size, 2), init=[])
        self._written = Signal(max(size, 2), name=f"{name}_written") if cleared else None
        self._writes: list[Value] = []  # each port's, one-hot

    def write(self, enable: Value, index: ValueLike, value: Value) -> None:
        port = self._ram.write_port(domain=self.domain)
        self.m.d.comb += [port.en.eq(enable), port.addr.eq(index), port.data.eq(value)]
        if self._written is not None:
            self._writes.append(Mux(port.en, 1 << port.addr, 0))
            self.m.d[self.domain] += self._written.eq(self._written | any_of(self._writes))

    def read(self, index: ValueLike) -> Value:
        port = self._ram.read_port(domain="comb")
        self.m.d.comb += port.addr.eq(index)
        if self._written is None:
            return port.data
        return wire(self.m, Mux(self._written.bit_select(port.addr, 1), port.data, 0))
