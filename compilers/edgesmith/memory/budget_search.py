"""Finds the fastest plan that fits a RAM budget, and the curve of RAM against time."""

import itertools
from collections.abc import Iterator
from typing import Generic

from edgesmith.errors import BudgetError
from edgesmith.ir import Graph
from edgesmith.memory.plan import Plan
from edgesmith.memory.planner import plan_memory
from edgesmith.schedule.block import K
from edgesmith.schedule.builder import ScheduleBuilder
from edgesmith.schedule.candidates import Choice
from edgesmith.schedule.scheduler import Scheduler, peak_of

CURVE_POINTS = 8
# Past this many layers, the search for the curve would take longer than the rest of the compile.
MAX_CURVE_LAYERS = 200
# Gaps between buffers can make an arena larger than its schedule's peak. This many tighter schedules are tried.
ATTEMPTS = 12
NAMED_BUFFERS = 6


class BudgetSearch(Generic[K]):
    def __init__(self, graph: Graph, builder: ScheduleBuilder[K]) -> None:
        self.builder = builder
        schedulers = map(builder.scheduler, builder.forms_for_cores(graph))
        planned = ((each, _planned(each, each.fastest())) for each in schedulers)
        self.scheduler, self._fastest = min(planned, key=lambda pair: pair[1].cycles)

    def fastest(self) -> Plan[K]:
        return self._fastest

    def within(self, ram: int | None) -> Plan[K]:
        """And within the machine's regions. Raises BudgetError with the smallest budget that would succeed."""
        regions = self.builder.machine.regions
        ram = min(filter(None, (ram, sum(region.size for region in regions))))
        if self.fastest().excess(ram) <= 0:
            return self.fastest()
        tried = []
        for scheduler in itertools.chain([self.scheduler], self.builder.smaller_schedulers(self.scheduler)):
            if plan := _fitting(scheduler, ram):
                return plan
            tried.append(scheduler)
        tuned = self.fastest()
        # Gaps between buffers can leave an earlier scheduler with the smaller arena.
        for each in reversed(tried):
            if each.least_peak < tuned.arena_bytes and (each is scheduler or _is_short(each)):
                tuned = min(tuned, _smallest(each, is_timed=False), key=_size)
        smallest = tuned
        if tuned.excess(ram) > 0 and (low_memory := self.builder.with_low_memory_kernels(scheduler)):
            smallest = _fitting(low_memory, ram) or min(
                tuned, _smallest(low_memory, is_timed=False), key=_size
            )
        if smallest.excess(ram) <= 0:
            return smallest
        raise _refusal(ram, smallest, tuned)

    def nearest(self, ram: int) -> Plan[K]:
        """The fastest plan that fits, or else the smallest, without rewriting the graph."""
        return self.fastest() if self.fastest().arena_bytes <= ram else _nearest(self.scheduler, ram)

    def curve(self, chosen: Plan[K]) -> list[Plan[K]]:
        """From the fastest plan to the smallest, with the chosen one; each is smaller and slower than the last."""
        scheduler, fastest = self.scheduler, self.fastest()
        plans = [chosen] if chosen is fastest else [chosen, fastest]
        if _is_short(scheduler):
            plans.append(low_peak := _smallest(scheduler))
            ratio = low_peak.arena_bytes / fastest.arena_bytes
            budgets = {
                int(fastest.arena_bytes * ratio ** (at / CURVE_POINTS)) for at in range(1, CURVE_POINTS)
            }
            plans += [
                plan for ram in sorted(budgets) for plan in itertools.islice(_descent(scheduler, ram), 1)
            ]
        front: list[Plan[K]] = []
        for plan in sorted(plans, key=lambda plan: (plan.arena_bytes, plan.cycles)):
            if plan is chosen or not front or plan.cycles < front[-1].cycles:
                front.append(plan)
        return front[::-1]


def _planned(scheduler: Scheduler[K], choices: list[Choice[K]]) -> Plan[K]:
    candidates = scheduler.candidates
    return plan_memory([choice.block for choice in choices], candidates.storages, candidates.machine)


