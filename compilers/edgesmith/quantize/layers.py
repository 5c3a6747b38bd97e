"""Decides which nodes of a float graph compute in int8.

Convolutions and matrix products always do. A cheaper operator does only where its inputs are in int8
anyway and its result is wanted in int8: between float operators it would add error and save nothing.
"""

import difflib
import math
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from edgesmith.errors import OptionError
from edgesmith.ir import Array, Graph, Node, Tensor, ops
from edgesmith.ir.tensor import BOOL, FLOAT
from edgesmith.passes.affine import as_affine
from edgesmith.passes.integer import forms
from edgesmith.passes.integer.demand import data_inputs, is_plain, selects
from edgesmith.passes.integer.prelu import as_prelu
from edgesmith.passes.integer.resize import is_resize
from edgesmith.quantize.detectors import after_suppression, chosen_from, read_as_stored
from edgesmith.quantize.ranges import STEPS, RangeObserver

# Joined in one output, a part this much narrower than the whole would keep under 4 bits: a detector's
# scores beside its boxes.
MAX_RANGE_RATIO = 16
# Exporters hide scores by adding -10,000 or less to them.
LEAST_MASK = 1e4
# A softmax inside a model becomes integer if it has at most this many classes, or some share reaches this peak.
SHORT_SOFTMAX, LEAST_PEAK = 32, 0.5


def choose_integer_nodes(
    graph: Graph,
    observers: Mapping[Tensor, RangeObserver],
    kept: Collection[str],
    entries: Collection[Tensor] = (),
    is_int16: bool = False,
    exits: Collection[Tensor] = (),
) -> set[Node]:
    """`kept` names the source nodes that stay float.

    `entries` are made in float, and then count as inputs. `exits` are wanted in integers, as the outputs are.
    """
    roots, final = function_roots(graph), final_tensors(graph)
    ends, arranging = final | chosen_from(graph), after_suppression(graph)
    # Log-softmax finds its peak by equality, which an interpolated table would miss.
    compared = {x for node in graph.nodes if is_int16 and node.op == ops.Binary("eq") for x in node.inputs}

    masked = {node.output for node in graph.nodes if isinstance(node.op, ops.MaskPadding)}

    def may(node: Node) -> bool:
        if node.output in entries or node.output in compared or any(name in kept for name in names_of(node)):
            return False
        if (
            node in arranging
            or not has_ranges(node, observers)
            or _adds_mask(node, observers)
            or _keeps_from_zero(node, observers)
        ):
            return False
        # A longer input than any sample would saturate the sum.
        if isinstance(node.op, ops.Reduce) and node.op.kind == "sum" and node.inputs[0] in masked:
            return False
        if isinstance(node.op, ops.MaskPadding) and node.op.fill and math.isfinite(node.op.fill):
            return False
        if isinstance(node.op, ops.Concat) and node.output in ends and node.output in observers:
            least = observers[node.output].width / MAX_RANGE_RATIO
            return all(x.is_constant or not 0 < observers[x].width < least for x in node.inputs)
        is_inner_softmax = isinstance(node.op, ops.Softmax) and node.output not in final
        if is_inner_softmax and not is_int16 and _is_spread(node.output, observers):
            return False
        return node.output in roots or has_integer_form(node, node.output in final)

    # PReLU stays float here, but targets make it integer between int8 tensors. A function stands in for it, so
    # that its neighbours are chosen as they would be beside any other.
    producers = graph.producers()
    stand_ins = {
        node: replace(node, op=ops.Unary("abs"), inputs=found[:1])
        for node in graph.nodes
        if not is_int16 and (found := as_prelu(node, producers))
    }
    roots |= {node.output: node.inputs[0] for node in stand_ins.values()}
    possible = [
        node
        for node in (stand_ins.get(node, node) for node in graph.nodes)
        if len(node.outputs) == 1 and may(node)
    ]
    return _wanted(graph, _reachable(graph, possible, entries), exits) - set(stand_ins.values())


def has_ranges(node: Node, observers: Mapping[Tensor, RangeObserver]) -> bool:
    """Whether its float values are all finite."""
    floats = [x for x in (*_operands(node), node.output) if x.dtype == FLOAT]
    return all(
        np.all(np.isfinite(x.value)) if x.is_constant else x in observers and observers[x].is_finite
        for x in floats
    )


