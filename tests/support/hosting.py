"""Runs the services of docker-compose.yml as plain processes, with real PostgreSQL, Redis and S3 on loopback.

Commands, variables and health checks come from the file, as Compose resolves it. Only addresses and folders change.
"""

import functools
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import psycopg
import pytest

from edgesmith_backend.settings import Settings
from tests.support.server import TOKEN, Server, eventually

ROOT = Path(__file__).resolve().parents[2]
PASSWORDS = {"POSTGRES_PASSWORD": secrets.token_hex(8), "REDIS_PASSWORD": f"{secrets.token_hex(8)}/@ %"}
START_SECONDS = 300

_FOLDERS = [
    Path(sys.executable).parent,
    Path(sys.prefix) / "tools/bin",
    Path("/usr/sbin"),
    *Path("/usr/lib/postgresql").glob("*/bin"),
]
PATH = os.pathsep.join([*map(str, _FOLDERS), os.environ["PATH"]])


def program(name):
    return shutil.which(name, path=PATH) or pytest.skip(f"{name} is not installed; `make test` installs it")


def compose_config(variables):
    """In a folder of its own, so that a checkout's .env plays no part."""
    with tempfile.TemporaryDirectory() as folder:
        command = [program("docker-compose"), "-f", shutil.copy(ROOT / "docker-compose.yml", folder)]
        environment = {"HOME": folder, "DOCKER_HOST": f"unix://{folder}/no-engine", **variables}
        return subprocess.run(
            [*command, "config", "--format", "json"], env=environment, capture_output=True, text=True
        )


@functools.cache
def compose_services():
    done = compose_config(PASSWORDS)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.replace("$$", "$"))["services"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Service:
    """A process that can be killed and started again. Its output gathers in one file."""

    def __init__(self, command, variables, log_path, check, user=None):
        self.command, self.log_path, self._check, self._user = command, log_path, check, user
        self._variables = variables
        self.environment = os.environ | {"PATH": PATH, "AWS_EC2_METADATA_DISABLED": "true"} | variables
        self.process = None

    @classmethod
    def from_compose(cls, name, folder, replacements, variables=(), more=(), user=None):
        def local(text):
            for old, new in replacements.items():
                text = text.replace(old, str(new))
            return text

        described = compose_services()[name]
        kind, *check = map(local, described["healthcheck"]["test"])
        return cls(
            [*map(local, described["command"]), *more],
            {key: local(value) for key, value in described["environment"].items()} | dict(variables),
            Path(folder) / f"{name}-{secrets.token_hex(2)}.log",
            ["sh", "-c", *check] if kind == "CMD-SHELL" else check,
            user,
        )

    def move_into(self, container):
        """Its command and its health check then run in a buildah container, as the image's user."""
        variables = [f"--env={name}={value}" for name, value in self._variables.items()]
        inside = ["buildah", "run", "--network=host", "--cap-drop=all", *variables, container, "--"]
        self.command, self._check = [*inside, *self.command], [*inside, *self._check]

    def start(self):
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, env=self.environment, user=self._user, cwd="/",
                stdin=subprocess.DEVNULL, stdout=log, stderr=log,
            )  # fmt: skip
        return self

    def is_healthy(self):
        assert self.process.poll() is None, f"{self.command} ended:\n{self.log_path.read_text()}"
        return subprocess.run(self._check, env=self.environment, capture_output=True).returncode == 0

    def ready(self, sign=""):
        """`sign` is a part of its log to wait for first, which costs less than a health check."""
        eventually(
            lambda: sign in self.log_path.read_text() or self.process.poll() is not None, START_SECONDS
        )
        eventually(self.is_healthy, START_SECONDS, f"{self.command} to be healthy")
        return self

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        with suppress(subprocess.TimeoutExpired):
            return self.process.wait(60)
        self.process.kill()
        return self.process.wait()

    __enter__ = start

    def __exit__(self, *_):
        self.stop()


class Postgres:
    def __init__(self, service, port):
        self.service, self.port = service, port

    def url(self, database):
        return f"postgresql://edgesmith:{PASSWORDS['POSTGRES_PASSWORD']}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"test_{secrets.token_hex(4)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)


