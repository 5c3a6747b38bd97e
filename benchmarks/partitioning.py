"""The partitioners against exhaustive search on small seeded graphs, and their time on large ones."""

import functools
import math
import random
import statistics
import time
from collections.abc import Iterator

from edgesmith.partition.placement import PARTITIONERS
from edgesmith.partition.problem import GIVEN, Group, Problem, Value

GRAPHS = 500
LARGE_NODES = 5000
# The least share of the nodes that the device supports, and how far back a node may read.
LARGE_KINDS = {
    "chain, all supported": (1.0, 1),
    "branching, all supported": (1.0, 8),
    "branching, 90% supported": (0.9, 8),
    "branching, 60% supported": (0.6, 8),
    "tangled, 90% supported": (0.9, LARGE_NODES),
}


def random_problem(seed: int, size: int, supported: float, reach: int) -> Problem:
    """Costs span two orders of magnitude, and launches and cuts cost about as much as nodes do."""
    generator = random.Random(seed)
    readers: list[list[int]] = [[] for _ in range(size + 1)]  # of the input, and of each node's output
    for node in range(size):
        earlier = range(max(node + 1 - reach, 0), node + 1)
        for value in generator.sample(earlier, min(generator.choice([1, 1, 2, 2, 3]), len(earlier))):
            readers[value].append(node)
    host = [10 ** generator.uniform(1, 3) for _ in range(size)]
    device = [
        cost * 10 ** generator.uniform(-1.3, 0.3) if generator.random() < supported else math.inf
        for cost in host
    ]
    link = 10 ** generator.uniform(0.5, 2)
    values = [
        Value(
            GIVEN + at, tuple(nodes), not nodes or generator.random() < 0.05, link * generator.uniform(0.1, 2)
        )
        for at, nodes in enumerate(readers)
    ]
    return Problem(host, device, 10 ** generator.uniform(1, 2.7), values)


def small_problem(seed: int) -> Problem:
    generator = random.Random(f"small {seed}")
    return random_problem(seed, generator.randint(8, 16), generator.uniform(0.6, 1), generator.randint(2, 8))


def least_cost(problem: Problem) -> float:
    """Tries every next step, a host node or any partition, from every set of finished nodes.

    It shares no code with the partitioners. Sets are integers, with a bit for each node.
    """
    nodes = range(problem.size)
    uses = [(_mask([v.maker] * (v.maker != GIVEN)), _mask(list(v.readers)), v) for v in problem.values]
    needs = [sum(maker for maker, readers, _ in uses if readers >> node & 1) for node in nodes]

    @functools.cache
    def on_device(group: int) -> float:
        leaving = (v for maker, readers, v in uses if maker & group and (v.is_result or readers & ~group))
        entering = (v for maker, readers, v in uses if readers & group and not maker & group)
        compute = sum(problem.device[node] for node in nodes if group >> node & 1)
        return problem.launch + compute + sum(value.crossing for value in (*leaving, *entering))

    def ready(done: int, first: int = 0) -> list[int]:
        return [node for node in nodes[first:] if not done >> node & 1 and not needs[node] & ~done]

    def groups(done: int, first: int) -> Iterator[int]:
        for node in ready(done, first):
            if math.isfinite(problem.device[node]):
                yield 1 << node
                yield from (1 << node | more for more in groups(done | 1 << node, node + 1))

    @functools.cache
    def rest(done: int) -> float:
        costs = [problem.host[node] + rest(done | 1 << node) for node in ready(done)]
        costs += [on_device(group) + rest(done | group) for group in groups(done, 0)]
        return min(costs, default=0.0)

    return rest(0)


def checked_cost(problem: Problem, groups: list[Group]) -> float:
    ordered = [node for unit in problem.sequence(groups) for node in unit]
    assert sorted(ordered) == list(range(problem.size)), "a node runs twice or never"
    places = {node: at for at, node in enumerate(ordered)} | {GIVEN: -1}
    assert all(places[v.maker] < places[reader] for v in problem.values for reader in v.readers)
    return problem.cost(groups)


def excesses(graphs: int) -> dict[str, list[float]]:
    """For each rule and graph, its cost over the least. Fails if the default rule is ever not the best."""
    found: dict[str, list[float]] = {name: [] for name in (*PARTITIONERS, "host only")}
    for seed in range(graphs):
        problem = small_problem(seed)
        costs = {str(name): checked_cost(problem, rule(problem)) for name, rule in PARTITIONERS.items()}
        costs["host only"] = sum(problem.host)
        least = least_cost(problem)
        assert least - 1e-6 <= costs["mincut"] <= min(costs.values()) + 1e-6, f"seed {seed}: {least}, {costs}"
        for name, cost in costs.items():
            found[name].append(max(cost / least - 1, 0))
    assert statistics.fmean(found["mincut"]) <= 0.01
    return found


def _mask(nodes: list[int]) -> int:
    return sum(1 << node for node in nodes)


def main() -> None:
    from benchmarks.timing import (
        publish,
    )  # it loads the peers' runtimes, which the tests' slice does not need

    lines = ["| Rule | Mean excess | Worst | Graphs at the best cost |", "| --- | ---: | ---: | ---: |"]
    for name, excess in excesses(GRAPHS).items():
        best = sum(each < 1e-9 for each in excess)
        lines.append(f"| {name} | {statistics.fmean(excess):.2%} | {max(excess):.1%} | {best} of {GRAPHS} |")
    lines += ["", f"| {LARGE_NODES:,} nodes | Partitions | CPU seconds (measured) |", "| --- | ---: | ---: |"]
    for kind, (supported, reach) in LARGE_KINDS.items():
        problem, start = random_problem(0, LARGE_NODES, supported, reach), time.process_time()
        groups = PARTITIONERS["mincut"](problem)
        seconds = time.process_time() - start
        assert checked_cost(problem, groups) <= problem.cost(PARTITIONERS["greedy"](problem)) + 1e-6
        assert seconds < 5, f"{kind}: {seconds:.1f} s"
        lines.append(f"| {kind} | {len(groups)} | {seconds:.2f} |")
    print(text := "\n".join(lines))
    publish("results/nnapi.md", "results", text)


if __name__ == "__main__":
    main()
