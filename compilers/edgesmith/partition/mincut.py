"""Refines partitions by minimum cuts. No step makes a solution worse, so the result is at least as good as each start.

Two exact steps alternate. A minimum cut moves one end of each partition, trading nodes with the host. Dynamic
programming then finds the best partitions that are intervals of the running order, which merges, splits and drops
them. Further rounds start from seeded shuffles of that order.
"""

import math
import random
from collections.abc import Iterable, Sequence
from typing import Literal

from edgesmith.partition.baselines import fewest_groups, greedy
from edgesmith.partition.bfs import bfs
from edgesmith.partition.flow import SINK, SOURCE, FlowNetwork
from edgesmith.partition.problem import Group, Problem
from edgesmith.partition.segments import best_segments

# Rounds times nodes, so that small graphs are searched longer and large ones stay quick.
EFFORT = 4000
MAX_ROUNDS = 16


def mincut(problem: Problem) -> list[Group]:
    if not problem.supported:
        return []
    # Ignoring launch costs, one minimum cut of the whole graph gives the optimal set of nodes.
    chosen = set(cheapest_set(problem, range(problem.size)))
    proposals = [bfs(problem), greedy(problem)]
    proposals += [fewest_groups(problem, chosen, late) for late in (False, True)]
    starts = sorted((_profitable(problem, groups) for groups in proposals), key=problem.cost)
    generator = random.Random(0)
    rounds = min(max(EFFORT // problem.size, 1), MAX_ROUNDS)
    best = min((_refined(problem, groups, None) for groups in starts[:rounds]), key=problem.cost)
    for _ in range(rounds):
        best = min(best, _refined(problem, best, generator), key=problem.cost)
    return best


def _refined(problem: Problem, groups: list[Group], generator: random.Random | None) -> list[Group]:
    """Segments the running order again, and then moves each group's two ends."""
    for end in ("first", "last"):
        rank = [generator.random() for _ in range(problem.size)] if generator else None
        groups = best_segments(problem, [node for unit in problem.sequence(groups, rank) for node in unit])
        groups = _move_ends(problem, groups, end)
    return groups


def _move_ends(problem: Problem, groups: list[Group], end: Literal["first", "last"]) -> list[Group]:
    """Each group trades nodes with the host nodes that can run just before it, or just after it."""
    offloaded = {node for group in groups for node in group}
    ordered = [unit for unit in problem.sequence(groups) if unit[0] in offloaded]
    slots = {node: slot for slot, group in enumerate(ordered) for node in group}
    regions = [list(group) for group in ordered]
    nodes = range(problem.size)
    for node in nodes if end == "last" else reversed(nodes):
        if node in offloaded:
            continue
        if end == "last":
            slots[node] = max((slots[other] for other in problem.before[node]), default=-1)
        else:
            slots[node] = min((slots[other] for other in problem.after[node]), default=len(ordered))
        if 0 <= slots[node] < len(ordered):
            regions[slots[node]].append(node)
    needs = problem.before if end == "last" else problem.after
    return _profitable(problem, (sorted(cheapest_set(problem, region, needs)) for region in regions))


def _profitable(problem: Problem, groups: Iterable[Group]) -> list[Group]:
    return [group for group in groups if problem.gain(group) > 0]


def cheapest_set(problem: Problem, region: Iterable[int], needs: Sequence[Sequence[int]] = ()) -> list[int]:
    """The nodes of a region to offload for the least compute and crossings.

    With `needs`, a node is offloaded only with the nodes of the region that it needs. The device is the
    source's side of the cut; nodes that cannot be offloaded are merged into the sink.
    """
    network = FlowNetwork()
    vertices = {node: network.vertex() if problem.takes(node) else SINK for node in region}
    free = [node for node, vertex in vertices.items() if vertex != SINK]
    for node in free:
        saving = problem.host[node] - problem.device[node]
        if saving > 0:
            network.arc(SOURCE, vertices[node], saving)
        else:
            network.arc(vertices[node], SINK, -saving)
        for other in needs[node] if needs else ():
            if other in vertices:
                network.arc(vertices[node], vertices[other], math.inf)
    for value in (problem.values[number] for number in problem.values_of(free)):
        ends = {vertices.get(node, SINK) for node in (value.maker, *value.readers)}
        _join(network, sorted(ends | {SINK} if value.is_result else ends), value.crossing)
    side = network.source_side()
    return [node for node in free if vertices[node] in side]


def _join(network: FlowNetwork, ends: list[int], cost: float) -> None:
    """Adds a hyperedge: a cut that separates these vertices pays the cost once."""
    if len(ends) == 2:
        network.arc(ends[0], ends[1], cost, cost)
    elif len(ends) > 2:
        entry, exit_ = network.vertex(), network.vertex()
        network.arc(entry, exit_, cost)
        for vertex in ends:
            network.arc(vertex, entry, math.inf)
            network.arc(exit_, vertex, math.inf)
