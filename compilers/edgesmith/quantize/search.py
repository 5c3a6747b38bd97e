"""Chooses few layers to keep float, so that accuracy falls by no more than is allowed."""

import bisect
from collections.abc import Callable, Sequence

from edgesmith.ir import Graph, Node, ops
from edgesmith.quantize.noise import rounding_node

# Each trial runs all the labelled samples.
MAX_PRUNING_TRIALS = 12


def suspects(integers: Graph, noisiest_first: Sequence[Node]) -> list[str]:
    """The layers to try in float: each noisy one, then those that feed it, whose rounding may be the cause."""
    producers = {y: node for node in ops.all_nodes(integers) for y in node.outputs}
    ranked = set(noisiest_first)
    names = []
    for node in noisiest_first:
        feeders = (rounding_node(x, producers) for x in node.inputs)
        names += [each.name for each in (node, *feeders) if each and each in ranked]
    return list(dict.fromkeys(names))


def choose_float(names: Sequence[str], suffices: Callable[[tuple[str, ...]], bool]) -> tuple[str, ...] | None:
    """A short prefix of `names` that suffices, pruned of those that it does not need. None if even all fail."""
    failed, count = 0, 1
    while not suffices(tuple(names[:count])):
        if count >= len(names):
            return None
        failed, count = count, min(2 * count, len(names))
    # Accuracy need not grow steadily with the count, but bisection ends on a count that sufficed.
    count = bisect.bisect_left(range(count), True, failed + 1, key=lambda n: suffices(tuple(names[:n])))
    chosen = tuple(names[:count])
    for name in chosen[-2::-1][:MAX_PRUNING_TRIALS]:
        fewer = tuple(other for other in chosen if other != name)
        if suffices(fewer):
            chosen = fewer
    return chosen
