"""The ports that hold true sizes: those of outputs, and those of ranges."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from edgesmith.ir.extents import size as sz
from edgesmith.ir.extents.tracker import Tracker
from edgesmith.ir.graph import Graph, Port
from edgesmith.ir.ranges import Range
from edgesmith.ir.rewrite import without_dead_nodes
from edgesmith.ir.tensor import INT32, Tensor


def with_shape_ports(b: Tracker, outputs: Sequence[Port], ranges: Mapping[str, sz.Size]) -> list[Port]:
    """Gives each output with extents a further port, after all of the model's, for its true shape.

    Its padding becomes zeros, unless only ranges decide its size: that would make each run pay for their bounds.
    """
    names = {size: name for name, size in ranges.items() if isinstance(size, sz.Symbolic)}
    ports, shapes = [], []
    taken = {port.name for port in (*b.inputs, *outputs)}
    for port in outputs:
        if b.varies(x := port.tensor):
            name, is_ranged = _fresh(f"{port.name}.shape", taken), all(map(sz.is_known_early, b.shape(x)))
            taken.add(name)
            with b.source(*(b.made[x].sources if x in b.made else [port.name])), b.at_bounds():
                y = b.fit(
                    x if is_ranged else b.masked(x, x.zero_point), [sz.high(size) for size in b.shape(x)]
                )
                shapes.append(Port.of(name, b.tensor_of(b.shape(x), INT32)))
            source = replace(port.source, shape=y.shape)
            port = replace(
                port, source=source, tensor=y, varying_axes=tuple(b.varying_axes(x)), shape_port=name
            )
            if is_ranged:
                axes = (names.get(size) if isinstance(size, sz.Symbolic) else None for size in b.shape(x))
                port = replace(port, ranges=tuple(axes))
        ports.append(port)
    return ports + shapes


def with_size_ports(graph: Graph, ranges: Sequence[Range]) -> Graph:
    """Adds an input, after all of the model's, for the size of each range that is neither a sum nor a state."""
    taken, given = {port.name for port in graph.inputs}, set(graph.given)
    sizes = [each.tensor for each in ranges if each.tensor and each.tensor not in given]
    ports = [Port.of(_fresh(x.name, taken), x) for x in sizes]
    return replace(graph, inputs=[*graph.inputs, *ports], ranges=list(ranges))


def _fresh(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name


def with_bounds_checked(b: Tracker, outputs: Sequence[Port], checks: Sequence[Tensor]) -> list[Port]:
    """Makes an output wait for the checks of bounds that none needs, as when a bound has settled a comparison."""
    if not checks:
        return list(outputs)
    live = without_dead_nodes(Graph(b.nodes, b.inputs, list(outputs), b.states)).producers()
    outside_regions = {y for node in b.nodes for y in node.outputs}
    unread = [y for y in checks if y in outside_regions and y not in live]
    carrier = min((port for port in outputs if port.tensor.size), key=lambda x: x.tensor.size, default=None)
    if not unread or carrier is None:
        return list(outputs)
    with b.source(*b.made[unread[0]].sources):
        always = sz.product(sz.less(b.variable(y, -(2**63), 2**63 - 1), 2**31) for y in unread)
        y = b.checked(carrier.tensor, always, "")
    return [replace(port, tensor=y) if port is carrier else port for port in outputs]
