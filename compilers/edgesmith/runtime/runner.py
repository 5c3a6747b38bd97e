"""A bundle's built runner: sends it jobs over any transport, and turns its exit statuses into errors."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from edgesmith.errors import BoundError, DataError, EdgesmithError, SizeError, ToolchainError
from edgesmith.runtime.protocol import Answer, Job, Signature, decode, encode
from edgesmith.runtime.transports import Exchange, Program, Transport


class Failure(NamedTuple):
    error: type[EdgesmithError]
    message: str  # "{errors}" stands for what the program wrote to its standard error


# By exit status. All runners share these.
_FAILURES = {
    2: Failure(
        DataError,
        "The input holds, or leads to, an index that is outside the tensor it looks into, "
        "or to sizes that do not fit each other.",
    ),
    7: Failure(
        BoundError,
        "The input leads a loop or a size past its bound, so there is no result. Compile with a larger --bound.",
    ),
    8: Failure(SizeError, "A size is outside its range, or a cache is full. Nothing was changed."),
}


@dataclass(frozen=True)
class Runner:
    program: Program
    signature: Signature
    preamble: bytes = b""  # what the program reads before each request
    failures: Mapping[int, Failure] = field(default_factory=dict)  # its own exit statuses

    @contextlib.contextmanager
    def installed(self, transport: Transport) -> Iterator[Callable[[Job], Answer]]:
        with transport.install(self.program) as exchange:
            yield functools.partial(self.ask, exchange)

    def ask(self, exchange: Exchange, job: Job) -> Answer:
        reply = exchange(self.preamble + encode(job, self.signature.step_runs(job)))
        if reply.status:
            raise failure(reply.status, reply.errors, self.failures)
        return decode(reply.output, job, self.signature)

    def run(self, transport: Transport, job: Job) -> Answer:
        with self.installed(transport) as run:
            return run(job)


def failure(status: int, errors: bytes = b"", own: Mapping[int, Failure] | None = None) -> EdgesmithError:
    """For a status of compiled code, or minus the signal that ended it. `own` are a target's further statuses."""
    ending = f"signal {-status}" if status < 0 else f"status {status}"
    unknown = Failure(ToolchainError, f"The compiled model ended with {ending}. {{errors}}")
    error, message = {**_FAILURES, **(own or {})}.get(status, unknown)
    return error(message.format(errors=errors[-500:].decode(errors="replace").strip()).strip())
