"""A real server whose Redis stops and starts again."""

import signal

from tests.support.hosting import Service, free_port, program
from tests.support.server import eventually, running_server
from tests.support.service import save_small_model
from tests.workers.gate import Gate


def test_a_worker_takes_jobs_again_after_all_of_its_own_ended_while_redis_was_down(tmp_path):
    port, gate = free_port(), Gate(tmp_path / "gate")
    command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    settings = {"broker_url": f"redis://127.0.0.1:{port}", "concurrency": 1, "lease_seconds": 6}
    with (
        Service(command, {}, tmp_path / "redis.log", ["true"]) as redis,
        running_server(tmp_path, variables=gate.variables, **settings) as server,
    ):
        *_, sleeper = gate.hold_a_job(server)
        redis.stop(signal.SIGKILL)
        sleeper.kill()
        eventually(lambda: "Couldn't ack" in server.log, what="the job to end unacknowledged")
        redis.start()
        model = server.upload(save_small_model(tmp_path / "small.onnx"))
        assert server.wait("models", model["id"], seconds=60)["status"] == "succeeded"
