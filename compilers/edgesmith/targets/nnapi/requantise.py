"""Weights with a scale per channel, rounded again to one scale, and what that loses."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from edgesmith.ir import Array, Graph, Node, Quant, Requant, Tensor, ops
from edgesmith.ir.interpreter import evaluate, interpret, trace
from edgesmith.ir.seeded import seeded_array
from edgesmith.ir.tensor import INT8, INT32
from edgesmith.passes.integer.forms import MAX_BIAS
from edgesmith.report.nnapi import OutputLoss, RequantisedLayer
from edgesmith.targets.nnapi.operators.linear import factors_of


def _effective(node: Node) -> Array:
    """By output channel, the steps of the output that each weight gives for one step of the input."""
    weights = node.inputs[1]
    return np.asarray(
        weights.centred(weights.value).reshape(weights.shape[0], -1) * factors_of(node)[:, None]
    )


def _balanced(exact: Array) -> Array:
    """Rounds each row so that its errors cancel. Inputs are alike and seldom negative, so errors would add up."""
    steps = np.rint(exact)
    excess = np.rint((steps - exact).sum(axis=1, keepdims=True))
    ranks = np.argsort(np.argsort((exact - steps) * np.sign(excess), axis=1, kind="stable"), axis=1)
    return np.asarray(steps - np.sign(excess) * (ranks < np.abs(excess)))


def requantised(node: Node) -> Node:
    op, (x, weights, bias), y = node.op, node.inputs, node.output
    assert isinstance(op, ops.Conv | ops.Dense) and op.requant
    effective, offsets = _effective(node), bias.value * factors_of(node)
    low, high = min(effective.min(), 0), max(effective.max(), 0)
    # The zero point is whole, which may cost one of the 255 steps.
    factor = max((high - low) / 254, np.abs(offsets).max() / MAX_BIAS, factors_of(node).min())
    zero_point = math.ceil(-low / factor) - 128
    stored = (
        np.clip(_balanced(effective / factor) + zero_point, -128, 127).astype(INT8).reshape(weights.shape)
    )
    quant = Quant.of(factor * y.q.scale / x.q.scale, zero_point)
    old = op.requant
    inputs = (
        x,
        Tensor(weights.name, weights.shape, INT8, quant, stored),
        Tensor(bias.name, bias.shape, INT32, data=np.rint(offsets / factor).astype(INT32)),
    )
    requant = Requant.of(factor, old.rounding, old.zero_point, old.low, old.high)
    return Node(replace(op, requant=requant), inputs, y, node.sources)


def losses(graph: Graph, changed: Mapping[Node, Node]) -> tuple[list[RequantisedLayer], list[OutputLoss]]:
    """By the interpreter, on the seeded input that the bundle's example also uses."""
    generator = np.random.default_rng(0)
    inputs = {port.name: seeded_array(port.tensor, generator) for port in graph.inputs}
    given = {port.tensor: inputs[port.name] for port in graph.inputs}
    values = dict(trace(graph, given | {state.current: state.initial for state in graph.states}))
    layers = []
    for old, new in changed.items():
        results = evaluate(new, [x.value if x.is_constant else values[x] for x in new.inputs])
        errors = np.abs(results.astype(INT32) - values[old.output])
        signal, noise = (np.square(x).sum() for x in (_effective(old), _effective(new) - _effective(old)))
        snr = round(10 * math.log10(signal / noise), 1) if noise else None
        layers.append(
            RequantisedLayer(
                name=old.name, weight_snr_db=snr, max_steps=int(errors.max()), mean_steps=float(errors.mean())
            )
        )
    after = interpret(replace(graph, nodes=[changed.get(node, node) for node in graph.nodes]), inputs)
    outputs = []
    for port in graph.outputs:
        before = values.get(port.tensor, after[port.name]).astype(np.float64)
        error = np.nan_to_num(np.abs(after[port.name] - before), posinf=0).max(initial=0)
        finite = before[np.isfinite(before)]
        extent = max(np.ptp(finite), np.abs(finite).max()) if finite.size else 0
        outputs.append(OutputLoss(name=port.name, share_of_range=float(error / (extent or 1))))
    return layers, outputs
