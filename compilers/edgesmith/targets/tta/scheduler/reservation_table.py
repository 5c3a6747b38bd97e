"""The reservation table: which bus, socket, resource and cell is taken when. Every change can be undone.

With an interval, it is a ring: times that differ by a multiple of it share a row.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from edgesmith.targets.tta.assembly import Terminal
from edgesmith.targets.tta.machine import ALWAYS, Guard, Port, Register
from edgesmith.targets.tta.scheduler.code import Constant, Variable
from edgesmith.targets.tta.scheduler.resource_graph import Cell, ResourceGraph

FOREVER = 10**9
_ABSENT = object()


@dataclass(eq=False)
class Datum:
    """One value of a block."""

    bits: int
    constant: Constant | None = None
    invariant: Variable | None = None  # in a loop, the variable that holds it throughout


class LiveRange(NamedTuple):
    """A cell holds a datum's low bits from `start` to `end`, and after that until it is overwritten."""

    cell: Cell
    start: int
    end: int
    bits: int
    readable: bool = True
    held: bool = False  # nothing else may follow until it is released


class Transport(NamedTuple):
    """A move, or with a template a long immediate. `buses` has a mask of candidates for each bus that it takes."""

    source: Terminal | Constant
    destination: Terminal | Register
    buses: tuple[int, ...]
    claims: tuple[tuple[str, Cell | None], ...]  # sockets; those that give the same cell can be shared
    guard: Guard = ALWAYS
    template: str | None = None
    read: Cell | None = None
    written: Cell | None = None


Row = tuple[tuple[Transport, int] | None, ...]


