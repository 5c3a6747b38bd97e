"""Drops the units that lack a connection for an operation's values, and names that connection if none is left."""

from edgesmith.targets.tta.machine import MachineError
from edgesmith.targets.tta.scheduler import operations
from edgesmith.targets.tta.scheduler.code import Constant
from edgesmith.targets.tta.scheduler.dependence_graph import DependenceGraph, Keep, Node, Run, Start
from edgesmith.targets.tta.scheduler.reservation_table import Datum
from edgesmith.targets.tta.scheduler.resource_graph import Binding, Place


class MissingConnection(MachineError):
    """A connection is missing. If register files are among its ends, others might have it."""

    def __init__(self, message: str, files: list[Place]) -> None:
        super().__init__(message)
        self.files = files


def operand_orders(node: Start) -> list[list[Datum]]:
    operands = node.inputs[: len(node.inputs) - node.guarded]
    swaps = node.apply.name in operations.COMMUTATIVE and len(operands) == 2
    return [operands, operands[::-1]] if swaps else [operands]


def sinks(graph: DependenceGraph, datum: Datum) -> list[tuple[list[Place], int]]:
    """For each use: the places of which it must reach one, and the bits that it needs there."""
    found = []
    for node in dict.fromkeys(graph.consumers[datum]):
        found += _sinks_in(graph, node, datum)
    return found


def _sinks_in(graph: DependenceGraph, node: Node, datum: Datum) -> list[tuple[list[Place], int]]:
    if isinstance(node, Keep):
        return [([node.home.place], datum.bits)]
    if isinstance(node, Run):
        ports = [cell for cell, _, _ in node.pattern.pins]
        if not node.kernel.counter:
            ports += graph.resources.bindings["hwloop"][0].inputs
        return [
            ([port.place], datum.bits) for port, each in zip(ports, node.inputs, strict=True) if each is datum
        ]
    if not isinstance(node, Start):
        return []
    orders = operand_orders(node)
    found = []
    for at in (at for at, each in enumerate(orders[0]) if each is datum):
        positions = range(2) if len(orders) == 2 else [at]
        found.append(([binding.inputs[n].place for binding in node.bindings for n in positions], datum.bits))
    if node.guarded and node.inputs[-1] is datum:
        found.append(([option.cell.place for option in graph.resources.guards], 1))
    return found


def _origins(graph: DependenceGraph, datum: Datum) -> list[Place | Constant]:
    if datum.constant is not None:
        return [datum.constant]
    node, _ = graph.producers.get(datum, (None, 0))
    if isinstance(node, Start):
        return [binding.outputs[node.outputs.index(datum)][0].place for binding in node.bindings]
    homes = node.written if isinstance(node, Run) else graph.entering
    return [home.place for home, each in homes.items() if each is datum] or list(graph.resources.files)


def _gap(
    graph: DependenceGraph, origins: list[Place | Constant], places: list[Place], bits: int
) -> MissingConnection | None:
    if any(
        origin is place or graph.resources.connects(origin, place, bits)
        for origin in origins
        for place in places
    ):
        return None
    origin, bits = origins[0], min(bits, places[0].width)
    files = [end for end in (origin, places[0]) if isinstance(end, Place) and end.is_file]
    what = (
        f"of {bits} bits or more joins {origin}"
        if isinstance(origin, Place)
        else f"brings {bits}-bit immediates"
    )
    return MissingConnection(
        f"No bus {what} to {places[0]}, directly or through a register file. Connect them.", files
    )


def _obstacle(graph: DependenceGraph, node: Start, binding: Binding) -> MissingConnection | None:
    gaps = []
    for operands in operand_orders(node):
        pairs = list(zip(operands, binding.inputs, strict=False))
        if all(port is not binding.trigger for _, port in pairs):
            pairs.append((Datum(1, 0), binding.trigger))
        found = (_gap(graph, _origins(graph, datum), [port.place], datum.bits) for datum, port in pairs)
        gaps.append(next(filter(None, found), None))
    if all(gaps):
        return gaps[0]
    for datum, (port, _) in zip(node.outputs, binding.outputs, strict=False):
        for places, bits in sinks(graph, datum):
            if gap := _gap(graph, [port.place], places, min(bits, port.place.width)):
                return gap
    return None


def keep_connected(graph: DependenceGraph) -> DependenceGraph:
    for node in reversed(graph.nodes):
        if isinstance(node, Start):
            obstacles = {binding: _obstacle(graph, node, binding) for binding in node.bindings}
            node.bindings = [binding for binding, gap in obstacles.items() if not gap]
            if not node.bindings:
                gaps = list(filter(None, obstacles.values()))
                raise MissingConnection(
                    f"For {node.apply.name}: {gaps[0]}", [file for gap in gaps for file in gap.files]
                )
        elif isinstance(node, Keep):
            (datum,) = node.inputs
            if gap := _gap(graph, _origins(graph, datum), [node.home.place], datum.bits):
                raise gap
    return graph
