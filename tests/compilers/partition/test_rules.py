"""The partitioners against exhaustive search, and on the shapes that trip delegates."""

import itertools
import math

import pytest

from benchmarks.partitioning import checked_cost, excesses, least_cost, random_problem
from edgesmith.partition import bfs
from edgesmith.partition.mincut import cheapest_set
from edgesmith.partition.placement import PARTITIONERS
from edgesmith.partition.problem import GIVEN, Problem, Value
from edgesmith.partition.segments import best_segments

NEVER = math.inf


def problem_of(reads, device, launch=1, crossing=1):
    """Each node takes 10 on the host. Those that nothing reads are results."""
    readers = {
        maker: [n for n, read in enumerate(reads) if maker in read] for maker in range(GIVEN, len(reads))
    }
    values = [Value(maker, tuple(nodes), not nodes, crossing) for maker, nodes in readers.items()]
    return Problem([10] * len(reads), device, launch, values)


def test_the_default_is_near_the_best_and_never_behind_another_rule():
    found = excesses(40)
    assert sum(found["mincut"]) < sum(found["bfs"]) < sum(found["greedy"])


@pytest.mark.parametrize("rule", PARTITIONERS.values())
def test_no_path_leaves_a_partition_and_comes_back(rule):
    skip_around_the_host = problem_of([[GIVEN], [0], [0, 1]], [1, NEVER, 1])
    assert sorted(rule(skip_around_the_host)) == [[0], [2]]
    # {0, 4} and {1, 5} are each convex, but each would wait for the other.
    crossed = problem_of([[GIVEN], [GIVEN], [0], [1], [0, 3], [1, 2]], [1, 1, NEVER, NEVER, 1, 1])
    assert checked_cost(crossed, rule(crossed)) < 60


def test_only_the_baselines_offload_what_does_not_pay():
    problem = problem_of([[at - 1] for at in range(9)], [1, NEVER] * 4 + [1], launch=8)
    counts = {name: len(rule(problem)) for name, rule in PARTITIONERS.items()}
    assert counts == {"mincut": 0, "bfs": 0, "greedy": 5, "largest": 3}


@pytest.mark.parametrize("seed", range(10))
def test_each_step_of_the_refinement_is_exact(seed):
    chain = random_problem(seed, 12, 0.8, 1)
    assert chain.cost(best_segments(chain, range(12))) == pytest.approx(least_cost(chain))
    problem = random_problem(seed, 8, 0.9, 5)
    subsets = (list(s) for size in range(9) for s in itertools.combinations(problem.supported, size))
    assert problem.gain(cheapest_set(problem, range(8))) == pytest.approx(max(map(problem.gain, subsets)))


def test_a_long_graph_is_taken_in_chunks(monkeypatch):
    monkeypatch.setattr(bfs, "CHUNK", 64)
    problem = random_problem(0, 500, 0.8, 30)
    costs = {name: checked_cost(problem, rule(problem)) for name, rule in PARTITIONERS.items()}
    assert costs["mincut"] < costs["bfs"] < sum(problem.host)
