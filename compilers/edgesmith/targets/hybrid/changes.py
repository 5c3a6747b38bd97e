"""Other placements that a hybrid build could ask for. The partitioner itself prices each one."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from edgesmith.options import CompileOptions
from edgesmith.report.advice import Change, Gain
from edgesmith.report.placement import PlacementReport, ReasonKind

# Nodes with less of the time than this are not worth a second placement.
_LEAST_SHARE = 0.13
_BEST_PARTITIONER = "mincut"

# The gain of a build with these options changed.
Pricer = Callable[[dict[str, Any]], Gain]


def is_held_back(placed: PlacementReport, kind: ReasonKind) -> bool:
    """Whether much of the time is in nodes that are on the host for this kind of reason."""
    held = sum(node.host_ms for node in placed.nodes if node.kind == kind)
    return held > _LEAST_SHARE * placed.estimated_ms


def placement_changes(
    placed: PlacementReport, options: CompileOptions, price: Pricer, is_preset: bool
) -> Iterator[Change]:
    """Nothing under a budget, which another placement might break. A preset never replaces the user's costs."""
    if options.has_budget:
        return
    best = next(each for each in placed.alternatives if each.partitioner == _BEST_PARTITIONER)
    if best.estimated_ms:
        gain, flags = (
            Gain(time=placed.estimated_ms / best.estimated_ms),
            f"with --partitioner {best.partitioner}",
        )
        yield Change.of("Place the nodes by cost", flags, gain, partitioner=best.partitioner)
    if options.pins:
        yield Change.of("Unpin the nodes", "without --pin", price({"pins": {}}), pins={})
    if is_preset and (level := _most_wanted_level(placed)):
        gain, caveat = price({"hardware": level}), "but only on devices that have it"
        yield Change.of(
            f"Build for {level}",
            f"with --hardware {level}",
            gain,
            caveat,
            hardware=level,
        )


def _most_wanted_level(placed: PlacementReport) -> str | None:
    """The latest preset that nodes with a large share of the time wait for."""
    waiting: dict[str, float] = defaultdict(float)
    for node in placed.nodes:
        if node.level:
            waiting[node.level] += node.host_ms
    return max(
        (level for level, ms in waiting.items() if ms > _LEAST_SHARE * placed.estimated_ms), default=None
    )
