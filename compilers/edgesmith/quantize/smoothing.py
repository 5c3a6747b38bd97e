"""Evens out the channels of the int8 tensors beside a residual stream, of which a few are often far larger.

A norm's result is divided by a factor for each channel, which the layers that read it take into their weights, as
in SmoothQuant (Xiao and others, 2023). A layer that adds to the stream gives its channels one range, and the
rescaling to int16 restores them. Neither adds a step to a run.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from edgesmith.datasets import Samples
from edgesmith.ir import Array, Graph, Node, Tensor, ops
from edgesmith.ir.rewrite import Rewriter
from edgesmith.ir.tensor import FLOAT
from edgesmith.quantize.front import is_layer
from edgesmith.quantize.layers import fold_into_layer
from edgesmith.quantize.running import Stream
from edgesmith.quantize.streams import StreamFinder

# The factors need only be about right, so a few samples do.
SAMPLES = 8
# A channel's range means little until this many of its values have been seen.
LEAST_VALUES = 64
# A rescaling with a factor for each channel is slower, so it must make the steps this much finer.
LEAST_GAIN = 1.5


def smooth_channels(graph: Graph, samples: Samples) -> Graph:
    """The result computes the same, in float."""
    finder, readers = (
        StreamFinder(graph, {n for n in graph.nodes if [y.dtype for y in n.outputs] == [FLOAT]}),
        graph.consumers(),
    )
    normalised = {n.output: [r for r in readers[n.output] if _mixes_channels(r)] for n in finder.norms}
    normalised = {x: layers for x, layers in normalised.items() if layers}
    read_once = graph.sole_consumers()
    # Each tensor that joins a stream, with the layer's result that it is, or is reshaped from.
    branches = {
        x: made
        for x, reader in read_once.items()
        if isinstance(reader.op, ops.Binary | ops.Concat) and reader.output in finder.members
        if (made := _layer_result(x, finder.producers, read_once))
    }
    ranges = channel_ranges(graph, samples, {*normalised, *branches.values()})
    if not ranges:
        return graph
    b, results = Rewriter(graph), set(graph.results)
    moved: dict[Node, tuple[Tensor, Array, Array]] = {}  # a layer's new input, and its factors and centres

    excesses = {y: _excess(np.abs(ranges[y]).max(axis=0)) for y in branches.values() if y in ranges}
    uneven = {y: factors for y, factors in excesses.items() if factors.max() > LEAST_GAIN}

    def smooth(node: Node, y: Tensor) -> None:
        x, layers = node.output, normalised[node.output]
        is_shared = len(layers) < len(readers[x]) or x in results
        is_padded = any(isinstance(each.op, ops.Conv) and each.op.window.is_padded for each in layers)
        centres = ranges[x].mean(axis=0) * (not is_shared and not is_padded)
        factors = np.sqrt(_excess(np.abs(ranges[x] - centres).max(axis=0)) / _weight_sizes(layers))
        if is_shared and (x not in finder.members or factors.max() < LEAST_GAIN * np.median(factors)):
            return
        if centres.any():
            y = b.add(ops.Binary("sub"), y, b.constant(centres), name=f"{x.name}/centred")
        y = b.add(ops.Binary("div"), y, b.constant(factors), name=f"{x.name}/smoothed")
        moved.update(dict.fromkeys(layers, (y, factors, centres)))

    def rule(node: Node) -> Tensor:
        y, inputs = node.output, [b[x] for x in node.inputs]
        if node in moved:
            inputs = [moved[node][0], *fold_into_layer(node, *moved[node][1:])]
        if y in uneven:
            inputs[1:] = (
                replace(t, data=(t.value.T / uneven[y]).T.astype(FLOAT, order="C")) for t in inputs[1:]
            )
        if (made := branches.get(y)) and made in uneven:
            even = b.add(node.op, *inputs, name=f"{y.name}/smoothed")
            return b.like(node, ops.Binary("mul"), even, b.constant(uneven[made]))
        result = b.like(node, node.op, *inputs)
        if y in normalised and y in ranges:
            smooth(node, result)
        return result

    return b.run(rule)


def _layer_result(
    x: Tensor, producers: Mapping[Tensor, Node], read_once: Collection[Tensor]
) -> Tensor | None:
    """Through reshapes that keep the channels, as when an image's patches become tokens."""
    while (maker := producers.get(x)) and isinstance(maker.op, ops.Reshape):
        if maker.inputs[0] not in read_once or maker.inputs[0].shape[-1:] != x.shape[-1:]:
            return None
        x = maker.inputs[0]
    return x if maker and is_layer(maker) else None


def _mixes_channels(node: Node) -> bool:
    return is_layer(node) and node.inputs[0].shape[-1] == node.inputs[1].shape[-1]


def channel_ranges(graph: Graph, samples: Samples, tensors: Collection[Tensor]) -> dict[Tensor, Array]:
    """[least or greatest, channel], for those that are finite and were seen enough."""
    samples = samples.evenly_spaced(SAMPLES)
    seen: dict[Tensor, list[Array]] = {
        x: [] for x in tensors if x.size * len(samples) >= LEAST_VALUES * x.shape[-1]
    }
    stream = Stream(graph)
    for sample in samples if seen else ():
        for x, value in stream.trace(sample):
            if x in seen:
                rows = value.reshape(-1, x.shape[-1])
                seen[x] += [rows.min(axis=0), rows.max(axis=0)]
    return {
        x: np.stack([np.min(ends, 0), np.max(ends, 0)]) for x, ends in seen.items() if np.isfinite(ends).all()
    }


def _excess(sizes: Array) -> Array:
    """How many times the median each is, and at least 1: a quiet channel may be quiet only by chance."""
    median = np.median(sizes)
    return np.asarray(np.maximum(sizes / median, 1)) if median > 0 else np.ones_like(sizes)


def _weight_sizes(layers: list[Node]) -> Array:
    """The norm of the weights on each input channel, over the median's, and kept within a factor of 16."""
    squares = (
        np.square(w.value).reshape(-1, w.shape[-1]).sum(axis=0) for _, w, _ in (n.inputs for n in layers)
    )
    sizes = np.sqrt(sum(squares))
    return np.asarray(np.clip(sizes / (np.median(sizes) or 1), 1 / 16, 16))
