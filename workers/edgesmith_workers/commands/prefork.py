"""Keeps forked children running until a signal comes. Forked, they share the imports' time and memory.

The parent must hold no thread and no database connection, since neither survives a fork.
"""

import logging
import math
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Mapping
from multiprocessing.process import BaseProcess

log = logging.getLogger(__name__)

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
POLL_SECONDS = 0.1
# The least time between two starts of one child.
RESTART_SECONDS = 1
STOP_SECONDS = 10


class Prefork:
    """Each child gets SIGTERM when a pipe from the parent closes, as it does even if the parent is killed."""

    def __init__(self, mains: Mapping[str, Callable[[], None]]) -> None:
        """`mains` has each child's function, under its name in the log. It must return after SIGTERM."""
        self._mains = mains
        self._children: dict[str, BaseProcess] = {}
        self._started_at = dict.fromkeys(mains, -math.inf)
        self._childrens_end, self._parents_end = os.pipe()
        self._is_stopping = False
        for number in STOP_SIGNALS:
            signal.signal(number, self._on_signal)

    def _on_signal(self, *_: object) -> None:
        self._is_stopping = True

    def run(self) -> None:
        """Starts the children, and replaces each that ends. Returns after SIGINT or SIGTERM."""
        while not self._is_stopping:
            for name in self._mains:
                self._tend(name)
            time.sleep(POLL_SECONDS)

    def close(self) -> None:
        """Returns when every child has ended."""
        os.close(self._parents_end)
        os.close(self._childrens_end)
        deadline = time.monotonic() + STOP_SECONDS
        for child in self._children.values():
            child.join(max(0, deadline - time.monotonic()))
            child.kill()
            child.join()

    def _tend(self, name: str) -> None:
        child = self._children.get(name)
        if (child and child.is_alive()) or time.monotonic() < self._started_at[name] + RESTART_SECONDS:
            return
        if child:
            log.warning("%s ended with status %s. Starting another.", name, child.exitcode)
            self._children.pop(name).close()
        self._started_at[name] = time.monotonic()
        child = multiprocessing.get_context("fork").Process(target=self._as_child, args=[name])
        try:
            child.start()
        except OSError as error:
            log.error("%s cannot start, and will be tried again: %s", name, error.strerror)
        else:
            self._children[name] = child

    def _as_child(self, name: str) -> None:
        # Ctrl-C then reaches only the parent.
        os.setsid()
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        os.close(self._parents_end)
        threading.Thread(target=self._watch_parent, name="parent watchdog", daemon=True).start()
        try:
            self._mains[name]()
        except Exception:
            log.exception("%s failed.", name)
            sys.exit(1)

    def _watch_parent(self) -> None:
        os.read(self._childrens_end, 1)
        # A parent that was killed cannot enforce the deadline. SIGALRM ends the process.
        signal.alarm(STOP_SECONDS)
        os.kill(os.getpid(), signal.SIGTERM)
