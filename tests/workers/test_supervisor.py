import os
import socket
import sys
from contextlib import closing

import psutil
import pytest
from pydantic import ByteSize

from edgesmith_workers.isolation.supervisor import ChildError, ForkServer, Limits, StoppedError
from tests.support.server import eventually, is_alive

MEMORY = ByteSize(100 << 20)


@pytest.fixture(scope="module")
def forkserver():
    program = "from edgesmith_workers.child.forkserver import serve; serve(exec)"
    with closing(ForkServer([sys.executable, "-c", program], os.environ)) as forkserver:
        yield forkserver


@pytest.fixture
def run(forkserver):
    def run(code, seconds=60, should_stop=lambda: False):
        forkserver.supervise(code, Limits(seconds, MEMORY), should_stop)

    return run


def test_the_time_limit_names_its_setting(run):
    with pytest.raises(ChildError, match=r"0\.3 s\. EDGESMITH_JOB_SECONDS"):
        run("import time; time.sleep(60)", seconds=0.3)


def test_the_memory_limit_counts_what_the_child_starts(run):
    greedy = "import time; held = b'x' * (200 << 20); time.sleep(60)"
    with pytest.raises(ChildError, match=r"100\.0 MiB of memory\. EDGESMITH_JOB_MEMORY_LIMIT"):
        run(f"import subprocess, sys; subprocess.run([sys.executable, '-c', {greedy!r}])")


def test_address_space_that_is_only_reserved_is_free(run, tmp_path):
    reserve = "import mmap, time; space = mmap.mmap(-1, 4 << 30, mmap.MAP_PRIVATE, 0); time.sleep(0.4)"
    run(f"{reserve}; open({str(tmp_path / 'done')!r}, 'w')")
    assert (tmp_path / "done").exists()


def test_a_crash_is_named(run):
    with pytest.raises(ChildError, match=r"crashed \(Abort"):
        run("import os, resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); os.abort()")


def test_a_stop_ends_the_whole_group(run):
    run("pass")
    others = set(psutil.Process().children(recursive=True))
    family = set()

    def has_a_grandchild():
        family.update(set(psutil.Process().children(recursive=True)) - others)
        return len(family) >= 3  # with the monitor

    with pytest.raises(StoppedError):
        run("import subprocess; subprocess.run(['sleep', '60'])", should_stop=has_a_grandchild)
    eventually(lambda: not any(map(is_alive, family)), seconds=10)


def test_a_job_does_not_fail_because_its_worker_is_stopping(run):
    socket.setdefaulttimeout(5)  # as Celery does then
    try:
        run("import time; time.sleep(0.2)")
    finally:
        socket.setdefaulttimeout(None)
    with pytest.raises(StoppedError):
        run("import signal; signal.raise_signal(signal.SIGTERM)", should_stop=lambda: True)


def test_a_child_holds_no_socket_and_leaves_nothing_to_the_next(run):
    run("import builtins; builtins.left_over = 1")
    run("import builtins; assert not hasattr(builtins, 'left_over')")
    run("import psutil; assert psutil.Process().net_connections('all') == []")


def test_a_forkserver_that_dies_is_replaced(run, tmp_path):
    note = tmp_path / "forkserver"
    run(
        f"import psutil, pathlib; pathlib.Path({str(note)!r}).write_text(str(psutil.Process().parent().ppid()))"
    )
    first = psutil.Process(int(note.read_text()))
    first.kill()
    eventually(lambda: not is_alive(first))
    run("pass")
