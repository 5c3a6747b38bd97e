"""A target's prices for a graph's nodes, from which both mixed precision and advice take their estimates."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from edgesmith.ir import Node


@dataclass(frozen=True)
class NodeCosts:
    """In milliseconds. The nodes are in order, and are those of the graph as the target rewrites it."""

    host: Mapping[Node, float]
    device: Mapping[Node, float] = field(default_factory=dict)  # of the nodes that an accelerator takes
    launch: float = 0  # of the accelerator
    weight_byte: float = 0  # to fetch one, once in a run, where the nodes' times leave that out

    def quickest(self, node: Node) -> float:
        return min(self.host[node], self.device.get(node, self.host[node]))

    def in_place(self) -> dict[Node, float]:
        """Among offloaded neighbours: a product that the accelerator refuses also pays for a way there and back."""
        return {
            node: self.quickest(node) + (self.launch if node.macs and node not in self.device else 0)
            for node in self.host
        }
