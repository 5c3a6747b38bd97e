"""Detects that the parent process has ended, even by SIGKILL: its end of our standard input closes."""

import os
import threading
from collections.abc import Callable

from edgesmith_workers.child.forkserver import detach_stdin


def on_parent_exit(action: Callable[[], None]) -> None:
    pipe = detach_stdin()

    def watch() -> None:
        os.read(pipe, 1)
        action()

    threading.Thread(target=watch, name="parent watchdog", daemon=True).start()
