"""The best partitions that are intervals of one given order, by dynamic programming."""

from collections.abc import Sequence

import numpy as np

from edgesmith.partition.problem import GIVEN, Group, Problem


def best_segments(problem: Problem, order: Sequence[int]) -> list[Group]:
    place = {node: at for at, node in enumerate(order)} | {GIVEN: -1}
    last_use = [place[value.maker] for value in problem.values]
    unread = [len(value.readers) for value in problem.values]
    # For each start: the least cost up to it, plus that of one partition from there to the current node.
    open_costs = np.zeros(len(order))
    best, earliest = 0.0, 0
    starts: list[int | None] = []  # of the partition that ends at each place in the best solution up to it
    for at, node in enumerate(order):
        takes = problem.takes(node)
        if takes:
            open_costs[at] = best + problem.launch
        else:
            earliest = at + 1
        for_all = problem.device[node]
        for number in problem.touched[node]:
            value = problem.values[number]
            if value.maker == node:
                for_all += value.crossing * (value.is_result or bool(value.readers))
                continue
            unread[number] -= 1
            if takes:
                # The value now enters the partitions that start after its last use. After its last reader,
                # it no longer leaves those that contain its producer.
                open_costs[max(earliest, last_use[number] + 1) : at + 1] += value.crossing
                if not unread[number] and not value.is_result:
                    open_costs[earliest : place[value.maker] + 1] -= value.crossing
            last_use[number] = at
        best += problem.host[node]
        starts.append(None)
        if takes:
            open_costs[earliest : at + 1] += for_all
            start = earliest + int(open_costs[earliest : at + 1].argmin())
            if open_costs[start] < best:
                best, starts[at] = float(open_costs[start]), start
    groups, stop = [], len(order)
    while stop:
        first = starts[stop - 1]
        if first is not None:
            groups.append(sorted(order[first:stop]))
        stop = stop - 1 if first is None else first
    return groups[::-1]
