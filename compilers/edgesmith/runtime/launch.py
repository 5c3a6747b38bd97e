"""A program whose output is read while it runs on this machine or its emulator, or once it has ended on a device."""

import contextlib
import io
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import IO, NamedTuple

from edgesmith.runtime.runner import Failure
from edgesmith.runtime.transports import LocalProcess, Program, Transport, cannot_start, unpacked


class Running(NamedTuple):
    output: IO[bytes]
    ending: Callable[[], tuple[int, bytes]]  # waits, and gives its status and its standard error


@dataclass(frozen=True)
class Launch:
    program: Program
    transport: Transport
    device: str  # what executes it, in words
    is_timed: bool  # its first counter is nanoseconds on the real hardware
    failures: Mapping[int, Failure] = field(default_factory=dict)  # its own exit statuses

    @contextlib.contextmanager
    def start(self, request: bytes) -> Iterator[Running]:
        """Leaving the block ends the program."""
        if not isinstance(self.transport, LocalProcess):
            with self.transport.install(self.program) as exchange:
                reply = exchange(request)
            yield Running(io.BytesIO(reply.output), lambda: (reply.status, reply.errors))
            return
        command = [*self.transport.launcher, str(self.program.executable)]
        with (
            unpacked(self.program) as environment,
            tempfile.TemporaryFile() as given,
            tempfile.TemporaryFile() as errors,
        ):
            given.write(request)
            given.seek(0)
            try:
                process = subprocess.Popen(
                    command, stdin=given, stdout=subprocess.PIPE, stderr=errors, env=environment
                )
            except OSError as error:
                raise cannot_start(error, command[0]) from None

            def ending() -> tuple[int, bytes]:
                status = process.wait()
                errors.seek(0)
                return status, errors.read()

            with process:
                assert process.stdout
                try:
                    yield Running(process.stdout, ending)
                finally:
                    process.kill()
