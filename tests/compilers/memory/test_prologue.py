"""What depends only on invariant inputs runs first, and later runs can leave it out."""

from dataclasses import replace

import numpy as np
import pytest

from edgesmith.formats import Model, compose
from edgesmith.ir import Builder, Port
from edgesmith.memory.verify import PlanError, verify_plan
from tests.compilers.memory.test_plans import search_for, smallest_ram


def two_parts():
    """The varying part comes first in the graph, and could overwrite or be fused onto what the other leaves."""
    b, random = Builder(), np.random.default_rng(0)

    def dense(x):
        return compose.dense(b, x, b.constant(random.standard_normal((64, 64))))

    token, _, source = (b.input(name, (8, 64), np.float32) for name in ("token", "unread", "source"))
    query = dense(token)
    encoded = b.unary("tanh", dense(b.unary("exp", dense(source))))
    y = dense(b.binary("add", dense(b.binary("mul", dense(encoded), query)), source))
    b.inputs[-1] = replace(b.inputs[-1], invariant=True)
    return Model("two_parts", "onnx", b.finish([Port.of("y", y)]))


@pytest.mark.parametrize("cores", [1, 2])
def test_every_plan_has_the_whole_prologue_first_and_can_be_resumed(cores):
    search = search_for(two_parts(), cores)
    for plan in (search.fastest(), search.within(smallest_ram(search))):
        verify_plan(plan.graph, plan)
        first = [layer for step in plan.steps[: plan.prologue_steps] for layer in step.block.layers]
        assert sum(layer.head.macs for layer in first) == 3 * 8 * 64 * 64


def test_the_verifier_rejects_a_prologue_that_is_too_long_or_whose_results_are_lost():
    plan = search_for(two_parts()).fastest()
    with pytest.raises(PlanError, match="changes from run to run"):
        verify_plan(plan.graph, replace(plan, prologue_steps=plan.prologue_steps + 1))
    with pytest.raises(PlanError, match="when read"):
        verify_plan(plan.graph, replace(plan, prologue_steps=1))
