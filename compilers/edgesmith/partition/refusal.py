"""What a support rule says of a node that the device cannot take."""

from dataclasses import dataclass

from edgesmith.report.placement import RefusalKind


@dataclass(frozen=True)
class Refusal:
    kind: RefusalKind
    reason: str  # whole sentences, for the user
    level: str | None = None  # the least hardware preset that would take the node
