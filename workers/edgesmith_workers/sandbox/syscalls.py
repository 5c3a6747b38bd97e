"""A seccomp filter, built by libseccomp, that denies the network and the system calls that Landlock does not cover."""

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
    """Each rule is a system call, the errno that it returns, and at most one condition on its arguments."""
    # NVIDIA's driver needs a Unix socket to listen on. A stream socket is allowed, since it reaches nothing
    # without `connect`. Datagram sockets can send without it, so they are denied, as are raw ones, which act alike.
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
    """Restricts the calling thread and its descendants. A system call in another architecture's ABI is fatal."""
    library = _library()
    context = ctypes.c_void_p(library.seccomp_init(_ALLOW))
    for call, error, condition in _rules():
        number = call if isinstance(call, int) else library.seccomp_syscall_resolve_name(call.encode())
        _check(library.seccomp_rule_add_array(context, _ERRNO | error, number, bool(condition), condition))
    _check(library.seccomp_load(context))
    library.seccomp_release(context)


def drop_capabilities() -> None:
    """Drops all but CAP_DAC_OVERRIDE, which lets root ignore file modes only where Landlock allows access."""
    system = ctypes.CDLL(None, use_errno=True)
    header = ctypes.create_string_buffer(struct.pack("=Ii", _CAPABILITY_VERSION, 0))
    held = (ctypes.c_uint32 * 6)()  # effective, permitted and inheritable: the low words, then the high
    system.capget(header, held)
    kept = held[1] & _OVERRIDE_FILE_MODES
    if system.capset(header, (ctypes.c_uint32 * 6)(kept, kept)) != 0:
        raise OSError(ctypes.get_errno(), "The job's process cannot drop its capabilities")
