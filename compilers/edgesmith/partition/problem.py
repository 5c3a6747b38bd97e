"""Partitioning as a problem on numbers. Nodes are numbered in an order in which they can run.

A solution is a list of groups, each a partition on the device; the host runs the other nodes. It is valid if
the graph stays acyclic with each group contracted. Its cost is the sum of all times: nothing overlaps.
"""

import heapq
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

GIVEN = -1  # the producer of a graph's input
Group = list[int]


@dataclass(frozen=True)
class Value:
    """A tensor. Each group that it enters or leaves pays its `crossing` cost once."""

    maker: int
    readers: tuple[int, ...]
    is_result: bool
    crossing: float

    def crosses(self, inside: Callable[[int], bool]) -> bool:
        if inside(self.maker):
            return self.is_result or not all(map(inside, self.readers))
        return any(map(inside, self.readers))


class Problem:
    def __init__(
        self,
        host: Sequence[float],
        device: Sequence[float],
        launch: float,
        values: Sequence[Value],
        pinned: Collection[int] = (),
    ) -> None:
        """`device` is infinite for the nodes that must stay on the host; `pinned` ones must leave it."""
        self.size, self.device, self.launch, self.values = len(host), device, launch, values
        self.pinned = frozenset(pinned)
        self.supported = [node for node in range(self.size) if math.isfinite(device[node])]
        # On the host, a pinned node costs more than any whole solution that keeps the pins.
        worst = sum(host) + sum(device[node] + launch for node in self.supported)
        worst += sum(value.crossing * (1 + len(value.readers)) for value in values)
        self.host = [cost + (worst + 1) * (node in self.pinned) for node, cost in enumerate(host)]
        self.before: list[list[int]] = [[] for _ in host]
        self.after: list[list[int]] = [[] for _ in host]
        self.touched: list[list[int]] = [[] for _ in host]  # the values that each node makes or reads
        for number, value in enumerate(values):
            for reader in value.readers:
                self.touched[reader].append(number)
            if value.maker != GIVEN:
                self.touched[value.maker].append(number)
                self.after[value.maker] += value.readers
                for reader in value.readers:
                    self.before[reader].append(value.maker)

    def takes(self, node: int) -> bool:
        return math.isfinite(self.device[node])

    def values_of(self, nodes: Iterable[int]) -> list[int]:
        return list(dict.fromkeys(number for node in nodes for number in self.touched[node]))

    def boundary(self, group: Group) -> list[int]:
        """The values that enter or leave it."""
        inside = set(group).__contains__
        return [number for number in self.values_of(group) if self.values[number].crosses(inside)]

    def device_cost(self, group: Group) -> float:
        crossings = sum(self.values[number].crossing for number in self.boundary(group))
        return self.launch + crossings + sum(self.device[node] for node in group)

    def gain(self, group: Group) -> float:
        return sum(self.host[node] for node in group) - self.device_cost(group)

    def cost(self, groups: Sequence[Group]) -> float:
        offloaded = {node for group in groups for node in group}
        on_host = sum(cost for node, cost in enumerate(self.host) if node not in offloaded)
        return on_host + sum(map(self.device_cost, groups))

    def sequence(self, groups: Sequence[Group], rank: Sequence[float] | None = None) -> list[Group]:
        """The groups, and each host node alone, in an order in which they can run.

        Of those that are ready, the one whose first node has the least rank is next.
        """
        offloaded = {node for group in groups for node in group}
        units = [*groups, *([node] for node in range(self.size) if node not in offloaded)]
        unit_of = {node: at for at, unit in enumerate(units) for node in unit}
        ranks = [rank[unit[0]] if rank else unit[0] for unit in units]
        waiting = [
            sum(unit_of[earlier] != at for node in unit for earlier in self.before[node])
            for at, unit in enumerate(units)
        ]
        ready = sorted((ranks[at], at) for at, count in enumerate(waiting) if not count)
        ordered = []
        while ready:
            _, at = heapq.heappop(ready)
            ordered.append(units[at])
            for later in (unit_of[reader] for node in units[at] for reader in self.after[node]):
                waiting[later] -= 1
                if waiting[later] == 0:
                    heapq.heappush(ready, (ranks[later], later))
        assert len(ordered) == len(units), "the partitions form a cycle"
        return ordered
