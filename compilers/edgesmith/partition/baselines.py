"""The partitioners that delegates usually have. They ignore costs."""

from collections import defaultdict
from collections.abc import Collection

from edgesmith.partition.problem import Group, Problem

LARGEST_FEW = 3


def greedy(problem: Problem) -> list[Group]:
    """Offloads every supported node."""
    return fewest_groups(problem, set(problem.supported))


def largest(problem: Problem) -> list[Group]:
    """The greedy partitions with the most nodes, and any that holds a pinned node."""
    groups = sorted(greedy(problem), key=len, reverse=True)
    return [g for at, g in enumerate(groups) if at < LARGEST_FEW or not problem.pinned.isdisjoint(g)]


def fewest_groups(problem: Problem, chosen: Collection[int], late: bool = False) -> list[Group]:
    """Groups `chosen` into alternating host and device phases. Each node runs as early, or as `late`, as it can."""
    nodes = range(problem.size)
    neighbours = problem.after if late else problem.before
    phases = [0] * problem.size  # odd ones are the device's
    groups = defaultdict(list)
    for node in reversed(nodes) if late else nodes:
        phase = max((phases[other] for other in neighbours[node]), default=0)
        phases[node] = phase + (phase % 2 != (node in chosen))
        if node in chosen:
            groups[phases[node]].append(node)
    return [sorted(group) for group in groups.values()]
