"""Runs a bundle in a child process that stays, for code that calls a driver, whose crashes cannot be contained here.

The two share a file, mapped into memory, with the state, the inputs and the outputs, at the offsets that the
program's template is given. A byte on the child's standard input starts a run: 1 from the state in the file,
0 from the initial state. A byte on the pipe that its second argument names says that the run is done.
"""

import contextlib
import itertools
import mmap
import os
import select
import subprocess
import tempfile
import threading
import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

import numpy as np

from edgesmith.ir import Array
from edgesmith.report.models import Report
from edgesmith.runtime.runner import Failure, failure
from edgesmith.runtime.session.base import Session
from edgesmith.runtime.transports import Program, cannot_start, unpacked

_ALIGNMENT = 64
# About half a millisecond of asking, before a process sleeps. Waking one takes tens of microseconds.
_POLLS = 2000


def polls(may_spin: bool) -> int:
    return _POLLS * (may_spin and (os.cpu_count() or 1) > 1)


class Resident(Session):
    def __init__(
        self,
        report: Report,
        template: Path,
        build: Callable[[Mapping[str, bytes]], Program],
        failures: Mapping[int, Failure],
        may_spin: bool,
    ) -> None:
        """`build` makes a program of resident.c, which `template` gives, and conversions.h.

        `may_spin` lets both processes poll for a while, which is right only if the run needs no core itself.
        """
        super().__init__(report)
        sizes = [self.state_bytes, *(port.nbytes for port in (*self.inputs, *self.outputs))]
        *self._offsets, self._shared_bytes = itertools.accumulate(size + -size % _ALIGNMENT for size in sizes)
        self._polls = polls(may_spin)
        source = self.render(
            template, offsets=self._offsets, shared_bytes=self._shared_bytes, polls=self._polls
        )
        header = self.render(Path(__file__).with_name("conversions.h.j2"))
        self._program = build({"resident.c": source, "conversions.h": header})
        self._failures, self._lock = failures, threading.Lock()
        self._child: Child | None = None

    def call(self, inputs: Sequence[Array], outputs: Collection[Array], state: bytes | None) -> bytes:
        with self._lock:
            # The child is put back only after a whole exchange, so an interrupted call leaves no answer behind.
            child, self._child = self._child, None
            if not (child and child.is_usable()):
                child = Child(self._program, self._shared_bytes)
            places = [
                np.ndarray(array.shape, array.dtype, child.shared, offset)
                for array, offset in zip((*inputs, *outputs), self._offsets, strict=True)
            ]
            child.shared[: len(state or b"")] = state or b""
            for place, array in zip(places, inputs, strict=False):
                place[...] = array
            if not child.ask(state is not None, self._polls):
                raise failure(*child.ending(), self._failures)
            for array, place in zip(outputs, places[len(inputs) :], strict=True):
                array[...] = place
            self._child = child
            return child.shared[: self.state_bytes]


class Child:
    def __init__(self, program: Program, shared_bytes: int) -> None:
        self._owner = os.getpid()
        with contextlib.ExitStack() as stack, tempfile.TemporaryFile() as file:
            file.truncate(shared_bytes + 1)
            self.shared = mmap.mmap(file.fileno(), 0)
            self._errors = stack.enter_context(tempfile.TemporaryFile())
            self._answers, answering = os.pipe()
            stack.callback(os.close, self._answers)
            self._answered = select.poll()
            self._answered.register(self._answers, select.POLLIN)
            passed = (file.fileno(), answering)
            try:
                self._process = subprocess.Popen(
                    [program.executable, *map(str, passed)], bufsize=0, stdin=subprocess.PIPE, stdout=self._errors,
                    stderr=self._errors, env=stack.enter_context(unpacked(program)), pass_fds=passed,
                )  # fmt: skip
            except OSError as error:
                raise cannot_start(error, program.executable) from None
            finally:
                os.close(answering)
            stack.enter_context(self._process)
            stack.callback(self._process.kill)
            weakref.finalize(self, _close, stack.pop_all(), self._owner)

    def is_usable(self) -> bool:
        """Not after a fork, nor if something ended it between two calls, as Ctrl-C in a terminal does."""
        return self._owner == os.getpid() and self._process.poll() is None

    def ask(self, request: int, polls: int) -> bytes:
        """Sends a byte, and gives the one that answers it; or none, if the child has ended."""
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # the answer's absence says so
            self._process.stdin.write(bytes([request]))
        for _ in range(polls):
            if self._answered.poll(0):
                break
        return os.read(self._answers, 1)

    def ending(self) -> tuple[int, bytes]:
        """Its exit status, and what it printed."""
        status = self._process.wait()
        self._errors.seek(0)
        return status, self._errors.read()


def _close(stack: contextlib.ExitStack, owner: int) -> None:
    if owner == os.getpid():
        stack.close()
