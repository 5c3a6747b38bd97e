"""Orders in which to place a graph's nodes, and the times to aim at."""

from collections.abc import Iterable

from edgesmith.targets.tta.scheduler.dependence_graph import DependenceGraph, Node


def depth_first(roots: Iterable[Node], ignored: str = "") -> list[Node]:
    """Each node right after what it needs, so that results are read while they are still in their ports."""
    order: dict[Node, None] = {}
    for root in roots:
        stack = [root]
        while stack:
            edges = (edge for edge in stack[-1].before if not edge.distance and edge.kind != ignored)
            waiting = [edge for edge in edges if edge.earlier not in order]
            if waiting:
                stack.append(min(waiting, key=lambda edge: edge.kind == "data").earlier)
            else:
                order[stack.pop()] = None
    return list(order)


def sinks_of(graph: DependenceGraph) -> list[Node]:
    return [node for node in graph.nodes if not any(edge.kind == "data" for edge in node.after)]


def longest_first(graph: DependenceGraph) -> list[Node]:
    """Orders by critical path, as in classic list scheduling."""
    heights: dict[Node, int] = {}
    for node in reversed(graph.nodes):
        later = (edge for edge in node.after if not edge.distance)
        heights[node] = max((heights[edge.later] + max(edge.latency, 0) for edge in later), default=0)
    return sorted(graph.nodes, key=lambda node: (node is graph.transfer, -heights[node]))


def aims(
    graph: DependenceGraph, least: dict[Node, int], interval: int = 0, ignored: str = ""
) -> dict[Node, int] | None:
    """Times that meet every dependence, with each producer just in time for its readers.

    None if a recurrence takes longer than the interval.
    """
    times = {node: least.get(node, 0) for node in graph.nodes}
    carried = sum(any(edge.distance for edge in node.before) for node in graph.nodes)
    for _ in range(carried + 2):
        changed = False
        for node in graph.nodes:
            for earlier, _, latency, distance, kind in node.before:
                if kind != ignored and (time := times[earlier] + latency - distance * interval) > times[node]:
                    times[node], changed = time, True
        if not changed:
            break
    else:
        return None
    for _ in range(2):
        for node in reversed(graph.nodes):
            edges = [edge for edge in node.after if edge.kind != ignored and edge.later is not node]
            if any(edge.kind == "data" for edge in edges):
                times[node] = min(
                    times[edge.later] - edge.latency + edge.distance * interval for edge in edges
                )
    return times
