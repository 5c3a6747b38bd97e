"""Takes away the network, and what else Landlock leaves open, with a filter that libseccomp builds."""

import ctypes
import errno
import functools
import os
import socket
import struct
from collections.abc import Iterator

# From seccomp.h
_ALLOW, _ERRNO = 0x7FFF0000, 0x00050000
_NOT_EQUAL, _MASKED_EQUAL = 1, 7
_API_WITH_FILTERS = 2

_SOCKET_TYPE_BITS = 0xF
_CAPABILITY_VERSION = 0x20080522
_OVERRIDE_FILE_MODES = 1 << 1

_REFUSED = (
    "io_uring_setup",  # a ring can open sockets by itself
    "setsid", "setpgid",  # nothing may leave the group that is killed when the job ends
    "add_key", "keyctl", "request_key",  # the user's key rings hold credentials
    "ptrace", "process_vm_readv", "process_vm_writev", "pidfd_getfd",
    "bpf", "perf_event_open", "userfaultfd", "setns", "unshare",
    "truncate",  # by name, which Landlock sees only from its third version
)  # fmt: skip

# Landlock does not guard a file's mode or owner. These report success, since copying a file calls them.
_IGNORED = (
    "chmod", "fchmod", "fchmodat", "chown", "fchown", "lchown", "fchownat",
    "setxattr", "lsetxattr", "fsetxattr", "removexattr", "lremovexattr", "fremovexattr",
)  # fmt: skip
# fchmodat2, setxattrat and removexattrat, whose names Debian 12's libseccomp does not know.
_IGNORED_NUMBERS = (452, 463, 466)


def _comparison(argument: int, operator: int, first: int, second: int = 0) -> bytes:
    return struct.pack("=IIQQ", argument, operator, first, second)


def _rules() -> Iterator[tuple[str | int, int, bytes]]:
    """A call, the error that it gives, and at most one condition."""
    # NVIDIA's driver does not start without a local socket to listen on. It may have one that reaches nothing:
    # a stream needs `connect`, and datagrams, which do not, are refused. A local raw socket is one of those.
    for call in ("socket", "socketpair"):
        yield call, errno.EACCES, _comparison(0, _NOT_EQUAL, socket.AF_UNIX)
        for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):
            yield call, errno.EACCES, _comparison(1, _MASKED_EQUAL, _SOCKET_TYPE_BITS, kind)
    yield "connect", errno.EACCES, b""
    yield "prlimit64", errno.EPERM, _comparison(0, _NOT_EQUAL, 0)  # of another process
    yield from ((call, errno.EPERM, b"") for call in _REFUSED)
    yield from ((call, 0, b"") for call in (*_IGNORED, *_IGNORED_NUMBERS))


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    return library


def is_available() -> bool:
    try:
        return bool(_library().seccomp_api_get() >= _API_WITH_FILTERS)
    except OSError:
        return False


def _check(status: int) -> None:
    if status < 0:
        raise OSError(-status, f"seccomp: {os.strerror(-status)}")


def restrict() -> None:
    """Binds the calling thread and all that it starts. A call in another architecture's convention kills."""
    library = _library()
    context = ctypes.c_void_p(library.seccomp_init(_ALLOW))
    for call, error, condition in _rules():
        number = call if isinstance(call, int) else library.seccomp_syscall_resolve_name(call.encode())
        _check(library.seccomp_rule_add_array(context, _ERRNO | error, number, bool(condition), condition))
    _check(library.seccomp_load(context))
    library.seccomp_release(context)


def drop_capabilities() -> None:
    """Root keeps only its right to pass over files' modes, which reaches no further than Landlock allows."""
    system = ctypes.CDLL(None, use_errno=True)
    header = ctypes.create_string_buffer(struct.pack("=Ii", _CAPABILITY_VERSION, 0))
    held = (ctypes.c_uint32 * 6)()  # effective, permitted and inheritable: the low words, then the high
    system.capget(header, held)
    kept = held[1] & _OVERRIDE_FILE_MODES
    if system.capset(header, (ctypes.c_uint32 * 6)(kept, kept)) != 0:
        raise OSError(ctypes.get_errno(), "The job's process cannot drop its capabilities")
