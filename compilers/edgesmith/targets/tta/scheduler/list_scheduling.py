"""List scheduling of one block."""

from edgesmith.targets.tta.scheduler.dependence_graph import DependenceGraph, Node
from edgesmith.targets.tta.scheduler.ordering import aims, depth_first, longest_first, sinks_of
from edgesmith.targets.tta.scheduler.placing import Placer
from edgesmith.targets.tta.scheduler.register_allocation import OutOfRegisters
from edgesmith.targets.tta.scheduler.resource_graph import Cell, Place

# Larger blocks are scheduled in one order only.
MOST_NODES_TO_COMPARE = 300
IDLE_CYCLES = 3


def length_of(placer: Placer) -> int:
    """The block's length in cycles, including the delay slots of its jump or call."""
    transfer = placer.graph.transfer
    return (
        placer.times[transfer] + placer.resources.machine.control.delay_slots + 1
        if transfer
        else placer.table.length
    )


def schedule_block(graph: DependenceGraph, registers: dict[Place, list[Cell]]) -> Placer:
    def attempt(order: list[Node], release: dict[Node, int]) -> list[tuple[Placer, list[Node]]]:
        placer = Placer(graph, registers)
        return [] if placer.place_all(order, release) else [(placer, order)]

    def merit(found: tuple[Placer, list[Node]]) -> tuple[int, int]:
        return length_of(found[0]), len(found[0].table.transports)

    first_order = depth_first(sinks_of(graph))
    found = attempt(first_order, {})
    if not found or len(graph.nodes) <= MOST_NODES_TO_COMPARE:
        second_order = longest_first(graph)
        found += attempt(second_order, {}) if second_order != first_order else []
    if found:
        placer, order = min(found, key=merit)
        # Producers that ran early may have needed registers: try them again, just in time.
        release = aims(graph, placer.times) or {}
        if len(graph.nodes) <= MOST_NODES_TO_COMPARE and release != placer.times:
            found += attempt(order, release)
        return min(found, key=merit)[0]
    # Idle cycles leave a bus on which a result can go to its reader's port before the next one lands.
    for order, apart in ((first_order, 0), (graph.nodes, 0), (first_order, IDLE_CYCLES)):
        placer = Placer(graph, registers)
        if not placer.place_all(order, {}, apart):
            return placer
    raise OutOfRegisters(_homeless_bits(placer))


def _homeless_bits(placer: Placer) -> int:
    """The width of the value that blocks a port for lack of a register, or else of the one not routed."""
    stays = [stay for each in placer.table.stays.values() for stay in each]
    blocking = [stay.bits for stay in stays if stay.held and not stay.cell.place.is_file]
    return max(blocking, default=placer.router.stuck.bits if placer.router.stuck else 1)
