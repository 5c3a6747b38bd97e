"""The rules by which delegates usually partition. They look at no cost."""

from collections import defaultdict
from collections.abc import Collection

from edgesmith.partition.problem import Group, Problem

LARGEST_FEW = 3


def greedy(problem: Problem) -> list[Group]:
    """All that is supported."""
    return fewest_groups(problem, set(problem.supported))


def largest(problem: Problem) -> list[Group]:
    """The greedy rule's partitions with the most nodes, and those that hold a pinned one."""
    groups = sorted(greedy(problem), key=len, reverse=True)
    return [g for at, g in enumerate(groups) if at < LARGEST_FEW or not problem.pinned.isdisjoint(g)]


def fewest_groups(problem: Problem, chosen: Collection[int], late: bool = False) -> list[Group]:
    """Host and device take turns, and each runs all that it can: from the inputs on, or from the outputs back."""
    nodes = range(problem.size)
    neighbours = problem.after if late else problem.before
    turns = [0] * problem.size  # odd ones are the device's
    groups = defaultdict(list)
    for node in reversed(nodes) if late else nodes:
        turn = max((turns[other] for other in neighbours[node]), default=0)
        turns[node] = turn + (turn % 2 != (node in chosen))
        if node in chosen:
            groups[turns[node]].append(node)
    return [sorted(group) for group in groups.values()]
