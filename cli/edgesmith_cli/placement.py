"""The flags that steer the partitioner, and the summary of what runs where."""

from collections import defaultdict
from typing import Annotated

import typer

from edgesmith.console import say
from edgesmith.report.placement import NodePlacement, PlacementReport

Partitioner = Annotated[
    str, typer.Option(metavar="mincut|bfs|greedy|largest", help="How an accelerator's nodes are chosen.")
]
Pins = Annotated[
    list[str] | None,
    typer.Option("--pin", metavar="NODE=DEVICE", help="Run a node on cpu, or on the target's accelerator."),
]

_REASONS_SHOWN = 5


def print_placement(placement: PlacementReport) -> None:
    count, device = len(placement.offloads), placement.device
    offloaded = sum(node.device == device for node in placement.nodes)
    say(
        f"On {device}: {offloaded} of {len(placement.nodes)} nodes and {placement.offloaded_share:.1%} of the "
        f"MACs, in {count} partition{'s' * (count != 1)}; {sum(cut.bytes for cut in placement.cuts):,} bytes "
        "cross (counted)"
    )
    say(
        f"{placement.estimated_ms:.3f} ms against {placement.host_only_ms:.3f} ms on the host alone: "
        f"{placement.speed_up:.2f}x ({placement.basis})"
    )
    groups: dict[tuple[str, str], list[NodePlacement]] = defaultdict(list)
    for node in placement.nodes:
        if node.device != device:
            groups[node.kind, "" if node.kind == "cost" else node.reason].append(node)
    slowest = sorted(groups.values(), key=lambda nodes: -sum(node.host_ms for node in nodes))
    for nodes in slowest[:_REASONS_SHOWN]:
        first = max(nodes, key=lambda node: node.host_ms)
        more = f" and {len(nodes) - 1} more" * (len(nodes) > 1)
        level = f" --hardware {first.level} takes it as it is." if first.level else ""
        say(f'  On the host: {first.op} "{first.name.partition(";")[0]}"{more}. {first.reason}{level}')
    if rest := sum(map(len, slowest[_REASONS_SHOWN:])):
        say(f"  On the host for other reasons: {rest} more. See placement in report.json.")