@contextmanager
def running_postgres(pem=None):
    """With `pem`, a certificate and its key, it also speaks TLS."""
    port, user = free_port(), "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory(prefix="edgesmith-postgres-") as folder:
        password = Path(folder) / "password"
        password.write_text(PASSWORDS["POSTGRES_PASSWORD"])
        for path in (folder, password) if user else ():
            shutil.chown(path, user)
        data = f"{folder}/data"
        setup = ["-U", "edgesmith", "--pwfile", password, "-A", "scram-sha-256", "-E", "UTF8", "--no-sync"]
        subprocess.run(
            [program("initdb"), "--locale=C.UTF-8", *setup, data],
            user=user,
            cwd="/",
            check=True,
            capture_output=True,
        )
        options = ["-D", data, "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        if pem:
            own = Path(shutil.copy(pem, data))
            own.chmod(0o600)
            shutil.chown(own, user or os.geteuid())
            options += ["-l", f"--ssl_cert_file={own}", f"--ssl_key_file={own}"]
        service = Service.from_compose("postgres", folder, {"5432": port}, more=options, user=user).start()
        try:
            yield Postgres(service.ready(), port)
        finally:
            service.stop(signal.SIGQUIT)


@contextmanager
def running_s3(folder, pem=None):
    """Gives the settings, by field name, for an empty bucket."""
    (folder / "s3/team").mkdir(parents=True)
    port, key, secret = free_port(), secrets.token_hex(8), secrets.token_hex(16)
    command = [program("rclone"), "serve", "s3", folder / "s3", "--config", os.devnull]
    options = ["--addr", f"127.0.0.1:{port}", "--auth-key", f"{key},{secret}"]
    options += ["--cert", pem, "--key", pem] if pem else []
    with Service([*command, *options], {}, folder / "s3.log", ["true"]) as service:
        service.ready("Starting s3 server")
        scheme = "https" if pem else "http"
        address = {"s3_endpoint": f"{scheme}://127.0.0.1:{port}", "s3_bucket": "team/edgesmith"}
        yield address | {"s3_access_key": key, "s3_secret_key": secret}


def as_variables(settings):
    return {f"EDGESMITH_{name.upper()}": str(value) for name, value in settings.items()}


class Team(Server):
    """The API and workers that are added. Without `postgres`, the database and the broker are SQLite's.

    They run in a buildah `container`, or from another installation's folder of `programs`, if one is given.
    """

    def __init__(self, stack, folder, postgres, container, programs, settings):
        self._container = container
        self.folder, self.postgres, self.workers, self.redis = folder, postgres, [], None
        self._stack, port = stack, free_port()
        self._replacements = {"0.0.0.0": "127.0.0.1", "8000": port}
        data = {} if container else {"data": folder / "data"}
        self._variables = as_variables(data | {"token": TOKEN} | settings)
        if programs:
            self._variables["PATH"] = f"{programs}{os.pathsep}{PATH}"
        if postgres is None:
            self._variables |= as_variables({"database_url": "", "broker_url": ""})
        else:
            self._start_redis()
            database = postgres.new_database().rpartition("@")[2]
            self._replacements["postgres:5432/edgesmith"] = database
        self.api = self._start(Service.from_compose("api", folder, self._replacements, self._variables))
        self.url, self.token = f"http://127.0.0.1:{port}", TOKEN
        headers = {"Authorization": f"Bearer {TOKEN}"}
        client = httpx.Client(base_url=f"{self.url}/api/v1", headers=headers, timeout=120, trust_env=False)
        self.client = stack.enter_context(client)

    def _start(self, service):
        if self._container:
            service.move_into(self._container)
        return self._stack.enter_context(service)

    def _start_redis(self):
        program("redis-server")
        port = free_port()
        local = {"6379": port, "--save": "--bind 127.0.0.1 --save"}
        self.redis = self._stack.enter_context(Service.from_compose("redis", self.folder, local)).ready()
        self._replacements["redis:6379"] = f"127.0.0.1:{port}"

    def add_worker(self, *options, **settings):
        alive = {} if self._container else {"/tmp/worker-alive": self.folder / f"alive-{len(self.workers)}"}
        variables = self._variables | as_variables(settings)
        worker = Service.from_compose("worker", self.folder, self._replacements | alive, variables, options)
        self.workers.append(self._start(worker))
        return worker

    def settings(self):
        """Those that the API runs under, for a look at its data from this process."""
        variables = self.api.environment
        values = {name: variables.get(f"EDGESMITH_{name.upper()}") for name in Settings.model_fields}
        if self.postgres:
            values["database_url"] = self.postgres.url(values["database_url"].rpartition("/")[2])
        return Settings(**{name: value for name, value in values.items() if value})

    @property
    def log(self):
        return "".join(service.log_path.read_text() for service in (self.api, *self.workers))


@contextmanager
def running_team(folder, postgres=None, container=None, programs=None, **settings):
    """It does not wait for the API, so that a worker can start, and migrate, at the same time."""
    with ExitStack() as stack:
        yield Team(stack, Path(folder), postgres, container, programs, settings)
