"""opencl's plans against the shared verifier."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

import edgesmith
from edgesmith.ir import ops
from edgesmith.memory import allocation
from edgesmith.memory.verify import PlanError, verify_launches
from edgesmith.schedule.storage import Storages
from edgesmith.targets.opencl import target
from edgesmith.targets.opencl.arena import plan_arena
from edgesmith.targets.opencl.context import Buffers, Context
from edgesmith.targets.opencl.hardware import PRESETS
from edgesmith.targets.opencl.spec import OpenClOptions
from tests.support.layers import Layers, check
from tests.support.opencl_models import oclgrind
from tests.support.opencl_pairs import POINT, TINY, overflowing


def branches():
    b = Layers(0, "float32")
    x = b.feed(1, 4, 4, 8)
    left, right = (b.conv(b.conv(x, 8, POINT), 8, POINT) for _ in range(2))
    return b.model(b.conv(b.add(ops.Concat(1), left, right), 8, POINT))


def planned(model, hardware=PRESETS["cpu"], queues=(0,), **options):
    context = Context(model.graph, hardware, OpenClOptions(**options), Buffers(Storages(model.graph)))
    return plan_arena(on_queues(target.plan_launches(context), queues), context)


def on_queues(launches, queues):
    return [replace(launch, queue=queue) for launch, queue in zip(launches, itertools.cycle(queues))]


@pytest.mark.parametrize("float16", [False, True])
def test_the_least_overlap_within_a_launch_is_caught(float16):
    plan = planned(branches(), float16=float16)
    assert bool(plan.halved) == float16
    for step in plan.steps:
        x, y = step.reads[0], step.writes[0]
        end = plan.addresses[x] + x.nbytes // (2 if x in plan.halved else 1)
        with pytest.raises(PlanError):
            verify_launches(replace(plan, addresses=plan.addresses | {y: end - 4}, arena_bytes=2**20))


def test_a_tensor_that_is_written_in_bands_is_kept_between_them():
    plan = planned(overflowing(), target.OpenClTarget().hardware(TINY))
    writes = [step.writes[0] for step in plan.steps]
    banded = next(tensor for tensor in writes if writes.count(tensor) > 1)
    first, intruder = writes.index(banded), replace(banded, name="intruder")
    steps = list(plan.steps)
    steps.insert(first + 1, replace(steps[first], reads=[], writes=[intruder]))
    addresses = plan.addresses | {intruder: plan.addresses[banded]}
    with pytest.raises(PlanError, match="when read"):
        verify_launches(replace(plan, steps=steps, addresses=addresses))


def test_the_status_word_is_kept_clear():
    b = Layers(0, "float32")
    plan = planned(b.model(b.add(ops.Gather(0), b.feed(8, 4), b.input("at", (3,), np.int32))))
    assert plan.status and min(plan.addresses.values()) >= plan.status.stop
    with pytest.raises(PlanError, match="status word"):
        verify_launches(replace(plan, status=range(128, 132)))


def test_a_compile_stops_at_a_wrong_plan(monkeypatch):
    monkeypatch.setattr(allocation, "pack", lambda items: ([0] * len(items), 2**20))
    with pytest.raises(PlanError, match="when read"):
        edgesmith.compile(branches(), "opencl", hardware="cpu")


def test_launches_on_two_queues_wait_for_each_other(monkeypatch):
    plan = planned(branches(), queues=(0, 1))
    assert any(step.after for step in plan.steps)
    with pytest.raises(PlanError, match="same bytes at once"):
        verify_launches(replace(plan, steps=[replace(step, after=[]) for step in plan.steps]))
    usual = target.plan_launches
    monkeypatch.setattr(target, "plan_launches", lambda context: on_queues(usual(context), (0, 1)))
    with oclgrind():
        bundle = check(branches(), target="opencl", hardware="cpu")
    assert {launch.queue for launch in bundle.report.opencl.launches} == {0, 1}