def names_of(node: Node) -> tuple[str, ...]:
    return node.sources or (node.name,)


def check_names(graph: Graph, names: Collection[str]) -> None:
    known = {name: None for node in ops.all_nodes(graph) for name in names_of(node)}
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            advice = f'Did you mean "{close[0]}"?' if close else "`edgesmith inspect --json` lists the names."
            raise OptionError(f'The model computes no node "{name}" to keep float. {advice}')


def is_product(node: Node) -> bool:
    return isinstance(node.op, ops.Conv | ops.Dense | ops.MatMul | ops.Attention)


def activations(node: Node) -> list[Tensor]:
    """The inputs that are neither constants nor indices."""
    return [x for x in _operands(node) if not x.is_constant]


def _operands(node: Node) -> tuple[Tensor, ...]:
    """The inputs that need a range. Attention's bias has a fixed scale, at which a mask saturates."""
    if isinstance(node.op, ops.Attention):
        return node.inputs[:3]
    return data_inputs(node) if selects(node.op) else node.inputs


def is_embedding(node: Node) -> bool:
    table = node.inputs[0]
    return node.op == ops.Gather(0) and table.is_constant and table.rank == 2 and table.dtype == FLOAT


def inside_norms(graph: Graph, integer: set[Node]) -> set[Tensor]:
    """The results of norms, and of their scales and shifts, that one integer norm goes on from."""
    read_once = graph.sole_consumers()
    inside: set[Tensor] = set()
    for node in (node for node in graph.nodes if node in integer):
        if ends_norm(node, inside):
            reader = read_once.get(node.output)
            if reader and reader in integer and as_affine(reader):
                inside.add(node.output)
    return inside


def ends_norm(node: Node, inside: set[Tensor]) -> bool:
    """Whether it is a norm, or goes on from a tensor that is `inside` one."""
    return isinstance(node.op, ops.Normalise) or not inside.isdisjoint(node.inputs)


def dequantised(graph: Graph) -> dict[Tensor, Tensor]:
    """The float tensors that the graph makes of 8-bit ones, with those."""
    nodes = (node for node in graph.nodes if isinstance(node.op, ops.Dequantize))
    return {node.output: node.inputs[0] for node in nodes if is_plain(node.inputs[0])}


def function_roots(graph: Graph) -> dict[Tensor, Tensor]:
    """The tensors that are an element-wise function of one float tensor, with that tensor."""
    roots: dict[Tensor, Tensor] = {}
    for node in graph.nodes:
        if isinstance(node.op, ops.Elementwise) and node.output.dtype in (FLOAT, BOOL):
            arguments = {roots.get(x, x) for x in node.inputs if not (x.is_constant and x.size == 1)}
            if len(arguments) == 1:
                (root,) = arguments
                if root.dtype == FLOAT and root.shape == node.output.shape:
                    roots[node.output] = root
    return roots


def final_tensors(graph: Graph) -> set[Tensor]:
    """The outputs, and the tensors that are only rearranged or selected from on the way to them."""
    final = {port.tensor for port in graph.outputs}
    inner: set[Tensor] = set()
    for node in reversed(graph.nodes):
        passes = selects(node.op) and node.output in final and node.output not in inner
        (final if passes else inner).update(node.inputs)
    return (final - inner) | {port.tensor for port in graph.outputs}


def channel_constant(node: Node, *functions: str) -> tuple[Tensor, Array] | None:
    """For one of these binary functions of a tensor and a constant per channel: the two."""
    if not isinstance(node.op, ops.Binary) or node.op.function not in functions:
        return None
    x, constant = node.inputs[::-1] if node.inputs[0].is_constant else node.inputs
    fits = constant.is_constant and x.shape == node.output.shape and x.shape[-1:] == (constant.size,)
    if not fits or constant.size == 1 or constant.shape[-1] != constant.size:
        return None
    if node.op.function != "div":
        return x, constant.value.ravel()
    return (x, 1 / constant.value.ravel()) if x is node.inputs[0] and np.all(constant.value) else None


