"""Starts the real `edgesmith serve` on a free loopback port.

with running_server(tmp_path) as server:
    model = server.upload(path)
    server.wait("models", model["id"])
    page.goto(server.sign_in_url)
"""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil

EDGESMITH = Path(sys.executable).parent / "edgesmith"
TOKEN = "a-token-for-tests"
FINAL = ("succeeded", "failed", "cancelled")


def eventually(probe, seconds=60, what="the condition", pause=0.05):
    """The first true value that `probe` gives. In a long wait it is asked less often, as each try costs CPU time."""
    start = time.monotonic()
    while not (value := probe()):
        waited = time.monotonic() - start
        assert waited < seconds, f"waited {seconds} s for {what}"
        time.sleep(max(pause, min(waited / 20, 0.5)))
    return value


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Server:
    """`client` sends the token, and its paths start after `/api/v1`."""

    def __init__(self, process, log_path):
        self.process = process
        self._log_path = log_path
        self.url = self.token = self.client = None

    def connect(self, token):
        def welcome():
            assert self.process.poll() is None, f"the server ended:\n{self.log}"
            return re.search(r"is at (http://\S+),.*\n?.*Sign in(?:: \S+#token=([\w-]+))?.*\n", self.log)

        self.url, printed_token = eventually(welcome, 180, what="the server's first lines").groups()
        self.token = token or printed_token
        self.client = httpx.Client(
            base_url=f"{self.url}/api/v1",
            headers={"Authorization": f"Bearer {self.token}"},
            timeout=60,
            trust_env=False,
        )
        self.client.get("/health").raise_for_status()

    @property
    def log(self):
        return self._log_path.read_text()

    @property
    def sign_in_url(self):
        return f"{self.url}/#token={self.token}"

    def post(self, path, **arguments):
        response = self.client.post(path, **arguments)
        assert response.is_success, response.text
        return response.json()

    def upload(self, path, to="models", **fields):
        with Path(path).open("rb") as file:
            return self.post(f"/{to}", files={"file": file}, data=fields)

    def get(self, kind, job_id):
        return self.client.get(f"/{kind}/{job_id}").raise_for_status().json()

    def wait(self, kind, job_id, seconds=300):
        """The job, once it has ended. `kind` is `models`, `datasets`, `builds` or `runs`."""

        def ended():
            job = self.get(kind, job_id)
            return job if job["status"] in FINAL else None

        return eventually(ended, seconds, f"{kind}/{job_id} to end")

    def succeeded(self, kind, job_id):
        job = self.wait(kind, job_id)
        assert job["status"] == "succeeded", f"{job['error']}\n{self.log}"
        return job

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(30)


@contextmanager
def running_server(
    folder, token=TOKEN, command=EDGESMITH, variables=None, launcher=(), options=(), **settings
):
    """Data lives in `folder/data`. With `token=None` the server makes one. Settings go by field name."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    environment = os.environ | {f"EDGESMITH_{name.upper()}": str(value) for name, value in settings.items()}
    environment |= {"EDGESMITH_TOKEN": token or "", **(variables or {})}
    with tempfile.NamedTemporaryFile(dir=folder, prefix="serve-", suffix=".log", delete=False) as log:
        process = subprocess.Popen(
            [*launcher, command, "serve", "--port", "0", "--data", "data", *options],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=subprocess.STDOUT,
        )
    server = Server(process, Path(log.name))
    try:
        server.connect(token)
        yield server
    finally:
        if server.client is not None:
            server.client.close()
        with suppress(subprocess.TimeoutExpired):
            server.stop()
        process.kill()
        process.wait()
