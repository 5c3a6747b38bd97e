"""The work that a worker orders for itself. Warming reads nothing of a user's, so it may write to the shared cache."""

import edgesmith
from edgesmith.examples import list_examples
from edgesmith.targets import get_target
from edgesmith_workers.orders import DoctorOrder, Result, WarmOrder


def doctor(order: DoctorOrder) -> Result:
    statuses = [get_target(name).status().model_dump(mode="json") for name in order.targets]
    return Result(report={"targets": statuses})


def warm(order: WarmOrder) -> Result:
    """Running any model builds what all share: Zig's runtime libraries, emulators and host libraries."""
    bundle = edgesmith.compile(list_examples()[0].path, target=order.target, hardware=order.preset)
    bundle.measure(bundle.seeded_inputs(), repeat=1)
    return Result(report={})
