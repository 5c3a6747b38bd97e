"""The process that jobs' children are forked from, so that none of them spends time on imports.

It is a fresh program with no credentials and no module of the service, and it never reads an upload.

    nursery -> keeper -> child, in a session of its own -> compilers and emulators

Each request brings a socket, with one line on it: the work's argument, in hexadecimal. The keeper answers
with the child's id and later its exit status, a line each.
When the socket's other end closes, however that comes about, the keeper kills the child's whole group.
"""

import contextlib
import gc
import os
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable
from typing import NoReturn

Work = Callable[[str], None]


def serve(work: Work) -> None:
    """Calls `work` in a new child for each request on standard input, until that closes."""
    requests = socket.socket(fileno=os.dup(0))
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.close(nothing)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the system reaps the keepers
    # A collection in a child would touch, and so copy, every page that it inherited.
    gc.freeze()
    while True:
        sign, descriptors, _, _ = socket.recv_fds(requests, 1, 1)
        if not sign:
            return
        with socket.socket(fileno=descriptors[0]) as line:
            if os.fork() == 0:
                requests.close()
                _exit_after(_keep, line, work)


def _exit_after(function: Callable[..., None], *arguments: object) -> NoReturn:
    status = 1
    try:
        function(*arguments)
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        with contextlib.suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(status)


def _keep(line: socket.socket, work: Work) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    with line.makefile("rb") as reader:
        request = os.fsdecode(bytes.fromhex(reader.readline().decode()))
    if not request:
        return
    child = os.fork()
    if child == 0:
        line.close()
        os.setsid()
        _exit_after(work, request)

    def kill_when_unwanted() -> None:
        with contextlib.suppress(OSError):
            line.recv(1)
        with contextlib.suppress(ProcessLookupError):
            os.kill(child, signal.SIGKILL)

    with contextlib.suppress(OSError):
        line.sendall(b"%d\n" % child)
    threading.Thread(target=kill_when_unwanted, daemon=True).start()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    kill_group(child)
    with contextlib.suppress(OSError):
        line.sendall(b"%d\n" % status)


def kill_group(leader: int) -> None:
    # macOS refuses to signal a group that holds only dead processes.
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
