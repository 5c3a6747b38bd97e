"""BFSelector: grows submodels breadth first, and keeps those that save more than their launch and cuts cost."""

from collections import deque

from edgesmith.partition.problem import Group, Problem

# Reachability takes a bit per pair of nodes, so a longer graph is processed in chunks of this many nodes.
CHUNK = 8192


def bfs(problem: Problem) -> list[Group]:
    kept = []
    for start in range(0, problem.size, CHUNK):
        selector = _Selector(problem, range(start, min(start + CHUNK, problem.size)))
        for seed in selector.nodes:
            if seed in selector.free and problem.gain(group := selector.grow(seed)) > 0:
                selector.keep(group)
                kept.append(group)
    return kept


class _Selector:
    """Sets of nodes are bit sets over the chunk. `above` holds ancestors, and `below` descendants."""

    def __init__(self, problem: Problem, nodes: range) -> None:
        self.problem, self.nodes = problem, nodes
        self.free = set(filter(problem.takes, nodes))
        self.above = self._closures(nodes, problem.before)
        self.below = self._closures(nodes[::-1], problem.after)
        self.kept = 0
        self.groups: dict[
            int, tuple[int, int]
        ] = {}  # for a kept node: its group, and that group's descendants

    def grow(self, seed: int) -> Group:
        group, members, above, below = [], 0, 0, 0
        queue = deque([seed])
        while queue:
            node = queue.popleft()
            if node not in self.free:
                continue
            wider = members | self._bit(node)
            higher, lower = above | self.above[node], self._through_groups(below, self.below[node])
            # A node outside that is both an ancestor and a descendant would close a cycle. The new node
            # is tried again if another of its neighbours joins.
            if higher & lower & ~wider:
                continue
            members, above, below = wider, higher, lower
            self.free.remove(node)
            group.append(node)
            queue += [*self.problem.after[node], *self.problem.before[node]]
        return sorted(group)

    def keep(self, group: Group) -> None:
        members = below = 0
        for node in group:
            members |= self._bit(node)
            below |= self.below[node]
        self.kept |= members
        self.groups.update(dict.fromkeys(group, (members, below)))

    def _through_groups(self, closed: int, more: int) -> int:
        """Extends a set of descendants: reaching one node of a kept group reaches all of its nodes."""
        reached, seen = closed | more, closed
        while entered := reached & self.kept & ~seen:
            members, below = self.groups[self.nodes[entered.bit_length() - 1]]
            reached |= members | below
            seen |= members
        return reached

    def _bit(self, node: int) -> int:
        return 1 << node - self.nodes.start

    def _closures(self, order: range, neighbours: list[list[int]]) -> dict[int, int]:
        """The reflexive transitive closure of `neighbours`."""
        closures: dict[int, int] = {}
        for node in order:
            closures[node] = self._bit(node)
            for other in neighbours[node]:
                closures[node] |= closures.get(other, 0)
        return closures
