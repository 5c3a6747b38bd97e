"""Weights with a scale per channel, rounded again to one scale, and what that loses."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from edgesmith.ir import Array, Graph, Node, Quant, Requant, Tensor, ops
from edgesmith.ir.interpreter import evaluate, trace
from edgesmith.ir.seeded import seeded_array
from edgesmith.ir.tensor import INT8, INT32
from edgesmith.passes.integer.forms import MAX_BIAS
from edgesmith.targets.nnapi.operators.linear import factors_of
from edgesmith.targets.nnapi.report import OutputLoss, RequantisedLayer


def _effective(node: Node) -> Array:
    """Each weight times its channel's rescaling factor: output steps per input step."""
    weights = node.inputs[1]
    return np.asarray(
        weights.centred(weights.value).reshape(weights.shape[0], -1) * factors_of(node)[:, None]
    )


def _balanced(exact: Array) -> Array:
    """Rounds each row so that its errors sum to about 0. Inputs are mostly positive, so a bias would add up."""
    steps = np.rint(exact)
    excess = np.rint((steps - exact).sum(axis=1, keepdims=True))
    ranks = np.argsort(np.argsort((exact - steps) * np.sign(excess), axis=1, kind="stable"), axis=1)
    return np.asarray(steps - np.sign(excess) * (ranks < np.abs(excess)))


def requantised(node: Node) -> Node:
    op, (x, weights, bias), y = node.op, node.inputs, node.output
    assert isinstance(op, ops.Conv | ops.Dense) and op.requant
    effective, offsets = _effective(node), bias.value * factors_of(node)
    low, high = min(effective.min(), 0), max(effective.max(), 0)
    # Rounding the zero point to an integer may cost one of the 255 steps.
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
    """Measured by the interpreter, on the seeded input that the bundle's example also uses."""
    generator = np.random.default_rng(0)
    given = {port.tensor: seeded_array(port.tensor, generator) for port in graph.inputs}
    given |= {state.current: state.initial for state in graph.states}
    values = dict(trace(graph, given))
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
    after = dict(trace(replace(graph, nodes=[changed.get(node, node) for node in graph.nodes]), given))

    def change(x: Tensor) -> float:
        return 0.0 if x.is_constant else _share_of_range(values[x], after[x])

    outputs = []
    for port in graph.outputs:
        logits = _logits(port.tensor, graph.producers())
        earlier = change(logits) if logits else None
        outputs.append(OutputLoss(name=port.name, share_of_range=change(port.tensor), before_softmax=earlier))
    return layers, outputs


def _share_of_range(before: Array, after: Array) -> float:
    is_finite = np.isfinite(before) & np.isfinite(after)
    old, new = before[is_finite].astype(np.float64), after[is_finite]
    return float(np.abs(new - old).max() / (np.ptp(old) or np.abs(old).max() or 1)) if old.size else 0.0


def _logits(y: Tensor, made: Mapping[Tensor, Node]) -> Tensor | None:
    """A seeded input often saturates a softmax, whose output then hides any loss."""
    while y in made and isinstance(made[y].op, ops.Reshape | ops.Rescale | ops.Quantize | ops.Dequantize):
        y = made[y].inputs[0]
    return made[y].inputs[0] if y in made and isinstance(made[y].op, ops.Softmax | ops.QuantSoftmax) else None
