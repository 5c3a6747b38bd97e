"""The compose file's own commands, on PostgreSQL, Redis and S3. One test, since its servers are slow to start."""

import io
import json
import os
import zipfile
from contextlib import closing

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import inspect

from edgesmith.errors import OptionError
from edgesmith_backend.backup.reading import restore_backup
from edgesmith_backend.backup.writing import write_backup
from edgesmith_backend.services import Services
from edgesmith_backend.settings import Settings
from edgesmith_backend.storage import StorageError
from edgesmith_backend.tables import Base, LogLine
from edgesmith_migrations import alembic_config
from edgesmith_workers.startup import connected
from tests.support.chaos import SETTINGS, Chaos
from tests.support.hosting import PASSWORDS, running_postgres, running_s3, running_team
from tests.support.server import TOKEN, eventually
from tests.support.service import all_rows


def test_a_team_on_postgresql_redis_and_s3(tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "")
    with (
        running_postgres() as postgres,
        running_s3(tmp_path) as s3,
        running_team(tmp_path, postgres, **s3, **SETTINGS) as team,
    ):
        # With a folder of its own, as on another machine.
        worker = team.add_worker("--queue", "general", "--queue", "CPU", data=tmp_path / "elsewhere")
        team.api.ready("Sign in")
        worker.ready("Taking the queues")
        chaos = Chaos(team, seed=1)
        assert chaos.run(rounds=1, victims=["worker", "child", "api", "broker"])["succeeded"] >= 7
        check_queues(team)
        check_metrics(team)
        assert worker.stop() == 0
        assert team.client.get("/workers").json() == []
        assert team.api.stop() == 0
        check_logs(team, s3["s3_secret_key"])
        with closing(Services(team.settings())) as services:
            check_s3(services, s3, tmp_path)
            check_backups(services, postgres, tmp_path)


def check_queues(team):
    model = team.client.get("/models").json()["items"][0]["id"]
    build = team.post(f"/models/{model}/builds", json={"target": "opencl", "options": {"hardware": "mobile"}})
    eventually(lambda: "No worker takes opencl jobs" in team.get("jobs", build["id"])["stage"], pause=0.3)
    worker = eventually(lambda: team.client.get("/workers").json(), pause=0.3)[-1]
    assert worker["queues"] == ["general", "cpu"] and "only its own folder" in worker["isolation"]
    assert [(target["name"], target["can_run"]) for target in worker["targets"]] == [("cpu", True)]


def check_metrics(team):
    families = text_string_to_metric_families(team.client.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]

    def total(name, **labels):
        return sum(
            s.value for s in samples if s.name == f"edgesmith_{name}" and labels.items() <= s.labels.items()
        )

    assert (total("jobs"), total("jobs", status="queued", queue="opencl"), total("recent_jobs")) == (
        11,
        1,
        10,
    )
    assert total("workers", queue="cpu") >= 1 and total("workers", queue="opencl") == 0
    assert total("queue_wait_seconds", queue="opencl") > 0 and total("blob_bytes") > 0
    assert total("requests_total", operation="list_models", status="200") == 1


def check_logs(team, s3_secret):
    lines = [json.loads(line) for line in team.log.splitlines()]
    assert any(line.get("status") == "succeeded" and "job_id" in line for line in lines)
    assert any((line.get("operation"), line.get("user")) == ("get_metrics", "admin") for line in lines)
    for secret in (TOKEN, s3_secret, *PASSWORDS.values()):
        assert secret[:16] not in team.log


def check_s3(services, s3, folder):
    assert not (services.settings.data / "blobs").exists()
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("large", os.urandom(17 << 20))  # it goes up in parts
        archive.writestr("small", "text")
    content.seek(0)
    digest = services.blobs.put(content).digest
    assert (folder / "s3/team/edgesmith" / digest).read_bytes() == content.getvalue()
    with services.blobs.storage.open(digest) as file:
        assert zipfile.ZipFile(file).read("small") == b"text"
    services.blobs.storage.remove(digest)
    with pytest.raises(StorageError, match="is missing"):
        services.blobs.storage.open(digest)
    for wrong in ({"s3_bucket": "absent"}, {"s3_secret_key": "wrong"}):
        with pytest.raises(OptionError, match="S3 bucket"), connected(Settings(data=folder, **s3 | wrong)):
            pass


def check_backups(services, postgres, folder):
    """From PostgreSQL and S3 to SQLite and a folder, and on to a new PostgreSQL, whose migrations are tested."""
    with services.engine.begin() as connection:
        connection.exec_driver_sql("DROP TABLE transitions")
    original = all_rows(services)
    write_backup(services, folder / "backup.zip")
    for name, url in (("sqlite", None), ("postgresql", postgres.new_database())):
        with closing(Services(Settings(data=folder / name, database_url=url))) as restored:
            restore_backup(restored, folder / "backup.zip")
            assert all_rows(restored) == original
            write_backup(restored, folder / "backup.zip")  # this checks every blob
            with restored.sessions.begin() as session:
                session.add(LogLine(job_id=original["jobs"][0].id, text="Its number must be new."))
            with restored.engine.begin() as connection:
                assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []
                if url:
                    command.downgrade(alembic_config(connection), "0001")
                    command.upgrade(alembic_config(connection), "head")
                    command.downgrade(alembic_config(connection), "base")
                    assert inspect(connection).get_table_names() == ["alembic_version"]
