"""Submits jobs while parts of the service are killed, then checks every job and every stored byte."""

import io
import random
import signal
import time
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import numpy as np
import onnx
import psutil
from sqlalchemy import text

from edgesmith_backend.blob_gc import referenced_digests
from edgesmith_backend.services import Services
from tests.support.server import FINAL, eventually
from tests.support.service import OFFSETS, save_small_model

JOBS_IN_A_ROUND = 10
PATIENCE_SECONDS = 900
# A short lease, so that lost jobs come back soon. With enough attempts, losing a worker never fails a job.
SETTINGS = {"lease_seconds": 6, "job_attempts": 50}

# The database itself records each change of status, whoever makes it.
_RECORD = "INSERT INTO transitions VALUES (NEW.id, OLD.status, NEW.status);"
_CHANGED = "AFTER UPDATE OF status ON jobs FOR EACH ROW"
_AUDIT = {
    "sqlite": [f"CREATE TRIGGER audit {_CHANGED} BEGIN {_RECORD} END"],
    "postgresql": [
        f"CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {_RECORD} RETURN NEW; END $$",
        f"CREATE TRIGGER audit {_CHANGED} EXECUTE FUNCTION audit()",
    ],
}


class Chaos:
    """The team must hold no job yet."""

    def __init__(self, team, seed):
        self._team, self._chance = team, random.Random(seed)
        self._services = Services(team.settings())
        self._uploads = {}
        self._made = []
        self.kills = Counter()

    def run(self, rounds, victims):
        """Each victim names a `_kill_` method. Gives how many jobs ended in each way."""
        with closing(self._services), ThreadPoolExecutor(1) as pool:
            with self._services.engine.begin() as connection:
                connection.execute(text("CREATE TABLE transitions (job TEXT, before TEXT, after TEXT)"))
                for statement in _AUDIT[connection.dialect.name]:
                    connection.execute(text(statement))
            self._jobs = rounds * JOBS_IN_A_ROUND
            submitting = pool.submit(lambda: [self._submit_round(number) for number in range(rounds)])
            try:
                self._strike(victims)
                self._await_ended(self._jobs)
            except BaseException:
                self._team.client.close()  # this ends the submitting
                raise
            submitting.result()
            return self._check()

    def _query(self, sql):
        with self._services.engine.connect() as connection:
            return connection.execute(text(sql)).all()

    def _count(self, *statuses):
        # As Compose would, start again what found no database when it started. Any other ending is a fault.
        for service in (self._team.api, *self._team.workers):
            if service.process.poll() is not None:
                assert "Cannot use the database" in service.log_path.read_text().splitlines()[-1]
                service.start()
        found = dict(self._query("SELECT status, COUNT(*) FROM jobs GROUP BY status"))
        return sum(found.get(status, 0) for status in statuses)

    def _await_ended(self, count):
        eventually(lambda: self._count(*FINAL) >= count, PATIENCE_SECONDS, f"{count} jobs to end", pause=0.2)

    def _call(self, method, path, **arguments):
        """Retries until the server answers, as a careful client would."""

        def attempt():
            with suppress(httpx.TransportError):
                response = self._team.client.request(method, path, **arguments)
                return None if response.status_code == 503 else response.raise_for_status()

        return eventually(attempt, PATIENCE_SECONDS, f"an answer to {path}", pause=0.2)

    def _post(self, path, **arguments):
        key = {"Idempotency-Key": f"job-{len(self._made)}"}
        self._made.append(self._call("POST", path, headers=key, **arguments).json()["id"])
        return self._made[-1]

    def _upload(self, to, path):
        job = self._post(f"/{to}", files={"file": (path.name, path.read_bytes())})
        self._uploads[job] = path.read_bytes()
        return job

    def _submit_round(self, number):
        # A few rounds ahead of the workers, so that the API is killed in the midst of uploads too.
        def has_room():
            page = self._call("GET", "/jobs", params={"status": "queued", "limit": 1}).json()
            return page["total"] < 2 * JOBS_IN_A_ROUND

        eventually(has_room, PATIENCE_SECONDS, "room in the queue", pause=0.5)
        folder = self._team.folder
        for rows in range(3 * number + 1, 3 * number + 4):
            model = self._upload("models", save_small_model(folder / "net.onnx", (rows, 4)))
            self._post(f"/models/{model}/conversions", json={"format": "onnx"})
        build = self._post(f"/models/{model}/builds", json={"target": "cpu"})
        self._post(f"/builds/{build}/runs", json={"repeat": 1})
        for length in (2 * number + 1, 2 * number + 2):
            np.savez(folder / "data.npz", x=np.zeros((length, 4)))
            self._upload("datasets", folder / "data.npz")

    def _strike(self, victims):
        moments = sorted(self._chance.randrange(int(0.85 * self._jobs)) for _ in victims)
        for ended, victim in zip(moments, self._chance.sample(victims, len(victims)), strict=True):
            self._await_ended(ended)
            time.sleep(self._chance.uniform(0, 0.2))
            if getattr(self, f"_kill_{victim}")() is not False:
                self.kills[victim] += 1

    def _at_work(self):
        """A worker and the process of one of its jobs, as soon as there is one. None if all jobs have ended."""
        while self._count(*FINAL) < self._jobs:
            for worker in self._chance.sample(self._team.workers, len(self._team.workers)):
                with suppress(psutil.Error):
                    for process in worker.descendants():
                        if process.cwd().rpartition("/")[2].startswith("job-"):
                            return worker, process
            time.sleep(0.03)
        return None

    def _kill_child(self):
        while found := self._at_work():
            with suppress(psutil.NoSuchProcess):
                return found[1].kill()
        return False

    def _kill_worker(self):
        worker, _ = self._at_work() or (self._team.workers[0], None)
        self._restart(worker)

    def _kill_api(self):
        self._restart(self._team.api)

    def _kill_broker(self):
        """The embedded broker is no process, so it loses its messages instead."""
        if self._team.redis is not None:
            return self._restart(self._team.redis)
        with self._services.celery.connection_for_write() as connection:
            for queue in ("general", "cpu"):
                connection.default_channel.queue_purge(f"edgesmith.{queue}")
        return None

    def _kill_database(self):
        # At once and with no checkpoint, so that it must recover. SIGKILL would leave its other processes.
        self._restart(self._team.postgres.service, signal.SIGQUIT).ready()

    def _restart(self, service, number=signal.SIGKILL):
        service.stop(number)
        time.sleep(self._chance.uniform(0, 1.5))
        return service.start()

    def _check(self):
        jobs = self._query("SELECT id, kind, status, error, attempts FROM jobs")
        assert sorted(job.id for job in jobs) == sorted(self._made) and len(jobs) == self._jobs
        transitions = self._query("SELECT * FROM transitions")
        assert not [each for each in transitions if each.before in FINAL], "a job left a final state"
        assert Counter(each.job for each in transitions if each.after in FINAL) == Counter(self._made)

        tally = Counter(again=sum(job.attempts > 1 for job in jobs))
        for job in jobs:
            if job.status == "succeeded":
                self._check_result(job.kind, job.id)
                tally["succeeded"] += 1
            else:
                assert "was killed" in job.error, job
                assert self._call("GET", f"/{job.kind}s/{job.id}").json()["report"] is None
                tally["needs" if "needs failed" in job.error else "killed"] += 1
        assert tally["killed"] <= self.kills["child"]

        with self._services.engine.connect() as connection:
            for digest in connection.scalars(referenced_digests()):
                self._services.blobs.copy(digest, io.BytesIO())
        scratch = self._services.settings.scratch
        eventually(lambda: not list(scratch.glob("job-*")), what="the jobs' folders to go")
        for service in (self._team.api, *self._team.workers):
            service.ready()
        return tally

    def _check_result(self, kind, job):
        def get(part=""):
            return self._call("GET", f"/{kind}s/{job}{part}")

        def array(part):
            return next(iter(np.load(io.BytesIO(get(part).content)).values()))

        report = get().json()["report"]
        match kind:
            case "model":
                assert get("/file").content == self._uploads[job] and get("/graphs").json()["imported"]
            case "dataset":
                shape = np.load(io.BytesIO(self._uploads[job]))["x"].shape
                assert report["arrays"][0]["shape"] == list(shape)
            case "conversion":
                onnx.checker.check_model(get("/file").content)
            case "build":
                bundle = zipfile.ZipFile(io.BytesIO(get("/bundle").content))
                assert bundle.testzip() is None and set(report["files"]) <= set(bundle.namelist())
            case "run":
                np.testing.assert_array_equal(array("/outputs"), np.maximum(array("/inputs") + OFFSETS, 0))
