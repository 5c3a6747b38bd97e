"""Places the nodes of a graph in a table, one at a time, each at the first cycle at which all of it fits."""

from collections import Counter
from collections.abc import Mapping, Sequence

from edgesmith.targets.tta.scheduler.basic_blocks import ControlTransfer
from edgesmith.targets.tta.scheduler.connections import operand_orders, sinks
from edgesmith.targets.tta.scheduler.dependence_graph import (
    Copy,
    DependenceGraph,
    Edge,
    Keep,
    Node,
    Run,
    Start,
)
from edgesmith.targets.tta.scheduler.operations import CONTROL
from edgesmith.targets.tta.scheduler.reservation_table import FOREVER, Datum, LiveRange, ReservationTable
from edgesmith.targets.tta.scheduler.resource_graph import Binding, Cell, Place
from edgesmith.targets.tta.scheduler.routing import Router, Target

# How far back from the end a node looks for a hole, and how far past the end it tries, in cycles.
LOOK_BACK, LOOK_AHEAD = 64, 12
# A node gives up after so many cycles at which an operand was already gone.
MOST_LOSSES = 4


class Placer:
    def __init__(
        self, graph: DependenceGraph, registers: dict[Place, list[Cell]], interval: int | None = None
    ) -> None:
        self.graph, self.resources, self.interval = graph, graph.resources, interval
        self.table = ReservationTable(graph.resources, interval)
        self.router = Router(graph.resources, self.table, registers)
        self.times: dict[Node, int] = {}
        self.saved: set[Datum] = set()  # results that go to a register at once, since later would be too late
        self.pins = True
        self.ignored = ""  # a kind of edge
        self._waiting = Counter({datum: len(nodes) for datum, nodes in graph.consumers.items()})
        self._kernels: dict[Node, range] = {}
        self._anything = Datum(1, 0)
        for home, datum in graph.entering.items():
            first, last = (-FOREVER, FOREVER) if interval else (0, -1)
            self.table.stays[datum] = (LiveRange(home, first, last, datum.bits),)

    def place_all(
        self, order: Sequence[Node], release: Mapping[Node, int], apart: int | None = None
    ) -> Node | None:
        """Returns the first node that does not fit, if any. `apart` puts that many idle cycles before each."""
        marks: list[int] = []
        position = {node: at for at, node in enumerate(order)}
        while len(marks) < len(order):
            node = order[len(marks)]
            marks.append(self.table.mark())
            self.router.stuck = None
            if self._place(
                node, max(release.get(node, 0), 0 if apart is None else self.table.length + apart)
            ):
                continue
            lost = self.router.stuck
            producer, _ = self.graph.producers.get(lost or self._anything, (None, 0))
            if lost is None or lost in self.saved or not isinstance(producer, Start):
                return node
            self.saved.add(lost)
            self.table.undo(marks[position[producer]])
            del marks[position[producer] :]
        return None

    def _bound(self, edge: Edge) -> int:
        return edge.latency - edge.distance * (self.interval or 0)

    def earliest(self, node: Node) -> int:
        edges = [edge for edge in node.before if edge.earlier in self.times and edge.kind != self.ignored]
        return max((self.times[edge.earlier] + self._bound(edge) for edge in edges), default=-FOREVER)

    def _place(self, node: Node, release: int) -> bool:
        table = self.table
        first = max(self.earliest(node), release, 0 if self.interval else table.length - LOOK_BACK)
        delay_slots = self.resources.machine.control.delay_slots
        if node is self.graph.transfer:
            first = max(first, table.length - delay_slots - 1)
        if isinstance(node, Run):
            first = max(
                self.earliest(node), -node.pattern.first, first - node.pattern.first if first else -FOREVER
            )
        last = (
            (first + self.interval + 2)
            if self.interval
            else max(first, table.length) + LOOK_AHEAD + delay_slots
        )
        for edge in node.after:
            if edge.later in self.times and edge.kind != self.ignored:
                last = min(last, self.times[edge.later] - self._bound(edge))
        mark, losses = table.mark(), 0
        for time in range(first, last + 1):
            if isinstance(node, Run) or not table.is_full(time):
                self.router.lost = False
                if self._try(node, time):
                    table.put(self.times, node, time)
                    self._consume(node)
                    return True
                table.undo(mark)
                losses += self.router.lost
                if losses == MOST_LOSSES:
                    break
        return False

    def _consume(self, node: Node) -> None:
        for datum in node.inputs:
            self.table.put(self._waiting, datum, self._waiting[datum] - 1)
            if not self._waiting[datum]:
                self.table.release(datum)

    def _try(self, node: Node, time: int) -> bool:
        if isinstance(node, Keep):
            return self._keep(node, time)
        if isinstance(node, Run):
            return self._run(node, time)
        if isinstance(node, Copy):
            return self.router.save(node.inputs[0], node.outputs[0], self._files_for(node.outputs[0]), time)
        assert isinstance(node, Start)
        mark = self.table.mark()
        for binding in sorted(node.bindings, key=lambda each: self._cost(node, each)):
            orders = operand_orders(node)
            # The operand that changes least goes to the port that can keep it.
            for operands in sorted(orders, key=lambda each: self._triggers_with_steady(binding, each)):
                if self._start(node, binding, operands, time):
                    return True
                self.table.undo(mark)
        return False

    def _cost(self, node: Start, binding: Binding) -> tuple[int, int]:
        """The quickest unit first, and of those the one that already has the most operands."""
        stays = [stay for datum in node.inputs for stay in self.table.stays.get(datum, ())]
        return binding.span, -sum(stay.cell in binding.inputs for stay in stays)

    def _triggers_with_steady(self, binding: Binding, operands: list[Datum]) -> bool:
        pairs = zip(binding.inputs, operands, strict=False)
        return any(port is binding.trigger and _is_steady(datum) for port, datum in pairs)

    def _start(self, node: Start, binding: Binding, operands: list[Datum], time: int) -> bool:
        table = self.table
        end = time + binding.span
        # An operation that is under way across a kernel would finish sooner than the table says.
        if any(time < kernel.start and end >= kernel.stop for kernel in self._kernels.values()):
            return False
        for at, (port, latency) in enumerate(binding.outputs):
            datum = node.outputs[at] if at < len(node.outputs) else Datum(1)
            if not table.settle(datum, LiveRange(port, time + latency, time + latency, datum.bits)):
                return False
        if not all(
            table.take(name, time + start, time + start + cycles - 1) for name, start, cycles in binding.holds
        ):
            return False
        if not (
            self._branch(node, binding, time)
            if node.guarded
            else self._trigger(node, binding, operands, time)
        ):
            return False
        table.put(table.spans, len(table.spans), (time, end))
        table.reach(end)
        if not self.saved.intersection(node.outputs):
            return True
        self._consume(node)  # so that a result can take the register of an operand
        done = all(self._save(datum) for datum in node.outputs if datum in self.saved)
        for datum in node.inputs:
            table.put(self._waiting, datum, self._waiting[datum] + 1)
        return done

    def _trigger(
        self, node: Node, binding: Binding, operands: list[Datum], time: int, how: Target | None = None
    ) -> bool:
        ports = dict(zip(binding.inputs, operands, strict=False))
        datum = ports.pop(binding.trigger, self._anything)
        target = (how or Target(binding.trigger, 0))._replace(
            bits=_bits(datum, binding.trigger), operation=binding.name
        )
        if self.router.move(datum, target, time, time) is None:
            return False
        for port, datum in ports.items():
            if not self._pin(node, port, datum) and not self.router.provide(
                datum, Target(port, _bits(datum, port)), time, time
            ):
                return False
            self.table.note_read(port, time)
        return True

    def _pin(self, node: Node, port: Cell, datum: Datum) -> bool:
        """In a loop, a port that only ever takes one invariant value is written once, before the loop."""
        if not self.interval or not self.pins or not _is_steady(datum):
            return False
        if port in self.table.pins:
            return self.table.pins[port] is datum
        for other in self.graph.nodes:
            if isinstance(other, Start) and other is not node:
                wanted = [dict(zip(binding.inputs, other.inputs, strict=False)) for binding in other.bindings]
                spoken_for = [
                    any((each is port and value is not datum) or self.table.pins.get(each, value) is not value
                        for each, value in ports.items())
                    for ports in wanted
                ]  # fmt: skip
                if all(spoken_for):
                    return False
        if not self.table.take(port, 0, FOREVER):
            return False
        self.table.put(self.table.pins, port, datum)
        return True

    def _branch(self, node: Start, binding: Binding, time: int) -> bool:
        assert isinstance(node.apply, ControlTransfer)
        condition, mark = node.inputs[-1], self.table.mark()
        for guard, cell, delay, buses in self.resources.guards:
            if guard.inverted != node.apply.inverted:
                continue
            if cell.place.is_file:
                usable = cell in self.router.registers.get(cell.place, [cell])
            else:
                usable = any(stay.cell is cell for stay in self.table.stays.get(condition, ()))
            if usable and self.router.provide(condition, Target(cell, 1), time - delay, time):
                how = Target(binding.trigger, 0, guard=guard, buses=buses)
                if self._trigger(node, binding, node.inputs[:-1], time, how):
                    return True
            elif usable:
                self.router.stuck = condition
            self.table.undo(mark)
        return False

    def _files_for(self, datum: Datum) -> list[Place]:
        """The register files from which the datum can reach all its readers."""
        uses = sinks(self.graph, datum)
        return [
            file
            for file in self.resources.files
            if file.width >= datum.bits
            and all(
                any(p is file or self.resources.connects(file, p, bits) for p in places)
                for places, bits in uses
            )
        ]

    def _save(self, datum: Datum) -> bool:
        """Moves a result to a register or, if none is free, holds it in its port."""
        table, files = self.table, self._files_for(datum)
        result = table.stays[datum][0]
        for time in range(result.start, min(table.limit(result), max(table.length, result.start) + 3) + 1):
            if not table.is_full(time) and self.router.save(datum, datum, files, time):
                return True
        table.swap(datum, result, result._replace(held=True))
        return table.take(result.cell, result.end + 1, FOREVER)

    def _keep(self, node: Keep, time: int) -> bool:
        table, (datum,), home = self.table, node.inputs, node.home
        if self.router.move(datum, Target(home, _bits(datum, home)), time, time) is None:
            return False
        if not self.interval:
            return table.is_free(home, time + 1, FOREVER) and table.settle(
                datum, LiveRange(home, time + 1, time + 1, datum.bits)
            )
        # The value of the iteration before is there from the cycle after its own write until this one.
        first_read, last_read = table.reads.get(home, (time, time))
        if old := self.graph.entering.get(home):
            stay = table.stays[old][0]
            table.swap(old, stay, stay._replace(start=time - self.interval + 1, end=time))
        return time - self.interval < first_read and last_read <= time and table.take(home, time, FOREVER)

    def _run(self, node: Run, time: int) -> bool:
        table, pattern = self.table, node.pattern
        kernel = range(time + pattern.kernel.start, time + pattern.kernel.stop)
        if any(row in table.rows or (("", row) in table.claims) for row in kernel):
            return False
        if any(start < kernel.start and end >= kernel.stop for start, end in table.spans.values()):
            return False
        if not all(
            table.take(key, time + first, time + last) for key, (first, last) in pattern.taken.items()
        ):
            return False
        if not self._use_homes(node, time) or not all(
            table.add(time + at, each) for at, each in pattern.transports
        ):
            return False
        for row in kernel:
            table.put(table.sealed, row, True)
        if not node.kernel.counter:
            opening = kernel.start - self.resources.machine.control.delay_slots - 1
            if opening < 0 or not table.take(CONTROL, opening, kernel.stop - 1):
                return False
            if not self._trigger(node, self.resources.bindings["hwloop"][0], node.inputs[-2:], opening):
                return False
        for (port, _, (first, last)), datum in zip(pattern.pins, node.inputs, strict=False):
            if not self.router.provide(datum, Target(port, _bits(datum, port)), time + first, time + last):
                return False
        table.put(self._kernels, node, kernel)
        table.reach(time + pattern.length)
        return True

    def _use_homes(self, node: Run, time: int) -> bool:
        table, pattern = self.table, node.pattern
        for home, (first, last) in pattern.home_reads.items():
            datum = node.read[home]
            until = time + (pattern.home_writes[home][0] if home in pattern.home_writes else last)
            stay = next(stay for stay in reversed(table.stays[datum]) if stay.cell is home)
            if stay.start > time + first or table.limit(stay) < until:
                return False
            table.extend(datum, stay, until)
        for home, (first, last) in pattern.home_writes.items():
            datum = node.written[home]
            if not table.is_free(home, time + first + 1, FOREVER):
                return False
            table.take(home, time + first + 1, time + last)
            table.settle(datum, LiveRange(home, time + last + 1, time + last + 1, datum.bits))
        return True


def _bits(datum: Datum, cell: Cell) -> int:
    return min(datum.bits, cell.place.width)


def _is_steady(datum: Datum) -> bool:
    return datum.constant is not None or datum.invariant is not None
