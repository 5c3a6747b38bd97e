"""Finds a node again in a graph that a pass has rebuilt."""

from collections.abc import Sequence

from edgesmith.ir import Node


def counterparts(nodes: Sequence[Node], others: Sequence[Node]) -> list[int | None]:
    """For each node, the index of its closest match in `others`, or None if it was folded away."""
    places: dict[object, int] = {}
    for at, other in enumerate(others):
        for key in _keys(other):
            places.setdefault(key, at)
    return [next((places[key] for key in _keys(node) if key in places), None) for node in nodes]


def _keys(node: Node) -> list[object]:
    """From the most specific to the least."""
    title, made = node.op.title, node.outputs[0].name
    with_title = [(title, source) for source in node.sources]
    return [node, (title, made, node.sources), *with_title, (made,), *node.sources]
