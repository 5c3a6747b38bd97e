"""Why each node is where it is, in words."""

from typing import NamedTuple

from edgesmith.partition.baselines import LARGEST_FEW, fewest_groups
from edgesmith.partition.placement import Placement
from edgesmith.partition.problem import Group, Problem
from edgesmith.report.placement import ReasonKind


class Reason(NamedTuple):
    kind: ReasonKind
    text: str
    level: str | None = None


def reasons(placement: Placement) -> list[Reason]:
    """For each node of the graph."""
    problem, found = placement.problem, {}
    for group in placement.groups:
        host_us = sum(placement.host_us[node] for node in group)
        text = f"Its partition takes {_ms(problem.device_cost(group))} against {_ms(host_us)} on the host."
        found.update(dict.fromkeys(group, Reason("offloaded", text)))
    owners = {node: at for at, group in enumerate(placement.groups) for node in group}
    for group in fewest_groups(problem, set(problem.supported) - placement.offloaded):
        for island in _islands(problem, group):
            shared = _cost_reason(placement, island, owners)
            for at in island:
                own = f" Its own part is {_ms(problem.device[at])} against {_ms(problem.host[at])}."
                found[at] = Reason("cost", shared + own * (len(island) > 1))
    for at, node in enumerate(placement.graph.nodes):
        if refusal := placement.refusals.get(node):
            found[at] = Reason(refusal.kind, refusal.reason, refusal.level)
        elif device := placement.pins.devices.get(node):
            found[at] = Reason("pinned", f"It is pinned to {device}.")
    return [found[at] for at in range(problem.size)]


def _cost_reason(placement: Placement, island: Group, owners: dict[int, int]) -> str:
    """For connected nodes that the device could take: what it would cost to add them or to launch them."""
    problem, members = placement.problem, set(island)
    host, compute = (sum(costs[node] for node in island) for costs in (problem.host, problem.device))
    others = len(island) - 1
    subject = f"it and {others} node{'s' * (others > 1)} beside it" if others else "it"
    against = f"against {_ms(host)} on the host"
    values = [problem.values[number] for number in problem.values_of(island)]
    neighbours = (other for node in island for other in (*problem.before[node], *problem.after[node]))
    if (beside := next((owners[other] for other in neighbours if other in owners), None)) is not None:
        with_them = sum(
            v.crossing for v in values if v.crosses(lambda n: owners.get(n) == beside or n in members)
        )
        crossings = with_them - sum(
            v.crossing for v in values if v.crosses(lambda n: owners.get(n) == beside)
        )
        if compute + crossings >= host:
            return (
                f"In the neighbouring partition, {subject} would take {_ms(compute)} to compute and "
                f"{_ms(abs(crossings))} {'less' if crossings < 0 else 'more'} in cuts, {against}."
            )
    size = sum(placement.tensors[number].nbytes for number in problem.boundary(island))
    total = problem.device_cost(island)
    text = (
        f"As a partition, {subject} would take {_ms(total)} ({_ms(compute)} to compute, {_ms(problem.launch)} "
        f"to launch, {_ms(total - compute - problem.launch)} for {size:,} bytes to cross) {against}."
    )
    if total >= host:
        return text
    if placement.partitioner == "largest":
        return f"{text} The largest rule keeps only {LARGEST_FEW} partitions."
    return f"{text} The {placement.partitioner} rule found no such partition that fits between the others."


def _islands(problem: Problem, nodes: Group) -> list[Group]:
    """The connected components of these nodes."""
    left, islands = set(nodes), []
    for seed in nodes:
        if seed not in left:
            continue
        left.remove(seed)
        island = [seed]
        for node in island:
            joining = left.intersection((*problem.before[node], *problem.after[node]))
            left -= joining
            island += sorted(joining)
        islands.append(island)
    return islands


def _ms(microseconds: float) -> str:
    return f"{float(f'{microseconds / 1000:.3g}'):,.9f}".rstrip("0").rstrip(".") + " ms"
