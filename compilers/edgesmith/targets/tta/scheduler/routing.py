"""Brings a datum to where it is wanted: straight from a result port if it can, and else through registers.

A register is written only when a reader turns out to need it, at a time in the past when the datum was still
there. So bypassing and dead result elimination need no passes of their own.
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from edgesmith.targets.tta.machine import ALWAYS, Guard, Register
from edgesmith.targets.tta.scheduler.reservation_table import (
    FOREVER,
    Datum,
    LiveRange,
    ReservationTable,
    Transport,
)
from edgesmith.targets.tta.scheduler.resource_graph import UNREACHABLE, Cell, Link, Place, ResourceGraph

MAX_HOPS = 12
# Cycles tried for one move.
MAX_TRIES = 24


class Target(NamedTuple):
    cell: Cell
    bits: int
    operation: str | None = None
    guard: Guard = ALWAYS
    buses: int | None = None  # those that offer the guard


class Router:
    """A method that fails may leave changes in the table, for its caller to undo."""

    def __init__(
        self, resources: ResourceGraph, table: ReservationTable, registers: dict[Place, list[Cell]]
    ) -> None:
        self.resources, self.table, self.registers = resources, table, registers
        self.stuck: Datum | None = None  # the last one that could not be routed
        self.lost = False  # a datum was overwritten before it could be copied, so waiting will hardly help

    def move(self, datum: Datum, target: Target, first: int, last: int) -> int | None:
        """Writes the target at the latest cycle that it can in a range, and returns that."""
        if first == last and all(self.table.is_claimed(port, last) for port in target.cell.place.ports):
            return None
        for hops in range(MAX_HOPS):
            time, possible = self._direct(datum, target, first, last)
            if time is not None:
                return time
            if possible:
                break
            if not hops and datum.constant is not None and self._long_immediate(datum, target, last):
                continue
            if not self._hop(datum, target, last):
                self.lost = datum.constant is None and all(
                    self.table.limit(stay) < first for stay in self._sources(datum, target.bits)
                )
                break
        self.stuck = datum
        return None

    def provide(self, datum: Datum, target: Target, since: int, until: int) -> bool:
        """Puts the datum in an operand port or a register for these cycles, or shares a copy that is there."""
        table, cell = self.table, target.cell
        for stay in table.stays.get(datum, ()):
            if (
                stay.cell is cell
                and stay.start <= since
                and stay.bits >= target.bits
                and table.limit(stay) >= until
            ):
                table.extend(datum, stay, until)
                return True
        lag = int(cell.place.is_file)  # a trigger sees its ports' writes of the same cycle
        if since < lag or not table.is_free(cell, since, until):
            return False
        # The port is taken first, since a detour through registers must not use this one.
        mark = table.mark()
        first = max(table.free_since(cell, until) - lag, 0)
        table.take(cell, since, until)
        time = self._move_in_time(datum, target, first, since - lag)
        if time is None or not table.take(cell, time + lag, since - 1):
            table.undo(mark)
            return False
        stay = LiveRange(cell, time + lag, until, target.bits, readable=cell.place.is_file)
        table.put(table.stays, datum, (*table.stays.get(datum, ()), stay))
        return True

    def save(self, datum: Datum, name: Datum, files: Iterable[Place], time: int) -> bool:
        """Writes the datum to a register at this time, and holds it there under a name."""
        for file in files:
            cell = next(
                (each for each in self.registers[file] if self.table.is_free(each, time + 1, FOREVER)), None
            )
            mark = self.table.mark()
            if cell and self.move(datum, Target(cell, datum.bits), time, time) is not None:
                stay = LiveRange(cell, time + 1, time + 1, datum.bits, held=True)
                if self.table.settle(name, stay):
                    return True
            self.table.undo(mark)
        return False

    def _move_in_time(self, datum: Datum, target: Target, first: int, last: int) -> int | None:
        """A detour arrives just in time for its deadline. If that cycle has no bus for it, it needs an earlier one."""
        mark = self.table.mark()
        for deadline in (last - early for early in (0, 1, 2, 4) if last - early >= first):
            time = self.move(datum, target, first, deadline)
            if time is not None or self.table.mark() == mark:
                return time
            self.table.undo(mark)
        return None

    def _sources(self, datum: Datum, bits: int) -> list[LiveRange]:
        return [stay for stay in self.table.stays.get(datum, ()) if stay.readable and stay.bits >= bits]

    def _direct(self, datum: Datum, target: Target, first: int, last: int) -> tuple[int | None, bool]:
        """Tries a single move. Returns its cycle, and whether only busy buses and sockets were in the way."""
        place, possible = target.cell.place, False
        allowed = self.resources.unguarded if target.buses is None else target.buses
        ways: list[tuple[int, int, LiveRange | None, list[Link]]] = []
        if datum.constant is not None:
            ways.append((first, last, None, self.resources.links(datum.constant, place, target.bits)))
        for stay in self._sources(datum, target.bits):
            if links := self.resources.links(stay.cell.place, place, target.bits):
                ways.append((max(first, stay.start), min(last, self.table.limit(stay)), stay, links))
        for low, high, source, links in sorted(ways, key=lambda way: (-way[1], -way[0])):
            if not any(link.buses & allowed for link in links):
                continue
            possible |= low <= high == last
            for time in self._open_cycles(range(high, low - 1, -1)):
                if self._transport(datum, source, target, links, time):
                    return time, True
        return None, possible

    def _open_cycles(self, times: Iterable[int]) -> Iterator[int]:
        return islice(
            (time for time in islice(times, 8 * MAX_TRIES) if not self.table.is_full(time)), MAX_TRIES
        )

    def _transport(
        self, datum: Datum, stay: LiveRange | None, target: Target, links: list[Link], time: int
    ) -> bool:
        allowed = self.resources.unguarded if target.buses is None else target.buses
        for source, destination, buses in links:
            assert destination.input
            claims: tuple[tuple[str, Cell | None], ...] = ((destination.input.name, None),)
            if stay and source and source.output:
                claims += ((source.output.name, stay.cell),)
            origin = stay.cell.terminal(source) if stay and source else datum.constant
            assert origin is not None
            terminal = target.cell.terminal(destination, target.operation)
            read = stay.cell if stay else None
            transport = Transport(
                origin, terminal, (buses & allowed,), claims, target.guard, None, read, target.cell
            )
            if self.table.add(time, transport):
                if stay:
                    self.table.extend(datum, stay, time)
                    self.table.note_read(stay.cell, time)
                return True
        return False

    def _hop(self, datum: Datum, target: Target, time: int) -> bool:
        """Copies the datum to a register that is nearer to the target, or as near and lasts longer."""
        resources, table, bits = self.resources, self.table, target.bits
        place = target.cell.place
        # Where it is: the moves still needed, the cycles in which it can be read, and the stay.
        origins: list[tuple[int, int, int, LiveRange | None]] = [
            (
                resources.distance(stay.cell.place, place, bits),
                max(stay.start, 0),
                min(table.limit(stay), time),
                stay,
            )
            for stay in self._sources(datum, bits)
            if stay.start < time
        ]
        if datum.constant is not None:
            origins.append((resources.distance(datum.constant, place, bits), 0, time, None))
        reached = [
            (resources.distance(each.cell.place, place, bits), table.limit(each))
            for each in self._sources(datum, bits)
        ]
        for _, first, last, stay in sorted(origins, key=lambda origin: (origin[0], -origin[2])):
            origin = stay.cell.place if stay else datum.constant
            assert origin is not None
            files = [
                (resources.distance(file, place, bits), file)
                for file in resources.files
                if file.width >= bits
            ]
            for moves, file in sorted(files, key=lambda pair: pair[0]):
                if moves == UNREACHABLE or not resources.links(origin, file, bits):
                    continue
                to_beat = max((limit for far, limit in reached if far <= moves), default=-1)
                if to_beat < time and self._copy(
                    datum, stay, file, bits, (first, min(last, time - moves)), time, to_beat
                ):
                    return True
        return False

    def _copy(
        self,
        datum: Datum,
        stay: LiveRange | None,
        file: Place,
        bits: int,
        window: tuple[int, int],
        wanted: int,
        to_beat: int,
    ) -> bool:
        """Copies into a register that is free until `wanted` or, failing that, beyond `to_beat`."""
        table, (first, last) = self.table, window
        origin = stay.cell.place if stay else datum.constant
        assert origin is not None
        # A result leaves its port early, to free it. Anything else is copied late, to spare the register.
        early = stay is not None and not stay.cell.place.is_file
        if early and table.interval:
            first = max(first, min(wanted - table.interval, last - 1))
        orders = [range(first, last + 1), range(last, first - 1, -1)]
        if stay and self.resources.links(origin, file, stay.bits):
            bits = stay.bits  # so that it serves other readers too
        links = self.resources.links(origin, file, bits)
        for times, until in ((orders[not early], wanted), (orders[1], to_beat + 1)):
            for time in self._open_cycles(times):
                if table.interval and until - time > table.interval:
                    continue
                if all(table.is_claimed(link.destination, time) for link in links):
                    continue
                cell = table.longest_free(self.registers[file], time + 1, wanted, until)
                if cell and self._transport(datum, stay, Target(cell, bits), links, time):
                    return table.settle(datum, LiveRange(cell, time + 1, time + 1, bits))
        return False

    def _long_immediate(self, datum: Datum, target: Target, time: int) -> bool:
        assert datum.constant is not None
        resources, table = self.resources, self.table
        short = resources.distance(datum.constant, target.cell.place, target.bits)
        for unit, form in resources.long_ways(datum.constant):
            moves = resources.distance(unit, target.cell.place, target.bits)
            if moves >= short:
                continue
            buses = tuple(resources.bus_bit[slot] for slot, _ in form.slots if slot in resources.bus_bit)
            # The further it has to go, the earlier it starts, since buses on the way may be taken.
            latest = time - 2 * moves + 1
            for cycle in range(latest, max(latest - MAX_TRIES, -1), -1):
                cell = table.longest_free(unit.cells, cycle + 1, time, cycle + 1)
                if cell is None:
                    continue
                register = Register(unit.owner, cell.index or 0)
                transport = Transport(
                    datum.constant, register, buses, (("", None),), template=form.name, written=cell
                )
                if table.add(cycle, transport):
                    return table.settle(datum, LiveRange(cell, cycle + 1, cycle + 1, datum.bits))
        return False
