"""A node with several outputs, from the builder to a verified plan."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from edgesmith.errors import BudgetError
from edgesmith.ir import MultiOutputOp, Quant, Window, ops
from edgesmith.ir.interpreter import interpret
from edgesmith.ir.rewrite import without_dead_nodes
from edgesmith.memory.budget_search import BudgetSearch
from edgesmith.memory.verify import PlanError, verify_plan
from edgesmith.passes import prepare
from edgesmith.report.graph import graph_info
from edgesmith.schedule.block import MachineModel
from edgesmith.schedule.builder import ScheduleBuilder
from edgesmith.schedule.layer import KernelCost
from tests.support.layers import Layers, random_inputs
from tests.support.oracles import assert_matches


@dataclass(frozen=True)
class Halves(MultiOutputOp):
    """The channels before `cut`, and those from it on."""

    keeps_quant = True
    cut: int

    def infer_outputs(self, x):
        return [((*x.shape[:-1], size), x.dtype) for size in (self.cut, x.shape[-1] - self.cut)]

    def evaluate_outputs(self, node, x):
        return np.split(x, [self.cut], axis=-1)


class Linear(KernelCost):
    def cost(self, rows):
        return 1000.0 * rows


def network():
    """Its `Halves` nodes have an output that is dead, one that is empty, and two that are joined again."""
    b, point = Layers(0, "float32"), Window.of((1, 1))
    x = b.transpose(b.feed(1, 4, 6, 5), (0, 2, 3, 1))
    left, right = b.add_outputs(Halves(8), b.conv(b.conv(x, 40, point), 32, point))
    codes = b.add(ops.Quantize(np.dtype(np.uint8)), b.unary("tanh", right), quant=Quant.of(0.01, 100))
    _, kept = b.add_outputs(Halves(3), codes)
    _, whole = b.add_outputs(Halves(0), b.clamp(left, 0))
    joined = b.concat(b.add_outputs(Halves(7), b.reshape(whole, [-1]))[::-1], 0)
    return b.model(b.add(ops.Dequantize(), kept), joined, left)


def plans(cores):
    machine = MachineModel(alignment=8, copy_bytes_per_cycle=1, call_cycles=1, cores=cores)
    search = BudgetSearch(prepare(network().graph), ScheduleBuilder(machine, Linear, lambda layer: True))
    with pytest.raises(BudgetError) as refusal:
        search.within(1)
    return search.fastest(), search.within(refusal.value.details["smallest_ram_bytes"])


def test_the_interpreter_gives_each_output_and_constants_fold():
    b = Layers(0, "float32")
    halves = b.add_outputs(Halves(1), b.constant([1.0, 2.0, 3.0]), names=["a", "b"])
    assert [(y.name, y.value.tolist()) for y in halves] == [("a", [1]), ("b", [2, 3])]
    graph = b.model(*b.add_outputs(Halves(2), b.feed(3))).graph
    results = interpret(graph, {"in0": np.arange(3)})
    assert (len(graph.nodes), results["out0"].tolist(), results["out1"].tolist()) == (1, [0, 1], [2])


def test_a_node_lives_while_any_output_is_needed():
    b = Layers(0, "float32")
    x = b.feed(4)
    b.add_outputs(Halves(1), x)
    graph = without_dead_nodes(b.model(b.add_outputs(Halves(2), x)[1]).graph)
    assert [node.op for node in graph.nodes] == [Halves(2)]


def test_the_passes_keep_its_results_and_the_report_lists_its_tensors():
    model = network()
    graph, inputs = prepare(model.graph), random_inputs(model)
    expected, actual = interpret(model.graph, inputs), interpret(graph, inputs)
    # The passes leave the last Dequantize to the host.
    quant = graph.outputs[0].tensor.q
    actual["out0"] = ((actual["out0"].astype(int) - quant.zero_point) * quant.scale).astype(np.float32)
    assert_matches(actual, expected)
    assert {y.name for y in graph.producers()} <= {tensor.name for tensor in graph_info(graph).tensors}


@pytest.mark.parametrize("cores", [1, 2])
def test_its_plans_are_sound(cores):
    fastest, smallest = plans(cores)
    assert smallest.arena_bytes < fastest.arena_bytes
    for plan in (fastest, smallest):
        verify_plan(plan.graph, plan)


def test_the_verifier_rejects_outputs_that_overlap_or_are_swapped():
    plan, _ = plans(cores=1)
    step = next(step for step in plan.steps if step.block.layers[0].head.op == Halves(8))
    (call,) = step.actions
    first, second = call.outputs
    for outputs in ((first, first), (second, first)):
        step.actions[0] = replace(call, outputs=outputs)
        with pytest.raises(PlanError):
            verify_plan(plan.graph, plan)
