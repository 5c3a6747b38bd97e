"""Chooses the order of layers so that the fewest bytes are alive at the peak."""

from collections.abc import Sequence
from dataclasses import dataclass

from edgesmith.ir import Tensor
from edgesmith.schedule.layer import Layer
from edgesmith.schedule.storage import Storage, Storages

# A beam search: how many partial orders are kept, and how many ready layers each tries next.
BEAM = 12
CHOICES = 4


@dataclass(frozen=True)
class _Partial:
    """The first layers of an order."""

    peak: int
    alive: int
    done: int  # a bit per layer
    ready: int
    last: int = -1
    before: "_Partial | None" = None


class _Search:
    def __init__(self, layers: Sequence[Layer], storages: Storages) -> None:
        self.kept = storages.kept()
        self.given = {storages[tensor] for tensor in storages.graph.given}
        self.used = [
            list(dict.fromkeys(storages[t] for t in (*(x.tensor for x in layer.operands), *layer.outputs)))
            for layer in layers
        ]
        self.users: dict[Storage, int] = {}
        for at, used in enumerate(self.used):
            for storage in used:
                self.users[storage] = self.users.get(storage, 0) | 1 << at
        makers: dict[Tensor, int] = {y: 1 << at for at, layer in enumerate(layers) for y in layer.outputs}
        for node in storages.graph.nodes:
            if node in storages.views:
                makers[node.output] = _union([makers.get(tensor, 0) for tensor in node.inputs])
        self.needs = [_union([makers.get(x.tensor, 0) for x in layer.operands]) for layer in layers]
        self.unlocks: list[list[int]] = [[] for _ in layers]
        for at, needs in enumerate(self.needs):
            for earlier in _bits(needs):
                self.unlocks[earlier].append(at)
        ready = _union([1 << at for at, needs in enumerate(self.needs) if not needs])
        self.start = _Partial(
            0, sum(s.size for s in self.given if s in self.users or s in self.kept), 0, ready
        )

    def extend(self, partial: _Partial, at: int) -> _Partial:
        done, used = partial.done | 1 << at, self.used[at]
        born = sum(s.size for s in used if s not in self.given and not self.users[s] & partial.done)
        freed = sum(s.size for s in used if s not in self.kept and not self.users[s] & ~done)
        unlocked = _union([1 << later for later in self.unlocks[at] if not self.needs[later] & ~done])
        during = partial.alive + born
        ready = partial.ready & ~(1 << at) | unlocked
        return _Partial(max(partial.peak, during), during - freed, done, ready, at, partial)


def order_layers(layers: Sequence[Layer], storages: Storages) -> list[Layer]:
    """Those of a prologue come first."""
    first = [layer for layer in layers if layer.head in storages.prologue]
    rest = [layer for layer in layers if layer.head not in storages.prologue]
    return [*_lowest_peak(first, storages), *_lowest_peak(rest, storages)]


def _lowest_peak(layers: Sequence[Layer], storages: Storages) -> list[Layer]:
    """The given order is kept unless another has a lower peak: exporters write chains next to each other."""
    search = _Search(layers, storages)
    as_given, beam = search.start, [search.start]
    for step in range(len(layers)):
        as_given = search.extend(as_given, step)
        best: dict[int, _Partial] = {}
        for partial in beam:
            for at in _bits(partial.ready, CHOICES):
                longer = search.extend(partial, at)
                if longer.done not in best or longer.peak < best[longer.done].peak:
                    best[longer.done] = longer
        beam = sorted(best.values(), key=lambda partial: (partial.peak, partial.alive))[:BEAM]
    order, chosen = [], min(as_given, beam[0], key=lambda partial: partial.peak)
    while chosen.before:
        order.append(layers[chosen.last])
        chosen = chosen.before
    return order[::-1]


def _union(masks: list[int]) -> int:
    total = 0
    for mask in masks:
        total |= mask
    return total


def _bits(mask: int, most: int | None = None) -> list[int]:
    found: list[int] = []
    while mask and len(found) != most:
        lowest = mask & -mask
        found.append(lowest.bit_length() - 1)
        mask ^= lowest
    return found