class ReservationTable:
    def __init__(self, resources: ResourceGraph, interval: int | None = None) -> None:
        self.interval = interval
        buses = resources.machine.buses
        self._empty_row: Row = (None,) * len(buses)
        self._bus_order = sorted(
            range(len(buses)), key=lambda at: (buses[at].width, buses[at].immediate_width)
        )
        self.rows: dict[int, Row] = {}
        self.transports: dict[int, tuple[int, Transport]] = {}  # with their times, in the order of arrival
        self.claims: dict[tuple[str, int], Cell | None] = {}
        self.busy: dict[Cell | str, int] = {}  # a bit for each cycle
        self.stays: dict[Datum, tuple[LiveRange, ...]] = {}
        self.sealed: dict[int, bool] = {}  # rows that repeat, and so take nothing more
        self.spans: dict[int, tuple[int, int]] = {}  # from each trigger until its operation is over
        self.pins: dict[Cell, Datum] = {}  # ports that keep one value throughout a loop
        self.ranges: dict[Cell | str, tuple[int, int]] = {}  # in a ring, the first and last cycle taken
        self.reads: dict[Cell, tuple[int, int]] = {}  # in a ring, the first and last cycle read
        self.totals = {"length": 0}
        self._trail: list[tuple[dict[Any, Any], Any, Any]] = []

    def put(self, mapping: dict[Any, Any], key: Any, value: Any) -> None:
        self._trail.append((mapping, key, mapping.get(key, _ABSENT)))
        mapping[key] = value

    def mark(self) -> int:
        return len(self._trail)

    def undo(self, mark: int) -> None:
        while len(self._trail) > mark:
            mapping, key, old = self._trail.pop()
            if old is _ABSENT:
                del mapping[key]
            else:
                mapping[key] = old

    @property
    def length(self) -> int:
        return self.totals["length"]

    def reach(self, end: int) -> None:
        if end > self.length:
            self.put(self.totals, "length", end)

    def row(self, time: int) -> int:
        return time % self.interval if self.interval else time

    def _cycles(self, first: int, last: int) -> int:
        if not self.interval:
            return -1 << first if last >= FOREVER else ((1 << last - first + 1) - 1) << first
        bits = ((1 << min(last - first + 1, self.interval)) - 1) << first % self.interval
        return (bits | bits >> self.interval) & (1 << self.interval) - 1

    def is_free(self, key: Cell | str, first: int, last: int) -> bool:
        if first > last:
            return True
        if self.interval and self.interval <= last - first and last < FOREVER:
            return False
        return not self.busy.get(key, 0) & self._cycles(first, last)

    def take(self, key: Cell | str, first: int, last: int) -> bool:
        if not self.is_free(key, first, last):
            return False
        if first <= last:
            self.put(self.busy, key, self.busy.get(key, 0) | self._cycles(first, last))
            if self.interval:
                self._widen(self.ranges, key, first, first if last >= FOREVER else last)
        return True

    def _widen(self, ranges: dict[Any, tuple[int, int]], key: Cell | str, first: int, last: int) -> None:
        least, most = ranges.get(key, (first, last))
        self.put(ranges, key, (min(least, first), max(most, last)))

    def note_read(self, cell: Cell, time: int) -> None:
        if self.interval:
            self._widen(self.reads, cell, time, time)

    def free_until(self, key: Cell | str, time: int) -> int:
        """The last cycle of the free run that starts at this time."""
        busy = self.busy.get(key, 0)
        if self.interval:
            ahead = (busy | busy << self.interval) >> time % self.interval | 1 << self.interval
        elif not (ahead := busy >> time):
            return FOREVER
        return time + (ahead & -ahead).bit_length() - 2

    def longest_free(self, cells: list[Cell], first: int, wanted: int, least: int) -> Cell | None:
        """A cell that is free from `first` until `wanted`, or else the one free longest, at least until `least`."""
        best = None
        for cell in cells:
            last = self.free_until(cell, first)
            if last >= max(least, first):
                if last >= wanted or last + 1 - first == self.interval:
                    return cell
                best, least = cell, last + 1
        return best

    def free_since(self, key: Cell | str, time: int) -> int:
        """The first cycle of the free run that ends at this time."""
        busy = self.busy.get(key, 0)
        if not self.interval:
            return (busy & (2 << time) - 1).bit_length()
        top = time % self.interval + self.interval
        behind = ((busy | busy << self.interval) & (2 << top) - 1).bit_length()
        return time - min(top - behind, self.interval - 1)

    def limit(self, stay: LiveRange) -> int:
        """The last cycle to which a live range could be extended."""
        if stay.end >= FOREVER:
            return FOREVER
        if stay.held:
            return stay.start + self.interval - 1 if self.interval else FOREVER
        return self.free_until(stay.cell, stay.end + 1)

    def settle(self, datum: Datum, stay: LiveRange) -> bool:
        if not self.take(stay.cell, stay.start, FOREVER if stay.held else stay.end):
            return False
        self.put(self.stays, datum, (*self.stays.get(datum, ()), stay))
        return True

    def swap(self, datum: Datum, old: LiveRange, new: LiveRange) -> None:
        self.put(self.stays, datum, tuple(new if stay is old else stay for stay in self.stays[datum]))

    def extend(self, datum: Datum, stay: LiveRange, time: int) -> None:
        """Extends a live range to a time within its limit."""
        if time > stay.end:
            if not stay.held:
                self.take(stay.cell, stay.end + 1, time)
            elif self.interval:
                self._widen(self.ranges, stay.cell, time, time)
            self.swap(datum, stay, stay._replace(end=time))

    def release(self, datum: Datum) -> None:
        for stay in self.stays.get(datum, ()):
            if stay.held:
                spare = self._cycles(stay.start, FOREVER) & ~self._cycles(stay.start, stay.end)
                self.put(self.busy, stay.cell, self.busy[stay.cell] & ~spare)
                self.swap(datum, stay, stay._replace(held=False))

    def is_full(self, time: int) -> bool:
        row = self.row(time)
        return row in self.sealed or all(self.rows.get(row, self._empty_row))

    def is_claimed(self, port: Port, time: int) -> bool:
        """Whether the port cannot be written at this time."""
        return not port.input or (port.input.name, self.row(time)) in self.claims

    def add(self, time: int, transport: Transport) -> bool:
        row = self.row(time)
        if row in self.sealed:
            return False
        for socket, cell in transport.claims:
            if (socket, row) in self.claims and (cell is None or self.claims[socket, row] is not cell):
                return False
        seats = list(self.rows.get(row, self._empty_row))
        if not all(self._seat(seats, (transport, mask), set()) for mask in transport.buses):
            return False
        self.put(self.rows, row, tuple(seats))
        for socket, cell in transport.claims:
            self.put(self.claims, (socket, row), cell)
        self.put(self.transports, len(self.transports), (time, transport))
        self.reach(time + 1)
        return True

    def _seat(
        self, seats: list[tuple[Transport, int] | None], guest: tuple[Transport, int], asked: set[int]
    ) -> bool:
        """Bipartite matching: a move that has a bus gives it up if it can have another."""
        options = [bus for bus in self._bus_order if guest[1] >> bus & 1]
        for bus in options:
            if seats[bus] is None:
                seats[bus] = guest
                return True
        for bus in options:
            if bus not in asked and (sitting := seats[bus]):
                asked.add(bus)
                if self._seat(seats, sitting, asked):
                    seats[bus] = guest
                    return True
        return False