def _descent(scheduler: Scheduler[K], ram: int) -> Iterator[Plan[K]]:
    """Plans whose peak is within the budget: the fastest, then ever tighter ones."""
    machine = scheduler.candidates.machine
    budget = ram - machine.slack - machine.reserved
    for attempt in range(ATTEMPTS):
        choices = budget >= scheduler.least_peak and scheduler.within(budget)
        if not choices:
            return
        plan = _planned(scheduler, choices)
        yield plan
        excess = max(plan.excess(ram), 1)
        budget = peak_of(choices) - max(excess * attempt // ATTEMPTS, 1)


def _fitting(scheduler: Scheduler[K], ram: int) -> Plan[K] | None:
    return next((plan for plan in _descent(scheduler, ram) if plan.excess(ram) <= 0), None)


def _nearest(scheduler: Scheduler[K], ram: int) -> Plan[K]:
    """The fastest plan that fits, or else the smallest."""
    return _fitting(scheduler, ram) or _smallest(scheduler)


def _smallest(scheduler: Scheduler[K], is_timed: bool = True) -> Plan[K]:
    """Unless it `is_timed`, any plan will do whose buffers leave no gaps."""
    machine, path = scheduler.candidates.machine, scheduler.any_lowest_peak
    plans, packed = [_planned(scheduler, path)], scheduler.least_peak + machine.slack + machine.reserved
    if plans[0].arena_bytes > packed:
        plans.append(_planned(scheduler, scheduler.with_room(path)))
    has_gaps = min(plan.arena_bytes for plan in plans) > packed
    if is_timed or (has_gaps and _is_short(scheduler)):
        plans.append(_planned(scheduler, scheduler.lowest_peak()))
        while smaller := _fitting(scheduler, min(plan.arena_bytes for plan in plans) - 1):
            plans.append(smaller)
    return min(plans, key=_size)


def _size(plan: Plan[K]) -> tuple[int, int, float]:
    return sum(region.excess for region in plan.regions), plan.arena_bytes, plan.cycles


def _is_short(scheduler: Scheduler[K]) -> bool:
    return len(scheduler.candidates.layers) <= MAX_CURVE_LAYERS


def _refusal(ram: int, smallest: Plan[K], tuned: Plan[K]) -> BudgetError:
    """`tuned` is the smallest plan that keeps the tuned kernels."""
    least, peak = smallest.arena_bytes, _describe_peak(smallest)
    details = {"smallest_ram_bytes": least, "smallest_tuned_ram_bytes": tuned.arena_bytes}
    if full := next((region for region in smallest.regions if region.excess), None):
        more = next(region.size for region in tuned.regions if region.name == full.name)
        faster = f", or {more:,} to keep the tuned kernels, which are much faster" * (more > full.size)
        if full is smallest.regions[0] and smallest.state_bytes > full.capacity:
            peak = f"The first region holds the state, which takes {smallest.state_bytes:,}."
        return BudgetError(
            f'No plan fits the RAM regions. "{full.name}" has {full.capacity:,} bytes, and needs at least '
            f"{full.size:,}{faster}. {peak}",
            region=full.name,
            smallest_region_bytes=full.size,
            **details,
        )
    faster = f", or --ram {tuned.arena_bytes} to keep the tuned kernels, which are much faster"
    return BudgetError(
        f"No plan fits in {ram:,} bytes of RAM. The smallest needs {least:,}: "
        f"use --ram {least}{faster * (least < tuned.arena_bytes)}. {peak}",
        **details,
    )


def _short(name: str) -> str:
    """TFLite joins the names of all that it fused with semicolons."""
    return name.partition(";")[0]


def _describe_peak(plan: Plan[K]) -> str:
    step = max(range(len(plan.steps)), key=plan.alive.__getitem__, default=0)
    alive = sorted(
        (b for b in plan.buffers if b.first <= step <= b.last and b.size > 1), key=lambda buffer: -buffer.size
    )
    names = [
        f'{"rows of " * (b.kind == "lines")}"{_short(b.name)}" ({b.size:,})' for b in alive[:NAMED_BUFFERS]
    ]
    more = f" and {len(alive) - len(names)} more" * (len(alive) > len(names))
    if not plan.steps:
        return f"It holds {', '.join(names)}{more}."
    block = plan.steps[step].block
    sharing = ", of which the output overwrites an input" if block.reuses else ""
    return (
        f'At its peak, in "{_short(block.layers[0].head.name)}", it holds {", ".join(names)}{more}{sharing}.'
    )
