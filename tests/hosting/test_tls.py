"""Connections to Redis, PostgreSQL and S3 by TLS, each to a server on loopback with a certificate made here."""

import itertools
import statistics
from contextlib import closing, contextmanager
from datetime import datetime

import pytest
from kombu.exceptions import OperationalError

from edgesmith.errors import OptionError
from edgesmith_backend.broker import make_celery
from edgesmith_backend.settings import Settings
from edgesmith_workers.startup import connected, prepare, read_settings
from tests.support.hosting import Service, free_port, program, running_postgres, running_s3
from tests.support.server import running_server
from tests.support.service import save_small_model
from tests.workers.calls import CACHED_BYTECODE


@pytest.fixture(scope="module")
def redis_port(pem):
    port = free_port()
    command = [program("redis-server"), "--bind", "127.0.0.1", "--port", "0", "--save", ""]
    command += ["--tls-port", str(port), "--tls-cert-file", pem, "--tls-key-file", pem]
    with Service([*command, "--tls-auth-clients", "no"], {}, pem.with_name("redis.log"), ["true"]) as service:
        service.ready("Ready to accept")
        yield port


@contextmanager
def started(folder, **settings):
    with connected(Settings(data=folder, **settings)) as services:
        prepare(services)
        yield services


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("127.0.0.1:{port}", "self.signed"),
        ("127.0.0.1:{port}/0?ssl_check_hostname=true", "self.signed"),
        ("localhost:{port}/0?ssl_ca_certs={pem}", "Hostname mismatch"),
    ],
)
def test_an_untrusted_redis_is_refused(tmp_path, pem, redis_port, url, cause):
    url = "rediss://" + url.format(port=redis_port, pem=pem)
    with closing(make_celery(url)) as celery, pytest.raises(OperationalError, match="CERTIFICATE_VERIFY"):
        celery.send_task("any")
    with pytest.raises(OptionError, match=f"{cause}.*ssl_ca_certs"), started(tmp_path, broker_url=url):
        pass


def test_the_systems_authorities_count_and_an_operator_can_turn_the_check_off(
    tmp_path, pem, redis_port, monkeypatch
):
    with started(tmp_path, broker_url=f"rediss://localhost:{redis_port}/1?ssl_cert_reqs=none") as services:
        assert services.celery.send_task("any").id
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    with started(tmp_path, broker_url=f"rediss://127.0.0.1:{redis_port}/1") as services:
        assert services.celery.send_task("any").id
    with (
        pytest.raises(OptionError, match="Hostname mismatch"),
        started(tmp_path, broker_url=f"rediss://localhost:{redis_port}/1"),
    ):
        pass


@pytest.mark.parametrize(
    ("query", "message"),
    [("ssl_ca_certs=absent.pem", "cannot read absent.pem"), ("ssl_cert_reqs=yes", "required, optional or")],
)
def test_a_bad_tls_parameter_is_named(monkeypatch, query, message):
    monkeypatch.setenv("EDGESMITH_BROKER_URL", f"rediss://127.0.0.1:1/0?{query}")
    with pytest.raises(OptionError, match=message):
        read_settings(None)


def test_a_worker_on_redis_goes_straight_from_one_job_to_the_next(tmp_path, pem, redis_port):
    url = f"rediss://127.0.0.1:{redis_port}/2?ssl_ca_certs={pem}"
    model = save_small_model(tmp_path / "small.onnx")
    with running_server(tmp_path, broker_url=url, concurrency=1, variables=CACHED_BYTECODE) as server:
        queued = [server.upload(model) for _ in range(10)]
        jobs = [server.succeeded("models", job["id"]) for job in queued]
    times = sorted(
        [datetime.fromisoformat(job[name]) for name in ("started_at", "finished_at", "created_at")]
        for job in jobs
    )
    waits = [
        (start - max(last_end, created)).total_seconds()
        for (_, last_end, _), (start, _, created) in itertools.pairwise(times)
    ]
    assert statistics.median(waits) < 0.3, waits


def test_an_untrusted_s3_is_refused(tmp_path, pem, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    with running_s3(tmp_path, pem) as s3:
        with pytest.raises(OptionError, match="CERTIFICATE_VERIFY"), started(tmp_path, **s3):
            pass
        monkeypatch.setenv("AWS_CA_BUNDLE", str(pem))
        with started(tmp_path, **s3):
            pass


@pytest.mark.long
def test_postgresql_is_verified_as_its_url_asks(tmp_path, pem):
    with running_postgres(pem) as postgres:
        url = f"{postgres.new_database()}?sslmode=verify-full&sslrootcert="
        with (
            started(tmp_path, database_url=f"{url}{pem}") as services,
            services.engine.connect() as connection,
        ):
            assert connection.connection.dbapi_connection.pgconn.ssl_in_use
        for wrong in (f"{url}system", f"{url}{pem}".replace("127.0.0.1", "localhost")):
            with pytest.raises(OptionError, match="certificate"), started(tmp_path, database_url=wrong):
                pass
