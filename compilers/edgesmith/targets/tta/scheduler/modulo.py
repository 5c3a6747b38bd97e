"""Modulo scheduling of an innermost loop, at the least initiation interval at which its body fits."""

import random
from collections import Counter
from collections.abc import Iterator

from edgesmith.targets.tta.scheduler.basic_blocks import ControlTransfer, ModuloLoop
from edgesmith.targets.tta.scheduler.dependence_graph import DependenceGraph, Keep, Node, Start
from edgesmith.targets.tta.scheduler.operations import CONTROL
from edgesmith.targets.tta.scheduler.ordering import aims, depth_first, longest_first, sinks_of
from edgesmith.targets.tta.scheduler.pattern import Pattern, Range
from edgesmith.targets.tta.scheduler.placing import Placer
from edgesmith.targets.tta.scheduler.reservation_table import ReservationTable
from edgesmith.targets.tta.scheduler.resource_graph import Cell, Place

# Attempts at each interval, for each order of placing.
ATTEMPTS = 5


def pipeline(
    graph: DependenceGraph, kernel: ModuloLoop, registers: dict[Place, list[Cell]], plain_length: int
) -> Pattern | None:
    """Pipelines a loop. None if that is slower than the unpipelined body, which has the given length."""
    interval = least = least_interval(graph)
    while interval <= plain_length:
        for placer in _rings(graph, kernel, registers, interval):
            if pattern := _best_pattern(placer, kernel):
                return pattern
        interval += 1 + max(interval // 24, (interval - least) // 6)
    return None


def least_interval(graph: DependenceGraph) -> int:
    """The resource bound on the interval, from the units, their pipelines and the buses."""
    uses: Counter[frozenset[str]] = Counter()
    move_bits = []
    for node in graph.nodes:
        if not isinstance(node, Start):
            move_bits.append(node.inputs[0].bits)
            continue
        binding = node.bindings[0]
        uses[frozenset(each.unit for each in node.bindings)] += 1
        for resource, _, cycles in binding.holds if len(node.bindings) == 1 else ():
            uses[frozenset([f"resource {resource}"])] += cycles
        pairs = zip(node.inputs, binding.inputs, strict=False)
        moved = [min(d.bits, port.place.width) for d, port in pairs if d.constant is None and not d.invariant]
        # An operand that an earlier operation has left in its port may need no move.
        shared = sum(
            graph.consumers[datum][0] is not node for datum in node.inputs if datum in graph.producers
        )
        move_bits += sorted(moved)[: max(len(moved) - shared, 1)] or [1]
    bounds = [-(-sum(n for inner, n in uses.items() if inner <= units) // len(units)) for units in uses]
    for bits in set(move_bits):
        buses = sum(bus.width >= bits for bus in graph.resources.machine.buses)
        bounds.append(-(-sum(each >= bits for each in move_bits) // max(buses, 1)))
    return max(bounds, default=1)


def _rings(
    graph: DependenceGraph, kernel: ModuloLoop, registers: dict[Place, list[Cell]], interval: int
) -> Iterator[Placer]:
    sinks = sinks_of(graph)
    plans = [(depth_first(sinks), ""), (longest_first(graph), "")]
    if keeps := [node for node in sinks if isinstance(node, Keep) and node.home in graph.entering]:
        # A carried variable may be written early, and its late readers then get copies.
        plans.append((depth_first([*keeps, *sinks], ignored="home"), "home"))
    chance = random.Random(interval)
    for order, ignored in plans[:1] + [plan for plan in plans[1:] if plan != plans[0]]:
        release = aims(graph, {}, interval, ignored)
        for attempt in range(ATTEMPTS):
            if release is None or max(release.values(), default=0) - min(release.values(), default=0) >= (
                kernel.loop.at_least * interval
            ):
                break
            placer = Placer(graph, registers, interval)
            placer.ignored, placer.pins = ignored, attempt < ATTEMPTS - 1
            failed = placer.place_all(order, release)
            if failed is None:
                yield placer
                break
            release = _next_aims(placer, failed, release, chance)


def _next_aims(
    placer: Placer, failed: Node, release: dict[Node, int], chance: random.Random
) -> dict[Node, int] | None:
    """Release times for a retry: producers move towards their readers, or else a random node is delayed."""
    graph, interval = placer.graph, placer.interval or 0
    least = release | placer.times
    following = aims(graph, least, interval, placer.ignored)
    if following == release:
        least[chance.choice([failed, failed, *placer.times])] += chance.randint(1, min(interval, 3))
        following = aims(graph, least, interval, placer.ignored)
    return following


def _best_pattern(placer: Placer, kernel: ModuloLoop) -> Pattern | None:
    """Chooses the row at which the kernel starts, for the fewest stages. A jump fixes that row."""
    interval, delay_slots = placer.interval or 0, placer.resources.machine.control.delay_slots
    times = [time for time, _ in placer.table.transports.values()] or [0]
    jumps = [
        time
        for node, time in placer.times.items()
        if isinstance(node, Start) and isinstance(node.apply, ControlTransfer)
    ]
    origins = range(min(times), min(times) - interval, -1)
    for origin in origins:
        stages = (max(times) - origin) // interval + 1
        if stages > kernel.loop.at_least or (jumps and (jumps[0] + delay_slots + 1 - origin) % interval):
            continue
        pattern = _lay_out(placer, origin, stages, (jumps[0] - origin) // interval if jumps else stages - 1)
        if jumps or _has_room_to_open(placer, pattern):
            return pattern
    return None


def _has_room_to_open(placer: Placer, pattern: Pattern) -> bool:
    """The move that starts the hardware loop has a fixed cycle, which may lie in the prologue."""
    resources, table = placer.resources, ReservationTable(placer.resources)
    opening = pattern.kernel.start - resources.machine.control.delay_slots - 1
    moves = [transport for time, transport in pattern.transports if time == opening]
    socket = resources.bindings["hwloop"][0].trigger.place.ports[0].input
    buses = sum(resources.bus_bit[name] for name in socket.buses) if socket else 0
    return all(
        table.add(0, move)
        for move in moves + [move._replace(buses=(buses,), claims=()) for move in moves[:1]]
    )


def _lay_out(placer: Placer, origin: int, stages: int, uncounted: int) -> Pattern:
    table, graph, interval = placer.table, placer.graph, placer.interval or 0
    last_start = (stages - 1) * interval
    pattern = Pattern(interval, stages, uncounted, max(table.length - origin + last_start, stages * interval))
    kernel = pattern.kernel

    def flat(first: int, last: int) -> Range:
        return first - origin, last - origin + last_start

    def with_kernel(first: int, last: int) -> Range:
        return min(first, kernel.start), max(last, kernel.stop - 1)

    for time, transport in table.transports.values():
        times = [time - origin + turn * interval for turn in range(stages)]
        is_jump = transport.guard.watches is not None
        pattern.transports += [(at, transport) for at in times if not is_jump or at in kernel]
    kept = {node.home: placer.times[node] for node in graph.nodes if isinstance(node, Keep)}
    pattern.home_writes = {home: flat(time, time) for home, time in kept.items()}
    pattern.home_reads = {home: flat(*table.reads[home]) for home in graph.entering if home in table.reads}
    for port, datum in table.pins.items():
        operand = datum.invariant or datum.constant
        assert operand is not None
        pattern.pins.append((port, operand, with_kernel(*flat(*table.reads[port]))))
    for key, (first, last) in table.ranges.items():
        if key == CONTROL:
            pattern.taken[key] = (kernel.start, kernel.stop - 1)
        elif key not in kept and key not in table.pins:
            pattern.taken[key] = with_kernel(*flat(first, last))
    for state, accesses in graph.accesses.items():
        first = min(placer.times[access.node] for access in accesses)
        settled = max(placer.times[access.node] + access.settled for access in accesses)
        pattern.state[state] = (*flat(first, settled), any(access.writes for access in accesses))
    return pattern