def fold_into_layer(node: Node, factors: Array, shifts: Array) -> tuple[Tensor, Tensor]:
    """The weights and bias with which a Conv or Dense does to x what it did to `x * factors + shifts`."""
    x, weights, bias = node.inputs
    groups = x.shape[-1] // weights.shape[-1]
    filters = weights.value.reshape(groups, bias.size // groups, -1, weights.shape[-1])
    factor, shift = (np.broadcast_to(v, x.shape[-1]).reshape(groups, 1, 1, -1) for v in (factors, shifts))
    return (
        replace(weights, data=(filters * factor).reshape(weights.shape).astype(FLOAT)),
        replace(bias, data=(bias.value + (filters * shift).sum(axis=(2, 3)).ravel()).astype(FLOAT)),
    )


def _adds_mask(node: Node, observers: Mapping[Tensor, RangeObserver]) -> bool:
    """Whether it adds an attention mask, whose huge range would leave no steps for the unmasked values."""
    if node.op not in (ops.Binary("add"), ops.Binary("sub")) or node.output.dtype != FLOAT:
        return False
    scores, mask = sorted(
        float(np.abs(x.value).max(initial=0)) if x.is_constant else observers[x].width for x in node.inputs
    )
    return mask >= max(LEAST_MASK, STEPS * scores) and all(x.size > 1 for x in node.inputs)


def _keeps_from_zero(node: Node, observers: Mapping[Tensor, RangeObserver]) -> bool:
    """Whether it is a floor, as before a logarithm or a division, that integers would round to zero."""
    if not isinstance(node.op, ops.Clamp) or node.output.dtype != FLOAT:
        return False
    return 0 < node.op.low < observers[node.output].width / STEPS


def _is_spread(shares: Tensor, observers: Mapping[Tensor, RangeObserver]) -> bool:
    """Whether a softmax gives many small shares, for which its integer form's steps of 1/256 are too coarse."""
    return shares.shape[-1] > SHORT_SOFTMAX and observers[shares].high < LEAST_PEAK


def has_integer_form(node: Node, is_final: bool) -> bool:
    if is_embedding(node):
        return not is_final
    if node.outputs[0].dtype != FLOAT or not activations(node):
        return False
    match node.op:
        case ops.Conv() | ops.Dense():
            return activations(node) == [node.inputs[0]]
        case ops.MatMul() | ops.Binary(function="add" | "sub" | "mul") | ops.Reduce(kind="mean" | "sum"):
            return True
        case ops.AveragePool(counted=counted):
            return not counted or forms.has_one_divisor(node.op, node.inputs[0])
        case ops.Softmax():
            return bool(node.output.shape[-1] < forms.MAX_SOFTMAX_LENGTH)
        case ops.Normalise():
            return node.output.shape[-1] >= 2
        case ops.Attention():
            # Each step would quantise the whole cache again. --cache int8 does so once, as it grows.
            return not (node.op.is_sized(node.inputs) and node.inputs[1].rank == 4)
        case ops.Resample():
            return is_resize(node)
    return selects(node.op) or channel_constant(node, "div") is not None


def _reachable(graph: Graph, possible: list[Node], entries: Collection[Tensor]) -> list[Node]:
    held = {port.tensor for port in graph.inputs} | {*dequantised(graph), *entries}
    entering = {x for node in possible if is_product(node) for x in activations(node)}
    reached = []
    for node in possible:
        inputs = activations(node)
        at_hand = any(x in held for x in inputs) and all(x in held or x in entering for x in inputs)
        if is_product(node) or is_embedding(node) or at_hand:
            reached.append(node)
            held.add(node.output)
    return reached


def _wanted(graph: Graph, reached: list[Node], exits: Collection[Tensor]) -> set[Node]:
    wanted = {port.tensor for port in graph.outputs} | set(exits) | read_as_stored(graph)
    # Where parts of an output are joined in float, a costly function of one is still a table.
    final = final_tensors(graph)
    wanted.update(n.output for n in reached if n.op == ops.Unary("sigmoid") and n.output in final)
    chosen = set()
    for node in reversed(reached):
        if is_product(node) or node.output in wanted:
            chosen.add(node)
            wanted.update(_operands(node))
    # A ReLU or a max pool after a layer is exact, and narrows the range that its output needs.
    made, read_once = {node.output for node in chosen}, graph.sole_consumers()
    for node in reached:
        x = node.inputs[0]
        if passes_range_back(node) and x in made and x in read_once:
            chosen.add(node)
            made.add(node.output)
    return chosen


def passes_range_back(node: Node) -> bool:
    """Whether the node's input can be quantised with the range of its output, at no loss."""
    return isinstance(node.op, ops.Clamp) or (selects(node.op) and not isinstance(node.op, ops.Concat))
