"""Plans for random networks and budgets, and the verifier's power to reject wrong ones."""

import itertools
import random
from dataclasses import replace

import pytest

from edgesmith.errors import BudgetError
from edgesmith.ir import Window
from edgesmith.kernels.selection import KernelLibrary
from edgesmith.memory.budget_search import BudgetSearch
from edgesmith.memory.pack import Extent, alive_bytes, pack
from edgesmith.memory.plan import KernelCall
from edgesmith.memory.verify import PlanError, verify_plan
from edgesmith.passes import prepare
from edgesmith.passes.results import isolate_results
from edgesmith.schedule.builder import ScheduleBuilder
from edgesmith.targets import get_target
from tests.support.layers import Layers
from tests.support.networks import random_network


def search_for(model, cores=1):
    target = get_target("cpu")
    hardware = target.hardware({"level": "x86-64-v3"})
    library = KernelLibrary(target.families, hardware)
    machine = replace(target.machine(hardware), cores=cores, join_cycles=0)
    return BudgetSearch(
        isolate_results(prepare(model.graph)), ScheduleBuilder(machine, library.kernel, library.fuses)
    )


def smallest_ram(search):
    with pytest.raises(BudgetError) as refusal:
        search.within(1)
    return refusal.value.details["smallest_ram_bytes"]


@pytest.mark.parametrize("seed", range(40))
def test_every_budget_from_the_named_one_up_gives_a_sound_plan(seed):
    search = search_for(
        random_network(seed, ("int8", "float32")[seed % 2], size=6), cores=(1, 1, 3)[seed % 3]
    )
    smallest, fastest = smallest_ram(search), search.fastest()
    with pytest.raises(BudgetError):
        search.within(smallest - 1)
    for ram in (smallest, random.Random(seed).randint(smallest, fastest.arena_bytes), fastest.arena_bytes):
        plan = search.within(ram)
        verify_plan(plan.graph, plan)
        assert plan.lower_bound_bytes <= plan.arena_bytes <= ram


def test_cores_share_a_convolution_along_one_signal():
    b = Layers(0, "float32")
    y = b.conv(b.feed(1, 1, 1500, 128), 128, Window.of((1, 3)))
    plan = search_for(b.model(y), cores=2).fastest()
    verify_plan(plan.graph, plan)
    assert [step.block.cores for step in plan.steps] == [2]


def test_the_verifier_rejects_a_plan_with_any_operand_moved():
    search = search_for(random_network(1))
    plan = search.within(smallest_ram(search))
    assert any(step.block.stream for step in plan.steps)
    places = [
        (step, at)
        for step in plan.steps
        for at, action in enumerate(step.actions)
        if isinstance(action, KernelCall)
    ]
    for step, at in random.Random(0).sample(places, 20):
        call = step.actions[at]
        for wrong in (replace(call, outputs=(call.output + 4,)), replace(call, outputs=(plan.arena_bytes,))):
            step.actions[at] = wrong
            with pytest.raises(PlanError):
                verify_plan(plan.graph, plan)
        step.actions[at] = call


def test_the_verifier_rejects_cores_that_share_scratch():
    plan = search_for(random_network(0), cores=2).fastest()
    step = next(step for step in plan.steps if step.block.cores == 2 and step.actions[0].scratch_bytes)
    step.actions[1] = replace(step.actions[1], scratch=step.actions[0].scratch)
    with pytest.raises(PlanError, match="while another uses"):
        verify_plan(plan.graph, plan)


def test_packed_buffers_never_overlap_and_waste_little():
    chance, waste = random.Random(0), []
    for _ in range(40):
        starts = [chance.randrange(20) for _ in range(25)]
        items = [[Extent(first, first + chance.randrange(5), chance.randint(1, 99))] for first in starts]
        offsets, total = pack(items)
        for ((a,), at), ((b,), bt) in itertools.combinations(zip(items, offsets, strict=True), 2):
            assert a.last < b.first or b.last < a.first or at + a.size <= bt or bt + b.size <= at
        waste.append(total / max(alive_bytes(items)) - 1)
    assert min(waste) >= 0
    assert sum(waste) / len(waste) < 0.01
