"""What happens to jobs and processes when parts of a real server stop."""

import signal
import socket

import pytest

from edgesmith.errors import OptionError
from edgesmith_backend.tables import Job, Status
from edgesmith_workers.commands import serve
from tests.support.server import eventually, is_alive, running_server
from tests.support.service import open_services


def all_end(*processes):
    eventually(lambda: not any(map(is_alive, processes)), seconds=20, what="the processes to end")


def test_cancelling_stops_a_running_job_and_all_its_processes(server, gate):
    job, _worker, *family = gate.hold_a_job(server)
    eventually(lambda: server.get("datasets", job)["stage"] == "Reading the data")
    assert server.post(f"/jobs/{job}/cancel")["cancel_requested"]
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
    assert server.token not in server.log
    eventually(lambda: not list((folder / "data/scratch").iterdir()), what="the job's folder to go")


def test_a_second_server_on_the_same_data_is_refused(server, folder, monkeypatch):
    monkeypatch.setattr(serve, "LOCK_WAIT_SECONDS", 0)
    with pytest.raises(OptionError, match="Another Edgesmith server"):
        serve.run_studio("127.0.0.1", 0, folder / "data", print)
    assert server.client.get("/models").status_code == 200


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(OptionError, match=f"port {port}"):
            serve.run_studio("127.0.0.1", port, tmp_path, print)


def test_jobs_outlive_each_way_of_stopping(tmp_path, gate):
    # With one attempt allowed, a job succeeds after a restart only if it was requeued at shutdown.
    settings = {"variables": gate.variables, "job_attempts": 1, "token": None}
    with running_server(tmp_path, **settings) as first:
        assert first.url.startswith("http://127.0.0.1:")
        interrupted, worker, *family = gate.hold_a_job(first)
        with first.client.stream("GET", "/events"):
            assert first.stop(signal.SIGINT) == 0
        assert not is_alive(worker) and "Traceback" not in first.log
        all_end(*family)

    with running_server(tmp_path, **settings) as second:
        assert second.token != first.token
        earlier_link = {"Authorization": f"Bearer {first.token}"}
        assert second.client.get("/models", headers=earlier_link).status_code == 401
        second.succeeded("datasets", interrupted)
        orphaned, *_ = gate.hold_a_job(second)
        processes = second.descendants()
        second.stop(signal.SIGKILL)
        all_end(*processes)

    with open_services(tmp_path / "data") as services, services.sessions() as session:
        job = session.get_one(Job, orphaned)
        assert (job.status, job.attempts) == (Status.queued, 0)
