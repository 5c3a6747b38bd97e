"""What happens to jobs and processes when parts of a real server stop."""

import signal
import socket
import subprocess
from contextlib import suppress

import numpy as np
import psutil
import pytest

from tests.support.server import EDGESMITH, eventually, is_alive, running_server
from tests.workers.calls import CACHED_BYTECODE

# Python imports this as it starts. While the gate's file exists, a job's process cannot end.
GATE = """
import os, subprocess, sys

def wait_at_gate(status, leave=os._exit):
    if os.getsid(0) == os.getpid() and os.path.exists({gate!r}):
        subprocess.run(["sleep", "120"])
    leave(status)

if "edgesmith_workers.child" in sys.orig_argv:
    os._exit = wait_at_gate
"""


class Gate:
    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self._file = folder / "closed"
        self._arrays = folder / "arrays.npz"
        np.savez(self._arrays, x=np.zeros(3))
        (folder / "sitecustomize.py").write_text(GATE.format(gate=str(self._file)))
        self.variables = CACHED_BYTECODE | {"PYTHONPATH": str(folder)}

    def hold_a_job(self, server):
        """A running job, its worker, its child and its child's child. Later attempts pass the gate."""
        self._file.touch()
        job = server.upload(self._arrays, "datasets")["id"]

        def sleepers():
            with suppress(psutil.Error):
                return [process for process in server.descendants() if process.name() == "sleep"]

        (sleeper,) = eventually(sleepers, what="a job at the gate")
        self._file.unlink()
        child, _keeper, _nursery, worker = sleeper.parents()[:4]
        return job, worker, child, sleeper


def all_end(*processes):
    eventually(lambda: not any(map(is_alive, processes)), seconds=20, what="the processes to end")


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    return Gate(tmp_path_factory.mktemp("gate"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Its name holds what has a meaning in a URL."""
    return tmp_path_factory.mktemp("server") / "my data; 100%20 é?#+"


@pytest.fixture(scope="module")
def server(folder, gate):
    with running_server(folder, variables=gate.variables, lease_seconds=3) as server:
        yield server


def test_cancelling_stops_a_running_job_and_all_its_processes(server, gate):
    job, _worker, *family = gate.hold_a_job(server)
    eventually(lambda: server.get("datasets", job)["stage"] == "Reading the data")
    assert server.post(f"/datasets/{job}/cancel")["cancel_requested"]
    assert server.wait("datasets", job)["status"] == "cancelled"
    all_end(*family)


def test_deleting_stops_a_running_job(server, gate):
    job, _worker, *family = gate.hold_a_job(server)
    assert server.client.delete(f"/datasets/{job}").status_code == 204
    all_end(*family)


def test_a_killed_child_fails_its_job_and_nothing_else(server, gate):
    job, worker, child, grandchild = gate.hold_a_job(server)
    child.kill()
    assert "was killed" in server.wait("datasets", job)["error"]
    all_end(grandchild)
    assert is_alive(worker)


def test_a_killed_worker_is_replaced_and_its_job_is_done_again(server, gate, folder):
    job, worker, *family = gate.hold_a_job(server)
    worker.kill()
    all_end(*family)
    assert server.succeeded("datasets", job)["report"]["arrays"][0]["shape"] == [3]
    eventually(lambda: not list((folder / "data/scratch").iterdir()), what="the job's folder to go")


def failed_start(*arguments):
    result = subprocess.run([EDGESMITH, "serve", *arguments], capture_output=True, text=True, timeout=60)
    assert result.returncode == 2 and "Traceback" not in result.stderr, result.stderr
    return " ".join(result.stderr.split())


def test_a_second_server_on_the_same_data_is_refused(server, folder):
    assert "Another Edgesmith server" in failed_start("--port", "0", "--data", folder / "data")
    assert server.client.get("/models").status_code == 200


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert f"port {port}" in failed_start("--port", port, "--data", tmp_path)


def test_jobs_and_tokens_outlive_each_way_of_stopping(tmp_path, gate):
    def accepts(server, token):
        return server.client.get("/models", headers={"Authorization": f"Bearer {token}"}).is_success

    # With one attempt allowed, a job succeeds after a restart only if it was given back in good order.
    settings = {"variables": gate.variables, "job_attempts": 1}
    with running_server(tmp_path, token=None, **settings) as first:
        assert first.url.startswith("http://127.0.0.1:")
        interrupted, *processes = gate.hold_a_job(first)
        assert first.stop(signal.SIGINT) == 0
        assert not is_alive(processes[0])
        all_end(*processes)
        assert "Traceback" not in first.log

    with running_server(tmp_path, token=None, **settings) as second:
        assert second.token != first.token and accepts(second, first.token)
        done = second.succeeded("datasets", interrupted)
        orphaned, *processes = gate.hold_a_job(second)
        second.stop(signal.SIGKILL)
        all_end(*processes)

    with running_server(tmp_path, token="my-own", **settings) as third:
        assert not accepts(third, first.token) and not accepts(third, second.token)
        assert third.get("datasets", interrupted) == done
        third.succeeded("datasets", orphaned)
        processes = third.descendants()
        assert third.stop(signal.SIGTERM) == 0
        all_end(*processes)
        assert "my-own" not in third.log
