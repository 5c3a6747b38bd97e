"""Runs a bundle with ranges in a child process that stays, so that its state never leaves the device.

The two share a file that mirrors the arena, with the sizes to set after it. A `Request` on the child's standard input
is answered by a status. Only true elements pass to and from the device, and of the state only its sizes, unless asked.
"""

import enum
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from edgesmith.codegen.templates import render
from edgesmith.errors import ToolchainError
from edgesmith.report.models import Report
from edgesmith.runtime.runner import Failure, failure
from edgesmith.runtime.session.ranged import Arena, RangedSession
from edgesmith.runtime.session.resident import Child, polls
from edgesmith.runtime.transports import Program
from edgesmith.targets.opencl.sources import TEMPLATES


class Request(enum.IntEnum):
    RUN, RESET, RESTORE, SAVE = range(4)


class ResidentSession(RangedSession):
    def __init__(
        self,
        report: Report,
        build: Callable[[Mapping[str, bytes]], Program],
        failures: Mapping[int, Failure],
        may_spin: bool,
    ) -> None:
        """The arguments are those of a `Resident`."""
        self.report, self.failures, self.polls = report, failures, polls(may_spin)
        self.sizes_offset = report.memory.arena_bytes + -report.memory.arena_bytes % 4
        self.shared_bytes = self.sizes_offset + 4 * len(report.ranges)
        values = {"sizes_offset": self.sizes_offset, "shared_bytes": self.shared_bytes, "polls": self.polls}
        source = render(TEMPLATES / "ranged_resident.c.j2", name=report.name, Request=Request, **values)
        self.program = build({"resident.c": source.encode()})

    def new_arena(self) -> Arena:
        return _DeviceArena(self)


class _DeviceArena(Arena):
    def __init__(self, session: ResidentSession) -> None:
        self._session, self._child = session, Child(session.program, session.shared_bytes)
        self._is_in_step = True  # every request has had its answer
        super().__init__(session.report, np.frombuffer(self._child.shared, np.uint8))

    def is_usable(self) -> bool:
        return self._is_in_step and self._child.is_usable()

    def restore(self, state: bytes | None) -> None:
        if state is not None:
            self.state[:] = np.frombuffer(state, np.uint8)
        self._ask(Request.RESET if state is None else Request.RESTORE)

    def saved(self) -> bytes:
        self._ask(Request.SAVE)
        return super().saved()

    def execute(self, sizes: Sequence[int]) -> int:
        np.ndarray(len(sizes), np.int32, self.memory, self._session.sizes_offset)[:] = sizes
        return self._ask(Request.RUN)

    def _ask(self, request: Request) -> int:
        if not self.is_usable():
            raise ToolchainError(
                "The process that held the model's state on the device was interrupted, or belongs to a parent "
                "process. Call `reset` to start again."
            )
        self._is_in_step = False
        if not (answer := self._child.ask(request, self._session.polls)):
            raise failure(*self._child.ending(), self._session.failures)
        self._is_in_step = True
        return answer[0]
